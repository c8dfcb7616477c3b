"""Graphs from a table of nodes and a table of edges: CSV, TSV and LINQS."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import InputError, reading
from bench.data.io.delimited_text import is_text, read_node_rows, rectangle
from bench.data.io.edge_table import read_edge_table
from bench.data.io.named_arrays import PARTS, LazyArray, NamedArrays, normalised_name, role_of
from bench.data.io.node_table import IDS, LABELS, ROW_NUMBERS, NodeTable, read_node_table
from bench.data.io.stored_splits import own_splits
from bench.data.notes import Notes, listed
from bench.data.raw import RawGraph, ReadOptions

_YES, _NO = {"1", "1.0", "1,0", "true", "yes"}, {"0", "0.0", "0,0", "false", "no", ""}


def read_tables(nodes: Path, edges: Path, options: ReadOptions) -> RawGraph:
    notes = Notes()
    with reading(nodes):
        table = read_node_table(nodes, options, notes)
        id_at = table.column(options.id_column, IDS, "id")
        label_at = table.column(options.label_column, LABELS, "label")
        table.check_one_class_each(id_at, label_at)
        chosen = table.feature_columns(options.feature_columns or (), label_at)
        rest = [place for place in range(len(table.header)) if place not in (id_at, label_at, *chosen)]
        marks = _split_columns(table, rest)
        if options.feature_columns is None:
            chosen = _without_ids(table, [place for place in rest if table.header[place] not in marks], notes)
            chosen = table.without_text(chosen, notes)
        features = table.numbers(chosen) if chosen else None
        ids, labels = table.ids(id_at), table.labels(label_at)
        keyed = {name: LazyArray.of(column) for name, column in marks.items()}
        if others := [name for name in marks if not role_of(name)]:
            keyed.setdefault("splits", keyed[others[0]])
        splits = own_splits(NamedArrays(keyed), len(ids), notes)
    names = [table.header[place] for place in chosen]
    notes.add(
        f"Ids from {table.header[id_at]!r}, labels from {table.header[label_at]!r}, {len(names):,} features "
        f"({listed(names, 6)})" + (f", the split from {listed(marks)}." if splits else ".")
    )
    ends, weights = read_edges(edges, nodes, table, ids, options, notes)
    return RawGraph(ends, labels, features, weights, ids, splits=splits, notes=notes, feature_names=names)


def read_linqs(content: Path, cites: Path, options: ReadOptions) -> RawGraph:
    """Without headers: `id feature… label` in one file and `cited citing` in the other."""
    notes = Notes()
    with reading(content):
        rows, separator = read_node_rows(content, headers=0)
        width = len(rows[0].trimmed)
        if width < 2:
            raise InputError(f"line {rows[0].line} is not an id, features and a label.")
        header = [str(place + 1) for place in range(width)]
        table = NodeTable(header, rectangle(rows, width), [row.line for row in rows], separator)
        features, ids, labels = table.numbers(range(1, width - 1)), table.ids(0), table.labels(width - 1)
    ends, weights = read_edges(cites, content, None, ids, options, notes)
    return RawGraph(ends, labels, features, weights, ids, notes=notes)


def read_edges(
    path: Path, nodes: Path, table: NodeTable | None, ids: Sequence[str], options: ReadOptions, notes: Notes
) -> tuple[np.ndarray, np.ndarray | None]:
    """Positions and weights. `table` is searched for a better id column when an edge names an unknown node."""
    with reading(path):
        edges = read_edge_table(path, ids, notes)
        ends = edges.positions(ids)
        known = (ends >= 0).all(axis=1)
        if known.all():
            return ends, edges.weights
        if not options.drop_unknown_edges:
            edge, end = np.argwhere(ends < 0)[0]
            remedy = _better_id_column(table, set(edges.ends.ravel())) or (
                f"Add it, or give --drop-unknown-edges to drop such edges ({(~known).sum():,} of {len(ends):,})."
            )
            raise InputError(
                f"line {edges.lines[edge]}: node {edges.ends[edge, end]!r} is not in {nodes.name}. {remedy}"
            )
    notes.warn(f"Dropped {(~known).sum():,} of {len(ends):,} edges, which name a node that is not in {nodes.name}.")
    return ends[known], None if edges.weights is None else edges.weights[known]


def _better_id_column(table: NodeTable | None, wanted: set[str]) -> str:
    if table is not None:
        for name, column in zip(table.header, table.cells.T, strict=True):
            if wanted <= set(column):
                return f"Every id is in the column {name!r}: try --id-column {name}."
    return ""


def _split_columns(table: NodeTable, places: Sequence[int]) -> dict[str, np.ndarray]:
    """The columns that give a split: masks such as `train_mask`, or words in a column such as `split`.

    A single column called `test` or `val` is a feature.
    """
    masks, words = {}, {}
    for place in places:
        name = table.header[place]
        if role_of(name) == "split" or (not role_of(name) and _names_parts(table.cells[:, place])):
            words[name] = table.cells[:, place]
        elif role_of(name) in PARTS:
            cells = [cell.lower() for cell in table.cells[:, place]]
            if set(cells) <= _YES | _NO:
                masks[name] = np.isin(cells, list(_YES))
    is_split = len(masks) > 1 or any("mask" in name.lower() for name in masks)
    return masks | words if is_split else words


def _names_parts(cells: np.ndarray) -> bool:
    """Whether a column of any name, such as `set`, holds words such as train and test."""
    return any(map(is_text, cells[:100])) and len(PARTS.keys() & map(role_of, set(cells))) > 1


def _without_ids(table: NodeTable, places: Sequence[int], notes: Notes) -> list[int]:
    """These columns, without those that hold further ids or row numbers."""
    if other_ids := [table.header[place] for place in places if normalised_name(table.header[place]) in IDS]:
        notes.add(f"Not used as features, being ids: {listed(map(repr, other_ids))}.")
    return [place for place in places if normalised_name(table.header[place]) not in (*IDS, *ROW_NUMBERS)]
