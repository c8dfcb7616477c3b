"""A table with a row for each edge, with or without a header."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from bench.core.errors import InputError
from bench.data.io.delimited_text import TITLE_ROWS, Row, normalised_id, numbers, read_rows, rectangle, without_comments
from bench.data.io.named_arrays import normalised_name
from bench.data.notes import Notes, listed

_ENDS = (
    ("source", "target"), ("from", "to"), ("src", "dst"), ("source", "destination"), ("u", "v"),
    ("node1", "node2"), ("id1", "id2"), ("sourceid", "targetid"), ("fromid", "toid"),
)  # fmt: skip


@dataclass(frozen=True)
class EdgeTable:
    ends: np.ndarray  # [edges, 2] ids
    weights: np.ndarray | None
    lines: list[int]

    def positions(self, ids: Sequence[str]) -> np.ndarray:
        """The [edges, 2] positions of the ends in `ids`, with −1 for an unknown node."""
        return positions_of(self.ends.ravel(), ids).reshape(-1, 2)


def positions_of(nodes: Iterable[str], ids: Sequence[str]) -> np.ndarray:
    """Where each node is in `ids`, or −1.

    Letter case and the spelling of numbers are ignored, unless two ids differ in nothing else.
    """
    position = {node: place for place, node in enumerate(ids)}
    respelt = {normalised_id(node): place for node, place in position.items()}
    if len(respelt) < len(position):
        respelt = {}
    return np.array([position[node] if node in position else respelt.get(normalised_id(node), -1) for node in nodes])


def read_edge_table(path: Path, ids: Sequence[str], notes: Notes) -> EdgeTable:
    """The graph's node `ids` are needed to tell a header from a first edge."""
    rows, separator = read_rows(path)
    rows, known = without_comments(rows), set(map(normalised_id, ids))
    if separator == " " and any(cell.startswith("{") for cell in rows[0].cells[2:3]):  # NetworkX's attributes
        rows = [Row(row.line, row.cells[:2]) for row in rows]
        notes.add(f"{path.name}: the edges' attributes are not used.")
    start = _first_edge(rows, known)
    if not start and rows[0].trimmed == ["0", "1"] and separator != " " and path.suffix.lower() in (".csv", ".tsv"):
        if {"0", "1"} <= known:
            check_first_edge(row.trimmed for row in rows[1:])
        else:
            start = 1
    if not (body := rows[start:]):
        raise InputError("there are no edges.")
    ends = None
    if start:
        ends = _ends(rows[start - 1]) or _columns_of_nodes(rows[start - 1], body, ids)
    header_rows = 1 if ends else 0
    if start > header_rows:
        notes.add(f"{path.name}: took the text above line {body[0].line} as a title or header.")
    header = [normalised_name(name) for name in rows[start - 1].trimmed] if ends else []
    if not header and len(body[0].trimmed) > 2:
        raise InputError(
            f"line {body[0].line} has {len(body[0].trimmed)} columns, so which two are the ends is unclear. "
            "Add a header such as source,target,weight."
        )
    cells, lines = rectangle(body, len(header) or 2), [row.line for row in body]
    weights = None
    if "weight" in header:
        weights = numbers(cells[:, [header.index("weight")]], lines, ["weight"], separator)[:, 0]
    unused = [name for place, name in enumerate(header) if place not in (ends or ()) and name not in ("", "weight")]
    if unused:
        notes.warn(f"{path.name}: columns not used: {listed(map(repr, unused))}.")
    return EdgeTable(cells[:, list(ends or (0, 1))], weights, lines)


def check_first_edge(others: Iterable[list[str]]) -> None:
    """A first line 0,1 is how pandas heads unnamed columns. That matters unless the other lines list this edge too."""
    if not any(sorted(pair) == ["0", "1"] for pair in others):
        raise InputError(
            "its first line, 0,1, could be the header that pandas writes, or an edge. If it is a header, delete it; "
            "if it is an edge, write it as 1,0."
        )


def _first_edge(rows: Sequence[Row], known: set[str]) -> int:
    """The index of the first row that is an edge.

    It follows a header with the usual names. Without one, leading rows that name no node are titles and a header.
    """
    for place, row in enumerate(rows[:TITLE_ROWS]):
        if _ends(row) and not known.issuperset(normalised_id(cell) for cell in row.cells if cell):
            return place + 1
    text = list(takewhile(lambda row: known.isdisjoint(map(normalised_id, row.cells)), rows[:TITLE_ROWS]))
    for place, row in enumerate(text):
        if row.filled > 1:
            is_edge = "".join(row.cells).isdecimal()  # between two unknown nodes, which is reported later
            return place if is_edge else place + 1
    return len(text)


def _columns_of_nodes(header: Row, body: Sequence[Row], ids: Sequence[str]) -> tuple[int, int] | None:
    """Under a header with unusual names and further columns: the two that hold only nodes, if exactly two do."""
    width = len(header.trimmed)
    if width <= 2 or any(len(row.cells) < width for row in body) or len(body[0].trimmed) <= 2:
        return None
    found = [place for place in range(width) if (positions_of((row.cells[place] for row in body), ids) >= 0).all()]
    return (found[0], found[1]) if len(found) == 2 else None


def _ends(row: Row) -> tuple[int, int] | None:
    names = [normalised_name(name) for name in row.cells]
    return next(((names.index(a), names.index(b)) for a, b in _ENDS if a in names and b in names), None)
