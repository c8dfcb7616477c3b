"""Adversarial training: what it trains on, which models have it, and what it gains."""

from itertools import pairwise

import numpy as np
import pytest
import torch

import bench
from bench.core.threat_model import ThreatModel
from bench.data.splits.choosing import find_split
from bench.methods.calling import keeps_clean_graph
from bench.models.registry import MODELS, find_model
from bench.nn.adversarial import Adversary
from bench.nn.pgd.projected import Block
from bench.nn.training import Batch, Trainer
from bench.runtime.jobs import FitJob
from tests.helpers import TINY, Net


@pytest.mark.parametrize("model", ["gprgnn", "gat", Net])
@pytest.mark.slow
def test_each_step_trains_on_all_nodes_and_on_other_flips_within_the_rate(graph, monkeypatch, model):
    batches, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self, batch: (batches.append(batch), step(self, batch)))
    fit = bench.fit(model, graph, set={"epochs": 6, "adversarial_rate": 0.1})
    first_model = bench.fit(model, graph, set={"epochs": 6})
    graphs = [batch.edges.adjacency.to_scipy() for batch in batches]
    flips = [(each != graph.adjacency).nnz // 2 for each in graphs]
    assert flips[:3] == [0, 0, 0] and min(flips[3:]) > 0 and max(flips) <= 0.1 * graph.n_edges
    assert all((before != after).nnz for before, after in pairwise(graphs[3:]))
    expected, train = first_model.scores.argmax(1), find_split(graph, 0).train
    expected[train] = graph.labels[train]  # no other true label, the validation nodes' neither
    np.testing.assert_array_equal(batches[-1].labels, expected)
    assert not np.allclose(fit.scores, first_model.scores)


def test_it_keeps_to_the_local_budget_and_is_stored_apart(graph, monkeypatch):
    batches, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda self, batch: (batches.append(batch), step(self, batch)))
    model, limits = find_model("gcn").with_params({"epochs": 8, "adversarial_rate": 0.3}), ThreatModel(0.5)
    free, limited = (
        bench.Attacked("none", 0, graph.adjacency, find_split(graph, 0), threat_model=each)
        for each in (ThreatModel(), limits)
    )
    for attacked in (free, limited):
        bench.fit(model.instance, graph, attacked)
        last = batches[-1].edges.adjacency.to_scipy()
        assert (last != graph.adjacency).nnz
        assert bool(limits.excess_flips(graph.adjacency, last)) == (attacked is free)
    assert FitJob(graph, free, model, 0).key != FitJob(graph, limited, model, 0).key


def test_the_adversary_does_far_more_harm_than_random_flips(graph, task):
    network, batch = bench.fit(bench.GCN(epochs=30), graph).module, Batch.of(task, task.val)
    adversary, block = Adversary(network, True, task, batch, 20, np.random.default_rng(0)), Block()
    for _ in range(8):
        block = adversary.step(block)
    attacked = adversary.attacked(block).edges.adjacency.to_scipy()
    at_random = bench.attack(graph, 20 / graph.n_edges, "random").adjacency

    def accuracy(adjacency):
        return (network(graph.features, adjacency).argmax(1).numpy() == graph.labels)[task.val].mean()

    assert accuracy(attacked) < accuracy(at_random) - 0.3


def test_only_models_that_train_on_the_observed_edges_have_the_parameter(graph):
    class Linear(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x)

    having = {name for name, model in MODELS.items() if "adversarial_rate" in model.declared()}
    assert having >= {"gcn", "gat", "jaccard", "drop-train", "appnp", "gnnguard", "soft-median", "rung", "gprgnn"}
    assert not having & {"rgsla", "mlp", "knn-gcn", "self-train", "stable", "feature-first", "feature-kernel"}
    assert "adversarial_rate" not in find_model(Linear).instance.params
    assert "adversarial_rate" not in find_model("gcn").keyed_params
    adversarial = bench.GCN(adversarial_rate=0.1)
    assert keeps_clean_graph(adversarial, graph) and not keeps_clean_graph(adversarial, graph, inductive=True)


def test_a_module_without_a_gradient_to_the_edges_is_refused_before_any_work():
    class Sums(torch.nn.Linear):
        def forward(self, x, edge_index):
            hidden = super().forward(x)
            return hidden.index_add(0, edge_index[0], hidden[edge_index[1]])

    with pytest.raises(bench.InputError, match=r"Sums: adversarial_rate needs .* take an edge_weight"):
        bench.run(datasets=TINY, models=Sums, rates=0, set={"adversarial_rate": 0.1}, jobs=0)
