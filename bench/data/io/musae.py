"""MUSAE's graphs, which keep the edges, the labels and the features in a file each."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from bench.core.errors import InputError, reading
from bench.data.io.conversions import features_from_indices
from bench.data.io.feature_table import read_feature_table
from bench.data.io.named_arrays import normalised_name
from bench.data.io.node_table import IDS, LABELS, NodeTable, read_node_table
from bench.data.io.tables import read_edges
from bench.data.notes import Notes
from bench.data.raw import RawGraph, ReadOptions

_MUSAE_LABELS = (*LABELS, "mature", "mltarget", "pagetype")  # of Twitch, GitHub and Facebook


def read_musae(target: Path, edges: Path, features: Path | None, options: ReadOptions) -> RawGraph:
    notes = Notes()
    with reading(target):
        table = read_node_table(target, options, notes)
        is_renumbered = "newid" in map(normalised_name, table.header)  # Twitch's `id` is that of the account
        id_at = table.column(options.id_column, ["newid"] if is_renumbered else IDS, "id")
        label_at = table.column(options.label_column, _MUSAE_LABELS, "label")
        table.check_one_class_each(id_at, label_at)
        table = _without_repeats(table, id_at, label_at, notes).sorted_by_number(id_at)
        ids, labels = table.ids(id_at), table.labels(label_at)
        chosen = table.feature_columns(options.feature_columns or (), label_at)
        matrix, names = table.numbers(chosen) if chosen else None, None
    notes.add(f"Ids from {table.header[id_at]!r}, labels from {table.header[label_at]!r}.")
    table.warn_of_unused([id_at, label_at, *chosen], target, notes)
    if features and options.feature_columns is None and features.suffix.lower() != ".json":
        matrix, names = read_feature_table(features, ids, notes)
    elif features and options.feature_columns is None:
        with reading(features):
            matrix = _features_in_json(json.loads(features.read_bytes()), ids, notes)
    ends, weights = read_edges(edges, target, table, ids, options, notes)
    return RawGraph(ends, labels, matrix, weights, ids, notes=notes, feature_names=names)


def _without_repeats(table: NodeTable, id_at: int, label_at: int, notes: Notes) -> NodeTable:
    first: dict[tuple[str, str], int] = {}
    for place, cells in enumerate(table.cells):
        first.setdefault((cells[id_at], cells[label_at]), place)
    if repeats := len(table.cells) - len(first):
        notes.add(f"Merged {repeats:,} rows that repeat a node and its label.")
    return table.rows(list(first.values()))


def _features_in_json(content: Any, ids: Sequence[str], notes: Notes) -> sp.csr_array:
    if not isinstance(content, dict) or content.keys().isdisjoint(ids):
        raise InputError(f'expected a list of feature indices for each node id, as in {{"{ids[0]}": [3, 17]}}.')
    indices = {node: _indices(node, items) for node, items in content.items()}
    if missing := set(ids) - content.keys():
        notes.warn(f"{len(missing):,} nodes have no list of features, and get zeros.")
    if strangers := content.keys() - set(ids):
        notes.warn(f"Not used: the features of {len(strangers):,} unknown nodes, such as {min(strangers)!r}.")
    return features_from_indices([indices.get(node, []) for node in ids])


def _indices(node: str, items: Any) -> list[int]:
    """Each may be written as 3, 3.0 or "3"."""
    if isinstance(items, list):
        spelt = [str(item).removesuffix(".0") for item in items]
        if all(item.isdecimal() for item in spelt):
            return [int(item) for item in spelt]
    raise InputError(f"node {node!r} has {str(items)[:40]}, which is not a list of feature indices.")
