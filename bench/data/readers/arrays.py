"""Graphs from arrays, and what the readers of array files share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.data.cleaning import Raw, check_size
from bench.errors import InputError


def as_array(value: Any) -> Any:
    """NumPy or SciPy from those, from torch or from lists."""
    if value is None or sp.issparse(value):
        return value
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu()
    if tensor.is_floating_point():
        tensor = tensor.float()
    if str(tensor.layout) == "torch.strided":
        return tensor.numpy()
    entries = tensor.to_sparse_coo().coalesce()
    return sp.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(entries.shape))


def flat_labels(labels: Any) -> np.ndarray:
    """One label a node, from a vector, a column or one-hot rows."""
    labels = as_array(labels)
    labels = labels.toarray() if sp.issparse(labels) else labels
    if labels.dtype == object:  # as pandas gives them, with None or NaN for no label
        missing = np.array([label is None or label != label for label in labels.ravel()])
        labels = np.where(missing.reshape(labels.shape), "", labels).astype(str)
    if labels.ndim == 2 and labels.shape[1] == 1:
        return labels[:, 0]
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and labels.sum(axis=1).max() == 1:
        return np.where(labels.any(axis=1), labels.argmax(axis=1), -1)
    return labels


def adjacency_entries(adjacency: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The [entries, 2] positions and the weights of a dense or sparse adjacency matrix."""
    if adjacency.ndim == 2:
        check_size(adjacency.shape[0])
    if adjacency.shape != (size, size):
        raise InputError(f"the adjacency matrix has shape {adjacency.shape}, but there are {size:,} labels.")
    entries = sp.coo_array(adjacency)
    return np.column_stack([entries.row, entries.col]), entries.data


def first_split(masks: Sequence[Any], size: int, notes: list[str]) -> list[np.ndarray] | None:
    """Positions from training, validation and test masks of shape [n], [splits, n] or [n, splits]."""
    if all(mask is None for mask in masks):
        return None
    if any(mask is None for mask in masks):
        notes.append("Ignored the file's split, which lacks a training, validation or test mask.")
        return None
    arrays = [as_array(mask) for mask in masks]
    for mask in arrays:
        if mask.ndim > 2 or size not in mask.shape or not mask.size:
            raise InputError(f"a split mask has shape {mask.shape}, but there are {size:,} nodes.")
    stacks = [np.atleast_2d(mask if mask.shape[-1] == size else mask.T) for mask in arrays]
    if len(stacks[0]) > 1:
        notes.append(f"Took the first of the file's {len(stacks[0])} splits as the graph's own.")
    return [np.flatnonzero(stack[0]) for stack in stacks]


def from_arrays(adjacency: Any, features: Any, labels: Any, split: Sequence[Any] | None = None) -> Raw:
    flat = flat_labels(labels)
    edges, weights = adjacency_entries(as_array(adjacency), len(flat))
    return Raw(edges, flat, as_array(features), weights, split=split and [as_array(part) for part in split])


def from_deeprobust(dataset: Any) -> Raw:
    return from_arrays(
        dataset.adj, dataset.features, dataset.labels, [dataset.idx_train, dataset.idx_val, dataset.idx_test]
    )
