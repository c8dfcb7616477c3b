"""One fit, as a worker does it: a pure function of its arguments."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.core.errors import NotApplicable
from bench.core.graph import Attacked, Graph, Split
from bench.core.matrices import canonical
from bench.core.task import Task
from bench.methods.calling import (
    as_array,
    predictions_of,
    probabilities_of,
    refuse_poisoning,
    scores_on_other_edges,
    seeded,
)
from bench.methods.model import Fit, Model
from bench.runtime.diagnostics import diagnose
from bench.runtime.scoring import roc_auc, scored, validation_predictions
from bench.store.outcomes import FAILED, NOT_APPLICABLE, FitResult, pack

Scores = Callable[[sp.csr_array], np.ndarray]  # a trained model's, on an adjacency
Trained = tuple[Task, Scores | None, Callable[[sp.csr_array], np.ndarray | None]]  # last, its validation predictions


def run_fit(
    graph: Graph,
    attacked: Attacked,
    load_model: Callable[[], Model],
    seed: int,
    device: str,
    diagnostics: bool,
    export: bool,
) -> FitResult:
    """Poisoning: train on the attacked edges."""

    def work() -> FitResult:
        start, model = time.perf_counter(), load_model()
        refuse_poisoning(model, graph, attacked)
        task = seeded(model, _task(graph, attacked, attacked.adjacency, seed, device))
        fit = model.fit(task)
        seconds = time.perf_counter() - start
        predictions_of(fit, task)
        used = task.adjacency if fit.graph is None else _checked_graph(fit.graph, graph.n_nodes)
        weights = None if fit.feature_weights is None else as_array(fit.feature_weights).astype(np.float32).ravel()
        learned: dict[str, np.ndarray] = {}
        if fit.graph is not None or weights is not None:
            learned = {"data": used.data, "indices": used.indices, "indptr": used.indptr}
        learned |= {} if weights is None else {"feature_weights": weights}
        return _result(
            fit, task, graph, attacked.split, seconds, learned if export else None, learns_graph=bool(learned),
            on_validation=validation_predictions(model, task, fit, task.adjacency),
            diagnostics=pack(diagnose(graph, attacked, used, weights)) if diagnostics else None,
        )  # fmt: skip

    return _guarded(work)


def run_evasion(
    graph: Graph,
    attacked: Attacked,
    load_model: Callable[[], Model],
    seed: int,
    device: str,
    export: bool,
    clean_key: str | None,
) -> FitResult:
    """Evasion: train on the clean edges, and predict on the attacked ones."""

    def train() -> Trained:
        model = load_model()
        task = seeded(model, _task(graph, attacked, graph.adjacency, seed, device))
        predictions_of(fit := model.fit(task), task)
        return task, scores_on_other_edges(model, task, fit), partial(validation_predictions, model, task, fit)

    def work() -> FitResult:
        start = time.perf_counter()
        load_model()  # its file's helpers must be in place even if it is already trained
        task, predict, validate = _trained(_Training(clean_key, train)) if clean_key else train()
        if predict is None:
            raise NotApplicable("once trained, it cannot predict on other edges without a method predict_on")
        clean, scores = predict(graph.adjacency), predict(attacked.adjacency)
        changed = (graph.adjacency != attacked.adjacency).nnz > 0
        ignores_edges = pack({"ignores_edges": changed and np.array_equal(clean, scores)})
        seconds = time.perf_counter() - start
        exported: dict[str, np.ndarray] | None = {} if export else None
        kept = {"diagnostics": ignores_edges, "on_validation": validate(attacked.adjacency)}
        return _result(Fit(scores), task, graph, attacked.split, seconds, exported, **kept)

    return _guarded(work)


def _task(graph: Graph, attacked: Attacked, trained_on: sp.csr_array, seed: int, device: str) -> Task:
    return Task.of(graph, attacked.split, trained_on, seed, device, attacked.threat_model)


def _result(
    fit: Fit, task: Task, graph: Graph, split: Split, seconds: float, exported: dict[str, Any] | None, **kept: Any
) -> FitResult:
    """The probabilities join what is `exported`, if anything is."""
    predictions, probabilities = predictions_of(fit, task), probabilities_of(fit)
    if (on_validation := kept.pop("on_validation")) is not None:
        predictions[split.val] = on_validation
    if probabilities is not None:
        kept["roc_auc"] = roc_auc(graph.labels[split.test], probabilities[split.test])
    if exported is not None:
        kept["learned"] = pack(exported | ({} if probabilities is None else {"probabilities": probabilities}))
    return scored(predictions, graph, split, seconds, **kept)


@dataclass(frozen=True)
class _Training:
    key: str
    run: Callable[[], Trained] = field(compare=False)


@lru_cache(maxsize=4)
def _trained(training: _Training) -> Trained:
    """One trained model meets many graphs."""
    return training.run()


def _guarded(work: Callable[[], FitResult]) -> FitResult:
    start = time.perf_counter()
    try:
        return work()
    except NotApplicable as reason:
        return FitResult(NOT_APPLICABLE, error=str(reason))
    except (Exception, SystemExit):
        return FitResult(FAILED, time.perf_counter() - start, traceback.format_exc())


def _checked_graph(given: object, size: int) -> sp.csr_array:
    graph = canonical(given if sp.issparse(given) else as_array(given))
    if graph.shape != (size, size) or not np.isfinite(graph.data).all():
        raise ValueError(f"Fit.graph must be a finite ({size}, {size}) matrix; it has shape {graph.shape}.")
    return graph
