"""Graphs from a table of nodes and a table of edges: CSV, TSV and LINQS."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from bench.data.cleaning import Raw, ReadOptions
from bench.data.readers.sheets import Row, numbers, read_rows, rectangle
from bench.errors import InputError, reading, unknown

_IDS = ("id", "nodeid", "node")
_LABELS = ("label", "labels", "class", "target", "y")
_ENDS = (
    ("source", "target"), ("from", "to"), ("src", "dst"), ("source", "destination"), ("u", "v"),
    ("node1", "node2"), ("id1", "id2"), ("sourceid", "targetid"), ("fromid", "toid"),
)  # fmt: skip
_MAYBE_MISSING = {"na", "n/a", "#n/a", "nan", "<na>", "null", "?", "-"}


def _plain(name: str) -> str:
    return re.sub(r"[\s_#-]", "", name).casefold()


def read_tables(nodes: Path, edges: Path, options: ReadOptions) -> Raw:
    notes: list[str] = []
    with reading(nodes):
        rows, separator = read_rows(nodes)
        start = _header_row(rows, options)
        header, body = _named(rows[start]), rows[start + 1 :]
        if start:
            notes.append(f"{nodes.name}: skipped the text above the header on line {rows[start].line}.")
        cells, lines = rectangle(body, len(header)), [row.line for row in body]
        id_at = _column(header, options.id_column, _IDS, "id")
        label_at = _column(header, options.label_column, _LABELS, "label")
        used = _feature_columns(header, cells, options.feature_columns, id_at, label_at)
        names = [header[place] for place in used]
        features = numbers(cells[:, used], lines, names, separator) if used else None
        ids, labels = _ids(cells[:, id_at], lines), _labels(cells[:, label_at], lines)
    shown = ", ".join(names[:6]) + (", …" if len(names) > 6 else "")
    notes.append(f"Ids from {header[id_at]!r}, labels from {header[label_at]!r}, {len(names):,} features ({shown}).")
    with reading(edges):
        ends, weights, edge_lines = _edge_table(edges, set(ids), notes)
        wanted = set(ends.ravel())
        others = (name for place, name in enumerate(header) if wanted <= set(cells[:, place]))
        hint = next((f"Every id is in the column {name!r}: try --id-column {name}." for name in others), "")
        return Raw(_positions(ends, edge_lines, ids, nodes, hint), labels, features, weights, ids, notes=notes)


def read_linqs(content: Path, cites: Path) -> Raw:
    """Without headers: `id feature… label` in one file and `cited citing` in the other."""
    notes: list[str] = []
    with reading(content):
        rows, separator = read_rows(content)
        width = len(_named(rows[0]))
        if width < 2:
            raise InputError(f"line {rows[0].line} is not an id, features and a label.")
        cells, lines = rectangle(rows, width), [row.line for row in rows]
        features = numbers(cells[:, 1:-1], lines, [str(place) for place in range(2, width)], separator)
        ids, labels = _ids(cells[:, 0], lines), _labels(cells[:, -1], lines)
    with reading(cites):
        ends, weights, edge_lines = _edge_table(cites, set(ids), notes)
        return Raw(_positions(ends, edge_lines, ids, content), labels, features, weights, ids, notes=notes)


def _named(row: Row) -> list[str]:
    """The row's cells, up to the last that holds anything."""
    return row.cells[: max(place for place, cell in enumerate(row.cells) if cell) + 1]


def _header_row(rows: Sequence[Row], options: ReadOptions) -> int:
    """The first row to name both the id and the label column, else the first to name either."""
    wanted = [
        {_plain(given)} if given else set(usual)
        for given, usual in ((options.id_column, _IDS), (options.label_column, _LABELS))
    ]
    named = [sum(bool(names & set(map(_plain, row.cells))) for names in wanted) for row in rows[:20]]
    if not any(named):
        raise InputError(
            f"no header names an id or a label column; line {rows[0].line} has {', '.join(rows[0].cells)[:60]!r}. "
            "Add a header such as id,label,x1,x2, or give --id-column and --label-column."
        )
    return named.index(max(named))


def _column(header: Sequence[str], given: str | None, usual: Sequence[str], role: str) -> int:
    wanted = [_plain(given)] if given else usual
    found = [place for place, name in enumerate(header) if _plain(name) in wanted]
    found = [place for place in found if header[place] == given] or found
    shown = [name for name in header if name][:12]
    if not found and given:
        raise unknown(f"{role} column", given, shown)
    if not found:
        raise InputError(f"no column is called {role!r}. Choose one of {', '.join(shown)} with --{role}-column.")
    if len(found) > 1:
        raise InputError(
            f"both {header[found[0]]!r} and {header[found[1]]!r} could be the {role}. Give --{role}-column, or rename "
            "one."
        )
    return found[0]


