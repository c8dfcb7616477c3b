"""What tuning a model is worth, from a sweep of each parameter around the defaults and from random searches.

Result rows have a `panel`, which names their graph and attack, and a `condition`, which adds the rate.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd
from scipy.special import chdtri, stdtrit

from bench.analysis.comparisons import compare
from bench.analysis.intervals import Effect, observations, unit_of
from bench.analysis.sweeps import chosen, value_of

A_POINT, SAFE_LOSS = 0.01, 0.02
_FEWEST_TRIALS, FEWEST_REPLICATES = 8, 3


@dataclass(frozen=True)
class Change:
    """One value against the default, in one condition."""

    value: Any
    condition: str
    effect: Effect
    least: float  # the smallest effect that counts

    @property
    def matters(self) -> bool:
        """Its own interval must keep clear of zero too, since it may be noisier than the other settings."""
        return abs(self.effect.value) >= self.least and max(self.effect.low, -self.effect.high) >= A_POINT / 2


def measure_changes(
    defaults: pd.DataFrame, sweeps: Mapping[str, pd.DataFrame], measure: str = "test"
) -> dict[str, list[Change]]:
    """For each parameter, from the finished rows of its sweep. Too few replicates give no changes."""
    changes: dict[str, list[Change]] = {name: [] for name in sweeps}
    for condition, reference in defaults.groupby("condition", sort=False):
        groups = {
            (name, str(point)): own
            for name, rows in sweeps.items()
            for point, own in rows[rows.condition == condition].groupby("point", sort=False)
        }
        unit = unit_of(reference)
        scores = pd.DataFrame([observations(own, unit, measure).mean(axis=1) for own in [reference, *groups.values()]])
        if len(scores.columns) < FEWEST_REPLICATES:
            continue
        least = max(A_POINT, _reach_of_noise(scores, len(groups) * defaults.condition.nunique()))
        for (name, point), own in groups.items():
            if (effect := compare(own, reference, measure)) and effect.has_interval:
                changes[name].append(Change(value_of(point), str(condition), effect, least))
    return changes


def _reach_of_noise(scores: pd.DataFrame, comparisons: int) -> float:
    """The largest of so many differences that noise gives 19 times in 20 (Bonferroni). `scores` is [settings, runs].

    Five runs say little about one setting's noise, so all settings tell it together. A median keeps those that
    collapse from inflating it.
    """
    settings, runs = scores.shape
    if settings < 2:
        return 0.0
    variances = (scores - scores.apply(_middle_mean)).var(axis=1)
    variance = variances.median() * (runs - 1) / chdtri(runs - 1, 0.5) * settings / (settings - 1)
    freedom = max(runs - 1, (settings - 1) * (runs - 1) / 2)  # a median uses about half of the information
    return float(stdtrit(freedom, 1 - 0.025 / comparisons) * math.sqrt(2 * variance / runs))


def _middle_mean(scores: pd.Series) -> float:
    """Without the lowest and the highest sixth."""
    ordered, cut = scores.dropna().sort_values(), scores.count() // 6
    return ordered.iloc[cut : len(ordered) - cut].mean()


def is_ordered(values: list[Any]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def safe_values(default: Any, tried: list[Any], changes: list[Change]) -> list[Any]:
    """Those that lose little in every condition. Numbers count only up to the first that does not, on each side."""
    harmless = [each.value for each in changes if -each.effect.value < SAFE_LOSS]
    conditions = {each.condition for each in changes}
    unsafe = [value for value in tried if harmless.count(value) < len(conditions)]
    values = [default, *(value for value in tried if value not in unsafe)]
    if not is_ordered([default, *tried]):
        return values
    return sorted(each for each in values if not any(min(each, default) < bad < max(each, default) for bad in unsafe))


def gains(defaults: pd.DataFrame, tried: pd.DataFrame) -> dict[str, Effect]:
    """By panel: the test score that a replicate gains by choosing on validation, by the mean over the rates."""
    found = {}
    for panel, reference in defaults.groupby("panel", sort=False):
        if gain := compare(_choices(reference, tried[tried.panel == panel]), reference):
            found[str(panel)] = gain
    return found


def _choices(defaults: pd.DataFrame, tried: pd.DataFrame) -> pd.DataFrame:
    """The defaults win a tie, and a setting that lacks a rate cannot win."""
    unit = unit_of(defaults)
    rows = pd.concat([defaults[defaults[unit].isin(tried[unit])], tried])
    is_whole = rows.groupby([unit, "point"]).condition.transform("nunique") == defaults.condition.nunique()
    return chosen(rows[is_whole], by=unit)


def is_worth_searching(defaults: pd.DataFrame, sweep: pd.DataFrame, on_validation: list[Change]) -> bool:
    """Whether a parameter matters on validation, or one of its values gains half a point there over the rates."""
    leads = sweep.groupby(["point", "panel"]).val_accuracy.mean() - defaults.groupby("panel").val_accuracy.mean()
    return any(change.matters for change in on_validation) or bool(len(sweep) and leads.max() >= A_POINT / 2)


def first_trials(random: pd.DataFrame, trials: int) -> pd.DataFrame:
    """The rows of each replicate's search up to so many trials, of which the defaults are the first."""
    return random[random.trial < trials]


def enough_trials(defaults: pd.DataFrame, random: pd.DataFrame) -> int:
    """The first of 8, 16, 32, … after which less than half a point remains to be gained on validation."""

    def best(trials: int) -> pd.Series:
        rows = first_trials(random, trials)
        panels = defaults.groupby("panel")
        return pd.Series([_choices(own, rows[rows.panel == panel]).val_accuracy.mean() for panel, own in panels])

    trials, most = _FEWEST_TRIALS, int(random.trial.max()) + 1
    while trials < most and (best(most) - best(trials)).max() >= A_POINT / 2:
        trials *= 2
    return min(trials, most)
