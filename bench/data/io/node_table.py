"""A table with a row for each node: its header, and what its columns hold."""

import dataclasses
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.core.errors import InputError, unknown
from bench.data.io.delimited_text import (
    TITLE_ROWS,
    Row,
    is_text,
    normalised_id,
    numbers,
    read_node_rows,
    rectangle,
    without_comments,
)
from bench.data.io.named_arrays import normalised_name
from bench.data.labels import MISSING_MARKS, ONE_CLASS_EACH, are_numbers_or_missing, as_number, negative_labels
from bench.data.notes import Notes, listed
from bench.data.raw import ReadOptions

IDS = ("id", "nodeid", "node")
ROW_NUMBERS = ("", "unnamed:0")  # the headers that pandas and R give them
_REMARKS = ("remark", "comment", "note", "description", "text")
LABELS = ("label", "labels", "class", "target", "y")


@dataclass(frozen=True)
class NodeTable:
    header: list[str]
    cells: np.ndarray  # [nodes, columns] text
    lines: list[int]
    separator: str

    def rows(self, places: Sequence[int]) -> "NodeTable":
        return NodeTable(self.header, self.cells[list(places)], [self.lines[place] for place in places], self.separator)

    def sorted_by_number(self, id_at: int) -> "NodeTable":
        """In the order of the nodes' numbers, to which the splits and attacks of numbered graphs refer."""
        cells = self.cells.copy()
        cells[:, id_at] = [normalised_id(node) for node in cells[:, id_at]]
        for node, line in zip(cells[:, id_at], self.lines, strict=True):
            if not node.isdecimal():
                raise InputError(f"line {line}: {node!r} is not the number of a node. Correct or remove the row.")
        order = sorted(range(len(cells)), key=lambda row: int(cells[row, id_at]))
        return dataclasses.replace(self, cells=cells).rows(order)

    def warn_of_unused(self, used: Sequence[int | None], path: Path, notes: Notes) -> None:
        if unused := [name for place, name in enumerate(self.header) if name and place not in used]:
            notes.warn(f"{path.name}: columns not used: {listed(map(repr, unused))}.")

    def column(self, given: str | None, usual: Sequence[str], role: str) -> int:
        """The index of the column that the user named, or else of the one with a usual name."""
        wanted = [normalised_name(given)] if given else usual
        found = [place for place, name in enumerate(self.header) if normalised_name(name) in wanted]
        found = [place for place in found if self.header[place] == given] or found
        shown = [name for name in self.header if name][:12]
        if not found and given:
            raise unknown(f"{role} column", given, shown)
        if not found:
            raise InputError(f"no column is called {role!r}. Choose one of {', '.join(shown)} with --{role}-column.")
        if len(found) > 1:
            first, second = (self.header[place] for place in found[:2])
            raise InputError(f"both {first!r} and {second!r} could be the {role}. Give --{role}-column, or rename one.")
        return found[0]

    def feature_columns(self, names: Sequence[str], label_at: int) -> list[int]:
        places = [self.column(name, (), "feature") for name in names]
        if label_at in places:
            raise InputError(f"the label column {self.header[label_at]!r} cannot be a feature too.")
        return places

    def ids(self, place: int) -> list[str]:
        first_line: dict[str, int] = {}
        for node, line in zip(self.cells[:, place], self.lines, strict=True):
            if not node:
                raise InputError(f"line {line} has no id.")
            if first_line.setdefault(node, line) != line:
                raise InputError(f"line {line}: node {node!r} is already on line {first_line[node]}. Keep one.")
        if not first_line:
            raise InputError("there are no nodes below the header.")
        return list(first_line)

    def check_one_class_each(self, id_at: int, label_at: int) -> None:
        first: dict[str, str] = {}
        for node, label, line in zip(self.cells[:, id_at], self.cells[:, label_at], self.lines, strict=True):
            if node and label and first.setdefault(node, label) != label:
                raise InputError(
                    f"line {line}: node {node!r} has several classes, {first[node]!r} and {label!r}. {ONE_CLASS_EACH}"
                )

    def labels(self, place: int) -> np.ndarray:
        return text_labels(self.cells[:, place], [f"line {line}" for line in self.lines])

    def numbers(self, places: Sequence[int]) -> np.ndarray:
        names = [self.header[place] for place in places]
        remedy = "Correct it, or leave the column out with --feature-columns."
        return numbers(self.cells[:, list(places)], self.lines, names, self.separator, remedy)

    def without_text(self, places: Sequence[int], notes: Notes) -> list[int]:
        """These columns, without those that hold mostly words or nothing. A stray word among numbers is an error."""
        kept, text, remarks = [], [], []
        for place in places:
            counts = Counter(cell for cell in self.cells[:, place] if cell)
            words = sum(count for cell, count in counts.items() if is_text(cell))
            if words > counts.total() / 2 or not counts:
                text.append(repr(self.header[place]))
                continue
            kept.append(place)
            if normalised_name(self.header[place]).removesuffix("s") in _REMARKS:
                remarks.append(repr(self.header[place]))
        if text:
            notes.warn(f"Not used as features, since they hold text or nothing: {listed(text)}.")
        if remarks:
            notes.warn(
                f"Used as features, since they hold numbers: {listed(remarks)}. --feature-columns chooses others."
            )
        return kept


