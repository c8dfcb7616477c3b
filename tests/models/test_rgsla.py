import dataclasses

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.spatial.distance import cdist

from bench.core.matrices import canonical, unit_rows
from bench.core.task import Task
from bench.data.datasets.catalogue import load_graph
from bench.data.splits.choosing import find_split
from bench.models.gcn import GCN
from bench.models.rgsla.model import RGSLA, MetricUpdate, RGSLANetwork
from bench.nn import neighbours
from bench.nn.dense import as_matrix
from bench.nn.network import Nodes
from bench.nn.random_stream import RandomStream
from bench.nn.training import Trainer
from tests.helpers import relative_error

NO_REGULARISERS = {"theta1": 0, "theta2": 0, "theta3": 0}


def dense_loss(model, task, projection, a, weights, start):
    """The method's formulas on n × n float64 matrices. `start` is Mᵀ before training."""
    features, adjacency = torch.tensor(task.features.toarray()), torch.tensor(task.adjacency.toarray())
    n, eye = task.n_nodes, torch.eye(task.n_nodes)
    x = adjacency if model.metric_input == "adjacency" else features
    x = x / x.norm(dim=1, keepdim=True)
    initial = torch.tensor(cdist(x @ start, x @ start)) + 1e9 * eye
    near = initial.topk(model.k, largest=False)
    width = model.tau * np.median(near.values[near.values > 2e-3])
    kept = {
        "knn": torch.zeros(n, n).scatter(1, near.indices, 1.0) > 0,
        "epsilon": torch.exp(-(initial**2) / (2 * width**2)) >= model.epsilon,
        "none": eye == 0,
    }[model.prune]

    z = (a * x) @ projection
    learned = torch.exp(-(z[:, None] - z[None]).square().sum(2) / (2 * width**2)) * (kept | kept.T)
    mixed = (1 - model.alpha) * adjacency + model.alpha * learned
    scale = (mixed + eye).sum(1) ** -0.5
    normalised = scale[:, None] * (mixed + eye) * scale
    w1, b1, w2, b2 = weights
    logits = normalised @ (normalised @ features @ w1 + b1).relu() @ w2 + b2
    error = torch.nn.functional.cross_entropy(logits[task.train], torch.tensor(task.labels[task.train]))
    smoothness = torch.trace(x.T @ (learned.sum(1).diag() - learned) @ x) / n
    alignment = torch.linalg.matrix_norm(mixed @ x, 2) / n**0.5
    return error + model.theta1 * smoothness + model.theta2 * a.abs().sum() + model.theta3 * alignment


@pytest.mark.parametrize(
    "settings",
    [
        {"rank": "full"},
        {"rank": 12},
        {"prune": "epsilon", "rank": 12},
        {"prune": "none"},
        {"metric_input": "adjacency", "rank": 12, "prune": "none"},
    ],
    ids=str,
)
def test_the_sparse_loss_gradients_and_step_equal_the_dense_formulas(task, settings):
    rng = np.random.default_rng(0)
    features = sp.csr_array(task.features.toarray() * rng.uniform(0.5, 1.5, task.features.shape))  # no ties
    task = dataclasses.replace(task, features=features, adjacency=task.adjacency.astype(float))
    model = RGSLA(k=5, tau=0.8, theta1=0.3, theta2=0.15, theta3=0.2, a_step=2, **settings)
    network, x = RGSLANetwork(model, task, RandomStream(0, "cpu")).double(), as_matrix(task.features)
    start, a, weights = network.M.detach().clone(), network.a, list(network.gcn.parameters())
    network.M.data += 0.05 * torch.tensor(rng.normal(size=start.shape))
    a.data = torch.tensor(rng.uniform(-1.5, 1.5, len(a)))
    variables, support = [network.M, a, *weights], network.support(task.features, task.adjacency)
    metric = MetricUpdate(network, x, Nodes(task.train), torch.tensor(task.labels[task.train]))

    graph = network.learned_graph(support)
    error, smoothness, alignment = metric.error(graph), metric.smoothness(graph), metric.alignment(graph)
    actual = error + 0.3 * smoothness + 0.15 * a.abs().sum() + 0.2 * alignment
    expected = dense_loss(model, task, network.M, a, weights, start)
    assert actual.item() == pytest.approx(expected.item(), rel=1e-9)
    gradients = torch.autograd.grad(expected, variables)
    for ours, dense in zip(torch.autograd.grad(actual, variables, retain_graph=True), gradients, strict=True):
        assert relative_error(ours, dense) < 1e-7

    moved = (a - 2 * (gradients[1] - 0.15 * a.sign())).detach()
    metric.step(network.learned_graph(support))
    torch.testing.assert_close(a.detach(), moved.sign() * (moved.abs() - 0.3).clamp(min=0))
    assert 0 < (a == 0).sum() < len(a)


