"""Sweeps as Optuna studies, and the importances of their parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import optuna
import pandas as pd
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial, create_trial

from bench.core.hashing import digest
from bench.store.outcomes import OK
from bench.study.definition import Study
from bench.study.evaluate import Resolved
from bench.study.variants import Variant
from bench.tuning.optuna_db import finished_trial, grid_distribution, search_distribution


@dataclass(frozen=True)
class Sweep:
    """One variant in one scenario, with a trial for each point whose seeds have all finished."""

    name: str  # of its Optuna study
    where: dict[str, Any]
    trials: list[FrozenTrial]


def finished_sweeps(study: Study, rows: pd.DataFrame) -> list[Sweep]:
    """From the rows that `evaluate` gave."""
    sweeps = []
    for _, own in rows.groupby(["variant", rows.fit.map(lambda fit: id(fit.cell.case))], sort=False):
        first: Resolved = own.fit.iloc[0]
        if first.variant.varied:
            where = {key: first.row[key] for key in ("variant", "dataset", "attack", "rate", "split")}
            name = "/".join([study.name, *map(str, where.values()), digest(own.val_key.tolist())[:8]])
            sweeps.append(Sweep(name, where, list(_finished_trials(first.variant, own))))
    return sweeps


def _finished_trials(variant: Variant, rows: pd.DataFrame) -> Iterator[FrozenTrial]:
    space = {
        name: search_distribution(spec)
        if variant.spec.design or variant.spec.random
        else grid_distribution(spec, [p[name] for p in variant.points])
        for name, spec in variant.varied.items()
    }
    for _, seeds in rows.groupby("point", sort=False):
        if (seeds.status == OK).all():
            point, validation, test = seeds.fit.iloc[0].cell.point, seeds.val_accuracy, seeds.test_accuracy
            yield finished_trial(point, space, fmean(validation), seeds.seconds.sum(), test_accuracy=fmean(test))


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
