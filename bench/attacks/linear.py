"""The weights of a linear stand-in for a model."""

import numpy as np
import scipy.sparse as sp

from bench.models.base import Task


def ridge(rows: sp.csr_array, task: Task, penalty: float) -> np.ndarray:
    """[d, classes], from the training nodes' rows. The penalty counts in their mean squared length."""
    inputs, labels = rows.toarray().astype(np.float64), np.eye(task.n_classes)[task.labels[task.train]]
    labels -= labels.mean(axis=0)
    is_wide = inputs.shape[0] < inputs.shape[1]
    system = inputs @ inputs.T if is_wide else inputs.T @ inputs
    system += penalty * (system.trace() / len(inputs) or 1) * np.eye(len(system))
    return inputs.T @ np.linalg.solve(system, labels) if is_wide else np.linalg.solve(system, inputs.T @ labels)
