import dataclasses
from pathlib import Path

import numpy as np
import pytest

import bench
from tests.helpers import TINY, results

GRAPH = "csbm:nodes=500:features=60:classes=3"


@pytest.fixture(scope="module")
def large():
    return bench.load_graph(GRAPH)


def test_the_rate_is_the_share_of_wrong_training_and_validation_labels(large):
    attacked = bench.attack(large, 0.2, "label-noise")
    is_wrong, split = attacked.labels != large.labels, attacked.split
    assert is_wrong[split.train].mean() == pytest.approx(0.2, abs=1 / len(split.train))
    assert is_wrong[split.val].mean() == pytest.approx(0.2, abs=1 / len(split.val))
    assert not is_wrong[split.test].any()
    assert not (attacked.adjacency != large.adjacency).nnz


def test_the_split_seeds_it_and_a_higher_rate_keeps_the_wrong_labels_of_a_lower(large):
    low, high, other = (
        bench.attack(large, rate, "label-noise", split=split).labels for rate, split in ((0.1, 0), (0.3, 0), (0.3, 1))
    )
    is_wrong = low != large.labels
    np.testing.assert_array_equal(high[is_wrong], low[is_wrong])
    assert (high != other).any()


def test_a_model_gets_the_wrong_labels_and_no_test_label(large):
    attacked = bench.attack(large, 0.3, "label-noise")

    @dataclasses.dataclass(frozen=True)
    class Echo(bench.Model):
        def fit(self, task):
            return bench.Fit(np.eye(task.n_classes + 1)[task.labels][:, :-1])

    seen = bench.fit(Echo, large, attacked).scores
    known = np.concatenate([attacked.split.train, attacked.split.val])
    np.testing.assert_array_equal(seen.argmax(1)[known], attacked.labels[known])
    assert not seen[attacked.split.test].any()


def test_edge_free_models_meet_it_and_its_file_gives_the_same_fits(cli):
    cli(f"run --dataset {GRAPH} --model mlp,gcn --attack label-noise --rate 0,60% --seeds 1 --out first")
    accuracy = results("first").set_index(["model", "rate"]).test_accuracy
    assert accuracy["mlp", 0.6] < accuracy["mlp", 0] - 0.1
    [file] = Path("first/attacks").glob("*.npz")
    cli(f"run --dataset {GRAPH} --model mlp,gcn --attack {file} --seeds 1 --out second")
    assert set(results("second").query("rate == 0.6").key) == set(results("first").query("rate == 0.6").key)


def test_tuning_and_sweeps_run_under_it(cli):
    common = f"--dataset {TINY} --model mlp --attack label-noise --rate 30% --set epochs=10"
    cli(f"tune {common} --trials 2")
    cli(f"sensitivity {common} --param hidden --values 4,8 --seeds 1")
    table = results()
    assert set(table.changes) == {"labels"}
    assert table.params_source.str.startswith("tuned").all()
