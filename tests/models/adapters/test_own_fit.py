"""Classes that are trained by their own fit, as DeepRobust's convention has it."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.attacks.meta_pgd import MetaPGD
from bench.attacks.prbcd import PRBCD
from bench.core.terms import OWN_NETWORK
from bench.methods.calling import access, scores_on_other_edges, seeded
from bench.models.registry import find_model
from bench.runtime.attacking import attack_task

MODEL = """
import numpy as np, scipy.sparse as sp, torch
from torch import nn

def prepared(adj, features, threshold):
    rows = features.toarray() / np.linalg.norm(features.toarray(), axis=1, keepdims=True).clip(min=1e-9)
    return torch.tensor(adj.toarray() * (rows @ rows.T >= threshold) + np.eye(len(rows)), dtype=torch.float32)

class Pruning(nn.Module):
    def __init__(self, nfeat, nclass, args):
        super().__init__()
        self.args, self.layer = args, nn.Linear(nfeat, nclass)
    def forward(self, x, adj):
        return adj @ self.layer(x)
    def fit(self, features, adj, labels, idx_train, idx_val, train_iters=4, verbose=True):
        assert not verbose
        self.labels, self.steps = labels, train_iters
        self.x, self.adj = torch.tensor(features.toarray()), prepared(adj, features, self.args.threshold)
        for _ in range(train_iters):
            self.zero_grad()
            nn.functional.cross_entropy(self(self.x, self.adj)[idx_train], torch.tensor(labels[idx_train])).backward()
            self.layer.weight.data -= 0.1 * self.layer.weight.grad
    def predict(self, features=None, adj=None):
        return self(self.x, self.adj if adj is None else prepared(adj, features, self.args.threshold)).softmax(1)
"""
SCRIPT = """
import argparse
import numpy as np, torch
from model import Pruning, prepared
parser = argparse.ArgumentParser()
parser.add_argument("--threshold", type=float, default=0.123)
args = parser.parse_args()

class Hooked(Pruning):
    def forward_args(self, graph):
        return graph.x, graph.keep_edges(graph.cosine() >= self.args.threshold).adj("self-loops")

class WronglyHooked(Pruning):
    def forward_args(self, graph):
        return graph.x, graph.adj("self-loops")

class Stale(Pruning):
    def predict(self, features=None, adj=None):
        return self(self.x, self.adj if adj is None else self.adj * prepared(adj, features, self.args.threshold))

class Stored(Hooked):
    def fit(self, features, adj, labels, idx_train, idx_val):
        super().fit(features, adj, labels, idx_train, idx_val, verbose=False)
        self.output = super().predict().argmax(1)
    def predict(self):
        return self.output

class WantsTest(Pruning):
    def fit(self, features, adj, labels, idx_train, idx_val, idx_test):
        super().fit(features, adj, labels, idx_train, idx_val, verbose=False)

class OnData(torch.nn.Module):
    def __init__(self, nfeat, nclass):
        super().__init__()
        self.layer = torch.nn.Linear(nfeat, nclass)
    def forward(self, data):
        return self.layer(data.x)
    def fit(self, pyg_data):
        self.seen = pyg_data[0].to("cpu"), pyg_data.to("cpu")

class Majority:
    def fit(self, features, adj, labels, idx_train, idx_val=None):
        self.classes = np.full(len(labels), np.bincount(labels[idx_train]).argmax())
    def predict(self):
        return self.classes
