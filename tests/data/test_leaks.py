"""Columns that give the labels away."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.core.matrices import canonical, pairs_of
from bench.data.leaks import label_copies, row_numbers
from tests.data import forms

LEAKS = {
    "a number for each class": lambda labels: 10.5 + labels,
    "one-hot": lambda labels: np.eye(3)[labels],
    "coarser classes": lambda labels: labels > 0,
    "a row number": lambda labels: np.arange(len(labels)),
    "a shuffled and filtered row number": lambda labels: np.random.default_rng(0).permutation(200)[: len(labels)],
}


def as_tables(graph, features):
    nodes = pd.DataFrame(features).add_prefix("x").assign(label=graph.labels).to_csv(index_label="id")
    return forms.folder({"nodes.csv": nodes, "edges.csv": "u,v\n" + forms.lines(pairs_of(graph.adjacency))})


def as_arrays(graph, features):
    return forms.npz(edges=pairs_of(graph.adjacency), x=features, y=graph.labels)


@pytest.mark.parametrize("write, named", [(as_tables, "x60"), (as_arrays, "x")])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_left_out_unless_it_is_named(graph, leak, write, named):
    features = np.column_stack([graph.features.toarray(), LEAKS[leak](graph.labels)])
    loaded = bench.load_graph(path := write(graph, features))
    assert loaded.digest == graph.digest and "60" in loaded.warnings[0]
    assert features[:, 60].tolist() in bench.load_graph(path, feature_columns=[named]).features.toarray().T.tolist()


@given(st.integers(0, 1000), st.integers(20, 300))
def test_noise_is_no_leak_even_with_a_class_of_one_node(seed, size):
    rng = np.random.default_rng(seed)
    labels = np.r_[3, np.arange(size - 1) % 3]
    columns = [rng.random((size, 2000)) < 1 / size, rng.normal(size=(size, 5)), rng.integers(size, size=(size, 5))]
    features = canonical(np.column_stack([*columns, np.ones(size)]))
    assert not len(label_copies(features, labels)) and not len(row_numbers(features))
