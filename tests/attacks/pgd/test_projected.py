import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import bench
from bench.data.attacked.files import count_flips
from bench.data.splits.choosing import find_split
from bench.models.registry import find_model
from bench.nn.pgd import candidates
from bench.nn.pgd.projected import largest, project, sample
from tests.helpers import Net

values = st.lists(st.floats(-2, 3).map(lambda x: round(x, 2)), min_size=1, max_size=40).map(np.array)
SHORT = {"iterations": 16, "samples": 2, "block": 1000}
SHORT_TRAINING = {"meta-pgd.epochs": 12}


@given(values, st.integers(0, 45))
def test_the_largest_are_those_of_a_stable_sort(values, count):
    tied = values.round()
    assert largest(tied, count).tolist() == sorted(np.argsort(-tied, kind="stable")[:count])


@given(values, st.integers(1, 12))
def test_the_projection_is_the_nearest_point_within_the_budget(values, budget):
    def excess(level):
        return (values - level).clip(0, 1).sum() - budget

    level = brentq(excess, 0, 3, xtol=1e-14) if excess(0) > 0 else 0
    np.testing.assert_allclose(project(values, budget), (values - level).clip(0, 1), atol=1e-9)


def test_samples_meet_the_budget_and_the_chances():
    rng = np.random.default_rng(0)
    probabilities = project(rng.random(60) ** 3 * 2, 9)
    samples = np.array([sample(probabilities, 9, rng) for _ in range(2000)])
    assert set(samples.sum(1)) == {9}
    np.testing.assert_allclose(samples.mean(0), probabilities, atol=0.04)


@pytest.fixture(scope="module")
def easy():
    return bench.load_graph("csbm:nodes=200:features=60:classes=3:signal=0.5:homophily=0.9")


def accuracy(model, graph, attacked):
    scores = [bench.fit(model, graph, attacked, seed=seed).scores for seed in range(2)]
    return np.mean([(each.argmax(1) == graph.labels)[attacked.split.test] for each in scores])


@pytest.mark.parametrize("model", ["drop-train", Net])
@pytest.mark.slow
def test_the_aimed_attack_beats_transfer(easy, model):
    target = find_model(model).with_params({"epochs": 40}).instance
    aimed = bench.attack(easy, 0.1, "meta-pgd", target=target, set=SHORT | SHORT_TRAINING)
    assert count_flips(easy, aimed.adjacency) == int(0.1 * easy.n_edges)
    rivals = [bench.attack(easy, 0.1, "dice"), bench.attack(easy, 0.1, "metattack", flips_per_step=4)]
    if model == "drop-train":
        rivals.append(bench.attack(easy, 0.1, "meta-pgd", target="gcn", set=SHORT | SHORT_TRAINING))
    assert accuracy(target, easy, aimed) < min(accuracy(target, easy, rival) for rival in rivals) - 0.03


@pytest.mark.slow
def test_a_block_of_pairs_is_nearly_as_strong_as_all_pairs(easy, monkeypatch):
    def evaded():
        table = bench.run(
            datasets=easy, models="gcn", attacks="prbcd", rates=[0, 0.1], seeds=1, set={"block": 2000}, jobs=0,
            out=f"out{candidates.ALL_PAIRS_NODES}",
        )  # fmt: skip
        assert set(table.stage) == {"evasion"}
        return table.test_accuracy.tolist()

    clean, on_all = evaded()
    monkeypatch.setattr(candidates, "ALL_PAIRS_NODES", 0)
    assert evaded()[1] < on_all + 0.04 < clean - 0.1


@pytest.mark.slow
def test_an_attacker_without_test_labels_does_not_depend_on_them(easy):
    split, labels = find_split(easy, 0), easy.labels.copy()
    labels[split.test] = labels[split.test][::-1]

    def digests(knows):
        options = {"split": split, "target": "gcn", "set": SHORT | {"knows_test_labels": knows}}
        graphs = (easy, dataclasses.replace(easy, labels=labels))
        return {bench.attack(graph, 0.05, "prbcd", **options).digest for graph in graphs}

    assert len(digests(False)) == 1 and len(digests(True)) == 2
