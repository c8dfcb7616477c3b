"""The baselines that recent papers compare against, each beside its formula in dense float64."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import elu

import bench
from bench.core.task import Task
from bench.data.splits.choosing import find_split
from bench.methods.calling import OWN_NETWORK, access
from bench.models.registry import MODELS
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.low_rank import low_rank
from bench.nn.random_stream import RandomStream
from bench.nn.sparse import Sparse
from tests.helpers import TINY

NEW = ["robust-gcn", "svd", "evennet", "noisy-gcn", "elastic-gnn", "garnet"]


def normalised(matrix, power=-0.5):
    scale = matrix.sum(1).clamp(min=1e-9) ** power
    return scale[:, None] * matrix * scale


def looped(matrix):
    return matrix + torch.eye(len(matrix))


def mlp(w, x):
    return (x @ w["lin1.weight"] + w["lin1.bias"]).relu() @ w["lin2.weight"] + w["lin2.bias"]


def convolutions(w, x, matrix, layers=2):
    for layer in range(1, layers + 1):
        x = matrix @ (x.relu() if layer > 1 else x) @ w[f"conv{layer}.weight"] + w[f"conv{layer}.bias"]
    return x


def robust_gcn(model, w, x, a):
    means, variances = x, x
    for for_means, for_variances in (w["first"].chunk(2, dim=1), w["second"]):
        means, variances = elu(means @ for_means), (variances @ for_variances).relu()
        attention = (-model.gamma * variances).exp()
        means = normalised(looped(a)) @ (means * attention)
        variances = normalised(looped(a), -1) @ (variances * attention**2)
    return means


def svd(model, w, x, a):
    left, values, right = torch.linalg.svd(a)
    return convolutions(w, x, normalised(looped(left[:, : model.rank] * values[: model.rank] @ right[: model.rank])))


def evennet(model, w, x, a):
    return sum(gamma * normalised(a).matrix_power(2 * k) for k, gamma in enumerate(w["gamma"])) @ mlp(w, x)


def noisy_gcn(model, w, x, a):
    return convolutions(w, x, normalised(looped(a)))


def elastic_gnn(model, w, x, a):
    first, second = a.triu().nonzero().T
    scaled = torch.diag((a.sum(1) + 1) ** -0.5)
    incidence, gamma = scaled[first] - scaled[second], 1 / (1 + model.lambda2)
    torch.testing.assert_close(incidence.T @ incidence, torch.eye(len(a)) - normalised(looped(a)))
    scores = predictions = mlp(w, x)
    duals = 0 * incidence @ scores
    for _ in range(model.steps):
        smoothed = gamma * predictions + (1 - gamma) * normalised(looped(a)) @ scores
        duals = (duals + incidence @ (smoothed - gamma * incidence.T @ duals) / (2 * gamma)).renorm(2, 0, model.lambda1)
        scores = smoothed - gamma * incidence.T @ duals
    return scores


def garnet(model, w, x, a):
    left, values, right = torch.linalg.svd(normalised(a))
    smoothed = normalised(a).matrix_power(2) @ x / 2 * model.use_features
    ours, theirs = (torch.cat([(side * values.sqrt())[:, : model.rank], smoothed], 1) for side in (left, right.T))
    neighbours = torch.zeros_like(a).scatter(1, torch.cdist(ours, ours).argsort(1)[:, 1 : model.k + 1], 1)
    weights = neighbours.maximum(neighbours.T) * (ours @ theirs.T)
    return convolutions(w, x, normalised(looped(weights * (weights > model.threshold))), layers=3)


FORMULAS = [
    ("robust-gcn", robust_gcn, {"gamma": 2}),
    ("svd", svd, {"rank": 100}),
    ("evennet", evennet, {}),
    ("noisy-gcn", noisy_gcn, {}),
    ("elastic-gnn", elastic_gnn, {"lambda1": 0.3}),
    ("elastic-gnn", elastic_gnn, {"lambda1": 0}),
    ("garnet", garnet, {"rank": 20, "k": 6}),
    ("garnet", garnet, {"rank": 20, "k": 6, "use_features": True}),
]


@pytest.mark.parametrize("name, formula, settings", FORMULAS)
def test_a_network_computes_its_formula(name, formula, settings):
    graph = bench.load_graph(f"{TINY}:degree=12")  # no two nodes have the same neighbours, which would tie distances
    task = Task.of(graph, find_split(graph, 0), graph.adjacency)
    model = MODELS[name]().with_params(settings)
    network = model.initial_network(task, RandomStream(0, "cpu")).eval()
    weights = {key: value.double() for key, value in network.state_dict().items()}
    x, a = (torch.tensor(each.toarray(), dtype=torch.float64) for each in (task.features, task.adjacency))
    actual = network(as_matrix(task.features), Edges.of(task.adjacency))
    torch.testing.assert_close(actual.double(), formula(model, weights, x, a), atol=2e-4, rtol=1e-3)


def test_the_gradient_of_a_low_rank_is_exact_where_nothing_is_cut():

    rng = np.random.default_rng(0)
    factor, direction, probe = rng.normal(size=(12, 3)), rng.normal(size=(12, 12)), rng.normal(size=(12, 12))
    matrix, direction = factor @ factor.T, direction + direction.T

    def cut(whole):
        left, values, right = np.linalg.svd(whole)
        return (left[:, :3] * values[:3] @ right[:3] * probe).sum()

    sparse = Sparse.of(sp.csr_array(matrix))
    left, right = low_rank(sparse.with_values(values := sparse.values.requires_grad_()), 3)
    (gradient,) = torch.autograd.grad((left @ right.T * torch.tensor(probe)).sum(), values)
    expected = (cut(matrix + 1e-6 * direction) - cut(matrix - 1e-6 * direction)) / 2e-6
    assert gradient.numpy() @ direction.ravel() == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", NEW)
@pytest.mark.parametrize("attack", ["prbcd", "meta-pgd"])
def test_an_attack_through_its_own_gradient_alone_does_harm(graph, name, attack):
    quick_start = {"lambda1": 0.3} if name == "elastic-gnn" else {}  # its default learns nothing in 40 epochs
    model = MODELS[name]().with_params({"epochs": 40, "lr": 0.05} | quick_start)
    assert access(model) == OWN_NETWORK
    short = {"iterations": 6, "warm_up": 0, "block": 2000, "samples": 1}
    short |= {"swap_rounds": 0} if attack == "prbcd" else {"epochs": 6}
    settings = {f"{attack}.{key}": value for key, value in short.items()}
    attacked = bench.attack(graph, 0.2, attack, target=model, set=settings)
    clean, worst = (bench.fit(model, graph, each).scores.argmax(1) == graph.labels for each in (None, attacked))
    assert worst[attacked.split.test].mean() < clean[attacked.split.test].mean() - 0.03
