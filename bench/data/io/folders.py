"""Graphs that are spread over the files of a folder."""

import dataclasses
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from bench.core.errors import InputError, reading
from bench.data.io.arrays import from_named_arrays
from bench.data.io.delimited_text import normalised_id, read_node_rows
from bench.data.io.edge_table import check_first_edge
from bench.data.io.feature_table import read_feature_table
from bench.data.io.files import ARRAY_SUFFIXES, TEXT_SUFFIXES, files_in, name_parts, open_arrays, open_together
from bench.data.io.geom_gcn import read_geom_gcn
from bench.data.io.musae import read_musae
from bench.data.io.named_arrays import PARTS, role_of
from bench.data.io.stored_splits import own_splits
from bench.data.io.tables import read_tables
from bench.data.notes import listed
from bench.data.raw import RawGraph, ReadOptions, check_size

_NODES, _EDGES = ("nodes.csv", "nodes.tsv"), ("edges.csv", "edges.tsv")
_FEATURES = ("features.csv", "features.tsv")
_EDGE_LISTS = ("*.edgelist", "*.edges", "*edge*.txt", "*edge*.[ct]sv")
_LABEL_LISTS = ("*label*.txt", "*label*.[ct]sv", "*labels")
_GEOM_NODES, _GEOM_EDGES = "*node_feature_label.txt", "*graph_edges.txt"
_MUSAE_TARGET, _MUSAE_EDGES = "*target.csv", "*edges.csv"
_MUSAE_FEATURES = ("*features.json", "*features.[ct]sv", "*.json")  # in order of preference
_OGB_COUNTS = {"nodes": "num-node-list.csv*", "edges": "num-edge-list.csv*"}
FOLDER_FILES = (
    *_NODES,
    *_EDGES,
    *_EDGE_LISTS,
    *_LABEL_LISTS,
    _GEOM_NODES,
    _GEOM_EDGES,
    _MUSAE_TARGET,
    "*features.json",
    "*features.[ct]sv",
    "*.csv.gz",
)


def folder_reader(folder: Path) -> Callable[[Path, ReadOptions], RawGraph] | None:
    """The reader of the form that this folder has, if any."""
    if matching_files(folder, *_NODES):
        return _tables
    if matching_files(folder, _GEOM_NODES, _GEOM_EDGES):
        return _geom_gcn
    if matching_files(folder, _MUSAE_TARGET) and matching_files(folder, _MUSAE_EDGES):
        return _musae
    if matching_files(folder, "edge.csv.gz", *_OGB_COUNTS.values()):
        return _ogb
    if matching_files(folder, *_EDGE_LISTS) and any(map(_names_nodes, matching_files(folder, *_LABEL_LISTS))):
        return _edge_list
    if {"edges", "labels"} <= {role_of(name_parts(file)[0]) for file in _array_files(folder)}:
        return _arrays
    return _tables if matching_files(folder, *_EDGES) else None


def matching_files(folder: Path, *patterns: str) -> list[Path]:
    return [file for file in files_in(folder) if any(fnmatch(file.name.lower(), pattern) for pattern in patterns)]


def single_file(folder: Path, *patterns: str) -> Path:
    found = matching_files(folder, *patterns)
    if not found:
        raise InputError(f"{folder}: there is no {' or '.join(patterns)} in this folder.")
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one.")
    return found[0]


def _tables(folder: Path, options: ReadOptions) -> RawGraph:
    return _nodes_and_edges(folder, single_file(folder, *_NODES), single_file(folder, *_EDGES), options)


def _names_nodes(labels: Path) -> bool:
    """Whether a file of labels has a column of nodes. Otherwise it is a bare array: a column, or one-hot rows."""
    with reading(labels):
        rows = read_node_rows(labels)[0]
    return any(normalised_id(cell) not in ("0", "1", "") for row in rows if row.filled > 1 for cell in row.cells)


def _edge_list(folder: Path, options: ReadOptions) -> RawGraph:
    return _nodes_and_edges(folder, single_file(folder, *_LABEL_LISTS), single_file(folder, *_EDGE_LISTS), options)


def _nodes_and_edges(folder: Path, nodes: Path, edges: Path, options: ReadOptions) -> RawGraph:
    raw = read_tables(nodes, edges, options)
    read = [nodes, edges]
    if raw.features is None and options.feature_columns is None and matching_files(folder, *_FEATURES):
        read.append(single_file(folder, *_FEATURES))
        features, names = read_feature_table(read[-1], raw.node_ids or (), raw.notes)
        raw = dataclasses.replace(raw, features=features, feature_names=names)
    if unread := [file.name for file in files_in(folder) if file not in read and _is_of_a_graph(file)]:
        lost = [name for name in unread if role_of(name_parts(Path(name))[0]) == "features"]
        if lost and raw.features is None and options.feature_columns is None:
            raise InputError(
                f"{folder / lost[0]} cannot be matched to the nodes. Save it as features.csv with a column id, or give "
                "--feature-columns none."
            )
        raw.notes.warn(f"Files not read: {listed(unread)}. Features belong in {nodes.name}; --split takes a split.")
    return raw


