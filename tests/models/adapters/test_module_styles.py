"""Modules in the styles that researchers publish."""

import dataclasses
import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.nn import functional

import bench
from bench.attacks.prbcd import PRBCD
from bench.core.matrices import pairs_of
from bench.methods.calling import access
from bench.models.adapters.plain_module.sparse_products import SparseProducts, Twins
from bench.models.registry import find_model
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.pgd.pair_gradient import by_weights, symmetric
from bench.nn.sparse import Sparse
from bench.nn.unrolling import Unrolling, unroll
from bench.runtime.runner import Runner
from tests.helpers import TINY, Net, relative_error, results

RUN = f"run --dataset {TINY} --rate 0 --seeds 1 --set epochs=2"


class OnMatrix(nn.Module):
    def __init__(self, nfeat, nhid, nclass):
        super().__init__()
        self.first, self.second = nn.Linear(nfeat, nhid), nn.Linear(nhid, nclass)

    def forward(self, x, adj):
        self.seen = adj
        return torch.spmm(adj, self.second(torch.sparse.mm(adj, self.first(x)).relu()))


class GraphFirst(OnMatrix):
    def forward_args(self, graph):
        return graph.adj(), graph.x

    def forward(self, adj, features):
        return super().forward(features, adj)


class OnMask(OnMatrix):
    def forward(self, x, adj):
        self.seen = adj
        return torch.where(adj > 0, 0.0, -1e9).softmax(1) @ self.second(self.first(x).relu())


class OnData(nn.Module):
    def __init__(self, dataset, args):
        super().__init__()
        self.first = pyg.GCNConv(dataset.num_features, args.nhid)
        self.second = pyg.GCNConv(args["nhid"], dataset.num_classes)
        self.args = args

    def forward(self, data):
        self.seen = data
        hidden = functional.dropout(
            self.first(data.x, data.edge_index).relu(), self.args.get("dropout", 0), self.training
        )
        return self.second(hidden, data.edge_index), hidden


class Layers(nn.Module):
    """Two layers of one kind, which are given no weights."""

    KINDS = {  # noqa: RUF012
        "gcn": pyg.GCNConv,
        "cached": partial(pyg.GCNConv, cached=True),
        "sage": pyg.SAGEConv,
        "mean": partial(pyg.GraphConv, aggr="mean"),
        "gat": partial(pyg.GATConv, dropout=0.3),
        "gatv2": pyg.GATv2Conv,
        "transformer": pyg.TransformerConv,
        "gin": lambda inputs, outputs: pyg.GINConv(nn.Linear(inputs, outputs)),
        "improved": partial(pyg.GCNConv, improved=True),
        "least": partial(pyg.SAGEConv, aggr="min"),
        "object": lambda inputs, outputs: pyg.SAGEConv(inputs, outputs, aggr=pyg.aggr.MeanAggregation()),
        "list": partial(pyg.SAGEConv, aggr=["mean", "max", "var"]),
    }

    def __init__(self, in_channels, out_channels, kind="gcn", nhid=8):
        super().__init__()
        self.first, self.second = self.KINDS[kind](in_channels, nhid), self.KINDS[kind](nhid, out_channels)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class CachedFeatures(nn.Module):
    def __init__(self, in_channels, out_channels, nhid=None):
        super().__init__()
        self.layer = pyg.SGConv(in_channels, out_channels, K=2, cached=True)

    def forward(self, x, edge_index, edge_weight=None):
        return self.layer(x, edge_index, edge_weight)


class HalfWeighted(Layers):
    def forward(self, x, edge_index, edge_weight=None):
        return self.second(self.first(x, edge_index, edge_weight).relu(), edge_index)


class Looped(Layers):
    """Its layers get other edges than it does."""

    def forward(self, x, edge_index):
        return super().forward(x, torch.cat([torch.arange(len(x)).expand(2, -1), edge_index.flip(1)], 1))


class TwoViews(Layers):
    """Candidate edges of weight 0 must leave its second view whole."""

    def forward_args(self, graph):
        path = np.stack([np.arange(len(graph.x) - 1), np.arange(1, len(graph.x))])
        return graph.x, graph.keep_edges(graph.cosine() > 0).edge_index, graph.with_adjacency(path).edge_index

    def forward(self, x, pruned, path):
        return self.second(self.first(x, pruned.flip(1)).relu(), path.flip(1))


class Counting(Layers):
    """It counts each node's edges, whatever they weigh."""

    def forward(self, x, edge_index):
        return super().forward(x, edge_index) / (1 + edge_index[0].bincount(minlength=len(x)))[:, None]


