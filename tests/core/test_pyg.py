"""Graphs as PyG's `Data`."""

import numpy as np
import pytest
from torch_geometric.utils import to_dense_adj

import bench
from tests.helpers import TINY


def test_a_graph_comes_back_from_pyg_with_its_split(graph):
    data = graph.to_pyg(split=3)
    again = bench.load_graph(data)
    assert data.validate() and again.digest == graph.digest
    assert again.split.digest == bench.attack(graph, 0.1, "random", split=3).split.digest


def test_an_attacked_graph_has_its_edges_and_the_split_that_it_was_aimed_at(graph):
    attacked = bench.attack(graph, 0.1, "random", split=2)
    data = attacked.to_pyg(graph)
    np.testing.assert_array_equal(to_dense_adj(data.edge_index, max_num_nodes=150)[0], attacked.adjacency.toarray())
    assert np.flatnonzero(data.test_mask).tolist() == attacked.split.test.tolist()
    with pytest.raises(bench.InputError, match="another graph"):
        attacked.to_pyg(bench.load_graph(f"{TINY}:seed=1"))
