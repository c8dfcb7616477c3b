"""What the harness relies on in a model or an attack, as checks that users can run on their own."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from bench.attacks.registry import ATTACKS, find_attack
from bench.core.errors import InputError, NotApplicable
from bench.core.flips import Progress
from bench.core.graph import Graph
from bench.core.matrices import canonical, pairs_of
from bench.core.task import Task
from bench.core.terms import EDGES, OWN_NETWORK, TARGETS
from bench.data.datasets.catalogue import load_graph
from bench.data.splits.choosing import find_split
from bench.data.splits.targets import on_targets
from bench.isolation.running import isolated
from bench.methods.attack import Attack
from bench.methods.calling import access, as_array, is_defended, predictions_of, predictor_of, seeded
from bench.methods.method import Method
from bench.methods.model import Fit, Model
from bench.models.gcn import GCN
from bench.models.registry import find_model
from bench.nn.edges import Edges
from bench.nn.pgd.pair_gradient import symmetric
from bench.nn.sparse import Sparse
from bench.runtime.attacking import attack_task, checked_changes
from bench.runtime.pools import single_threaded

_GRAPH = "csbm:nodes=150:features=60:classes=3:signal=0.8:homophily=0.95"
_BUDGET = 12


def check(method: Any) -> list[str]:
    """Try a model, a plain module or an attack on a small, easy graph; return the names of the checks that it passed.

    It takes what `--model` or `--attack` takes, or a class or an instance. An AssertionError lists every failure.

    Example, as a test of your own: `def test_mine(): bench.check("mine.py:Mine")`
    """
    found, graph = _find(method), load_graph(_GRAPH)
    passed, failures = [], []
    for contract in _OF_ATTACKS if isinstance(found.instance, Attack) else _OF_MODELS:
        name = contract.__name__.strip("_").replace("_", " ")
        try:
            with isolated():  # as a worker gets it
                single_threaded(contract, found.loader()(), graph)
            passed.append(name)
        except NotApplicable:
            continue
        except Exception as error:
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            failures.append(f"- {name}: {kind}{error}")
    if failures:
        raise AssertionError("\n".join([f"{found.name} fails {len(failures)} checks:", *failures]))
    return passed


def _find(given: Any) -> Method:
    try:
        return find_model(given)
    except InputError as as_model:
        try:
            return find_attack(given)
        except InputError as as_attack:
            is_attack = given in ATTACKS if isinstance(given, str) else hasattr(given, "perturb")
            raise as_attack if is_attack else as_model from None


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _fit(model: Model, graph: Graph) -> tuple[Task, Fit]:
    task = seeded(model, Task.of(graph, find_split(graph, 0), graph.adjacency))
    predictions_of(fit := model.fit(task), task)
    return task, fit


def _learns_an_easy_graph(model: Model, graph: Graph) -> None:
    task, fit = _fit(model, graph)
    accuracy = (predictions_of(fit, task) == graph.labels)[find_split(graph, 0).test].mean()
    _require(accuracy > 0.6, f"its test accuracy is {accuracy:.0%}, where a GCN's is above 90%.")


def _repeats_itself(model: Model, graph: Graph) -> None:
    first, second = (as_array(_fit(model, graph)[1].scores) for _ in range(2))
    _require(np.array_equal(first, second), "two fits with one seed differ. Seed every generator with task.seed.")


def _takes_negative_features_empty_rows_and_isolated_nodes(model: Model, graph: Graph) -> None:
    features = np.random.default_rng(0).normal(size=(graph.n_nodes, 4))
    features[::2] = 0
    present = sp.diags_array(1.0 * (np.arange(graph.n_nodes) > 3))
    adjacency = canonical(present @ graph.adjacency @ present)
    _fit(model, dataclasses.replace(graph, features=canonical(features), adjacency=adjacency))


def _runs_without_features(model: Model, graph: Graph) -> None:
    _fit(model, dataclasses.replace(graph, features=None))


def _declares_a_valid_search_space(method: Model | Attack, graph: Graph) -> None:
    for name, spec in method.settable().items():
        for value in [*spec.grid(), *([] if spec.low is None else [spec.low, spec.high])]:
            method.with_params({name: value})


def _describes_the_graph_that_it_uses(model: Any, graph: Graph) -> None:
    if not is_defended(model):
        raise NotApplicable
    task, fit = _fit(model, graph)
    defended, pairs = model.defended(seeded(model, task)), np.triu_indices(graph.n_nodes, 1)
    _require(np.allclose(defended.weights(*pairs), defended.weights(*pairs[::-1])), "Defended.scale is not symmetric.")
    if fit.graph is not None:
        used = canonical(fit.graph if sp.issparse(fit.graph) else as_array(fit.graph))
        _require(abs(used - defended.apply(task.adjacency)).max() < 1e-4, "defended() does not give Fit.graph.")


def _can_be_attacked_through_its_network(model: Model, graph: Graph) -> None:
    if access(model) != OWN_NETWORK:
        raise NotApplicable
    predict = predictor_of(model, *_fit(model, graph))
    if predict is None:
        raise AssertionError("once trained, it does not give its own scores again on the same edges.")
    size = graph.n_nodes
    edges = pairs_of(graph.adjacency) @ [size, 1]
    keys = np.union1d(edges, np.arange(size - 1) * (size + 1) + 1)
    padded = Sparse.of(symmetric(keys, np.isin(keys, edges).astype(np.float32), size))
    padded.values.requires_grad_()
    logits = predict(Edges(padded))
    is_same = torch.allclose(logits, predict(Edges.of(graph.adjacency)), 1e-3, 1e-3)
    _require(is_same, "an edge of weight 0 changes its scores. Pass edge_weight to every layer.")
    gradient = torch.autograd.grad(logits.square().sum(), padded.values)[0] if logits.requires_grad else torch.zeros(1)
    _require(gradient.isfinite().all() and gradient.any(), "its gradient to the edges is zero or not finite.")


def _flips(attack: Attack, graph: Graph, budget: int, pause: bool = False, cut: int = _BUDGET) -> set[tuple[int, int]]:
    progress = Progress()
    target: Model | None = GCN(epochs=10) if attack.needs_target else None
    if target and not attack.can_aim_at(target):
        target = find_model("drop-train").instance
    split, per_target = find_split(graph, 0), 0
    if attack.scores == TARGETS:
        split, per_target = on_targets(graph, split, [split.test[: min(budget, 4)]]), max(1, budget // 4)
    for is_last in [False, True] if pause else [True]:
        task = attack_task(attack, graph, split, budget, target=target, per_target=per_target)
        for step, latest in enumerate(attack.steps(task, progress)):
            progress = dataclasses.replace(latest, flips=checked_changes(attack, latest.flips, graph, split))
            if step == 1 and not is_last:
                break
        if progress.done >= 1:
            break
    log = progress.flips
    _require(attack.nested or log.reached <= budget, f"it flips {log.reached} pairs with a budget of {budget}.")
    if attack.changes != EDGES:
        return set(map(tuple, log.rows[:, 1:].tolist()))
    attacked = log.up_to_budget(min(budget, cut, log.reached)).apply(graph.adjacency)
    return set(map(tuple, pairs_of(canonical(attacked != graph.adjacency)).tolist()))


def _keeps_to_its_budget(attack: Attack, graph: Graph) -> None:
    _flips(attack, graph, 1)
    _require(_flips(attack, graph, _BUDGET), "it flips nothing.")


def _repeats_itself_wherever_it_pauses(attack: Attack, graph: Graph) -> None:
    is_same = _flips(attack, graph, _BUDGET) == _flips(attack, graph, _BUDGET, pause=True)
    _require(is_same, "two runs differ. Seed every generator with self.seed, and keep all state in Progress.")


def _serves_lower_budgets(attack: Attack, graph: Graph) -> None:
    if not attack.nested:
        raise NotApplicable
    is_prefix = _flips(attack, graph, 2) == _flips(attack, graph, _BUDGET, cut=2)
    _require(is_prefix, "it says that it is nested, but a lower budget gives other flips.")


Contract = Callable[[Any, Graph], None]
_OF_MODELS: list[Contract] = [
    _learns_an_easy_graph,
    _repeats_itself,
    _takes_negative_features_empty_rows_and_isolated_nodes,
    _runs_without_features,
    _declares_a_valid_search_space,
    _describes_the_graph_that_it_uses,
    _can_be_attacked_through_its_network,
]
_OF_ATTACKS: list[Contract] = [
    _keeps_to_its_budget,
    _repeats_itself_wherever_it_pauses,
    _serves_lower_budgets,
    _declares_a_valid_search_space,
]
