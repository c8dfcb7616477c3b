"""How a worker runs an attack: a few seconds at a time. Where it pauses has no effect on the flips."""

import dataclasses
import random
import time
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from bench.core.errors import NotApplicable
from bench.core.flips import FlipLog
from bench.core.graph import Graph, Split
from bench.core.matrices import canonical, pairs_of
from bench.core.task import Task
from bench.core.terms import EDGES, FEATURES, LABELS
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel
from bench.data.attacked.feature_bounds import FeatureBounds, changed_entries
from bench.methods.attack import Attack, AttackTask
from bench.methods.calling import as_array
from bench.methods.model import Model
from bench.models.gcn import GCN
from bench.store.outcomes import FAILED, NOT_APPLICABLE, AttackResult

_PAUSE_SECONDS = 3.0  # what a kill can lose, and how often progress shows


class InvalidAttack(Exception):
    """The attack broke a rule that holds for every attack, such as its budget."""


def attack_task(
    attack: Attack,
    graph: Graph,
    split: Split,
    budget: int,
    device: str = "cpu",
    threat_model: ThreatModel = DEFAULT_THREAT_MODEL,
    **target: Any,
) -> AttackTask:
    fields = vars(Task.of(graph, split, graph.adjacency, attack.seed, device, threat_model))
    local_budgets = threat_model.local_budgets(graph.adjacency)
    task = AttackTask(**fields, test=split.test.copy(), budget=budget, local_budgets=local_budgets, **target)
    if attack.changes == FEATURES and graph.features is not None:
        task = dataclasses.replace(task, features=graph.features.copy())
    if attack.knows_test_labels and threat_model.knows_test_labels:
        task = dataclasses.replace(task, labels=graph.labels.copy())
    elif attack.knows_test_labels:
        task = task.with_predicted_labels(task.target or GCN())
    random.seed(attack.seed)
    np.random.seed(attack.seed)
    torch.manual_seed(attack.seed)
    return task


def run_attack(
    graph: Graph,
    split: Split,
    load_attack: Callable[[], Attack],
    load_target: Callable[[], Model] | None,
    target_seed: int,
    budget: int,
    last: AttackResult,
    per_target: int = 0,
    device: str = "cpu",
    threat_model: ThreatModel = DEFAULT_THREAT_MODEL,
    known_flips: np.ndarray | None = None,
) -> AttackResult:
    """Resume from `last`, and work towards `budget` flips for a few seconds."""
    try:
        start, attack = time.monotonic(), load_attack()
        aim = {"target": load_target and load_target(), "target_seed": target_seed, "per_target": per_target}
        task = attack_task(attack, graph, split, budget, device, threat_model, start=known_flips, **aim)
        progress, deadline, paused = None, np.inf, False
        for step, progress in enumerate(attack.steps(task, last.progress)):
            now = time.monotonic()
            if step == 0:  # an attack that is slow to set up pauses less often
                deadline = now + _PAUSE_SECONDS + 15 * (now - start)
            elif paused := now > deadline and progress.done < 1:
                break
        if progress is None:
            raise InvalidAttack("Its steps() yielded nothing.")
        flips = checked_changes(attack, progress.flips, graph, split)
        # A step of several flips may pass the budget, which a nested attack's log is then cut to.
        if flips.reached > budget and not (attack.nested and isinstance(progress.flips, FlipLog)):
            what = "flips {:,} pairs" if attack.changes == EDGES else "changes {:,} entries"
            raise InvalidAttack(f"It {what.format(flips.reached)}, but its budget is {budget:,}. Keep to task.budget.")
        _check_local_budgets(attack, flips, graph.adjacency, threat_model)
        served = 0 if paused else budget
        if attack.nested:
            served = max(served, flips.reached)
        return AttackResult(dataclasses.replace(progress, flips=flips), served)
    except NotApplicable as reason:
        return dataclasses.replace(last, status=NOT_APPLICABLE, error=str(reason))
    except InvalidAttack as rule:
        return dataclasses.replace(last, status=FAILED, error=str(rule))
    except (Exception, SystemExit):
        return dataclasses.replace(last, status=FAILED, error=traceback.format_exc())


def checked_changes(attack: Attack, given: Any, graph: Graph, split: Split) -> FlipLog:
    """The changes in whatever form an attack returned them, once they are known to be allowed."""
    if attack.changes == FEATURES and graph.features is not None:
        return _checked_features(given, graph.features)
    return _checked_labels(given, graph, split) if attack.changes == LABELS else _checked_flips(given, graph.adjacency)


