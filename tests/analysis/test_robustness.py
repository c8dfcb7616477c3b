import numpy as np
import pandas as pd
import pytest

from bench.analysis.robustness import best_edge_free, picks, rauc, variance_components, worst_case
from bench.core.terms import PICKING_SEED


def test_the_worst_case_takes_any_attack_of_at_most_the_budget():
    accuracies = {"a": [0.8, 0.7, 0.7, 0.5], "b": [0.8, 0.6, 0.65, 0.55]}
    rows = [(attack, rate / 10, value) for attack, curve in accuracies.items() for rate, value in enumerate(curve)]
    rows = pd.DataFrame(rows, columns=["attack", "rate", "test_accuracy"]).eval("score = test_accuracy")
    worst = worst_case(rows.assign(dataset="g", variant="m", split="0", stage="poisoning", seed=0))
    assert worst[["rate", "attack", "cause_rate", "test_accuracy"]].values.tolist() == [
        [0, "a", 0, 0.8], [0.1, "b", 0.1, 0.6], [0.2, "b", 0.1, 0.6], [0.3, "a", 0.3, 0.5],
    ]  # fmt: skip


def test_rauc_by_hand():
    assert rauc(pd.Series({0: 0.8, 0.25: 0.8}), 0.6) == pytest.approx(0.5)
    assert rauc(pd.Series({0: 0.8, 0.2: 0.4}), 0.6) == pytest.approx(0.2 * 0.1 / 2 / (0.15 * 0.4), rel=1e-4)
    assert np.isnan(rauc(pd.Series({0: 0.8, 0.1: 0.8}), 0.6))


def test_variance_between_splits_is_told_from_variance_between_seeds():
    rng = np.random.default_rng(0)
    accuracy = rng.normal(0, 0.01, (4000, 1)) + rng.normal(0, 0.02, (4000, 3))
    rows = pd.DataFrame({"split": np.arange(4000).repeat(3), "score": accuracy.ravel()})
    assert variance_components(rows) == pytest.approx((0.01, 0.02), rel=0.06)


def test_one_seed_picks_the_worst_graph_and_fresh_ones_score_it():
    rows = [("a", PICKING_SEED, 0.5), ("b", PICKING_SEED, 0.6), ("a", 0, 0.61), ("b", 0, 0.6)]
    rows = pd.DataFrame(rows, columns=["attack", "seed", "test_accuracy"]).eval("score = test_accuracy")
    rows = rows.assign(dataset="g", variant="m", split="0", stage="poisoning", rate=0.1, threat_model="")
    assert picks(rows).attack.tolist() == ["a"]
    assert worst_case(rows[:3])[["attack", "test_accuracy"]].values.tolist() == [["a", 0.61]]
    assert worst_case(rows)[["attack", "test_accuracy"]].values.tolist() == [["b", 0.6]]


def test_a_defense_must_beat_the_edge_free_baseline_that_is_best_on_the_test_nodes():
    rows = pd.DataFrame({"variant": list("abc"), "val_accuracy": [0.6, 0.7, 0.9], "score": [0.8, 0.5, 0.9]})
    assert best_edge_free(rows, ["a", "b"]) == "a" and best_edge_free(rows, []) is None
