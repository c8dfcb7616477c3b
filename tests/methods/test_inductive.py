"""In the inductive setting, nothing about a validation or test node reaches the training steps."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.core.matrices import canonical, undirected
from bench.core.threat_model import ThreatModel
from bench.data.splits.choosing import find_split
from bench.isolation.running import isolated
from bench.models.registry import MODELS, find_model
from bench.runtime.jobs import FitJob
from tests.helpers import TINY, Net, results

INDUCTIVE = [name for name, model in MODELS.items() if model().can_be_inductive]


def changed_at(graph, nodes):
    """With other features at these nodes, and one more edge each."""
    features = graph.features.toarray()
    features[nodes] = features[nodes, ::-1]
    adjacency = canonical(graph.adjacency.maximum(undirected(nodes, nodes // 2, graph.n_nodes)))
    return dataclasses.replace(graph, features=canonical(features), adjacency=adjacency)


def weights(model, graph, split, **settings):
    fit = bench.fit(model, graph, split=split, inductive=True, set=settings)
    assert fit.scores.shape == (graph.n_nodes, 3)
    return torch.cat([parameter.detach().ravel() for parameter in fit.module.parameters()])


@pytest.mark.parametrize("model", [*INDUCTIVE, Net])
@pytest.mark.slow
def test_absent_nodes_do_not_change_the_weights(graph, model):
    split = find_split(graph, "inductive-0")
    trained = weights(model, graph, split, epochs=4)
    assert trained.equal(weights(model, changed_at(graph, split.test), split, epochs=4))
    assert not trained.equal(weights(model, changed_at(graph, split.train), split, epochs=4))
    # After one step there is no checkpoint to choose, which is all that validation nodes may do.
    assert weights(model, graph, split, epochs=1).equal(weights(model, changed_at(graph, split.val), split, epochs=1))


@pytest.mark.parametrize("stage", ["poisoning", "evasion"])
@pytest.mark.parametrize("model", ["gcn", "jaccard", "mlp", Net])
def test_test_nodes_reach_no_validation_score(graph, model, stage):
    split, method = find_split(graph, 0), find_model(model).with_params({"epochs": 10})

    def result(graph):
        attacked = bench.Attacked("none", 0.1, graph.adjacency, split, threat_model=ThreatModel(inductive=True))
        run, *arguments = FitJob(graph, attacked, method, seed=0, stage=stage).call()
        with isolated():
            return run(*arguments)

    other = changed_at(graph, split.test)
    larger = other.features.toarray()
    larger[split.test] *= 7
    first, second = result(graph), result(dataclasses.replace(other, features=canonical(larger)))
    assert first.val_accuracy == second.val_accuracy
    assert first.roc_auc != second.roc_auc

    if model == "gcn":
        fit, seen = bench.fit(method, graph, inductive=True), np.setdiff1d(np.arange(graph.n_nodes), split.test)
        classes = fit.module(graph.features[seen], graph.adjacency[seen][:, seen]).argmax(1).numpy()
        assert first.val_accuracy == (classes == graph.labels[seen])[np.isin(seen, split.val)].mean()


@pytest.mark.filterwarnings("ignore:.*gives the same output")
def test_a_module_meets_three_graphs_and_one_tied_to_its_nodes_is_refused(graph):
    split = find_split(graph, "inductive-0")

    class Spy(torch.nn.Linear):
        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels)
            self.sizes = set()

        def forward(self, data):
            self.sizes.add((self.training, len(data.x)))
            return super().forward(data.x)

    class Embedding(Spy):
        def __init__(self, in_channels, out_channels, num_nodes):
            super().__init__(in_channels, out_channels)

    sizes = bench.fit(Spy, graph, split=split, inductive=True).module.sizes
    without_test = graph.n_nodes - len(split.test)
    assert {size for size in sizes if size[1] > 64} == {
        (True, without_test - len(split.val)), (False, without_test), (False, graph.n_nodes),
    }  # fmt: skip
    with pytest.raises(bench.InputError, match="Embedding cannot classify nodes that were absent"):
        bench.fit(Embedding, graph, inductive=True)


def test_the_inductive_split_has_20_labels_a_class_and_a_tenth_for_testing():
    graph = bench.load_graph("csbm:nodes=400:features=50:classes=3")
    split = find_split(graph, "inductive-1")
    assert np.bincount(graph.labels[split.train]).tolist() == np.bincount(graph.labels[split.val]).tolist() == [20] * 3
    assert abs(len(split.test) - graph.n_nodes / 10) < 2
    assert split.digest != find_split(graph, "inductive-2").digest


@pytest.mark.slow
def test_an_inductive_attack_meets_the_model_that_it_was_aimed_at_from_a_file_too(cli, graph):
    run = f"run --dataset {TINY} --model gcn,mlp --seeds 1 --set epochs=15 --rate 0,5%"
    short = "--attack prbcd --set prbcd.iterations=4,prbcd.swap_rounds=0"
    assert "--split inductive-0" in cli(f"{run} {short} --inductive")
    table = results()
    assert table.inductive.all() and set(table.attack.str.endswith("[inductive]")) == {True}
    [path] = Path("reports/latest/attacks").iterdir()
    cli(f"{run} --out again --attack", path)
    assert results("again").key.tolist() == table.key.tolist()

    model, test = bench.GCN(epochs=15), find_split(graph, 0).test
    attacked = bench.attack(graph, 0.05, "prbcd", target=model, inductive=True, set={"iterations": 4, "swap_rounds": 0})
    fits = [bench.fit(model, graph, inductive=True), bench.fit(model, graph, attacked)]
    accuracies = [(fit.scores.argmax(1) == graph.labels)[test].mean() for fit in fits]
    assert accuracies == pytest.approx(table.test_accuracy[table.model == "gcn"].tolist())
    cli(f"{run} --out whole --attack random")
    assert set(results("whole").key).isdisjoint(table.key)


def test_adversarial_training_gives_absent_nodes_no_pseudo_labels_and_no_flips(graph):
    split, settings = find_split(graph, "inductive-0"), {"epochs": 4, "adversarial_rate": 0.1}
    trained = weights("gprgnn", graph, split, **settings)
    assert trained.equal(weights("gprgnn", changed_at(graph, split.test), split, **settings))
