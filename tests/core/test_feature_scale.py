"""No result depends on the units of a column of the features."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.core.matrices import canonical
from bench.core.task import Task
from bench.core.threat_model import ThreatModel
from bench.data.splits.choosing import find_split
from bench.models.registry import find_model
from bench.runtime.jobs import FitJob
from tests.helpers import TINY, Net


def in_units(graph, units):
    return dataclasses.replace(graph, features=canonical(graph.features * units))


@given(st.integers(0, 1000), st.booleans())
def test_binary_features_in_any_units_reach_a_model_as_zeros_and_ones(graph, seed, inductive):
    other = in_units(graph, 10 ** np.random.default_rng(seed).uniform(-12, 12, graph.n_features))
    task = Task.of(other, find_split(graph, 0), graph.adjacency, threat_model=ThreatModel(inductive=inductive))
    assert (task.features != graph.features).nnz == 0


def test_each_column_is_divided_by_the_root_mean_square_of_its_entries():
    graph = bench.load_graph(f"{TINY}:dense=1")
    features = graph.features.toarray()
    task = Task.of(graph, find_split(graph, 0), graph.adjacency)
    np.testing.assert_allclose(task.features.toarray(), features / np.sqrt(np.mean(features**2, axis=0)), rtol=1e-5)
    assert task.without_units() is task


@pytest.mark.parametrize("model", ["gcn", "jaccard", Net])
def test_scores_do_not_depend_on_units_and_a_built_ins_module_takes_the_users(model):
    graph = bench.load_graph(f"{TINY}:dense=1")
    other = in_units(graph, 2.0 ** np.arange(-30, 30))
    fit, same = (bench.fit(model, each, set={"epochs": 5}) for each in (graph, other))
    np.testing.assert_array_equal(same.scores, fit.scores)
    np.testing.assert_array_equal(same.feature_scale / fit.feature_scale, 2.0 ** np.arange(-30, 30))
    if isinstance(model, str):
        np.testing.assert_allclose(same.module(other.features, other.adjacency).detach(), fit.scores, atol=1e-5)


def test_an_attack_on_features_keeps_the_users_units():
    graph, units = bench.load_graph(f"{TINY}:dense=1"), 2.0 ** np.arange(-30, 30)
    first, second = (
        bench.attack(each, 0.02, "features", target=bench.MLP(epochs=10), set={"looks": 1}).features
        for each in (graph, in_units(graph, units))
    )
    assert (first != graph.features).nnz == 180
    np.testing.assert_allclose(second.toarray() / units, first.toarray(), atol=1e-5)


def test_only_fits_on_scaled_features_have_keys_of_their_own(graph):
    for each, is_scaled in ((graph, False), (in_units(graph, 3.0), True)):
        job = FitJob(each, bench.Attacked("", 0, each.adjacency, find_split(each, 0)), find_model("gcn"), 0)
        unscaled = dataclasses.replace(each)
        vars(unscaled)["task_digest"] = each.digest
        assert (job.key != dataclasses.replace(job, graph=unscaled).key) == is_scaled
