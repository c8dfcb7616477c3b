"""Calling a model: seeding it, checking what it returns, and finding how far an attack can see into it."""

import copy
import dataclasses
import random
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp
import torch

from bench.core.errors import InputError, NotApplicable
from bench.core.graph import Attacked, Graph
from bench.core.task import Task
from bench.core.terms import EDGES, OWN_NETWORK, SURROGATE
from bench.methods.model import Cost, Fit, Model
from bench.methods.neural import Neural, Predictor
from bench.methods.versions import is_built_in
from bench.nn.adversarial import fresh_pairs
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network, OnDefendedGraph


def seeded(model: Model, task: Task) -> Task:
    """The task as this model gets it, with the global generators seeded for models that draw from them."""
    random.seed(task.seed)
    np.random.seed(task.seed)
    torch.manual_seed(task.seed)
    return task if model.uses_edges else task.with_adjacency(sp.csr_array(task.adjacency.shape))


def as_array(given: Any) -> np.ndarray:
    return given.detach().cpu().to_dense().double().numpy() if torch.is_tensor(given) else np.asarray(given)


def predictions_of(fit: Fit, task: Task) -> np.ndarray:
    if not isinstance(fit, Fit):
        raise TypeError(f"fit() must return bench.Fit(scores), not {type(fit).__name__}.")
    scores = as_array(fit.scores)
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


def probabilities_of(fit: Fit) -> np.ndarray | None:
    """[n, classes] from logits or from probabilities; None from bare classes."""
    if (scores := as_array(fit.scores).astype(np.float64)).ndim == 1:
        return None
    are_probabilities = (scores >= 0).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-3)
    weights = scores if are_probabilities else np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def are_same_scores(first: Any, second: Any) -> bool:
    """Up to rounding. Either may be logits, probabilities or classes."""
    first, second = as_array(first), as_array(second)
    if first.shape == second.shape and np.allclose(first, second, 1e-3, 1e-3):
        return True
    if {first.ndim, second.ndim} == {1, 2}:
        return np.array_equal(*(each.argmax(1) if each.ndim == 2 else each for each in (first, second)))
    if first.ndim != 2 or first.shape != second.shape:
        return False
    ours, theirs = (np.log(np.asarray(probabilities_of(Fit(each))).clip(min=1e-6)) for each in (first, second))
    return bool(np.allclose(ours, theirs, 0, 1e-3))


def is_defended(model: Model) -> bool:
    return callable(getattr(model, "defended", None))


def is_closed_form(model: Model) -> bool:
    """Whether it learns nothing through the edges, so that poisoning it is much like evading it."""
    return isinstance(model, Neural) and model.epochs == 0


def is_trained_adversarially(model: Model) -> bool:
    return isinstance(model, Neural) and model.adversarial_rate > 0


def training_cost(model: Model, graph: Graph) -> Cost:
    """The model's own estimate, and that of any adversarial training. One that cannot be done is refused here."""
    cost = model.cost(graph)
    if not (isinstance(model, Neural) and model.adversarial_rate):
        return cost
    model.check_adversarial_training(graph)
    pairs = graph.n_edges + 2 * fresh_pairs(int(model.adversarial_rate * graph.n_edges))
    epoch = 2e-6 * pairs + (2 if model.only_propagates else 10) * cost.seconds / 200
    need = cost.bytes + pairs * (400 if model.only_propagates else 10_000)
    return Cost(cost.seconds + model.epochs * epoch, need, "Use a lower adversarial_rate, or a smaller graph.")


def access(model: Model) -> str | None:
    """What a gradient attack can go through: its own network, a GCN on its defended graph, or nothing."""
    if not model.uses_edges:
        return None
    has_network = isinstance(model, Neural) and model.weighs_edges
    if is_defended(model):
        return OWN_NETWORK if has_network else SURROGATE
    return OWN_NETWORK if has_network and isinstance(model, Neural) and model.gives_predictor else None


def predictor_of(model: Model, task: Task, fit: Fit) -> Predictor | None:
    """The trained model on other edges. None unless that gives the fit's own scores on the task's edges.

    A subclass may have trained an inner network on other edges; then `defended` must say how it chose them.
    """
    predictor = fit.predict
    if not isinstance(predictor, Predictor):
        return None
    if predictor.task is not task:
        if not is_defended(model):
            return None
        predictor = dataclasses.replace(predictor, defended=model.defended(task))  # type: ignore[attr-defined]
    with torch.no_grad():
        return predictor if are_same_scores(predictor(Edges.of(task.adjacency, task.device)), fit.scores) else None


def refuse_poisoning(model: Model, graph: Graph, attacked: Attacked) -> None:
    if model.is_pretrained and (attacked.changes != EDGES or (attacked.adjacency != graph.adjacency).nnz):
        raise NotApplicable("its weights are given, so no training can be poisoned. Evade it with prbcd")


def check_split_is_named(model: Model, is_named: bool) -> None:
    if model.is_pretrained and not is_named:
        raise InputError(
            "Saved weights need the one split that they were trained on, or its training nodes would be scored. "
            "Name it, as in --split split.json or --split own."
        )


def faithful_module(model: Model, task: Task, fit: Fit, is_evaded: bool = False) -> Any:
    """`fit.module`, if calling it on the graph gives the fit's scores. Otherwise one that does, or that refuses."""
    if not isinstance(predictor := fit.predict, Predictor):
        return fit.module
    if not isinstance(module := fit.module, Network):
        return predictor.network.for_users if is_evaded else module
    if is_built_in(type(model)):
        return module
    # A subclass may have changed the graph before its network saw it.
    x, edges = as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device)
    if are_same_scores(module(x, edges), fit.scores):
        return module
    if is_defended(model):
        defended = OnDefendedGraph(module, model.defended(task))  # type: ignore[attr-defined]
        if are_same_scores(defended(x, edges), fit.scores):
            return defended
    refusing = copy.copy(module)
    vars(refusing)["forward"] = _refuse
    return refusing


def _refuse(*_: Any) -> NoReturn:
    raise InputError(
        "This module holds the trained weights, but not what the model's fit does around them, so it would not give "
        "Fit.scores. Give the model a method defended(task)."
    )


def predicts_on_other_edges(model: Model) -> bool:
    """Whether it is known before training that `scores_on_other_edges` will work."""
    return callable(getattr(model, "predict_on", None)) or (isinstance(model, Neural) and model.gives_predictor)


def scores_on_other_edges(model: Model, task: Task, fit: Fit) -> Callable[[sp.csr_array], np.ndarray] | None:
    """The trained model's scores as a function of the adjacency; None if it cannot give them."""
    if callable(predict_on := getattr(model, "predict_on", None)):
        return lambda adjacency: as_array(predict_on(fit, task.with_adjacency(adjacency)))
    if (predictor := predictor_of(model, task, fit)) is None:
        return None
    features = as_matrix(predictor.task.features, task.device)
    return torch.no_grad()(lambda adjacency: predictor(Edges.of(adjacency, task.device), features).cpu().numpy())


def keeps_clean_graph(model: Model, graph: Graph, inductive: bool = False) -> bool:
    """Whether, once trained, it goes on using something that it computed from the clean edges, such as a copy."""
    if is_trained_adversarially(model) and not inductive:  # it learns the test nodes' pseudo-labels by heart
        return True
    return isinstance(model, Neural) and model.defense_reads_edges(not graph.n_features)
