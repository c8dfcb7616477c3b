"""One fit, as a worker does it: a pure function of its arguments."""

import random
import time
import traceback
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch

from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import canonical
from bench.errors import NotApplicable
from bench.execution.diagnostics import diagnose
from bench.execution.outcome import FAILED, NOT_APPLICABLE, OK, Outcome, pack
from bench.models.base import Fit, Model, Task


def seeded_task(model: Model, graph: Graph, split: Split, adjacency: sp.csr_array, seed: int, device: str) -> Task:
    """The task, with the global generators seeded for models that draw from them."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return Task.of(
        graph, split, adjacency if model.uses_edges else sp.csr_array(adjacency.shape, dtype=np.float32), seed, device
    )


def predictions_of(fit: Fit, task: Task) -> np.ndarray:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit() must return bench.Fit(scores), not {type(fit).__name__}.")
    scores = fit.scores.detach().cpu().double().numpy() if torch.is_tensor(fit.scores) else np.asarray(fit.scores)
    if scores.shape not in ((task.n_nodes,), (task.n_nodes, task.n_classes)):
        raise ValueError(
            f"Fit.scores has shape {scores.shape}; give ({task.n_nodes}, {task.n_classes}) scores "
            f"or ({task.n_nodes},) classes."
        )
    if np.isnan(scores).any() or (scores.ndim == 2 and not np.isfinite(scores.max(axis=1)).all()):
        raise ValueError("Fit.scores holds NaN or infinity.")
    if scores.ndim == 1 and not np.isin(scores, range(task.n_classes)).all():
        raise ValueError(f"Fit.scores as a vector must hold classes from 0 to {task.n_classes - 1}.")
    return (scores.argmax(axis=1) if scores.ndim == 2 else scores).astype(np.int32)


def run_fit(
    graph: Graph,
    attacked: Attacked,
    load_model: Callable[[], Model],
    seed: int,
    device: str,
    diagnostics: bool,
    export: bool,
) -> Outcome:
    start, split = time.perf_counter(), attacked.split
    try:
        model = load_model()
        task = seeded_task(model, graph, split, attacked.adjacency, seed, device)
        fit = model.fit(task)
        seconds = time.perf_counter() - start
        predictions = predictions_of(fit, task)
        used = task.adjacency if fit.graph is None else _checked_graph(fit.graph, graph.n_nodes)
        weights = None if fit.feature_weights is None else np.asarray(fit.feature_weights, np.float32).ravel()
        learned = {} if fit.graph is None else {"data": used.data, "indices": used.indices, "indptr": used.indptr}
        learned |= {} if weights is None else {"feature_weights": weights}
        right = predictions == graph.labels
        return Outcome(
            OK,
            seconds,
            train_accuracy=float(right[split.train].mean()),
            val_accuracy=float(right[split.val].mean()),
            test_accuracy=float(right[split.test].mean()),
            learns_graph=bool(learned),
            nodes=pack({"predictions": predictions, "val": right[split.val], "test": right[split.test]}),
            diagnostics=pack(diagnose(graph, attacked, used, weights)) if diagnostics else None,
            learned=pack(learned) if export and learned else None,
        )
    except NotApplicable as reason:
        return Outcome(NOT_APPLICABLE, error=str(reason))
    except (Exception, SystemExit):
        return Outcome(FAILED, time.perf_counter() - start, traceback.format_exc())


def _checked_graph(given: object, size: int) -> sp.csr_array:
    graph = canonical(given.detach().cpu().to_dense() if isinstance(given, torch.Tensor) else given)
    if graph.shape != (size, size) or not np.isfinite(graph.data).all():
        raise ValueError(f"Fit.graph must be a finite ({size}, {size}) matrix; it has shape {graph.shape}.")
    return graph
