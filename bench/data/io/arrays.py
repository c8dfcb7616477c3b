"""Graphs from arrays, in memory or under the keys of a file."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.core.errors import InputError
from bench.data.io.attribute_table import add_chosen_columns
from bench.data.io.conversions import adjacency_entries, as_array, as_pairs, flat_labels, is_matrix
from bench.data.io.named_arrays import LazyArray, NamedArrays, PickleRefused, role_of
from bench.data.io.stored_splits import own_splits
from bench.data.notes import Notes, listed
from bench.data.raw import RawGraph, ReadOptions, check_size
from bench.data.splits.checks import KEYS


def from_arrays(adjacency: Any, features: Any, labels: Any) -> RawGraph:
    flat = flat_labels(labels)
    edges, weights = adjacency_entries(as_array(adjacency), len(flat))
    return RawGraph(edges, flat, as_array(features), weights)


def from_deeprobust(dataset: Any) -> RawGraph:
    """An object with `adj` and `labels`. Its `features`, `idx_train`, `idx_val` and `idx_test` may be None."""
    if dataset.labels is None:
        raise InputError("This data set has labels=None. Give a class for each node.")
    raw = from_arrays(dataset.adj, getattr(dataset, "features", None), dataset.labels)
    parts = {key: LazyArray.of(part) for key in KEYS if (part := getattr(dataset, key, None)) is not None}
    return dataclasses.replace(raw, splits=own_splits(NamedArrays(parts), len(raw.labels), raw.notes))


def from_named_arrays(arrays: NamedArrays, options: ReadOptions) -> RawGraph:
    notes = Notes()
    edge_key = _chosen(arrays, options.edge_key) or arrays.require("edges")
    options = add_chosen_columns(arrays, options, notes)
    label_key = _chosen(arrays, options.label_column) or arrays.require("labels")
    feature_keys = _feature_keys(arrays, options.feature_columns, max(arrays.stored[label_key].shape, default=0))
    if label_key in feature_keys:
        raise InputError(f"{label_key!r} cannot be both the labels and features.")
    check_size(max(arrays.stored[label_key].shape, default=0))
    for key in feature_keys:
        check_size(*arrays.stored[key].shape[:2] or [0])
    notes.add(f"Edges from {edge_key!r}, labels from {label_key!r}, features from {listed(map(repr, feature_keys))}.")

    labels = np.atleast_1d(flat_labels(arrays.take(label_key)))
    given = as_array(arrays.take(edge_key))
    if is_matrix(given):
        edges, weights = adjacency_entries(given, len(labels))
    else:
        edges, weights = as_pairs(given, edge_key), as_array(arrays.take(arrays.find("weights")))
        if weights is not None and (weights.shape != edges.shape[:1] or weights.dtype.kind not in "biuf"):
            raise InputError(f"the weights, {weights.dtype} of shape {weights.shape}, are not a number for each edge.")
    features = _side_by_side({key: as_array(arrays.take(key)) for key in feature_keys}, len(labels))
    ids = _names(arrays, _chosen(arrays, options.id_column) or arrays.find("ids"))
    class_names = _names(arrays, arrays.find("class names"))
    splits = own_splits(arrays, len(labels), notes)
    arrays.warn_of_unused(notes)
    names = feature_keys if feature_keys and features.shape[1:] == (len(feature_keys),) else None
    return RawGraph(edges, labels, features, weights, ids, class_names, splits, notes, names)


def _chosen(arrays: NamedArrays, name: str | None) -> str | None:
    """The key that an option names."""
    key = arrays.named(name) if name else None
    if name and key is None:
        raise InputError(f"there is no key {name!r} to choose; it has {arrays}.")
    return key


def _feature_keys(arrays: NamedArrays, names: Sequence[str] | None, size: int) -> list[str]:
    if names is not None:
        return [key for name in names if (key := _chosen(arrays, name))]
    if usual := arrays.find("features"):
        return [usual]
    for key, array in arrays.stored.items():  # three columns or fewer may be coordinates for drawing
        is_table = len(array.shape) == 2 and array.shape[0] == size and array.shape[1] not in (1, 2, 3, size)
        if is_table and not role_of(key) and key in arrays.unused():
            raise InputError(f"does {key!r} hold the features? Give --feature-columns {key}, or none.")
    return []


def _side_by_side(features: dict[str, Any], size: int) -> Any:
    """One feature matrix from several matrices or columns."""
    blocks = {key: array.reshape(-1, 1) if array.ndim == 1 else array for key, array in features.items()}
    if len(blocks) < 2:
        return next(iter(blocks.values()), None)
    for key, block in blocks.items():
        if block.ndim != 2 or block.shape[0] != size or block.dtype.kind not in "biuf":
            raise InputError(f"{key!r} cannot be a feature: it must hold numbers for each of the {size:,} nodes.")
    return sp.hstack([sp.csr_array(block.astype(np.float64)) for block in blocks.values()], format="csr")


def _names(arrays: NamedArrays, key: str | None) -> Any:
    """Names are optional, so pickled ones and MATLAB's structs are passed over."""
    if key is None:
        return None
    try:
        names = np.ravel(as_array(arrays.take(key)))
    except PickleRefused:
        return None
    return None if names.dtype.kind == "V" else names
