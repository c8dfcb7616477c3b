"""Cleaning: from a `RawGraph` to a `Graph`, with a note for each change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from bench.core.errors import InputError
from bench.core.graph import UNLABELLED, Graph, Split
from bench.core.matrices import canonical, divide_columns, row_indices, undirected
from bench.data.labels import ONE_CLASS_EACH, encode_labels
from bench.data.leaks import row_numbers, without_leaks
from bench.data.notes import Notes
from bench.data.raw import RawGraph, ReadOptions, check_size
from bench.data.splits.checks import KEYS, checked_split, untrained_classes

CUT_SHORT = " Is the list of edges cut short?"
_MANY_NODES = 0.05  # as a share of all


def clean(name: str, raw: RawGraph, options: ReadOptions) -> Graph:
    """Make it undirected and unweighted, remove self-loops, and keep the largest component. Nodes keep their order."""
    if raw.labels.ndim == 2 and np.isin(raw.labels, (0, 1)).all() and (several := raw.labels.sum(axis=1) > 1).any():
        raise InputError(f"{several.sum():,} of the {len(several):,} nodes have several classes. {ONE_CLASS_EACH}")
    if raw.labels.ndim != 1:
        raise InputError(
            f"labels have shape {raw.labels.shape}; give one class for each node, or choose a column as in "
            "--label-column KEY:0."
        )
    size = len(raw.labels)
    check_size(size)
    ids = _node_ids(raw.node_ids, size)
    notes = Notes(list(raw.notes.lines), list(raw.notes.warnings))
    features = _features(raw.features, ids)
    adjacency = _adjacency(raw, size, notes)
    _count_isolated_nodes(adjacency, notes)
    kept = _component(adjacency, options.keep_all_nodes, notes)
    labels, class_names = encode_labels(raw.labels[kept], ids[kept], raw.class_names, notes)
    if features is not None and options.feature_columns is None:
        features = without_leaks(features[kept], labels, row_numbers(features), raw.feature_names, notes)
    elif features is not None:
        features = features[kept]
    if features is not None:
        features = canonical(_by_peaks(features, notes) if options.scale_features else features)
    else:
        notes.warn("No features: models get identity features, and RGSLA compares adjacency rows.")
    splits = _splits(raw.splits, size, kept, labels, notes)
    if splits:  # the default split's warning is the graph's; the others' are shown only when they are used
        for warning in untrained_classes(splits[0], labels, class_names):
            notes.warn(warning)
    more_splits = [replace(split, warnings=untrained_classes(split, labels, class_names)) for split in splits[1:]]
    return Graph(
        name,
        adjacency=canonical(adjacency[kept][:, kept]),
        features=features,
        labels=labels,
        node_ids=ids[kept],
        class_names=class_names,
        split=splits[0] if splits else None,
        notes=tuple(notes.lines),
        warnings=tuple(notes.warnings),
        kept=np.isin(np.arange(size), kept) if len(kept) < size else None,
        more_splits=tuple(more_splits),
        split_fault=raw.notes.split_fault,
    )


def largest_component(adjacency: sp.csr_array) -> np.ndarray:
    component = connected_components(adjacency)[1]
    return np.flatnonzero(component == np.bincount(component).argmax())


def _node_ids(given: Sequence[Any] | None, size: int) -> np.ndarray:
    ids = np.asarray(range(size) if given is None else given).astype(str)
    if ids.shape != (size,):
        raise InputError(f"there are {ids.size:,} node names for {size:,} labels.")
    distinct, counts = np.unique(ids, return_counts=True)
    if len(distinct) < size:
        raise InputError(f"node {str(distinct[counts.argmax()])!r} is listed {counts.max()} times. Keep one.")
    return ids


def _features(given: Any, ids: np.ndarray) -> sp.csr_array | None:
    if given is None:
        return None
    if given.ndim != 2 or given.shape[0] != len(ids):
        raise InputError(f"features have shape {tuple(given.shape)}, but there are {len(ids):,} labels.")
    if given.dtype.kind not in "biuf":
        raise InputError(f"features must be numbers, not {given.dtype}.")
    check_size(*given.shape)
    with np.errstate(over="ignore"):
        features = canonical(given.astype(np.float32))
    if not np.isfinite(features.data).all():
        entry = np.isfinite(features.data).argmin()
        node, column = str(ids[row_indices(features)[entry]]), features.indices[entry]
        raise InputError(f"feature {column} of node {node!r} is {features.data[entry]}. Give a finite number.")
    # A column of its own for each node is how DeepRobust marks a graph without features.
    is_identity = (np.diff(features.indptr) == 1).all() and len(np.unique(features.indices)) == len(ids)
    return None if is_identity or not features.nnz else features


def _adjacency(raw: RawGraph, size: int, notes: Notes) -> sp.csr_array:
    edges = raw.edges
    if edges.ndim != 2 or edges.shape[1] != 2:
        raise InputError(f"edges have shape {edges.shape}; give one pair of nodes for each edge.")
    notes.add(f"Read {size:,} nodes and {len(edges):,} edge entries.")
    if edges.dtype.kind not in "iuf":
        raise InputError(f"edges must be node positions, not {edges.dtype}.")
    is_node = (edges >= 0) & (edges < size) & (edges == np.floor(edges))
    if not is_node.all():
        entry, end = np.argwhere(~is_node)[0]
        raise InputError(f"edge {entry} names node {edges[entry, end]}, but nodes run from 0 to {size - 1}.")
    edges = edges.astype(np.int64)
    if raw.weights is not None:
        if not np.isfinite(raw.weights).all():
            raise InputError(f"edge {np.isfinite(raw.weights).argmin()} has no finite weight.")
        edges = edges[raw.weights != 0]
        if weighted := np.count_nonzero(raw.weights != 1):
            notes.warn(f"Ignored {weighted:,} weights other than 1; a weight of 0 is no edge.")
    loops = edges[:, 0] == edges[:, 1]
    directed = len(np.unique(edges[~loops] @ [size, 1]))
    adjacency = undirected(edges[:, 0], edges[:, 1], size)
    if not adjacency.nnz:
        raise InputError("there are no edges between distinct nodes.")
    changes = {
        "Removed {:,} self-loops.": loops.sum(),
        "Merged {:,} duplicate entries.": (~loops).sum() - directed,
        "Made {:,} one-way edges undirected.": adjacency.nnz - directed,
    }
    for text, count in changes.items():
        if count:
            notes.add(text.format(count))
    return adjacency


def _count_isolated_nodes(adjacency: sp.csr_array, notes: Notes) -> None:
    """A list of edges that was cut short is still a valid file. Only its nodes without an edge give it away."""
    size = adjacency.shape[0]
    isolated = np.count_nonzero(np.diff(adjacency.indptr) == 0)
    text = f"{isolated:,} of the {size:,} nodes are in no edge with another node."
    if isolated > max(2, 0.01 * size):
        notes.warn(text + CUT_SHORT)
    elif isolated:
        notes.add(text)


def _component(adjacency: sp.csr_array, keep_all: bool, notes: Notes) -> np.ndarray:
    size, largest = adjacency.shape[0], largest_component(adjacency)
    if outside := size - len(largest):
        edges = (adjacency.nnz - adjacency[largest].nnz) // 2
        what = f"{outside:,} nodes and {edges:,} edges outside the largest component"
        if keep_all:
            notes.add(f"Kept {what}.")
        else:
            say = notes.warn if outside > _MANY_NODES * size else notes.add
            say(f"Dropped {what}, leaving {len(largest):,} of {size:,} (--keep-all-nodes keeps them).")
    return np.arange(size) if keep_all else largest


def _splits(
    given: Sequence[Sequence[np.ndarray]], size: int, kept: np.ndarray, labels: np.ndarray, notes: Notes
) -> list[Split]:
    if not given:
        return []
    splits = [_split("own", given[0], size, kept, labels, notes)]
    for number, parts in enumerate(given[1:], 1):
        try:
            splits.append(_split(f"own-{number}", parts, size, kept, labels, Notes()))
        except InputError as error:
            notes.warn(f"Left out split own-{number}: {error}")
    if len(splits) > 1:
        notes.add(f"It has {len(splits)} splits of its own. The first is the default, and --split all takes them all.")
    return splits


def _split(
    name: str, given: Sequence[np.ndarray], size: int, kept: np.ndarray, labels: np.ndarray, notes: Notes
) -> Split:
    for key, part in zip(KEYS, given, strict=True):
        outside = part[(part < 0) | (part >= size)]
        if len(outside):
            raise InputError(f"{key} holds {outside[0]}, but nodes run from 0 to {size - 1}.")
    parts = [np.flatnonzero(np.isin(kept, part) & (labels != UNLABELLED)) for part in given]
    if lost := sum(len(np.unique(part)) for part in given) - sum(map(len, parts)):
        notes.add(f"The graph's own split loses {lost:,} nodes that were dropped or have no label.")
    return checked_split(name, parts, labels)


def _by_peaks(features: sp.csr_array, notes: Notes) -> sp.csr_array:
    notes.add("Divided each feature by its largest magnitude.")
    return divide_columns(features, abs(features).max(axis=0).toarray().ravel())
