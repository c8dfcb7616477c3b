"""Cells and numbers from delimited text, as spreadsheets and people save it."""

import csv
import gzip
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
import pandas as pd

from bench.core.errors import InputError
from bench.data.raw import MAX_NODES, check_size

_SEPARATORS = "\t;|, "  # on a tie the earlier wins, since commas may be decimal and spaces part of a name
TITLE_ROWS = 20  # a header is looked for this far down
_SEPARATOR_HINT = re.compile(r"\Asep=.$", re.MULTILINE)  # a first line for Excel
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_NUMBER = re.compile(r"\d+(\.\d*)?([eE][+-]\d\d?)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def trimmed(self) -> list[str]:
        """The cells up to the last that holds anything."""
        return self.cells[: max(place for place, cell in enumerate(self.cells) if cell) + 1]


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def count_rows(path: Path) -> int:
    """Count the rows that are not blank, without parsing them or keeping them in memory."""
    rows, in_quotes = 0, False
    with open_bytes(path) as file:
        for line in file:
            in_quotes ^= line.count(b'"') % 2 == 1
            is_blank = not line.strip(_SEPARATORS.encode() + b"\r\n")
            if not in_quotes and not is_blank:
                rows += 1
    return rows


def read_node_rows(path: Path, headers: int = 1) -> tuple[list[Row], str]:
    """As `read_rows`, but a table with too many nodes is refused before it is parsed."""
    if (nodes := count_rows(path) - headers) > MAX_NODES + TITLE_ROWS:
        check_size(nodes)
    return read_rows(path)


def read_rows(path: Path) -> tuple[list[Row], str]:
    """The rows that are not blank, and their separator."""
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
        text = unicodedata.normalize("NFC", file.read())
    if "\0" in text:
        raise InputError("this is not UTF-8 text. Save the file as UTF-8.")
    text = _SEPARATOR_HINT.sub("", text)
    separator = separator_of(text)
    if not (rows := list(_rows(text, separator))):
        raise InputError("the file is empty.")
    return rows, separator


def without_comments(rows: list[Row]) -> list[Row]:
    """Without leading lines such as `# Nodes: 5`. One that is as wide as the table may be its header."""
    width = len(rows[-1].trimmed)
    return list(dropwhile(lambda row: row.cells[0].startswith(("#", "%")) and len(row.trimmed) != width, rows))


def separator_of(text: str) -> str:
    """The separator that gives the most rows the same number of cells."""

    def agreement(separator: str) -> tuple[int, int]:
        try:
            rows = list(islice(_rows(text, separator), 200))
        except InputError:
            return 0, 0
        widths = Counter(len(row.cells) for row in rows if row.filled > 1)
        agreeing = max(widths.values(), default=0)
        if separator == " ":  # names and titles hold spaces too
            return agreeing // 2, 0
        # On a tie, rows that end in it count: a single column may be saved so.
        return agreeing, sum(row.filled == 1 and len(row.cells) > 1 for row in rows)

    return max(_SEPARATORS, key=agreement)


def normalised_id(node: str) -> str:
    """The id in lower case. A whole number gets one spelling, so that 12.0 and 1.2e+01 both become 12."""
    if _NUMBER.fullmatch(node) and (number := Decimal(node)) == number.to_integral_value():
        return f"{number.to_integral_value():f}"
    return node.casefold()


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            row = Row(reader.line_num, [cell.strip() for cell in cells])
            if row.filled:
                yield row
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}. Is a quotation mark left open?") from None


def rectangle(rows: Sequence[Row], width: int) -> np.ndarray:
    """The cells as a [rows, width] array. Empty cells past the last column do not count."""
    for row in rows:
        if len(row.cells) < width or any(row.cells[width:]):
            raise InputError(
                f"line {row.line} has {len(row.cells)} cells where {width} are expected "
                f"({', '.join(row.cells)[:40]!r}). Is the file cut short, or is there a stray separator?"
            )
    return np.array([row.cells[:width] for row in rows], dtype=object).reshape(len(rows), width)


def is_text(cell: str) -> bool:
    """Whether it holds words, as opposed to a number in any spelling, true or false, or nothing."""
    if cell.lower() in _TRUTH:
        return False
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return any(map(str.isalpha, cell))
    return False


def numbers(
    cells: np.ndarray, lines: Sequence[int], columns: Sequence[str], separator: str, remedy: str = "Correct it."
) -> np.ndarray:
    """Finite numbers, with one decimal mark for the whole table. True and false are 1 and 0."""
    codes, texts = pd.factorize(cells.ravel())

    def fault(text: str, cause: str) -> InputError:
        row, column = np.argwhere(cells == text)[0]
        return InputError(f"line {lines[row]}, column {columns[column]!r}: {text!r} {cause}")

    values = np.empty(len(texts))
    for place, text in enumerate(texts):
        try:
            values[place] = float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            values[place] = _TRUTH.get(text.lower(), math.nan)
        if not math.isfinite(values[place]) or "_" in text:
            raise fault(text, f"is not a plain number. {remedy}")
    commas, points = ([text for text in texts if mark in text] for mark in ",.")
    if commas and points:
        raise fault(commas[0], f"has a comma while {points[0]!r} has a point. Save without thousands separators.")
    ambiguous = commas or (points if separator == ";" else [])
    if ambiguous and all(_GROUPED.fullmatch(text) for text in ambiguous):
        raise fault(ambiguous[0], "may be a decimal or thousands. Save with commas between cells and decimal points.")
    return values[codes].reshape(cells.shape)
