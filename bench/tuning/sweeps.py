"""Sweeps as Optuna studies, and the importances of their parameters."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median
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

_SETTINGS_PER_PARAMETER = 4


@dataclass(frozen=True)
class Sweep:
    """One variant in one scenario, with a trial for each point whose seeds have all finished."""

    name: str  # of its Optuna study
    where: dict[str, Any]
    trials: list[FrozenTrial]


def finished_sweeps(study: Study, rows: pd.DataFrame) -> list[Sweep]:
    """From the rows that `evaluate` gave. Of a tuning study, only the random searches."""
    sweeps = []
    for _, own in rows.groupby(["variant", rows.fit.map(lambda fit: id(fit.cell.case))], sort=False):
        first: Resolved = own.fit.iloc[0]
        if first.variant.varied and (first.variant.spec.random or study.kind != "tuning"):
            where = {key: first.row[key] for key in ("variant", "dataset", "attack", "rate", "split")}
            name = "/".join([study.name, *map(str, where.values()), digest(own.val_key.tolist())[:8]])
            sweeps.append(Sweep(name, where, list(_finished_trials(first.variant, own))))
    return sweeps


def _finished_trials(variant: Variant, rows: pd.DataFrame) -> Iterator[FrozenTrial]:
    space = {
        name: search_distribution(spec)
        if variant.spec.random
        else grid_distribution(spec, [p[name] for p in variant.points])
        for name, spec in variant.varied.items()
    }
    for _, seeds in rows.groupby("point", sort=False):
        if (seeds.status == OK).all():
            point, validation, test = seeds.fit.iloc[0].cell.point, seeds.val_accuracy, seeds.test_accuracy
            yield finished_trial(point, space, fmean(validation), seeds.seconds.sum(), test_accuracy=fmean(test))


def importances(searches: list[Sweep]) -> list[dict[str, Any]]:
    """fANOVA's shares of the variance in validation accuracy, for each variant, graph, attack and rate.

    The splits' searches are pooled, each less its median. Too few settings, or no variance, give no shares.
    """
    pools = defaultdict(list)
    for search in (each for each in searches if each.trials):
        pools[tuple(value for key, value in search.where.items() if key != "split")].append(search)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    found = []
    for pool in pools.values():
        trials = []
        for search in pool:
            middle = median(trial.value or 0 for trial in search.trials)
            trials += [_with_logarithms(trial, (trial.value or 0) - middle) for trial in search.trials]
        if len(trials) >= _SETTINGS_PER_PARAMETER * len(trials[0].params) and any(trial.value for trial in trials):
            pooled = optuna.create_study(sampler=optuna.samplers.RandomSampler())
            pooled.add_trials(trials)
            # The evaluator's own shares are not scaled to sum to one, which would hide the interactions.
            shares = optuna.importance.FanovaImportanceEvaluator(seed=0).evaluate(pooled)
            found.append(pool[0].where | {"shares": {k: float(v) for k, v in shares.items()}, "own_scales": True})
    return found


def _with_logarithms(trial: FrozenTrial, value: float) -> FrozenTrial:
    """fANOVA integrates on the linear scale, where nearly all of a log range lies in its top decade."""
    params, space = dict(trial.params), dict[str, Any](trial.distributions)
    for name, axis in space.items():
        if getattr(axis, "log", False):
            params[name], space[name] = (
                math.log(params[name]),
                FloatDistribution(math.log(axis.low), math.log(axis.high)),
            )
    return create_trial(params=params, distributions=space, value=value)
