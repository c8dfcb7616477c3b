"""Each fast path against PyG's own code: the output, and the gradients to the weights and to the edges."""

import copy
import pickle
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric import nn as pyg
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, degree, dropout_edge

import bench
from bench.core.matrices import canonical, undirected
from bench.core.task import Task
from bench.models.adapters.plain_module.network import UserNetwork
from bench.models.adapters.plain_module.signature import EDGE_INDEX
from bench.models.registry import find_model
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from tests.helpers import Net

WIDTH, CLASSES = 40, 3
flags, sums = st.booleans(), st.sampled_from(["add", "mean"])


class Tutorial(pyg.MessagePassing):
    """As in PyG's guide to writing a layer: it makes its edges and their weights in every pass."""

    def __init__(self, aggr):
        super().__init__(aggr=aggr)
        self.lin, self.bias = torch.nn.Linear(WIDTH, CLASSES), torch.nn.Parameter(torch.ones(CLASSES))

    def forward(self, x, edge_index):
        edge_index, _ = add_self_loops(edge_index, num_nodes=len(x))
        scale = degree(edge_index[1], len(x)).rsqrt()
        return self.propagate(edge_index, h=self.lin(x), norm=scale[edge_index[0]] * scale[edge_index[1]] ** 2)

    def message(self, h_j, norm):
        return 2 * norm.view(-1, 1) * h_j

    def update(self, total):
        return total + self.bias


class Rectified(Tutorial):
    def message(self, h_j, norm):
        return norm.view(-1, 1) * h_j.relu()


class Shifted(Tutorial):
    """A weighted copy only for as long as its shift is zero."""

    def message(self, h_j, norm):
        return norm.view(-1, 1) * h_j + (self.bias[0] - 1)


class EditsItsNorm(Tutorial):
    def forward(self, x, edge_index, edge_weight=None):
        edge_index, norm = gcn_norm(edge_index, edge_weight, len(x))
        norm *= 3
        return self.propagate(edge_index, h=self.lin(x), norm=norm)

    def message(self, h_j, norm):
        return norm.view(-1, 1) * h_j


class OwnGCNConv(pyg.GCNConv):
    def message(self, x_j, edge_weight):
        return super().message(x_j, edge_weight).tanh()


class OneLayer(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.first = layer, torch.nn.Linear(WIDTH, CLASSES) if isinstance(layer, pyg.APPNP) else None

    def forward(self, x, edge_index):
        return self.layer(self.first(x) if self.first else x, edge_index)[:, :CLASSES]


def layers(cls, *sizes, **options):
    return st.fixed_dictionaries(options).map(lambda chosen: lambda: cls(*sizes, **chosen))


SIZES, counts = (WIDTH, CLASSES), st.integers(1, 3)
FAST = {
    "GCNConv": layers(pyg.GCNConv, *SIZES, improved=flags, cached=flags, add_self_loops=flags, bias=flags, aggr=sums),
    "GCNConv without a norm": layers(pyg.GCNConv, *SIZES, normalize=st.just(False)),
    "SAGEConv": layers(pyg.SAGEConv, *SIZES, aggr=sums, normalize=flags, root_weight=flags, project=flags, bias=flags),
    "GINConv": layers(lambda **options: pyg.GINConv(torch.nn.Linear(*SIZES), **options), train_eps=flags, aggr=sums),
    "APPNP": layers(pyg.APPNP, K=counts, alpha=st.floats(0, 1), add_self_loops=flags, normalize=flags, cached=flags),
    "SGConv": layers(pyg.SGConv, *SIZES, K=counts, add_self_loops=flags, bias=flags),
    "GATConv": layers(pyg.GATConv, *SIZES, heads=counts, concat=flags, bias=flags, residual=flags),
    "GraphConv": layers(pyg.GraphConv, *SIZES, aggr=sums),
    "a layer of one's own": layers(Tutorial, aggr=sums),
    "one that edits its norm": layers(EditsItsNorm, aggr=sums),
}
SLOW = {
    "another slope": layers(pyg.GATConv, *SIZES, negative_slope=st.just(0.5), heads=counts),
    "no self-loops": layers(pyg.GATConv, *SIZES, add_self_loops=st.just(False)),
    "a maximum": layers(pyg.SAGEConv, *SIZES, aggr=st.just("max")),
    "the other flow": layers(pyg.GCNConv, *SIZES, flow=st.just("target_to_source")),
    "a subclass": layers(OwnGCNConv, *SIZES),
    "a rectified message": layers(Rectified, aggr=sums),
    "a shifted message": layers(Shifted, aggr=sums),
}


def outcome(module, seed, is_weighted, is_fast):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(4, 30))
    first, second = rng.integers(size, size=(2, 2 * size))  # some nodes stay alone
    adjacency = undirected(first[first != second], second[first != second], size)
    features = canonical((rng.random((size, WIDTH)) < rng.choice([0.05, 0.9])) * rng.random((size, WIDTH)))
    task = Task(adjacency, features, np.zeros(size, int), np.arange(1), np.arange(1, 2), CLASSES)
    network, edges = UserNetwork(module, task, EDGE_INDEX, "symmetric"), Edges.of(adjacency)
    leaves = list(module.parameters())
    if is_weighted:
        pairs = torch.tensor(rng.choice([0.0, 0.3, 1], (size, size)), dtype=torch.float32, requires_grad=True)
        pattern = edges.adjacency.pattern
        edges, leaves = edges.reweighted((pairs * pairs.T)[pattern.rows, pattern.columns]), [*leaves, pairs]
    if is_fast:
        network.speed_up()
    output = network.eval()(as_matrix(features), edges)
    loss = (output * torch.tensor(rng.normal(size=output.shape))).sum()
    return output, *torch.autograd.grad(loss, leaves, materialize_grads=True)