def _checked_labels(given: Any, graph: Graph, split: Split) -> FlipLog:
    """Only those of the training and validation nodes count."""
    if isinstance(given, FlipLog):
        return given
    labels, known = as_array(given), np.union1d(split.train, split.val)
    if labels.shape != graph.labels.shape or not np.isin(labels[known], range(len(graph.class_names))).all():
        raise InvalidAttack(
            f"It must return {graph.n_nodes} labels, with a class for each training and validation node."
        )
    nodes = known[labels[known] != graph.labels[known]]
    return FlipLog.of(np.column_stack([nodes, labels[nodes]]))


def _check_local_budgets(attack: Attack, flips: FlipLog, clean: sp.csr_array, threat_model: ThreatModel) -> None:
    if threat_model.local_budget is None:
        return
    # Each prefix of a nested attack's log is an attack too, so flips that it undoes later count.
    attacked = (flips.first_flips() if attack.nested else flips).apply(clean)
    if excess := threat_model.excess_flips(clean, attacked):
        raise InvalidAttack(f"It {excess}. Keep to task.local_budgets, counting a flip at both of its ends.")


def _checked_features(given: Any, clean: sp.csr_array) -> FlipLog:
    if isinstance(given, FlipLog):
        given = given.apply_to_features(clean)
    array = given if sp.issparse(given) else as_array(given)
    if array.shape != clean.shape:
        raise InvalidAttack(f"It must return {clean.shape} features, not {array.shape or type(given).__name__}.")
    entries, old, new = changed_entries(clean, canonical(array))
    if len(too_far := np.flatnonzero(~FeatureBounds.of(clean).allow(entries[:, 1], old, new))):
        entry = too_far[0]
        raise InvalidAttack(
            f"It moves feature {entries[entry, 1]} of node {entries[entry, 0]} from {old[entry]:g} to {new[entry]:g}. "
            "A binary feature may flip; any other may move by its column's standard deviation, within its range."
        )
    return FlipLog.of(entries, new)


def _checked_flips(given: Any, clean: sp.csr_array) -> FlipLog:
    size = clean.shape[0]
    if isinstance(given, FlipLog):
        return given
    array = given if sp.issparse(given) else as_array(given)
    if array.shape == clean.shape:
        pairs = pairs_of(canonical(_checked_adjacency(canonical(array)) != clean))
    elif not sp.issparse(array) and array.dtype.kind in "iuf" and (array.shape[1:] == (2,) or not array.size):
        pairs = _checked_pairs(np.sort(array.reshape(-1, 2), axis=1), size)
    else:
        found = f"shape {array.shape}" if array.shape else type(given).__name__
        raise InvalidAttack(f"It must return a ({size}, {size}) adjacency or (flips, 2) pairs of nodes, not {found}.")
    return FlipLog.of(pairs)


def _checked_adjacency(matrix: sp.csr_array) -> sp.csr_array:
    if len(weights := matrix.data[matrix.data != 1]):
        raise InvalidAttack(f"Its adjacency holds {weights[0]:g}, but only 0 and 1 are allowed.")
    if len(one_way := np.transpose((matrix > matrix.T).nonzero())):
        i, j = one_way[0]
        raise InvalidAttack(
            f"Its adjacency is not symmetric: it has ({i}, {j}) but not ({j}, {i}). Flip both directions."
        )
    if len(looped := np.flatnonzero(matrix.diagonal())):
        raise InvalidAttack(f"Its adjacency has a self-loop at node {looped[0]}. Keep the diagonal at zero.")
    return matrix


def _checked_pairs(pairs: np.ndarray, size: int) -> np.ndarray:
    if len(outside := pairs[~np.isin(pairs, np.arange(size))]):
        raise InvalidAttack(f"It flips a pair with node {outside[0]:g}, but nodes run from 0 to {size - 1}.")
    if len(looped := pairs[pairs[:, 0] == pairs[:, 1], 0]):
        raise InvalidAttack(f"It flips the self-loop of node {looped[0]:g}. Give pairs of distinct nodes.")
    distinct, counts = np.unique(pairs, axis=0, return_counts=True)
    if len(repeated := distinct[counts > 1]):
        i, j = repeated[0]
        raise InvalidAttack(f"It lists the pair ({i:g}, {j:g}) twice. Give each pair once, in either direction.")
    return pairs
