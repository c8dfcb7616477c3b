"""Whether one variant beats another."""

import itertools
from collections.abc import Mapping
from functools import cache
from typing import TypeVar

import pandas as pd

from bench.analysis.intervals import Effect, interval, observations, unit_of

K = TypeVar("K")


def mean_score(rows: pd.DataFrame) -> float:
    """Each split counts alike, however many seeds it has."""
    return rows.groupby("split").score.mean().mean()


def compare(first: pd.DataFrame, second: pd.DataFrame, measure: str = "test") -> Effect | None:
    """The paired difference between two sets of finished rows. None if they share no replicate."""
    if not len(first) or not len(second):
        return None
    unit = unit_of(first, second)
    return interval(observations(first, unit, measure) - observations(second, unit, measure))


def compare_all(groups: Mapping[K, pd.DataFrame]) -> dict[tuple[K, K], Effect]:
    """As `compare`, for every two groups that share a replicate, with each group unpacked once."""
    observed = cache(lambda key, unit: observations(groups[key], unit))
    effects = {}
    for a, b in itertools.combinations(groups, 2):
        unit = unit_of(groups[a], groups[b])
        if effect := interval(observed(a, unit) - observed(b, unit)):
            effects[a, b] = effect
    return effects


def leader(groups: Mapping[K, pd.DataFrame]) -> K:
    """The group with the highest mean score, on the splits that all groups have if there are any."""
    if shared := set.intersection(*(set(rows.split) for rows in groups.values())):
        groups = {key: rows[rows.split.isin(shared)] for key, rows in groups.items()}
    return max(groups, key=lambda key: mean_score(groups[key]))


def tied_with_leader(groups: Mapping[K, pd.DataFrame]) -> list[K] | None:
    """The other groups that the leader does not clearly beat. None if no comparison has an interval."""
    best = leader(groups)
    leads = {key: compare(groups[best], rows) for key, rows in groups.items() if key != best}
    if not any(lead and lead.has_interval for lead in leads.values()):
        return None
    return [key for key, lead in leads.items() if not (lead and lead.low > 0)]
