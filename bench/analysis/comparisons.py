"""Whether one series beats another. Across several splits, the split is the unit."""

import itertools
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from bench.analysis.intervals import Effect, difference

LEVEL = 0.05
SPLITS, NODES, SEEDS = "split", "node", "seed"
K = TypeVar("K")


def unit_of(cells: pd.DataFrame) -> str:
    """What a test resamples. Only accuracy is a mean over nodes."""
    return SPLITS if cells.split.nunique() > 1 else NODES if (cells.metric == "accuracy").all() else SEEDS


def mean_score(cells: pd.DataFrame) -> float:
    """Each split counts alike, however many seeds it has."""
    return cells.groupby("split").score.mean().mean()


def compare(first: pd.DataFrame, second: pd.DataFrame) -> Effect | None:
    """The paired difference between two sets of finished cells."""
    if (unit := unit_of(pd.concat([first, second]))) == NODES:
        return difference(first, second)
    return t_test((first.groupby(unit).score.mean() - second.groupby(unit).score.mean()).dropna())


def t_test(differences: pd.Series) -> Effect | None:
    if len(differences) < 2:
        return None
    mean, error, freedom = differences.mean(), differences.sem(), len(differences) - 1
    half = stdtrit(freedom, 1 - LEVEL / 2) * error
    p = 2 * stdtr(freedom, -abs(mean) / error) if error > 1e-12 else abs(mean) < 1e-12
    return Effect(float(mean), float(mean - half), float(mean + half), float(p))


def holm(p: np.ndarray) -> np.ndarray:
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected


def corrected_p(groups: Mapping[K, pd.DataFrame]) -> dict[frozenset[K], float]:
    """Of each pair across splits. All pairs count, since which one leads was not known beforehand."""
    means = {key: cells.groupby("split").score.mean() for key, cells in groups.items()}
    tests = {frozenset((a, b)): t_test((means[a] - means[b]).dropna()) for a, b in itertools.combinations(means, 2)}
    plain = {pair: effect.p for pair, effect in tests.items() if effect}
    return dict(zip(plain, holm(np.array(list(plain.values()))).tolist(), strict=True))


def leader(groups: Mapping[K, pd.DataFrame]) -> K:
    """On the splits that all have, if there are any."""
    shared = set.intersection(*(set(cells.split) for cells in groups.values()))
    return max(groups, key=lambda key: mean_score(groups[key][groups[key].split.isin(shared or groups[key].split)]))