@pytest.mark.parametrize("kind", FAST | SLOW)
@given(data=st.data(), seed=st.integers(0, 1000), is_weighted=flags)
def test_a_layer_gives_pygs_output_and_gradients(kind, data, seed, is_weighted):
    torch.manual_seed(seed)
    module = OneLayer(data.draw((FAST | SLOW)[kind])())
    expected = outcome(copy.deepcopy(module), seed, is_weighted, is_fast=False)
    no_scatter = patch.object(type(module.layer.aggr_module), "__call__", side_effect=AssertionError("It scatters."))
    with no_scatter if kind in FAST else nullcontext():
        actual = outcome(module, seed, is_weighted, is_fast=True)
    for ours, theirs in zip(actual, expected, strict=True):
        is_finite = theirs.isfinite()  # PyG's own norm has no gradient at a degree of 0
        torch.testing.assert_close(ours[is_finite], theirs[is_finite], atol=2e-4, rtol=1e-3)


def test_a_fits_module_has_no_trace_of_the_fast_path(graph):
    fit = bench.fit(Net, graph, set={"epochs": 5})
    assert type(fit.module) is Net
    assert vars(fit.module.first).keys() == vars(Net(3, 3).first).keys()
    data = graph.to_pyg()
    x = data.x / torch.as_tensor(1 if fit.feature_scale is None else fit.feature_scale, dtype=torch.float32)
    plain = pickle.loads(pickle.dumps(fit.module)).eval()(x, data.edge_index)
    np.testing.assert_allclose(plain.detach(), fit.scores, atol=1e-4)


class ReliesOnTheOrder(Tutorial):
    """PyG puts the self-loops last."""

    def forward(self, x, edge_index):
        looped, norm = gcn_norm(edge_index, None, len(x))
        return self.propagate(looped[:, : edge_index.shape[1]], h=self.lin(x), norm=norm[: edge_index.shape[1]])


class Ordered(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.layer = torch.nn.Linear(in_channels, WIDTH), ReliesOnTheOrder("add")

    def forward(self, x, edge_index):
        return self.layer(self.first(x), edge_index)


def test_a_module_on_which_the_fast_path_differs_keeps_pygs_code(graph):
    Ordered(2, 2)  # PyG now generates a module for its layer, in a temporary file
    fit, data = bench.fit(Ordered, graph, set={"epochs": 3}), graph.to_pyg()
    np.testing.assert_allclose(fit.module(data.x, data.edge_index).detach(), fit.scores, atol=1e-4)


class DropsEdges(Net):
    def forward(self, x, edge_index):
        return super().forward(x, dropout_edge(edge_index, training=self.training)[0])


class AlsoSums(Net):
    def forward(self, x, edge_index, edge_weight):
        degrees = torch.zeros(len(x)).index_add(0, edge_index[0], edge_weight)
        return super().forward(x, edge_index, edge_weight) * (1 + degrees[:, None])


@pytest.mark.parametrize("module, expected", [(Net, True), (DropsEdges, False), (AlsoSums, False)])
def test_all_pairs_are_weighed_at_once_only_where_that_is_the_whole_gradient(module, expected):
    assert find_model(module).instance.only_propagates == expected