def test_alpha_zero_is_gcn(task):
    model = RGSLA(alpha=0, rounds=10, gcn_steps=4)
    expected = GCN(hidden=model.hidden, epochs=40).fit(task).scores
    np.testing.assert_allclose(model.fit(task).scores, expected, atol=1e-4)
    np.testing.assert_array_equal(model.fit(task).scores.argmax(1), expected.argmax(1))


def trained(model, task):
    """The metric after all rounds; a fit may return an earlier checkpoint's."""
    random, x = RandomStream(task.seed, "cpu"), as_matrix(task.features)
    network = RGSLANetwork(model, task, random)
    trainer = Trainer(network.gcn, task, random, model.lr, model.weight_decay)
    metric = MetricUpdate(network, x, trainer.train_nodes, trainer.train_labels)
    support = network.support(task.features, task.adjacency)
    for _ in range(model.rounds):
        with torch.no_grad():
            constant = network.learned_graph(support)
        trainer.train(x, constant, model.gcn_steps)
        metric.step(network.learned_graph(support))
    graph = network.learned_graph(support)
    smoothness, alignment = metric.smoothness(graph), metric.alignment(graph)
    a = network.a.detach()
    return a.numpy(), {"theta1": smoothness.item(), "theta2": a.abs().sum().item(), "theta3": alignment.item()}


@pytest.mark.parametrize("theta, weight", [("theta1", 0.1), ("theta2", 5e-4), ("theta3", 0.1)])
def test_each_regulariser_lowers_its_own_term(task, theta, weight):
    without, with_it = (trained(RGSLA(**NO_REGULARISERS | {theta: value}), task)[1][theta] for value in (0, weight))
    assert with_it < 0.9 * without


def test_sparsity_removes_mostly_noise_features():
    graph = load_graph("csbm:nodes=600:features=60:classes=3:signal=0.4")
    noise = np.random.default_rng(0).random((600, 90)) < 0.1
    noisy = dataclasses.replace(graph, features=canonical(sp.hstack([graph.features, noise])))
    task = Task.of(noisy, find_split(noisy, 0), noisy.adjacency)
    gone = trained(RGSLA(alpha=0.8, theta2=1.3e-3), task)[0] == 0
    assert 0.2 <= gone.mean() <= 0.8 and gone[60:].mean() > 2 * gone[:60].mean()


def test_a_fit_returns_the_graph_that_gave_its_scores(task):
    fit = RGSLA(alpha=0.3).fit(task)
    assert abs(fit.graph - fit.graph.T).max() == 0 and not fit.graph.diagonal().any()
    assert fit.graph[task.adjacency.nonzero()].min() >= np.float32(0.7) and fit.graph.max() <= 1
    assert fit.feature_weights.shape == (60,)


@pytest.mark.parametrize(
    "settings",
    [{"tau": 1e-3}, {"tau": 1e3}, {"theta2": 1}, {"alpha": 1}, {"k": 500}, {"prune": "epsilon", "epsilon": 1}],
    ids=str,
)
def test_extremes_stay_finite(task, settings):
    assert np.isfinite(RGSLA(rounds=6, **settings).fit(task).scores).all()


def test_gamma1_keeps_the_defaults_proportion():
    model = RGSLA().with_params({"gamma1": 0.1, "γ2": 0.2})
    assert (model.theta1, model.theta2, model.theta3) == (0.1, 0.01, 0.2)


def test_blockwise_neighbours_are_the_nearest(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK_ENTRIES", 7 * 50)
    points = np.random.default_rng(0).normal(size=(50, 4))
    distances = cdist(points, points) + 1e9 * np.eye(50)
    near = distances <= np.sort(distances)[:, [2]]
    np.testing.assert_array_equal(neighbours.nearest(torch.tensor(points), 3)[0].toarray(), near | near.T)
    np.testing.assert_array_equal(neighbours.within(torch.tensor(points), 1.5).toarray(), distances <= 1.5)


def test_a_low_rank_starts_from_the_top_singular_vectors(task):
    rows = unit_rows(task.features)
    axes = neighbours.principal_axes(rows, 10).numpy()
    np.testing.assert_allclose(np.linalg.norm(rows @ axes, axis=0), np.linalg.svd(rows.toarray())[1][:10], rtol=1e-3)