def model_of(module, **values):
    return find_model(module).with_params({"nhid": 8, "epochs": 5} | values).instance


ATTACKABLE = [
    *((Layers, {"kind": kind}) for kind in Layers.KINDS),
    *((OnMatrix, {"adjacency": kind}) for kind in ("symmetric", "row", "raw")),
    (GraphFirst, {}),
    (OnData, {}),
    (CachedFeatures, {}),
    (HalfWeighted, {}),
    (TwoViews, {}),
    (Looped, {"kind": "sage"}),
]


@pytest.mark.parametrize("module, values", ATTACKABLE)
def test_a_weight_of_0_is_no_edge_and_the_gradient_equals_finite_differences(module, values, task):
    model = model_of(module, **values)
    fit = model.fit(task)
    assert access(model) and not model.gradient_warnings(task)
    network = model.as_network(fit.module.double(), task, model.initial_network(task, None).form)
    x = Sparse.of(task.features.astype(np.float64))
    edges = pairs_of(task.adjacency) @ [150, 1]
    keys = np.union1d(edges, np.arange(149) * 151 + 1)

    def logits(edges):
        return network(x, edges)

    padded = Edges.of(symmetric(keys, 1.0 * np.isin(keys, edges), 150))
    assert relative_error(logits(padded).detach(), fit.scores) < 1e-5
    assert relative_error(logits(Edges.of(symmetric(keys, np.ones(len(keys)), 150))).detach(), fit.scores) > 1e-3

    weights, direction = np.random.default_rng(0).uniform(0.2, 0.9, (2, len(keys)))
    gradient = by_weights(lambda edges: logits(edges).sin().sum(), keys, weights, 150)
    ahead, behind = (logits(Edges.of(symmetric(keys, weights + s * direction, 150))).sin().sum() for s in (1e-7, -1e-7))
    assert gradient @ direction == pytest.approx((ahead - behind).item() / 2e-7, rel=1e-4)


@pytest.mark.parametrize(
    "module, values",
    [(OnMatrix, {}), (OnData, {}), *((Layers, {"kind": k}) for k in ("sage", "gat")), (CachedFeatures, {})],
)
def test_poisoning_differentiates_the_modules_training(module, values, task):
    task, model = dataclasses.replace(task, features=task.features.astype(np.float64)), model_of(module, **values)
    keys = pairs_of(task.adjacency) @ [150, 1]
    weights, direction = np.random.default_rng(0).uniform(0.2, 0.9, (2, len(keys)))

    def loss(edges):
        return unroll(model, task, edges, Sparse.of(task.features), Unrolling(2, epsilon=1e-6)).sin().sum()

    ahead, behind = (loss(Edges.of(symmetric(keys, weights + s * direction, 150))) for s in (1e-7, -1e-7))
    assert by_weights(loss, keys, weights, 150) @ direction == pytest.approx((ahead - behind).item() / 2e-7, rel=1e-3)


@pytest.mark.parametrize("kind", ["symmetric", "row", "self-loops", "raw"])
@pytest.mark.parametrize("module, is_sparse", [(OnMatrix, True), (OnMask, False)])
def test_a_module_gets_the_matrix_that_was_asked_for(module, is_sparse, kind, task):
    a = task.adjacency.toarray()
    looped = a + np.eye(150)
    degrees = looped.sum(1, keepdims=True)
    expected = {
        "symmetric": looped / np.sqrt(degrees * degrees.T),
        "row": looped / degrees,
        "self-loops": looped,
        "raw": a,
    }
    seen = model_of(module, adjacency=kind).fit(task).module.seen
    assert seen.is_sparse == is_sparse
    np.testing.assert_allclose(seen.to_dense(), expected[kind], atol=1e-6)


def test_data_holds_no_test_label(task):
    data = model_of(OnData).fit(task).module.seen
    assert data.train_mask.nonzero().ravel().tolist() == task.train.tolist()
    assert (data.y[~(data.train_mask | data.val_mask)] == -1).all()


def test_the_module_of_a_fit_is_the_users_own_with_the_weights_that_were_scored(graph, task):
    fit = bench.fit(Net, graph, set={"hidden": 5, "epochs": 20})
    x, edge_index = torch.tensor(graph.features.toarray()), torch.tensor(task.edges).long()
    assert type(fit.module) is Net and fit.module.first.out_channels == 5
    np.testing.assert_allclose(fit.module(x, edge_index).detach(), fit.scores, atol=1e-5)