"""


@pytest.fixture(autouse=True)
def files():
    Path("model.py").write_text(MODEL)
    Path("train.py").write_text(SCRIPT)


def model_of(name, **values):
    return find_model(f"train.py:{name}").with_params(values).instance


def test_its_fit_trains_it_with_the_scripts_defaults_and_without_test_labels(task):
    fit = model_of("Pruning", train_iters=2).fit(task)
    assert (fit.module.steps, fit.module.args.threshold) == (2, 0.123)
    assert np.flatnonzero(fit.module.labels >= 0).tolist() == sorted([*task.train, *task.val])
    np.testing.assert_array_equal(fit.scores, fit.module.predict().detach())


def test_the_shared_loop_can_be_asked_for(task, graph):
    model = model_of("Pruning", loop="shared", epochs=2)
    assert not hasattr(model.fit(task).module, "steps") and "shared loop" in model.remarks(graph)


def test_a_parameter_of_the_shared_loop_is_neither_tuned_nor_ignored(graph):
    assert not any(spec.searched for spec in model_of("Pruning").declared().values())
    with pytest.raises(bench.InputError, match="train_iters"):
        model_of("Pruning", epochs=2).cost(graph)


def test_pygs_data_serves_as_a_data_set_too(task):
    for data in model_of("OnData").fit(task).module.seen:
        assert (data.y >= 0).equal(data.train_mask | data.val_mask) and data.num_edges == task.adjacency.nnz


def test_it_need_not_be_a_module(task):
    model = model_of("Majority")
    assert set(model.fit(task).scores) == {np.bincount(task.labels[task.train]).argmax()}
    assert not MetaPGD().can_aim_at(model) and not PRBCD().can_aim_at(model)


@pytest.mark.parametrize("name", ["Pruning", "Hooked", "WronglyHooked", "Stored"])
def test_evasion_gives_what_its_own_predict_gives(name, graph, task):
    attacked, model = bench.attack(graph, 0.3, "random").adjacency, model_of(name)
    expected = model_of("Pruning").fit(task).module.predict(task.features, attacked).argmax(1)
    fit = model.fit(task)
    assert scores_on_other_edges(model, task, fit)(attacked).argmax(1).tolist() == expected.tolist()


def test_a_predict_that_keeps_the_clean_graph_gets_no_evasion_figure(task):
    model = model_of("Stale")
    with pytest.raises(bench.NotApplicable):
        scores_on_other_edges(model, task, model.fit(task))


@pytest.mark.parametrize("name, is_trusted", [("Hooked", True), ("WronglyHooked", False), ("Pruning", False)])
def test_an_attack_is_trusted_only_if_forward_gives_what_predict_gives(name, is_trusted, graph):
    model = model_of(name)
    task = attack_task(MetaPGD(), graph, graph.split or bench.attack(graph, 0, "random").split, 5, target=model)
    assert access(model) == OWN_NETWORK
    assert (not model.gradient_warnings(task)) == is_trusted


def test_the_lines_of_a_refusal_make_its_fit_run(graph, task):
    with pytest.raises(bench.InputError) as refusal:
        model_of("WantsTest").cost(graph)
    Path("train.py").write_text(SCRIPT + str(refusal.value).partition("\n\n")[2])
    np.testing.assert_array_equal(model_of("MyWantsTest").fit(task).scores, model_of("Pruning").fit(task).scores)


@pytest.mark.slow
def test_deeprobusts_class_by_name_is_trained_as_its_adapter_trains_it(task):
    pytest.importorskip("deeprobust")
    by_name = find_model("deeprobust.graph.defense:GCN").with_params({"nhid": 16, "train_iters": 30}).instance
    adapter = find_model("deeprobust-gcn").with_params({"epochs": 30}).instance
    other = dataclasses.replace(task, adjacency=task.adjacency[::-1][:, ::-1].sorted_indices())
    expected = adapter.fit(seeded(adapter, task)).module.predict(task.features, other.adjacency).detach()
    for model in (by_name, adapter):
        evaded = scores_on_other_edges(model, task, model.fit(seeded(model, task)))(other.adjacency)
        np.testing.assert_allclose(evaded, expected, atol=1e-4)


def test_its_own_epochs_enter_its_cost(graph):
    short, long = (model_of("Pruning", train_iters=epochs).cost(graph).seconds for epochs in (10, 1000))
    assert long == pytest.approx(100 * short)


def test_an_option_that_only_its_fit_reads_is_asked_for_before_any_work(graph):
    with pytest.raises(bench.InputError, match=r"--set Pruning\.threshold="):
        find_model("model.py:Pruning").instance.cost(graph)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gcn-jaccard", "gcn-svd", "simp-gcn"])
def test_deeprobusts_defenses_can_be_evaded(name, graph, task):
    pytest.importorskip("deeprobust")
    model = find_model(name).with_params({"epochs": 3}).instance
    scores = scores_on_other_edges(model, task, fit := model.fit(task))
    np.testing.assert_allclose(scores(task.adjacency), fit.scores, atol=1e-4)
    assert abs(scores(bench.attack(graph, 0.3, "random").adjacency) - scores(task.adjacency)).max() > 1e-3
