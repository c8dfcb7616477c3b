"""The intervals cover what they say, on simulated fits whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.analysis.comparisons import compare
from bench.analysis.intervals import SEEDS, SPLITS, interval
from bench.store.outcomes import pack

TRIES, NODES = 1500, 300


def observed(values, unit=SEEDS):
    return pd.DataFrame(values).rename_axis(unit)


def share_excluding_zero(draw, unit=SEEDS):
    return np.mean([interval(observed(draw(), unit)).is_clear for _ in range(TRIES)])


def fits(rng, count, ease):
    """[seeds, nodes]: whether each node is right. A lucky seed helps all nodes, and an easy node all seeds."""
    return 1.0 * (rng.logistic(size=(count, len(ease))) < ease + rng.normal(0, 0.2, (count, 1)))


@pytest.mark.parametrize("count", [2, 3, 5, 10])
def test_a_model_differs_from_itself_one_time_in_twenty_over_seeds(count):
    rng = np.random.default_rng(count)
    ease = rng.normal(2, 4, NODES)
    share = share_excluding_zero(lambda: fits(rng, count, ease) - fits(rng, count, ease))
    assert share == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("unit", [SEEDS, SPLITS])
@pytest.mark.parametrize("count", [2, 3, 5, 10])
def test_and_so_it_does_on_scores_that_are_no_means_over_nodes(count, unit):
    rng = np.random.default_rng(count)
    share = share_excluding_zero(lambda: rng.beta(40, 5, count) - rng.beta(40, 5, count), unit)
    assert share == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("count", [2, 10])
def test_equally_good_deterministic_models_differ_one_time_in_twenty(count):
    rng = np.random.default_rng(count)
    share = share_excluding_zero(lambda: np.tile(np.subtract(*rng.binomial(1, 0.7, (2, NODES))), (count, 1)))
    assert share == pytest.approx(0.05, abs=0.02)


def test_models_that_are_good_at_other_nodes_differ_at_most_that_often():
    rng = np.random.default_rng(0)
    share = share_excluding_zero(lambda: fits(rng, 5, rng.normal(2, 4, NODES)) - fits(rng, 5, rng.normal(2, 4, NODES)))
    assert 0.02 < share < 0.06


@given(st.integers(0, 1000), st.integers(2, 10))
def test_without_nodes_it_is_scipys_paired_interval(seed, size):
    first, second = np.random.default_rng(seed).random((2, size))
    ours = interval(observed(first - second, SPLITS))
    assert (ours.low, ours.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))


def deterministic(score, seeds, metric):
    nodes = pack({"test": np.arange(2000) < 2000 * score})
    return pd.DataFrame({"split": "0", "seed": range(seeds), "score": score, "metric": metric, "nodes": nodes})


def test_deterministic_models_have_the_textbook_interval_over_nodes():
    effect = compare(deterministic(0.8, 3, "accuracy"), deterministic(0.7, 3, "accuracy"))
    assert effect.value == pytest.approx(0.1)
    assert effect.high - effect.value == pytest.approx(1.96 * (0.1 * 0.9 / 2000) ** 0.5, rel=0.01)


@pytest.mark.parametrize("seeds, metric", [(1, "accuracy"), (1, "macro-F1"), (10, "macro-F1"), (10, "ROC-AUC")])
def test_one_run_gives_no_verdict_however_often_it_is_copied(seeds, metric):
    effect = compare(deterministic(0.9, seeds, metric), deterministic(0.5, seeds, metric))
    assert effect.value == pytest.approx(0.4)
    assert not effect.has_interval
    assert not effect.is_clear
