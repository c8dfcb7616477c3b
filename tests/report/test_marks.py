import numpy as np
import pandas as pd
import pytest

from bench.analysis.comparisons import compare, compare_all
from bench.report.sections.common.marks import ranked
from bench.store.outcomes import pack


def result_rows(*accuracies, status="ok"):
    """One accuracy for each split."""
    rows = [
        (str(split), seed, accuracy, pack({"test": np.arange(1000) < 1000 * accuracy}), status)
        for split, accuracy in enumerate(accuracies)
        for seed in range(3)
    ]
    return pd.DataFrame(rows, columns=["split", "seed", "score", "nodes", "status"]).assign(metric="accuracy")


def test_the_best_and_its_equals_are_marked():
    groups = [result_rows(0.7), result_rows(0.799), result_rows(0.8), result_rows(0.9, status="failed")]
    assert ranked(groups) == {1: "tied", 2: "best"}
    assert ranked(groups[2:]) == {}


def test_a_tie_in_a_table_is_a_tie_in_the_comparison_of_two_models():
    groups = [result_rows(0.8, 0.7, 0.6), result_rows(0.77, 0.68, 0.56), result_rows(0.6, 0.8, 0.5)]
    assert ranked(groups) == {0: "best", 2: "tied"}
    pairs = compare_all(dict(enumerate(groups)))
    assert [pairs[0, other].is_clear for other in (1, 2)] == [True, False]


def test_a_model_that_trains_on_validation_labels_earns_no_mark():
    groups = [result_rows(score).assign(trains_on_validation=score > 0.8) for score in (0.9, 0.8, 0.7)]
    assert ranked(groups) == {1: "best"}


def test_one_seed_earns_no_mark():
    assert ranked([result_rows(0.9)[:1], result_rows(0.5)[:1]]) == {}


def test_all_pairs_at_once_equal_each_pair_alone():
    rng = np.random.default_rng(0)
    groups = {
        name: result_rows(0.5).assign(nodes=[pack({"test": rng.random(200) < share}) for _ in range(3)])
        for name, share in (("a", 0.8), ("b", 0.7), ("fewer seeds", 0.6))
    }
    groups["fewer seeds"] = groups["fewer seeds"][:2]
    effects = compare_all(groups)
    assert len(effects) == 3
    for (first, second), effect in effects.items():
        assert vars(effect) == pytest.approx(vars(compare(groups[first], groups[second])), abs=1e-6, nan_ok=True)
