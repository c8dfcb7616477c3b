"""Annealing's bookkeeping against whole predictions, and what it gains."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.attacks import prbcd
from bench.attacks.annealing import on_gcn
from bench.attacks.annealing.moves import NO_NODE, seed
from bench.attacks.annealing.search import Annealing
from bench.attacks.registry import find_attack
from bench.core.flips import FlipLog, Progress
from bench.core.threat_model import ThreatModel
from bench.data.splits.choosing import find_split
from bench.methods.calling import predictor_of
from bench.models.registry import find_model
from bench.runtime.attacking import attack_task
from tests.helpers import Net

pytestmark = pytest.mark.slow
NO_FLIPS = np.empty(0, np.int64)
SHORT = {"epochs": 30, "rounds": 4, "threshold": 0.1}


def task_against(graph, model, budget=20, attack=None, **more):
    method = find_model(model)
    target = method.with_params({key: value for key, value in SHORT.items() if key in method.instance.params}).instance
    return attack_task(attack or prbcd.PRBCD(), graph, find_split(graph, 0), budget, target=target, **more)


def annealing(task):
    seen, fit = prbcd._trained(task)
    return Annealing(task, prbcd._true_logits(task), fit, predictor_of(task.target, seen, fit))


@pytest.mark.parametrize(
    "model, is_gcn", [("gcn", 1), ("jaccard", 1), ("rgsla", 1), (Net, 1), ("appnp", 0), ("svd", 0)]
)
def test_a_model_is_taken_for_a_gcn_only_if_it_predicts_as_one(graph, model, is_gcn):
    assert bool(annealing(task_against(graph, model)).gcn) == is_gcn


@pytest.mark.parametrize("model", ["gcn", "jaccard", "rgsla"])
def test_the_sums_that_follow_each_move_give_the_models_own_logits(graph, model):
    search = annealing(task := task_against(graph, model))

    @given(st.integers(0, 1000), st.sampled_from([0.01, 10.0]))
    def check(number, temperature):
        flips = search._flips(NO_FLIPS, np.random.default_rng(number))
        sums = search.gcn.sums(search._looped(graph.adjacency))
        seed(number)
        on_gcn.anneal(search.gcn, flips, sums, search._labels, 0.1, temperature, 500)
        pairs = np.sort(flips.ends[flips.ends != NO_NODE].reshape(-1, 2))
        assert 0 < len(pairs) == len(np.unique(pairs, axis=0)) and (pairs[:, 0] < pairs[:, 1]).all()
        logits = sums[:, -6:-3] * sums[:, [-3]] + search.gcn.second_bias
        np.testing.assert_allclose(
            logits, prbcd._true_logits(task)(FlipLog.of(pairs).apply(graph.adjacency)), atol=1e-4
        )

    check()


@pytest.mark.parametrize("model", ["gcn", "gat"])
@pytest.mark.parametrize("threat_model", [ThreatModel(), ThreatModel(0.5, knows_test_labels=False)], ids=str)
def test_it_does_harm_without_a_gradient_and_keeps_to_the_budgets(graph, model, threat_model):
    search = annealing(task_against(graph, model, threat_model=threat_model))
    keys = search.run(NO_FLIPS, 0, 1, 20_000 if search.gcn else 200, np.random.default_rng(0))
    assert len(keys) <= 20 and search.correct(keys) < search.correct(NO_FLIPS) - 8
    assert not threat_model.excess_flips(graph.adjacency, search._graph(keys))


@pytest.mark.parametrize("model", ["gcn", "gat"])
def test_an_attack_that_resumes_after_any_round_gives_the_same_flips(graph, model):
    attack = prbcd.PRBCD(iterations=2, swap_rounds=3, block=200)
    steps = list(attack.steps(task_against(graph, model), Progress()))
    *_, resumed = attack.steps(task_against(graph, model), steps[-2])
    np.testing.assert_array_equal(resumed.flips, steps[-1].flips)


@pytest.mark.parametrize("name", ["prbcd", "meta-pgd"])
def test_an_attack_keeps_a_start_that_it_cannot_improve_on(graph, name):
    model = bench.GCN(epochs=30)
    strong = bench.attack(graph, 0.1, name, target=model, set={f"{name}.iterations": 20, f"{name}.block": 2000})
    start = np.transpose(np.triu((strong.adjacency != graph.adjacency).toarray()).nonzero())
    weak = find_attack(name).with_params({"iterations": 1, "samples": 1, "block": 100}).instance
    task = task_against(graph, "gcn", len(start), weak, start=start)
    *_, last = weak.steps(task, Progress())
    assert weak._correct(task, FlipLog.of(last.flips).apply(graph.adjacency)) <= weak._correct(task, strong.adjacency)
