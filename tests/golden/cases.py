"""Small runs of every built-in model and attack, and of the harness, whose numbers stand for their versions.

After raising a version, `python -m tests.golden.cases` records its numbers. It never changes a recorded version's.
"""

import contextlib
import dataclasses
import json
import random
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
import torch

import bench
from bench.attacks import prbcd
from bench.attacks.metattack import meta_gradient
from bench.attacks.registry import ATTACKS, find_attack
from bench.core.flips import Progress
from bench.core.task import Task
from bench.data.splits.choosing import find_split
from bench.data.splits.targets import on_targets
from bench.isolation.running import isolated
from bench.models.adapters.deeprobust_models import Adapted
from bench.models.adapters.plain_module.model import ModuleModel
from bench.models.registry import MODELS, find_model
from bench.models.rgsla import support
from bench.nn import approximate, attention, neighbours
from bench.nn.pgd import candidates
from bench.runtime import jobs
from bench.runtime.attacking import attack_task, checked_changes
from bench.runtime.pools import single_threaded
from bench.store.outcomes import AttackResult, unpack
from tests.helpers import Net

RECORD = Path(__file__).with_name("recorded.json")
# Where a large graph takes another branch: the limit, a value with which a small graph takes that branch too, and
# a method whose numbers depend on the limit. With a long shortlist, Faiss finds the same on every processor.
LARGE_GRAPH_LIMITS = [
    (neighbours, "EXACT_NODES", 100, "rgsla"),
    (approximate, "_SHORTLIST", 50, "rgsla"),
    (approximate, "_CLUSTERS_SEARCHED", 50, "rgsla"),
    (support, "_ALL_DISTANCES_NODES", 0, None),
    (attention, "_THIN_ENTRIES", 0, "gat"),
    (candidates, "ALL_PAIRS_NODES", 0, "prbcd"),
    (prbcd, "_MOST_EDGES_FOR_PREDICTIONS", 0, "prbcd"),
    (meta_gradient, "CHUNK_ENTRIES", 3000, None),
    (meta_gradient, "PANEL_ENTRIES", 3000, None),
]
SHORT = {
    "epochs": 20,
    "rounds": 6,
    "encoder_epochs": 5,
    "width": 32,
    "iterations": 6,
    "samples": 2,
    "looks": 2,
    "swap_rounds": 2,
}
# A median jumps, and so does the logarithm of a variance near zero. A longer training magnifies rounding errors.
SHORTER = {"soft-median": {"epochs": 4}, "robust-gcn": {"epochs": 4}}
ON_BINARY_WORDS = ["jaccard"]  # which treat them apart
OTHER_SETTINGS = {
    "rgsla": [{"prune": "none"}, {"prune": "epsilon"}, {"rank": 16}],
    "gnnguard": [{"drops_for_good": False}],
    "metattack": [{"loss": "margin", "flips_per_step": 3}, {"degree_test": True}],
    "prbcd": [{"knows_test_labels": False}],
}
VICTIMS = {
    "adaptive": ["drop-train", "rgsla"],
    "meta-pgd": ["gcn", "gat", "jaccard", "feature-first", "stable"],
    "prbcd": ["gcn", "gat", "rgsla", "gnnguard", "rung"],
    "features": ["gcn", "feature-kernel"],
}


@dataclasses.dataclass(frozen=True)
class Case:
    owner: str  # what has the version
    version: int
    setting: str
    compute: Callable[[], dict]  # "numbers", compared within a tolerance, or "flips", compared by their overlap
    is_large: bool = False
    is_slow: bool = False

    @property
    def key(self):
        return f"{self.owner}, version {self.version}: {self.setting}" + ", as a large graph" * self.is_large

    def run(self):
        with contextlib.ExitStack() as stack:
            # A version is about what a method does with its task. The features' scales enter keys by themselves.
            stack.enter_context(patch.object(Task, "column_scales", lambda task: np.ones(task.features.shape[1])))
            for module, name, limit, _ in LARGE_GRAPH_LIMITS * self.is_large:
                stack.enter_context(patch.object(module, name, limit))
            return single_threaded(self.compute)


@cache
def graph_with(features):
    if features == "no features":
        return dataclasses.replace(graph_with("words"), features=None)
    if features.endswith(", weighted"):  # binary words tie many distances, and processors break ties differently
        graph = graph_with(features.removesuffix(", weighted"))
        weighted = sp.csr_array(graph.features, copy=True)
        weighted.data *= np.random.default_rng(0).uniform(0.5, 1.5, weighted.nnz)
        return dataclasses.replace(graph, features=weighted)
    # A graph of its own for the large branches, since neighbour searches are cached by their input.
    settings = {"words": "nodes=150:seed=7", "dense features": "nodes=150:seed=7:dense=1", "more words": "nodes=300"}
    return bench.load_graph(f"csbm:features=60:classes=3:{settings[features]}")


def shortened(method, settings=()):
    short = {name: value for name, value in SHORT.items() if name in method.instance.params}
    return method.with_params(short | dict(settings))


def rounded(values):
    return [float(f"{value:.6g}") for value in np.asarray(values, float).ravel()]


