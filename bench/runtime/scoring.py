"""From a fit's predictions to its scores."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.core.graph import Graph, Split
from bench.core.task import Task
from bench.methods.calling import is_defended, predictions_of, seeded
from bench.methods.model import Fit, Model
from bench.methods.neural import Predictor
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.store.outcomes import OK, FitResult, pack


def scored(predictions: np.ndarray, graph: Graph, split: Split, seconds: float, **extras: Any) -> FitResult:
    """The result of a fit that made these predictions. `extras` are further fields of it."""
    is_right = predictions == graph.labels
    train, val, test = (float(is_right[nodes].mean()) for nodes in (split.train, split.val, split.test))
    nodes = pack({"predictions": predictions, "val": is_right[split.val], "test": is_right[split.test]})
    f1 = macro_f1(graph.labels[split.test], predictions[split.test])
    return FitResult(OK, seconds, None, train, val, test, nodes=nodes, macro_f1=f1, **extras)


def validation_predictions(model: Model, task: Task, fit: Fit, adjacency: sp.csr_array) -> np.ndarray | None:
    """In the inductive setting, the validation nodes' classes on `adjacency` without the test nodes. Otherwise None.

    Parameters are chosen by these, so no test node may reach them.
    """
    if task.absent is None:
        return None
    _, validation = task.with_adjacency(adjacency).seen_in_training()
    validation = seeded(model, replace(validation, absent=task.absent[:0]))
    predictor = fit.predict
    if callable(predict_on := getattr(model, "predict_on", None)):
        fit = Fit(predict_on(fit, validation))
    elif isinstance(predictor, Predictor) and (predictor.task is task or is_defended(model) or not model.uses_edges):
        if predictor.task is not task and is_defended(model):
            predictor = replace(predictor, defended=model.defended(validation))  # type: ignore[attr-defined]
        edges, features = Edges.of(validation.adjacency, task.device), as_matrix(validation.features, task.device)
        fit = Fit(predictor(edges, features))
    else:  # it cannot be shown other nodes, but it learned nothing from the test nodes and so learns the same again
        fit = model.fit(validation)
    return predictions_of(fit, validation)[validation.val]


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
