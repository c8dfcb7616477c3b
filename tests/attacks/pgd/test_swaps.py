"""Evasion's discrete search, which needs no gradient from its victim."""

from dataclasses import dataclass

import numpy as np
import pytest

import bench
from bench.data.attacked.files import count_flips
from bench.models.registry import find_model
from bench.nn.pgd.projected import Block, BudgetConstraint
from tests.helpers import Net

SHORT = {"iterations": 6, "samples": 1, "block": 500}


@pytest.fixture(scope="module")
def easy():
    return bench.load_graph("csbm:nodes=200:features=60:classes=3:signal=0.3:homophily=0.9")


def left(model, graph, **values):
    """The test accuracy under `prbcd`."""
    attacked = bench.attack(graph, 0.1, "prbcd", target=model, set=SHORT | values)
    assert count_flips(graph, attacked.adjacency) <= int(0.1 * graph.n_edges)
    scores = bench.fit(model, graph, attacked).scores
    return ((scores if scores.ndim == 1 else scores.argmax(1)) == graph.labels)[attacked.split.test].mean()


@dataclass(frozen=True)
class Voting(bench.Model):
    """A class with its own fit, which gives bare classes: each node takes its neighbourhood's most common guess."""

    def fit(self, task):
        return bench.Fit(self.predict_on(guesses := bench.MLP(epochs=30).fit(task), task), module=guesses.scores)

    def predict_on(self, fit, task):
        guesses = np.eye(task.n_classes)[(fit.module if isinstance(fit.module, np.ndarray) else fit.scores).argmax(1)]
        return (task.adjacency @ guesses + 1.1 * guesses).argmax(1)


class Misleading(Net):
    def forward(self, x, edge_index, edge_weight):
        return super().forward(x, edge_index, 2 * edge_weight.detach() - edge_weight)


@pytest.mark.parametrize("model", [bench.GCN(epochs=40), Voting()], ids=["with a gradient", "without"])
def test_swaps_beat_the_gradient_steps_alone(easy, model):
    assert left(model, easy, swap_rounds=3) < left(model, easy, swap_rounds=0) - 0.02


@pytest.mark.filterwarnings("ignore:Misleading")
@pytest.mark.slow
def test_a_gradient_that_misleads_does_not_protect_a_model(easy):
    honest, misleading = (find_model(cls).with_params({"epochs": 20}).instance for cls in (Net, Misleading))
    despite_it = left(misleading, easy, swap_rounds=4)
    assert despite_it < left(honest, easy, swap_rounds=0) - 0.02
    assert despite_it < left(honest, easy, swap_rounds=4) + 0.05


def test_a_class_with_predict_on_is_scored_under_evasion(easy):
    table = bench.run(
        datasets=easy, models=Voting, attacks="prbcd", rates=[0, 0.1], seeds=1, set=SHORT | {"swap_rounds": 2}, jobs=0
    )
    clean, attacked = table.test_accuracy
    assert set(table.stage) == {"evasion"} and attacked < clean - 0.05


def test_the_likeliest_flips_keep_to_each_groups_budget():
    block = Block(np.arange(6), np.array([0.9, 0, 0.5, 0.7, 0, 0.2]), np.zeros(6))
    constraint = BudgetConstraint(2, lambda keys: [np.arange(4), np.arange(4, 6)])
    assert constraint.likeliest(block, np.random.default_rng(0), noise=0).nonzero()[0].tolist() == [0, 3, 5]
