"""Plain torch modules as models."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.nn import GCNConv

import bench
from bench.core.errors import InputError
from bench.methods.calling import access
from bench.models.registry import find_model
from tests.helpers import TINY, Net, results

RUN = f"run --dataset {TINY} --rate 0 --seeds 1"


class LogNet(Net):
    def forward(self, x, edge_index, edge_weight=None):
        return super().forward(x, edge_index, edge_weight).log_softmax(1)


class Unweighted(Net):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index)


class Normed(nn.Module):
    """Other spellings, a lazy layer and running statistics."""

    def __init__(self, nfeat, nclass):
        super().__init__()
        self.first, self.norm, self.second = GCNConv(-1, 8), nn.BatchNorm1d(8), GCNConv(8, nclass)

    def forward(self, x, edge_index, edge_weight):
        return self.second(self.norm(self.first(x, edge_index, edge_weight)).relu(), edge_index, edge_weight)


class Forgetful(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.layer = nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        h = self.layer(x)
        return h.index_add(0, edge_index[0], h[edge_index[1]])


class Handwritten(Forgetful):
    """It takes no weights, and has no PyG layer that could be given them."""

    def forward(self, x, edge_index):
        return super().forward(x, edge_index)


@pytest.mark.parametrize("module", [Net, Normed])
@pytest.mark.slow
def test_a_module_passes_the_shipped_checks_and_can_be_poisoned_through_its_training(module, graph):
    model = find_model(module).with_params({"epochs": 40}).instance
    assert "can be attacked through its network" in bench.check(model)
    short = {"iterations": 2, "warm_up": 0, "samples": 1, "meta-pgd.epochs": 6}
    assert (bench.attack(graph, 0.05, "meta-pgd", target=model, set=short).adjacency != graph.adjacency).nnz


@pytest.mark.slow
def test_the_checks_name_a_module_that_drops_its_weights():
    with pytest.raises(AssertionError, match="an edge of weight 0 changes its scores"):
        bench.check(Forgetful)


@pytest.mark.slow
def test_logits_and_log_probabilities_and_no_weights_train_alike(graph):
    plain, logged, unweighted = (bench.fit(module, graph).scores for module in (Net, LogNet, Unweighted))
    np.testing.assert_allclose(torch.tensor(plain).log_softmax(1), logged, atol=1e-3)
    np.testing.assert_allclose(plain, unweighted, atol=1e-3)
    assert access(find_model(Net).instance) and not access(find_model(Handwritten).instance)


@pytest.mark.slow
def test_a_pyg_gcn_is_as_good_as_the_built_in_one(paper_data):
    graph = bench.load_graph("cora")

    def accuracy(model):
        fits = [bench.fit(model, graph, seed=seed) for seed in range(3)]
        return np.mean([(fit.scores.argmax(1) == graph.labels)[graph.split.test] for fit in fits])

    assert accuracy(Net) == pytest.approx(accuracy("gcn"), abs=0.015)


def test_pygs_own_classes_work_by_name(cli):
    line = f"{RUN} --model torch_geometric.nn:GraphSAGE"
    assert "--set GraphSAGE.hidden_channels=16" in cli(line, status=2)
    cli(f"{line} --set hidden_channels=8,num_layers=2,epochs=30")
    assert results().status.tolist() == ["ok"] and '"num_layers": 2' in results().params[0]


@pytest.mark.slow
def test_a_constructors_arguments_are_parameters_with_a_short_search_space(cli):
    Path("nets.py").write_text(
        "from tests.helpers import Net\nclass Mine(Net):\n"
        "    search_space = {'hidden': [4, 8], 'dropout': (0.0, 0.8), 'lr': (0.001, 0.1, 'log')}\n"
    )
    declared = find_model("nets.py:Mine").instance.declared()
    assert (declared["hidden"].choices, declared["dropout"].high, declared["lr"].log) == ((4, 8), 0.8, True)
    cli(f"sensitivity --dataset {TINY} --rate 0 --seeds 1 --model nets.py:Mine --param hidden --set epochs=2")
    assert results().point.tolist() == ['{"hidden": 4}', '{"hidden": 8}']


@pytest.mark.parametrize(
    "members, message",
    [
        (
            {"__init__": lambda self, width, out_channels: None},
            "--set Odd.width=16. For the graph's number of features",
        ),
        ({"forward": lambda self, x, adj, degrees: None}, r"return graph.x, graph.adj\(\), \.\.\."),
        ({"search_space": {"hiden": [1, 2]}}, "Did you mean 'hidden'"),
        ({"search_space": {"hidden": 4}}, "must be a list of choices"),
    ],
)
def test_a_module_that_does_not_fit_is_told_why(members, message, graph):
    with pytest.raises(InputError, match=message):
        bench.fit(type("Odd", (Net,), members), graph)
