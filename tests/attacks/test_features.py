"""Attacks on the features: their bounds, their files, and their place in the audit."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import bench
from bench.core.matrices import canonical
from bench.data.attacked.files import read_attacked
from bench.data.splits.choosing import find_split
from tests.helpers import TINY, Net, model_file, results


@pytest.fixture(scope="module")
def binary(graph):
    return dataclasses.replace(graph, features=canonical(graph.features > 0))


@pytest.fixture(scope="module")
def real(graph):
    noise = np.random.default_rng(0).normal(size=graph.features.shape)
    return dataclasses.replace(graph, features=canonical(graph.features.toarray() * 3 + noise))


def accuracy(model, graph, attacked=None):
    right = bench.fit(model, graph, attacked).scores.argmax(1) == graph.labels
    return right[find_split(graph, 0).test].mean()


@pytest.mark.parametrize("model", ["mlp", "rgsla", "feature-kernel", Net])
@pytest.mark.slow
def test_binary_features_flip_within_the_budget_and_do_harm(binary, model):
    attacked = bench.attack(binary, 0.3, "features", target=model)
    rows, _ = (attacked.features != binary.features).nonzero()
    assert len(rows) == int(0.3 * binary.features.nnz) and set(rows) <= set(attacked.split.test)
    assert set(attacked.features.data) == {1} and not (attacked.adjacency != binary.adjacency).nnz
    assert accuracy(model, binary, attacked) < accuracy(model, binary) - 0.1


@pytest.mark.slow
def test_real_features_move_by_a_standard_deviation_within_their_range(real):
    attacked = bench.attack(real, 0.1, "features", target="mlp")
    before, after = real.features.toarray(), attacked.features.toarray()
    assert (abs(after - before) <= before.std(axis=0) + 1e-4).all()
    assert (after >= before.min(axis=0)).all() and (after <= before.max(axis=0)).all()
    assert accuracy("mlp", real, attacked) < accuracy("mlp", real) - 0.1


@pytest.mark.slow
def test_a_floor_is_trained_anew_and_the_features_are_stored(cli):
    printed = cli(f"run --dataset {TINY} --model mlp --attack features --rate 0,0.2 --seeds 1")
    table = results()
    assert table.key.nunique() == 2 and table.test_accuracy[1] < table.test_accuracy[0] - 0.1
    assert "own gradient" in printed and "feature entries" in printed
    assert "Trained 0 fits" in cli(f"run --dataset {TINY} --model mlp --attack features --rate 0,0.2 --seeds 1")
    [saved] = Path("reports/latest/attacks").iterdir()
    cli(f"run --dataset {TINY} --model mlp --seeds 1 --out again --attack {saved}")
    assert results("again")[["key", "changes", "test_accuracy"]].equals(table[["key", "changes", "test_accuracy"]])


@pytest.mark.slow
def test_a_model_without_a_gradient_meets_a_stand_in(cli):
    model = model_file("return Fit(super().fit(task).scores.argmax(1))", base="MLP")
    assert "for want of its own gradient" in cli(
        f"attack --dataset {TINY} --attack features --rate 0.1 --model {model}"
    )


def test_features_from_elsewhere_are_read_in_any_form(binary):
    split, dense = find_split(binary, 0), binary.features.toarray()
    dense[:10, 0] = 1 - dense[:10, 0]
    np.save("dense.npy", dense)
    sp.save_npz("sparse.npz", sp.csr_matrix(dense))
    np.savez("whole.npz", x=dense, edge_index=np.array(binary.adjacency.nonzero()))
    for name in ("dense.npy", "sparse.npz", "whole.npz"):
        attacked = read_attacked(Path(name), binary, split)
        assert np.array_equal(attacked.features.toarray(), dense) and int(attacked.rate * binary.features.nnz) == 10
    np.save("rescaled.npy", dense / 2)
    with pytest.raises(bench.InputError, match="rescaled"):
        read_attacked(Path("rescaled.npy"), binary, split)
    dense[0, 0] = 7
    np.save("far.npy", dense)
    assert "1 of its 10 changes go further" in read_attacked(Path("far.npy"), binary, split).warnings[0]


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda x: 1 - x, "but its budget is"),
        (lambda x: x + 0.5 * (np.arange(x.size) == 3).reshape(x.shape), "feature 3 of node 0"),
        (lambda x: x[1:], "must return"),
    ],
)
def test_the_harness_holds_a_users_attack_to_the_bounds(binary, change, message):
    @dataclass(frozen=True)
    class Mine(bench.Attack):
        changes = "features"

        def perturb(self, task):
            return change(task.features.toarray())

    with pytest.raises(RuntimeError, match=message):
        bench.attack(binary, 0.1, Mine)


def test_a_graph_without_features_is_refused(graph):
    with pytest.raises(bench.InputError, match="has none"):
        bench.attack(dataclasses.replace(graph, features=None), 0.1, "features")


@pytest.mark.slow
def test_the_audit_keeps_features_out_of_the_worst_case(cli):
    cli(f"run --study audit --dataset {TINY} --model gcn --attack dice,features --rate 0,0.2 --seeds 2")
    [summary] = Path("reports/latest/tables").glob("audit-*-summary*.csv")
    mlp = pd.read_csv(summary).set_index("Model").loc["mlp"]
    [features] = Path("reports/latest/tables").glob("audit-*[0-9]-features.csv")
    attacked = pd.read_csv(features).set_index("Model").Attacked["mlp"]
    assert float(mlp["Worst poisoning"]) == mlp["Clean"] > attacked + 10
    assert set(results().query("model == 'mlp' and changes == 'features'").attack) == {"features-mlp"}
