"""One fit in this process, outside any store."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch

from bench.api.arguments import ModelLike, SplitLike
from bench.core.errors import NotApplicable
from bench.core.graph import Attacked, Graph
from bench.core.task import Task
from bench.core.terms import EVASION
from bench.core.threat_model import DEFAULT_THREAT_MODEL
from bench.data.attacked.checks import check_attacked
from bench.data.splits.choosing import find_split
from bench.isolation.running import isolated
from bench.methods.calling import (
    check_split_is_named,
    faithful_module,
    predictions_of,
    refuse_poisoning,
    scores_on_other_edges,
    seeded,
)
from bench.methods.model import Fit, Model
from bench.methods.users.pickled import with_original_classes
from bench.models.registry import find_model
from bench.nn.network import Network
from bench.runtime.pools import single_threaded
from bench.study.threat_models import check_inductive


def fit(
    model: ModelLike,
    graph: Graph,
    attacked: Attacked | None = None,
    *,
    split: SplitLike | None = None,
    seed: int | None = None,
    device: str = "cpu",
    set: Mapping[str, Any] | None = None,
    inductive: bool = False,
) -> Fit:
    """Train one model in this process. Nothing is stored.

    Under poisoning it trains on the attacked graph. Under evasion it trains on the clean graph and predicts on the
    attacked one. `seed` is 0 by default, or under evasion the seed of the attack's victim. With `inductive`, or an
    attack that was made so, validation and test nodes are absent in training.

    The `Fit` has [n, classes] `scores`, and the trained `module`. `set` gives parameters by name. The others stay as
    they are in `model`: tuned values are never used.

    Example: `bench.fit("gcn", graph, attacked, seed=1).scores.argmax(1)`
    """
    method = find_model(model).with_params(set or {})
    for remark in method.instance.remarks(graph).values() if method.own_code else ():
        warnings.warn(f"{method.name} {remark}.", stacklevel=2)
    attacked = attacked and attacked.snapshot()
    if seed is None:
        seed = attacked.provenance.get("target_seed", 0) if attacked and attacked.stage == EVASION else 0
    inductive = inductive or bool(attacked and attacked.threat_model.inductive)
    if inductive:
        check_inductive([method])
    check_split_is_named(method.instance, split is not None or attacked is not None)
    if attacked and attacked.stage != EVASION:
        refuse_poisoning(method.instance, graph, attacked)
    task = _training_task(graph.snapshot(), attacked, split, seed, device, inductive)
    with isolated() if method.own_code else nullcontext():
        result = single_threaded(_fit, method.loader(), task, attacked)
    if not isinstance(model, str) and isinstance(result.module, torch.nn.Module):
        with_original_classes(result.module, model)
    return result


def _fit(load_model: Callable[[], Model], task: Task, attacked: Attacked | None) -> Fit:
    task = seeded(model := load_model(), task)
    predictions_of(result := model.fit(task), task)
    is_evaded = bool(attacked and attacked.stage == EVASION and model.uses_edges)
    final = _on_attacked_edges(model, task, result, attacked) if attacked and is_evaded else result
    if isinstance(module := faithful_module(model, task, result, is_evaded), Network):
        module.feature_scale = task.feature_scale  # so that it can be called with the graph's own features
    return dataclasses.replace(final, module=module, feature_scale=task.feature_scale)


def _training_task(
    graph: Graph, attacked: Attacked | None, split: SplitLike | None, seed: int, device: str, inductive: bool
) -> Task:
    limits = dataclasses.replace(attacked.threat_model if attacked else DEFAULT_THREAT_MODEL, inductive=inductive)
    if attacked is None:
        return Task.of(graph, find_split(graph, split), graph.adjacency, seed, device, limits)
    chosen = None if split is None else find_split(graph, split)
    for warning in check_attacked(attacked, graph, chosen):
        warnings.warn(warning, stacklevel=3)
    adjacency = graph.adjacency if attacked.stage == EVASION else attacked.adjacency
    return Task.of(attacked.features_on(graph), chosen or attacked.split, adjacency, seed, device, limits)


def _on_attacked_edges(model: Model, task: Task, trained: Fit, attacked: Attacked) -> Fit:
    predict = scores_on_other_edges(model, task, trained)
    if predict is None:
        raise NotApplicable("once trained, it cannot predict on other edges without a method predict_on")
    return dataclasses.replace(trained, scores=predict(attacked.adjacency))
