"""What a random search of k trials would find, from one table of N independent settings (Dodge et al., 2019).

A search takes the setting that is best on validation. `validation` has each setting's accuracy there, and `scores`
whatever is then reported of it: its test score, or its score at another rate or on another graph.
"""

import numpy as np
import scipy  # scipy.stats is slow to import, and SciPy loads it on first use


def expected_best(validation: np.ndarray, scores: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """For each k of `trials`, the chosen setting's mean score over all subsets of k settings. Ties are drawn by lot."""
    return _expected_best(validation, scores, trials, np.ones((1, len(scores))))[0]


def expected_best_band(validation: np.ndarray, scores: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """[2, trials]: its 95% interval, from the standard error of a bootstrap over the settings.

    For a large k the estimate rests on the few best settings, and the bootstrap's own percentiles are too narrow. So
    the factor is Student's t for the effective number of settings, 1 / Σ weight².
    """
    count = len(scores)
    resampled = _expected_best(
        validation, scores, trials, np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 1000)
    )
    effective = [1 / (np.diff(_all_within(count, k)) ** 2).sum() for k in trials]
    half_width = scipy.stats.t.ppf(0.975, effective) * resampled.std(axis=0)
    return expected_best(validation, scores, trials) + np.outer([-1, 1], half_width)


def _expected_best(validation: np.ndarray, scores: np.ndarray, trials: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[tables, trials]. `counts` is [tables, settings]: how often each table holds each setting.

    If m of the N settings are at or below a level of validation accuracy, the best of k is too with the probability
    C(m, k) / C(N, k). Its increase from one level to the next is the probability that the best lies at that level.
    """
    levels, level_of = np.unique(validation.round(9), return_inverse=True)
    membership = np.eye(len(levels))[level_of]
    sizes = counts @ membership
    mean_scores = (counts * scores) @ membership / np.maximum(sizes, 1)
    at_or_below = sizes.cumsum(axis=1).astype(int)
    expected = []
    for k in trials:
        probability_by_count = _all_within(len(scores), k)
        at_level = np.diff(probability_by_count[at_or_below], axis=1, prepend=0)
        expected.append((at_level * mean_scores).sum(axis=1))
    return np.column_stack(expected)


def _all_within(settings: int, k: int) -> np.ndarray:
    """C(m, k) / C(N, k) for m from 0 to N, as a product, since the binomials overflow past a thousand settings."""
    drawn = np.arange(k)
    return ((np.arange(settings + 1)[:, None] - drawn).clip(min=0) / (settings - drawn)).prod(axis=1)


def pareto_front(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A mask of the settings than which none is as good in both scores and better in one."""
    pairs = np.column_stack([first, second]).round(9)
    is_as_good = (pairs[:, None] >= pairs).all(axis=2)
    is_better = (pairs[:, None] > pairs).any(axis=2)
    return (is_as_good & is_better).sum(axis=0) == 0