def read_node_table(path: Path, options: ReadOptions, notes: Notes) -> NodeTable:
    rows, separator = read_node_rows(path)
    if "label" in path.name.lower():
        rows = _with_header(without_comments(rows), options)
    start = _header_row(rows, options)
    header, body = rows[start].trimmed, rows[start + 1 :]
    if start:
        notes.add(f"{path.name}: skipped the text above the header on line {rows[start].line}.")
    return NodeTable(header, rectangle(body, len(header)), [row.line for row in body], separator)


def _with_header(rows: list[Row], options: ReadOptions) -> list[Row]:
    """A list of labels has a node and its class on each line, and needs no header."""
    usual = {*IDS, *(normalised_name(name) for name in (options.id_column, options.label_column) if name)}
    if any(normalised_name(cell) in usual for row in rows[:TITLE_ROWS] for cell in row.cells):
        return rows
    if wide := next((row for row in rows if row.filled > 2), None):
        raise InputError(
            f"line {wide.line} has more than a node and its class. {ONE_CLASS_EACH} "
            "If the rest are features, add a header such as id,label,x1."
        )
    has_own_header = len(rows) > 1 and is_text(rows[0].cells[0]) and not is_text(rows[1].cells[0])
    return [Row(0, ["id", "label"]), *rows[has_own_header:]]


def _header_row(rows: Sequence[Row], options: ReadOptions) -> int:
    """The first row to name both the id and the label column, else the first to name either."""
    wanted = [
        {normalised_name(given)} if given else set(usual)
        for given, usual in ((options.id_column, IDS), (options.label_column, LABELS))
    ]
    named = [sum(bool(names & set(map(normalised_name, row.cells))) for names in wanted) for row in rows[:TITLE_ROWS]]
    if not any(named):
        raise InputError(
            f"no header names an id or a label column; line {rows[0].line} has {', '.join(rows[0].cells)[:60]!r}. "
            "Add a header such as id,label,x1,x2, or give --id-column and --label-column."
        )
    return named.index(max(named))


def text_labels(cells: np.ndarray, places: Sequence[str]) -> np.ndarray:
    """The labels as numbers if all are numbers, or else as text. `places` locate each label for error messages."""
    if not are_numbers_or_missing(cells):
        _check_class_names(cells, places)
    values = [as_number(label or "nan") for label in cells]
    distinct = {value for value in values if value is not None and not np.isnan(value)}
    if len(distinct) > 2 and min(distinct) == -max(distinct):  # a scale such as -1, 0, 1
        raise negative_labels(distinct)
    return cells.astype(str) if None in values else np.array(values)


def _check_class_names(cells: np.ndarray, places: Sequence[str]) -> None:
    first_spelling: dict[str, str] = {}
    for label, place in zip(cells, places, strict=True):
        folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        if folded in MISSING_MARKS:
            raise InputError(
                f"{place}: the label {label!r} may mean a class or none. Empty the cell, or rename the class."
            )
        first = first_spelling.setdefault(folded.removesuffix(".") or folded, label)
        if first != label:
            raise InputError(
                f"{place}: the labels {label!r} and {first!r} differ only in case, spacing or a full stop. Spell "
                "them alike."
            )
