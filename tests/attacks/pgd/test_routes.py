"""What a gradient attack differentiates, and on which device."""

import dataclasses
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import bench
from bench.attacks.meta_pgd import MetaPGD
from bench.attacks.pgd.attack import GradientAttack
from bench.attacks.registry import find_attack
from bench.core.matrices import pairs_of
from bench.data.splits.choosing import find_split
from bench.methods.calling import keeps_clean_graph
from bench.models.registry import MODELS, find_model
from bench.models.stable.model import STABLE
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.pgd import candidates
from bench.nn.pgd.pair_gradient import by_weights, symmetric
from bench.nn.random_stream import RandomStream
from bench.nn.sparse import Pattern
from bench.runtime.jobs import AttackJob
from bench.store.outcomes import AttackResult
from tests.helpers import relative_error


def padded(task):
    edges = pairs_of(task.adjacency) @ [150, 1]
    keys = np.union1d(edges, np.arange(149) * 151 + 1)
    return keys, np.isin(keys, edges).astype(np.float32)


@pytest.mark.parametrize(
    "model",
    [bench.RGSLA(metric_input="adjacency", rounds=3, rank=16), STABLE(width=16, encoder_epochs=2, epochs=3)],
    ids=type,
)
def test_a_frozen_defense_gives_what_the_model_uses_and_follows_the_edges(model, task):
    _, defend = model.frozen_defense(task)
    keys, weights = padded(task)
    edges, x = defend(Edges.of(symmetric(keys, weights, 150)))
    used = task.through(model.defended(task))
    assert abs(edges.adjacency.to_scipy() - used.adjacency).max() < 1e-4
    assert relative_error(x.to_dense(), used.features.toarray()) < 1e-4

    def loss(edges):
        edges, x = defend(edges)
        return edges.weights.double().sin().sum() + x.values.double().sin().sum()

    weights, direction = 1.2 * weights + 0.2, np.random.default_rng(0).random(len(keys), np.float32)
    ahead, behind = (loss(Edges.of(symmetric(keys, weights + step * direction, 150))) for step in (3e-3, -3e-3))
    assert by_weights(loss, keys, weights, 150) @ direction == pytest.approx((ahead - behind).item() / 6e-3, rel=0.02)


def test_only_a_defense_that_reads_the_edges_keeps_the_clean_graph(graph):
    featureless = dataclasses.replace(graph, features=None)
    assert keeps_clean_graph(bench.RGSLA(), featureless) and keeps_clean_graph(STABLE(), graph)
    assert not keeps_clean_graph(bench.RGSLA(), graph) and not keeps_clean_graph(bench.GCN(), featureless)


def test_attentions_gradient_to_an_absent_edge_is_bounded(task):
    network = bench.GAT().initial_network(task, RandomStream(0, "cpu")).eval()
    network.conv1.attention.data *= 100
    gradient = by_weights(lambda edges: network(as_matrix(task.features), edges).sum(), *(pairs := padded(task)), 150)
    assert 0 < abs(gradient[pairs[1] == 0]).max() < 10 * abs(gradient[pairs[1] == 1]).max()


@pytest.mark.parametrize("target", ["gat", "stable"])
@pytest.mark.slow
def test_the_strongest_search_is_kept_whichever_route_it_took(target, graph, monkeypatch):
    found, correct = [], GradientAttack._correct

    def noting(attack, task, adjacency, seeds=()):
        count = correct(attack, task, adjacency, seeds)
        found.extend([] if seeds else [(count, adjacency)])  # with seeds, it only chooses within one search
        return count

    monkeypatch.setattr(GradientAttack, "_correct", noting)
    model = MODELS[target](epochs=5).with_params({"width": 16, "encoder_epochs": 2} if target == "stable" else {})
    attack = MetaPGD(iterations=4, samples=1, epochs=4, block=100)
    attacked = bench.attack(graph, 0.1, attack, target=model)
    assert len({config.route for config in attack.configs(model, graph)}) == 2
    _, strongest = min(found, key=lambda result: result[0])
    assert len(found) >= 2 and (strongest != attacked.adjacency).nnz == 0


class AsIfOnGPU(TorchFunctionMode):
    """Notes each call in the attacks' own code that would fail if the task's device were not the CPU."""

    FILES = ("attacks/pgd/", "attacks/prbcd.py", "attacks/meta_pgd.py", "attacks/features.py", "nn/unrolling.py")
    FACTORIES = (torch.as_tensor, torch.tensor, torch.zeros, torch.ones, torch.empty, torch.arange, torch.eye)

    def __init__(self):
        super().__init__()
        self.faults, self._on_cpu = set(), None

    def __torch_function__(self, func, types, args=(), kwargs=None):
        caller, kwargs = sys._getframe(1), kwargs or {}
        lacks_device = func in self.FACTORIES and "device" not in kwargs
        lacks_copy = func is torch.Tensor.numpy and args[0] is not self._on_cpu
        path = Path(caller.f_code.co_filename).as_posix()
        if (lacks_device or lacks_copy) and any(name in path for name in self.FILES):
            self.faults.add(f"{path}:{caller.f_lineno}")
        result = func(*args, **kwargs)
        self._on_cpu = result if func is torch.Tensor.cpu else None
        return result


@pytest.mark.parametrize("all_pairs_nodes", [0, 4096])
@pytest.mark.parametrize(
    "attack, target", [*itertools.product(["meta-pgd", "prbcd"], ["gcn", "gat"]), ("features", "gcn")]
)
@pytest.mark.slow
def test_an_attack_makes_its_tensors_on_the_tasks_device(attack, target, all_pairs_nodes, graph, monkeypatch):
    device, seen, make_pattern = "cpu:0", set(), Pattern.__init__  # another name for the CPU shows who was told it
    monkeypatch.setattr(candidates, "ALL_PAIRS_NODES", all_pairs_nodes)
    monkeypatch.setattr(Pattern, "__init__", lambda self, m, on="cpu": seen.add(on) or make_pattern(self, m, on))
    method, model = find_attack(attack), find_model(target).with_params({"epochs": 2})
    short = {"iterations": 2, "samples": 1, "swap_rounds": 1, "epochs": 2, "looks": 1, "block": 100}
    method = method.with_params({name: value for name, value in short.items() if name in method.instance.params})
    job = AttackJob(graph, find_split(graph, 0), attack, method, 5, model, device=device)
    function, *arguments = job.call(AttackResult())
    with AsIfOnGPU() as mode:
        result = function(*arguments)
    assert result.status == "ok", result.error
    assert not mode.faults and "cpu" not in {each for each in seen if isinstance(each, str)}


def test_an_attack_on_a_gpu_has_its_own_key(graph):
    job = AttackJob(graph, find_split(graph, 0), "dice", find_attack("dice"), 5)
    on = {device: dataclasses.replace(job, device=device).key for device in ("cuda", "cuda:1")}
    assert job.key != on["cuda"] == on["cuda:1"]