def test_sparse_products_give_torchs_values_and_notice_a_change_in_place(task):
    matrix = Sparse.of(task.features)
    twins, layer = Twins.of(matrix.to_dense(), matrix), nn.Linear(60, 4)
    with SparseProducts([twins]):
        dropped = functional.dropout(twins.tensor, 0.5)
        results = [layer(dropped), layer(twins.tensor), twins.tensor @ layer.weight.T]
        twins.tensor[:, 0] += 1
        results.append(layer(twins.tensor))
    before = matrix.to_dense()
    torch.testing.assert_close(results, [layer(dropped), layer(before), before @ layer.weight.T, layer(twins.tensor)])
    assert set(dropped.unique().tolist()) == {0, 2} and 0.9 < dropped.mean() / before.mean() < 1.1


def test_a_modules_own_loss_term_is_added(task):
    class Shrunk(OnData):
        def extra_loss(self, output):
            return 100 * output[1].square().mean()

    def size_of_hidden_units(module):
        trained = model_of(module, epochs=30).trained_network(task, as_matrix(task.features), Edges.of(task.adjacency))
        return trained[0].module(trained[0].module.seen)[1].mean()

    assert size_of_hidden_units(Shrunk) < 0.3 * size_of_hidden_units(OnData)


class OwnTraining(Layers):
    def fit(self, data):
        raise AssertionError

    def reg_loss(self):
        raise AssertionError


class Edgeless(Layers):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index[:, :0])


@pytest.mark.parametrize(
    "module, values, remark",
    [
        (
            OnMask,
            {},
            "has no gradient with respect to the edges",
        ),
        (OnMatrix, {"adjacency": "row"}, "gets D^-1 (A + I) as a sparse matrix"),
        (OnData, {}, "returns several values"),
        (OwnTraining, {"loop": "shared"}, "never calls its fit() or reg_loss()"),
        (Edgeless, {}, "gives the same output on other edges"),
        (Counting, {}, "treats an edge of weight 0 as an edge"),
    ],
)
def test_what_is_special_about_a_module_is_said_before_training_and_in_the_report(module, values, remark, capsys):
    with patch.object(Runner, "fit", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        bench.run(datasets=TINY, models=model_of(module, **values), rates=0, seeds=1, jobs=0)
    assert remark in capsys.readouterr().err
    assert remark in Path("reports/latest/index.html").read_text("utf-8")


def test_a_plain_module_gets_no_remark(graph):
    assert not model_of(Layers, kind="cached").remarks(graph)


@pytest.mark.slow
def test_an_attack_on_a_module_that_counts_absent_edges_warns(capsys):
    attack = PRBCD(iterations=2, samples=1, block=100)
    bench.run(datasets=TINY, models=model_of(Counting), attacks=attack, rates=0.1, seeds=1, jobs=0)
    assert "an edge of weight 0 changes its output" in capsys.readouterr().err


def test_a_missing_argument_or_option_is_named_with_the_set_to_type(cli):
    Path("nets.py").write_text(
        "import argparse\nfrom torch import nn\n"
        "parser = argparse.ArgumentParser()\nparser.add_argument('--depth', default=3)\n"
        "parser.add_argument('dataset')\nargs = parser.parse_args()\n"
        "class Net(nn.Module):\n"
        "    def __init__(self, args):\n"
        "        super().__init__()\n"
        "        self.args, self.layer = args, nn.Linear(args.num_features, args.num_classes * args.depth // 3)\n"
        "    def forward(self, x):\n"
        "        return nn.functional.dropout(self.layer(x), self.args.dropout)\n"
    )
    assert "--set Net.dropout=0.5." in cli(f"{RUN} --model nets.py:Net", status=2)
    cli(f"{RUN} --model nets.py:Net --set Net.dropout=0.5")
    assert json.loads(results().params[0]).items() >= {"depth": 3, "dropout": 0.5}.items()


def test_a_size_with_an_unusual_name_is_given_by_a_word(graph):
    class Terse(OnMatrix):
        def __init__(self, d, c):
            super().__init__(d, 4, c)

    assert bench.fit(Terse, graph, set={"d": "features", "c": "classes", "epochs": 1}).module.first.in_features == 60


@pytest.mark.slow
@pytest.mark.parametrize("name", ["GCN", "GraphSAGE", "GAT", "GIN", "deeprobust"])
def test_the_libraries_own_models_learn_and_can_be_attacked(name):
    if name == "deeprobust":
        model = find_model("deeprobust.graph.defense:GCN").with_params({"nhid": 16, "train_iters": 30})
    else:
        model = find_model(f"torch_geometric.nn:{name}").with_params(
            {"hidden_channels": 16, "num_layers": 2, "epochs": 30}
        )
    assert "can be attacked through its network" in bench.check(model)
