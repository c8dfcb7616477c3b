"""Sweeps as Optuna studies, and the importances of their parameters."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial, create_trial

from bench.core.hashing import digest
from bench.store.outcomes import OK
from bench.study.definition import Study
from bench.study.running import PlannedFit
from bench.study.session import Session
from bench.tuning.optuna_db import finished_trial, grid_distribution, search_distribution


@dataclass(frozen=True)
class Sweep:
    """One variant in one scenario, with a trial for each point whose seeds have all finished."""

    name: str  # of its Optuna study
    where: dict[str, Any]
    trials: list[FrozenTrial]


def finished_sweeps(session: Session, study: Study, planned: Sequence[PlannedFit]) -> list[Sweep]:
    groups = defaultdict(list)
    for fit in planned:
        if fit.variant.varied:
            groups[fit.variant.label, id(fit.scenario)].append(fit)
    sweeps = []
    for fits in groups.values():
        row = fits[0].row
        where = {key: row[key] for key in ("variant", "dataset", "attack", "rate", "split")}
        name = "/".join([study.name, *map(str, where.values()), digest([fit.job.key for fit in fits])[:8]])
        sweeps.append(Sweep(name, where, list(_finished_trials(session, fits))))
    return sweeps


def _finished_trials(session: Session, fits: Sequence[PlannedFit]) -> Iterator[FrozenTrial]:
    variant = fits[0].variant
    space = {
        name: search_distribution(spec)
        if variant.spec.design or variant.spec.random
        else grid_distribution(spec, [p[name] for p in variant.points])
        for name, spec in variant.varied.items()
    }
    points = defaultdict(list)
    for fit in fits:
        points[json.dumps(fit.point)].append(fit)
    for seeds in points.values():
        outcomes: list[Any] = [session.store.outcome(fit.job.key) for fit in seeds]
        if all(outcome and outcome.status == OK for outcome in outcomes):
            validation, test = (fmean(getattr(o, name) for o in outcomes) for name in ("val_accuracy", "test_accuracy"))
            seconds = sum(outcome.seconds for outcome in outcomes)
            yield finished_trial(seeds[0].point, space, validation, seconds, test_accuracy=test)


def importances(sweep: Sweep) -> dict[str, Any]:
    """fANOVA's shares of the variance in validation accuracy; none if there is no variance to share."""
    shares = {}
    if len({trial.value for trial in sweep.trials}) > 1:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        rescaled = optuna.create_study(sampler=optuna.samplers.RandomSampler())
        rescaled.add_trials(map(_with_logarithms, sweep.trials))
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        shares = evaluator.evaluate(rescaled)  # not scaled to sum to one, which would hide the interactions
    return sweep.where | {"shares": {name: float(share) for name, share in shares.items()}, "own_scales": True}


def _with_logarithms(trial: FrozenTrial) -> FrozenTrial:
    """fANOVA integrates on the linear scale, where nearly all of a log range lies in its top decade."""
    params, space = dict(trial.params), dict[str, Any](trial.distributions)
    for name, axis in space.items():
        if getattr(axis, "log", False):
            params[name], space[name] = (
                math.log(params[name]),
                FloatDistribution(math.log(axis.low), math.log(axis.high)),
            )
    return create_trial(params=params, distributions=space, value=trial.value)