def _feature_columns(
    header: Sequence[str], cells: np.ndarray, given: Sequence[str] | None, id_at: int, label_at: int
) -> list[int]:
    if given is None:  # all but other ids and the row numbers that pandas and R write
        skipped = {"", "unnamed:0", *_IDS}
        return [
            place for place, name in enumerate(header)
            if place not in (id_at, label_at) and _plain(name) not in skipped
        ]  # fmt: skip
    used = [_column(header, name, (), "feature") for name in given]
    if label_at in used:
        raise InputError(f"the label column {header[label_at]!r} cannot be a feature too.")
    return used


def _ids(cells: np.ndarray, lines: Sequence[int]) -> list[str]:
    first_line: dict[str, int] = {}
    for node, line in zip(cells, lines, strict=True):
        if not node:
            raise InputError(f"line {line} has no id.")
        if first_line.setdefault(node, line) != line:
            raise InputError(f"line {line}: node {node!r} is already on line {first_line[node]}. Keep one.")
    if not first_line:
        raise InputError("there are no nodes below the header.")
    return list(first_line)


def _labels(cells: np.ndarray, lines: Sequence[int]) -> np.ndarray:
    spelling: dict[str, str] = {}
    for label, line in zip(cells, lines, strict=True):
        folded = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        if folded in _MAYBE_MISSING:
            raise InputError(
                f"line {line}: the label {label!r} may mean a class or none. Empty the cell, or rename the class."
            )
        if spelling.setdefault(folded, label) != label:
            raise InputError(
                f"line {line}: the labels {label!r} and {spelling[folded]!r} differ only in case or spacing. Spell "
                "them alike."
            )
    try:
        return np.array([float(label.replace(",", ".") or "nan") for label in cells])
    except ValueError:
        return cells.astype(str)


def _edge_table(path: Path, ids: set[str], notes: list[str]) -> tuple[np.ndarray, np.ndarray | None, list[int]]:
    """The [edges, 2] ids, the weights if a column is called so, and the line of each edge."""
    rows, separator = read_rows(path)
    start = _first_edge(rows, {node.casefold() for node in ids})
    if not (body := rows[start:]):
        raise InputError("there are no edges.")
    ends = _ends(rows[start - 1]) if start else None
    if start > bool(ends):
        notes.append(f"{path.name}: took the text above line {body[0].line} as a title or header.")
    header = [_plain(name) for name in _named(rows[start - 1])] if ends else []
    if not header and len(_named(body[0])) > 2:
        raise InputError(
            f"line {body[0].line} has {len(_named(body[0]))} columns, so which two are the ends is unclear. "
            "Add a header such as source,target,weight."
        )
    cells, lines = rectangle(body, len(header) or 2), [row.line for row in body]
    weights = None
    if "weight" in header:
        weights = numbers(cells[:, [header.index("weight")]], lines, ["weight"], separator)[:, 0]
    return cells[:, list(ends or (0, 1))], weights, lines


def _first_edge(rows: Sequence[Row], known: set[str]) -> int:
    """Past a header with the usual names; else past titles and one header, if they name no node."""
    for place, row in enumerate(rows[:20]):
        if _ends(row) and not known.issuperset(cell.casefold() for cell in row.cells if cell):
            return place + 1
    text = list(takewhile(lambda row: known.isdisjoint(map(str.casefold, row.cells)), rows[:20]))
    for place, row in enumerate(text):
        if row.filled > 1:
            return place + (not "".join(row.cells).isdecimal())
    return len(text)


def _ends(row: Row) -> tuple[int, int] | None:
    names = [_plain(name) for name in row.cells]
    return next(((names.index(a), names.index(b)) for a, b in _ENDS if a in names and b in names), None)


def _positions(ends: np.ndarray, lines: Sequence[int], ids: Sequence[str], nodes: Path, hint: str = "") -> np.ndarray:
    position = {node: place for place, node in enumerate(ids)}
    folded = {node.casefold(): place for node, place in position.items()}
    folded = folded if len(folded) == len(position) else {}
    found = np.array([position.get(node, folded.get(node.casefold(), -1)) for node in ends.ravel()]).reshape(-1, 2)
    for edge, end in np.argwhere(found < 0)[:1]:
        remedy = hint or "Add the node or remove the edge."
        raise InputError(f"line {lines[edge]}: node {ends[edge, end]!r} is not in {nodes.name}. {remedy}")
    return found
