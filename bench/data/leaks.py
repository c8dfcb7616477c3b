"""Columns of the features that give the labels away."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.special import comb

from bench.core.graph import UNLABELLED
from bench.data.notes import Notes, listed

_SAMPLE = 1000  # rows, which rule out nearly every column of a large graph cheaply
_CHANCE = 1e-3
_FEWEST_ROWS = 20  # fewer can all differ by chance


def without_leaks(
    features: sp.csr_array, labels: np.ndarray, row_numbers: np.ndarray, names: Sequence[str] | None, notes: Notes
) -> sp.csr_array | None:
    leaks = {"restate the label": label_copies(features, labels), "number the rows": row_numbers}
    for reason, columns in leaks.items():
        if len(columns):
            found = listed(repr(names[column]) if names else f"column {column}" for column in columns)
            notes.warn(f"Not used as features, since they {reason}: {found}. --feature-columns can name them.")
    kept = np.setdiff1d(np.arange(features.shape[1]), np.concatenate([*leaks.values()]))
    return features[:, kept] if len(kept) else None


def label_copies(features: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """The columns whose value follows from the class, as a number for each class or a one-hot copy does.

    A rare word can be so by chance, on a class of a few nodes.
    """
    nodes = np.flatnonzero(labels != UNLABELLED)
    _, first, counts = np.unique(labels[nodes], return_index=True, return_counts=True)
    examples = features[nodes[first]]
    columns = np.unique(examples.indices)
    for rows in (nodes[:: 1 + len(nodes) // _SAMPLE], nodes):
        differing = features[:, columns][rows] != examples[:, columns][labels[rows]]
        columns = np.delete(columns, differing.indices)

    def is_beyond_chance(values: np.ndarray) -> bool:
        alike = np.bincount(np.unique(values, return_inverse=True)[1], counts).max()
        return features.shape[1] < _CHANCE * comb(len(nodes), alike)

    return columns[np.array([is_beyond_chance(values) for values in examples[:, columns].toarray().T], bool)]


def row_numbers(features: sp.csr_array) -> np.ndarray:
    """The columns that number the rows, even after sorting or filtering. Files are often ordered by class."""
    size = features.shape[0]
    if size < _FEWEST_ROWS:
        return np.empty(0, int)
    columns = np.flatnonzero(np.bincount(features.indices) >= size - 1)
    for rows in (features[:_FEWEST_ROWS], features):
        values = np.sort(rows[:, columns].toarray(), axis=0)
        is_numbering = (values % 1 == 0).all(axis=0) & np.diff(values, axis=0).all(axis=0)
        columns = columns[is_numbering & (np.ptp(values, axis=0) < 2 * size)]
    return columns
