"""From a fit's predictions to its scores."""

from typing import Any

import numpy as np

from bench.core.graph import Graph, Split
from bench.store.outcomes import OK, FitResult, pack


def scored(predictions: np.ndarray, graph: Graph, split: Split, seconds: float, **extras: Any) -> FitResult:
    """The result of a fit that made these predictions. `extras` are further fields of it."""
    is_right = predictions == graph.labels
    train, val, test = (float(is_right[nodes].mean()) for nodes in (split.train, split.val, split.test))
    nodes = pack({"predictions": predictions, "val": is_right[split.val], "test": is_right[split.test]})
    f1 = macro_f1(graph.labels[split.test], predictions[split.test])
    return FitResult(OK, seconds, None, train, val, test, nodes=nodes, macro_f1=f1, **extras)


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """As scikit-learn's, whose checks of the input take too long for the thousands of results in an audit."""
    classes, counts = np.unique(np.concatenate([labels, predictions]), return_counts=True)
    right = np.bincount(classes.searchsorted(labels[labels == predictions]), minlength=len(classes))
    return float(np.mean(2 * right / counts))


def roc_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """The mean area of each class among `labels` against the rest. None if there is only one class."""
    from sklearn.metrics import roc_auc_score  # on first use, so that a command that trains nothing need not wait

    classes = np.unique(labels)
    if len(classes) < 2:
        return None
    if probabilities.shape[1] == 2:
        return float(roc_auc_score(labels, probabilities[:, 1]))
    return float(roc_auc_score(labels[:, None] == classes, probabilities[:, classes]))
