"""A stretch of an attack, as a worker does it. Where the stretches end has no effect on the flips."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.attacks.controls import dice, random_flips
from bench.attacks.flips import FlipLog, NoFlipLeft
from bench.attacks.metattack import Metattack, Tactics
from bench.data.defended import Defended
from bench.data.graph import Graph, Split
from bench.errors import NotApplicable
from bench.execution.fitting import predictions_of, seeded_task
from bench.execution.outcome import FAILED, NOT_APPLICABLE, OK
from bench.models.base import Model
from bench.models.gcn import GCN

_STRETCH_SECONDS = 3.0  # what a kill can lose, and how often progress shows


@dataclass(frozen=True)
class Stretch:
    log: FlipLog
    status: str = OK
    error: str | None = None
    labels: np.ndarray | None = None  # the attacker's predictions, handed on to save a fit


def run_attack(
    graph: Graph,
    split: Split,
    method: str,
    tactics: Tactics,
    load_target: Callable[[], Model] | None,
    refresh: int,
    last: Stretch,
    budget: int,
) -> Stretch:
    """Go on from `last` towards `budget` flips. A target is asked for its graph every `refresh` steps."""
    log = last.log
    try:
        if method == "random":
            return Stretch(random_flips(graph.adjacency, budget, tactics.seed))
        if method == "dice":
            return Stretch(dice(graph.adjacency, graph.labels, budget, tactics.seed))
        target: Any = load_target() if load_target else GCN()
        task = seeded_task(target, graph, split, graph.adjacency, tactics.seed, "cpu")
        labels = predictions_of(target.fit(task), task) if last.labels is None else last.labels
        labels[split.train] = graph.labels[split.train]
        attack = Metattack(graph.adjacency, task.features, split.train, labels, task.n_classes, tactics)
        defended, start = Defended(), time.monotonic()
        if load_target:
            seen = log.before_step(log.steps - log.steps % refresh).apply(graph.adjacency)
            defended = target.defended(seeded_task(target, graph, split, seen, tactics.seed, "cpu"))
        # A slow defense gets longer stretches, since each has to ask it again.
        deadline = start + _STRETCH_SECONDS + 10 * (time.monotonic() - start)
        while log.reached < budget:
            log = attack.step(log, defended)
            if time.monotonic() > deadline or (load_target and log.steps % refresh == 0):
                break
        return Stretch(log, labels=labels)
    except NoFlipLeft as error:
        return Stretch(error.log, FAILED, str(error))
    except NotApplicable as reason:
        return Stretch(log, NOT_APPLICABLE, str(reason))
    except (Exception, SystemExit):
        return Stretch(log, FAILED, traceback.format_exc())
