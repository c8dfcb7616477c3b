"""Features in a table of their own: a row for each node, or a row for each node, feature and value."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from bench.core.errors import InputError, reading
from bench.data.io.delimited_text import TITLE_ROWS, normalised_id, numbers, read_rows, rectangle
from bench.data.io.edge_table import positions_of
from bench.data.io.named_arrays import normalised_name
from bench.data.io.node_table import IDS, LABELS, ROW_NUMBERS, NodeTable
from bench.data.notes import Notes, listed
from bench.data.raw import check_size

_FEATURE_IDS = ("featureid", "feature", "featureindex", "feat", "word", "wordid")
_VALUES = ("value", "weight", "count")


def read_feature_table(path: Path, ids: Sequence[str], notes: Notes) -> tuple[sp.csr_array, list[str] | None]:
    """The features of the nodes `ids`, and their names if the header gives them."""
    with reading(path):
        table = _table(path)
        node_at = table.column(None, IDS, "id")
        table, nodes = _rows_of_known_nodes(table, node_at, ids, path, notes)
        names = [normalised_name(name) for name in table.header]
        feature_at = next((place for place, name in enumerate(names) if name in _FEATURE_IDS), None)
        # A column that is just called `feature` may be one feature, in a table with a row for each node.
        has_repeated_nodes = len(np.unique(nodes)) < len(nodes)
        if feature_at is not None and (has_repeated_nodes or names[feature_at].endswith(("id", "index"))):
            value_at = next((place for place, name in enumerate(names) if name in _VALUES), None)
            table.warn_of_unused([node_at, feature_at, value_at], path, notes)
            notes.add(f"Features from {path.name}, which has a row for each node and feature.")
            return _from_entries(table, nodes, feature_at, value_at, len(ids)), None

        table.ids(node_at)  # refuses a node that has two rows
        others = [place for place, name in enumerate(names) if name not in (*IDS, *LABELS, *ROW_NUMBERS)]
        table.warn_of_unused([node_at, *others], path, notes)
        columns = table.without_text(others, notes)
        dense = np.zeros((len(ids), len(columns)))
        dense[nodes] = table.numbers(columns)
    notes.add(f"Features from {path.name}: {listed((table.header[place] for place in columns), 6)}.")
    return sp.csr_array(dense), [table.header[place] for place in columns]


def _rows_of_known_nodes(
    table: NodeTable, node_at: int, ids: Sequence[str], path: Path, notes: Notes
) -> tuple[NodeTable, np.ndarray]:
    """Those rows, and the position of each one's node."""
    nodes = positions_of(table.cells[:, node_at], ids)
    known = nodes >= 0
    if not known.all():
        first = f"{table.cells[known.argmin(), node_at]!r} on line {table.lines[known.argmin()]}"
        if not known.any():
            raise InputError(f"none of its nodes, such as {first}, is in the graph. Use the graph's node ids.")
        notes.warn(f"{path.name}: not used: {(~known).sum():,} rows of unknown nodes, such as {first}.")
    if missing := len(ids) - len(np.unique(nodes[known])):
        notes.warn(f"{missing:,} of the {len(ids):,} nodes have no row in {path.name}, and get zeros.")
    return table.rows(np.flatnonzero(known).tolist()), nodes[known]


def _table(path: Path) -> NodeTable:
    rows, separator = read_rows(path)
    for start, row in enumerate(rows[:TITLE_ROWS]):
        if any(normalised_name(cell) in IDS for cell in row.cells):
            header, body = row.trimmed, rows[start + 1 :]
            if not body:
                raise InputError("there are no features below the header.")
            return NodeTable(header, rectangle(body, len(header)), [each.line for each in body], separator)
    raise InputError(
        "it needs a header such as node_id,feature_id,value or id,x1,x2. --feature-columns none goes without it."
    )


def _from_entries(
    table: NodeTable, nodes: np.ndarray, feature_at: int, value_at: int | None, size: int
) -> sp.csr_array:
    """Without a column of values, each listed feature is 1."""
    values = np.ones(len(nodes))
    if value_at is not None:
        values = numbers(table.cells[:, [value_at]], table.lines, [table.header[value_at]], table.separator)[:, 0]
    entries = pd.DataFrame({"node": nodes, "column": _columns(table, feature_at), "value": values}).drop_duplicates()
    conflicting = entries.index[entries.duplicated(["node", "column"])]
    if len(conflicting):
        raise InputError(f"line {table.lines[conflicting[0]]} gives a node's feature a second value. Keep one.")
    width = int(entries.column.max()) + 1
    check_size(size, width)
    return sp.csr_array((entries.value, (entries.node, entries.column)), (size, width))


def _columns(table: NodeTable, feature_at: int) -> np.ndarray:
    """Features are numbered from 0, or else they are names, which take columns in alphabetical order."""
    codes, names = pd.factorize(table.cells[:, feature_at], sort=True)
    spelt = [normalised_id(name) for name in names]
    is_number = np.array([name.isdecimal() for name in spelt])[codes]
    is_wrong = ~is_number if is_number.mean() > 0.5 else table.cells[:, feature_at] == ""
    if is_wrong.any():
        row = is_wrong.argmax()
        raise InputError(f"line {table.lines[row]}: {table.cells[row, feature_at]!r} is not a feature. Correct it.")
    if not is_number.all():
        return codes
    check_size(0, max(map(int, spelt)))
    return np.array([int(name) for name in spelt])[codes]