def _geom_gcn(folder: Path, options: ReadOptions) -> RawGraph:
    raw = read_geom_gcn(single_file(folder, _GEOM_NODES), single_file(folder, _GEOM_EDGES), options)
    splits = []
    files = matching_files(folder, "*_split_*.npz")
    for file in files:
        with reading(file):
            splits += own_splits(open_arrays(file), len(raw.labels), raw.notes)
    if splits:
        raw.notes.add(f"Took the splits from {listed((file.name for file in files), 2)}.")
    return dataclasses.replace(raw, splits=splits)


def _musae(folder: Path, options: ReadOptions) -> RawGraph:
    target, edges = single_file(folder, _MUSAE_TARGET), single_file(folder, _MUSAE_EDGES)
    pattern = next((pattern for pattern in _MUSAE_FEATURES if matching_files(folder, pattern)), None)
    features = single_file(folder, pattern) if pattern else None
    raw = read_musae(target, edges, features, options)
    others = [file for file in files_in(folder) if file not in (target, edges, features)]
    if unread := [file.name for file in others if _is_of_a_graph(file) or "feat" in file.name.lower()]:
        raw.notes.warn(f"Files not read: {listed(unread)}.")
    return raw


def _ogb(folder: Path, options: ReadOptions) -> RawGraph:
    counts = {
        what: _count(single_file(folder, name)) for what, name in _OGB_COUNTS.items() if matching_files(folder, name)
    }
    splits = sorted(path for path in folder.resolve().parent.glob("split/*") if path.is_dir())
    files = [file for file in _array_files(folder) if not file.name.startswith("num-")]
    with reading(folder):
        check_size(counts.get("nodes", 0))
        raw = from_named_arrays(open_together(files + (_array_files(splits[0]) if splits else [])), options)
        for what, found in (("nodes", len(raw.labels)), ("edges", len(raw.edges))):
            if counts.get(what, found) != found:
                raise InputError(f"{counts[what]:,} {what} are announced, but {found:,} given. Is a file cut short?")
    if len(splits) > 1:
        raw.notes.warn(f"Took the first of the splits {listed(path.name for path in splits)}; --split takes another.")
    return raw


def _count(path: Path) -> int:
    with reading(path):
        arrays = open_arrays(path)
        counts = np.ravel(arrays.take(*arrays.stored))
        if len(counts) != 1:
            raise InputError(f"it lists {len(counts):,} graphs, but node classification takes one.")
        return int(counts[0])


def _arrays(folder: Path, options: ReadOptions) -> RawGraph:
    """A folder with one file for each array, named for its role, such as GRB's adj.npz and labels.npz."""
    chosen = {options.edge_key, options.label_column, options.id_column, *(options.feature_columns or ())}
    every = _array_files(folder)
    files = [file for file in every if _is_of_a_graph(file) or name_parts(file)[0] in chosen]
    with reading(folder):
        raw = from_named_arrays(open_together(files), options)
    _check_numbered_headers(files, raw)
    if unread := [file.name for file in every if file not in files and file.suffix.lower() in ARRAY_SUFFIXES]:
        raw.notes.warn(f"Files not read: {listed(unread)}.")
    return raw


def _check_numbered_headers(files: list[Path], raw: RawGraph) -> None:
    """pandas heads unnamed columns with 0, 1, …, which a table of bare numbers cannot tell from a first row."""
    tables = {role_of(name_parts(file)[0]): file for file in files if file.suffix.lower() in (".csv", ".tsv")}
    if "labels" in tables and raw.labels.ndim == 1 and raw.labels[0] == 0 and raw.edges.max() == len(raw.labels) - 2:
        raise InputError(
            f"{tables['labels']}: it has one row more than the edges have nodes, so its first line, 0, may be the "
            "header that pandas writes. Save each table with header=False, or give each label its node's id."
        )
    if "edges" in tables and raw.weights is None and raw.edges[:1].tolist() == [[0, 1]]:
        with reading(tables["edges"]):
            check_first_edge([f"{end:g}" for end in pair] for pair in raw.edges[1:])


def _array_files(folder: Path) -> list[Path]:
    return [file for file in files_in(folder) if name_parts(file)[1] in (*ARRAY_SUFFIXES, *TEXT_SUFFIXES)]


def _is_of_a_graph(file: Path) -> bool:
    stem = name_parts(file)[0]
    return stem.lower() == "index" or role_of(stem) in ("edges", "labels", "features", "weights", "split", *PARTS)