def logits(model, features):
    try:
        scores = np.asarray(bench.fit(model.instance, graph_with(features)).scores)
    except bench.NotApplicable:
        return {"numbers": []}
    return {"numbers": rounded(scores[:: len(scores) // 10])}


def flips(method, victim, features, per_target=0):
    """The flips, and the flip probabilities on the way to them if it has any: those show the smallest change."""
    graph, attack = graph_with(features), method.instance
    split, budget = find_split(graph, 0), 40
    if per_target:
        split, budget = on_targets(graph, split, [split.test[:8]]), 8 * per_target
    task = attack_task(attack, graph, split, budget, target=victim and victim.instance, per_target=per_target)
    steps = list(attack.steps(task, Progress()))
    found = {"flips": checked_changes(attack, steps[-1].flips, graph, split).rows[:, 1:].tolist()}
    for state in [step.state for step in steps if "chances" in step.state][1:2]:
        found["numbers"] = rounded(np.sort(state["chances"])[::-1][:200:10])
    return found


def defaults(owner, cls):
    limits = {name.strip("_"): getattr(module, name) for module, name, _, user in LARGE_GRAPH_LIMITS if user == owner}
    return {"defaults": {name: spec.default for name, spec in cls.declared().items()} | limits}


@dataclasses.dataclass(frozen=True)
class Probe(bench.Model):
    """Its scores depend on all that the harness hands a model."""

    def fit(self, task):
        known = np.eye(task.n_classes + 1)[task.labels][:, :-1]
        noise = np.random.rand(*known.shape) + torch.rand(known.shape).numpy() + random.random()
        scores = task.adjacency @ (task.adjacency @ known) + task.features[:, :3].toarray() + noise
        return bench.Fit(scores, graph=sp.csr_array(task.adjacency @ task.adjacency))


@dataclasses.dataclass(frozen=True)
class ProbeAttack(bench.Attack):
    def perturb(self, task):
        victims = np.random.permutation(task.test)[: task.budget]
        return np.column_stack([task.train[torch.randint(len(task.train), victims.shape).numpy()], victims])


def harness_flips():
    graph = graph_with("words")
    job = jobs.AttackJob(graph, find_split(graph, 0), "probe", find_attack(ProbeAttack(seed=3)), 40)
    function, *arguments = job.call(AttackResult())
    with isolated():
        return function(*arguments).progress.flips


def harness_scores(model, stage):
    graph = graph_with("words")
    attacked = bench.Attacked("probe", 0.1, harness_flips().apply(graph.adjacency), find_split(graph, 0))
    function, *arguments = jobs.FitJob(graph, attacked, model, seed=1, diagnostics=True, stage=stage).call()
    with isolated():
        result = function(*arguments)
    scores = [result.train_accuracy, result.val_accuracy, result.test_accuracy, result.macro_f1, result.roc_auc]
    means = [np.nanmean(array) for _, array in sorted(unpack(result.diagnostics).items())]
    return {"numbers": rounded([*scores, *np.log1p(means)])}


def model_cases(owner, cls, model):
    case = partial(Case, owner, cls.version)
    yield case("defaults", partial(defaults, owner, cls))
    if issubclass(cls, Adapted):
        yield case("words", partial(logits, shortened(model, {"epochs": 3}), "words"), is_slow=True)
        return
    short = shortened(model, SHORTER.get(owner, {}))
    for features in ["words, weighted", "dense features", "no features"] + ["words"] * (owner in ON_BINARY_WORDS):
        yield case(features, partial(logits, short, features))
    yield case("words, weighted", partial(logits, short, "more words, weighted"), is_large=True)
    for settings in OTHER_SETTINGS.get(owner, []):
        yield case(f"words, weighted, {settings}", partial(logits, shortened(model, settings), "words, weighted"))


def attack_cases(name, cls):
    case, attack = partial(Case, name, cls.version), find_attack(name)
    yield case("defaults", partial(defaults, name, cls))
    victims = [shortened(find_model(victim)) for victim in VICTIMS.get(name, [])] or [None]
    per_target = 3 * (cls.scores == "targets")
    for victim in victims:
        against = f"against {victim.name} {victim.version}" if victim else "words"
        yield case(against, partial(flips, shortened(attack), victim, "words", per_target))
        if victim is not victims[0]:
            continue
        yield case(against, partial(flips, shortened(attack), victim, "more words", per_target), is_large=True)
        if cls.scores == "either":
            yield case(f"{against}, at targets", partial(flips, shortened(attack), victim, "words", 3))
        for settings in OTHER_SETTINGS.get(name, []):
            yield case(f"{against}, {settings}", partial(flips, shortened(attack, settings), victim, "words"))


def all_cases():
    for name, cls in MODELS.items():
        yield from model_cases(name, cls, find_model(name))
    yield from model_cases("ModuleModel", ModuleModel, find_model(Net))
    for name, cls in ATTACKS.items():
        yield from attack_cases(name, cls)
    gcn, of_fits = shortened(find_model("gcn")), partial(Case, "FIT_HARNESS_VERSION", jobs.FIT_HARNESS_VERSION)
    yield of_fits("poisoning", partial(harness_scores, find_model(Probe), "poisoning"))
    yield of_fits(f"evasion of gcn {gcn.version}", partial(harness_scores, gcn, "evasion"))
    of_attacks = partial(Case, "ATTACK_HARNESS_VERSION", jobs.ATTACK_HARNESS_VERSION)
    yield of_attacks("seeding", lambda: {"flips": harness_flips().rows[:, 1:].tolist()})


def recorded():
    return json.loads(RECORD.read_text("utf-8"))


if __name__ == "__main__":
    known = recorded()
    lines = [f"{json.dumps(case.key)}: {json.dumps(known.get(case.key) or case.run())}" for case in all_cases()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    print(f"Recorded {len(recorded().keys() - known.keys())} new cases.")
