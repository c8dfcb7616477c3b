"""Macro-F1 and ROC-AUC as scikit-learn defines them, without its second of imports in each worker."""

import numpy as np


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """The mean over the classes that occur among either."""
    sizes = np.bincount(np.concatenate([labels, predictions]))
    hits = np.bincount(labels[labels == predictions], minlength=len(sizes))
    return float((2 * hits[sizes > 0] / sizes[sizes > 0]).mean())


def roc_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Of the second of two classes; of more, the mean of each that occurs against the rest. None for a single one."""
    if len(classes := np.unique(labels)) < 2:
        return None
    areas = []
    for label in classes[1:] if probabilities.shape[1] == 2 else classes:
        own, others = probabilities[labels == label, label], np.sort(probabilities[labels != label, label])
        areas.append((others.searchsorted(own, "left") + others.searchsorted(own, "right")).mean() / 2 / len(others))
    return float(np.mean(areas))
