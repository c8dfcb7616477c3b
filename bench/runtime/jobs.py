"""Jobs and their keys. A key hashes all that the result depends on."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bench.core.graph import Attacked, Graph, Split
from bench.core.hashing import digest
from bench.core.matrices import canonical, pairs_of
from bench.core.terms import EVASION, POISONING, flips_a_target
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel
from bench.methods.attack import Attack
from bench.methods.calling import is_trained_adversarially, training_cost
from bench.methods.method import Method
from bench.methods.model import Cost, Model
from bench.methods.versions import code_of, is_built_in
from bench.runtime.attacking import run_attack
from bench.runtime.fitting import run_evasion, run_fit
from bench.runtime.peak_memory import with_peak_memory
from bench.store.outcomes import AttackResult

Call = tuple[Any, ...]  # a function, then its arguments

# Raise one when the code around a fit, or around an attack, gives other numbers for the same method.
FIT_HARNESS_VERSION = 1
ATTACK_HARNESS_VERSION = 1
_SHARE_FROM_A_START = 0.35  # of an attack's time


@dataclass(frozen=True)
class FitJob:
    graph: Graph
    attacked: Attacked
    model: Method[Model]
    seed: int
    device: str = "cpu"
    # What to keep besides predictions. It changes no result, so it is not in the key.
    diagnostics: bool = False
    export: bool = False
    stage: str = POISONING
    peak_memory: bool = False  # measuring it slows the fit

    @property
    def evades(self) -> bool:
        """Whether it trains on the clean graph and predicts on the attacked one."""
        return self.stage == EVASION and self.attacked.rate > 0 and self.model.instance.uses_edges

    @property
    def is_reached(self) -> bool:
        """Whether the attack changes anything that the model sees."""
        return self.attacked.reaches(self.model.instance.uses_edges)

    @cached_property
    def key(self) -> str:
        code = (self.model.code, code_of(f"fit harness {FIT_HARNESS_VERSION}"))
        device = self.device.partition(":")[0]
        seen = self.attacked.digest if self.is_reached else self.attacked.split_digest
        if self.attacked.threat_model.inductive:
            seen = digest(seen, "validated without the test nodes")
        if is_trained_adversarially(self.model.instance) and (limit := self.attacked.threat_model.local_budget):
            seen = digest(seen, limit)
        return digest(self.graph.task_digest, seen, self.evades, code, self.model.keyed_params, self.seed, device)

    @property
    def method(self) -> Method:
        return self.model

    @property
    def users_methods(self) -> list[Method]:
        return [self.model] if self.model.own_code else []

    @property
    def setting(self) -> tuple[str, str, str, str]:
        """Fits with the same setting take about as long."""
        model = self.model
        return model.name, self.graph.digest, model.code, digest(model.keyed_params, self.device, self.evades)

    def call(self, afresh: bool = False) -> Call:
        """Under evasion a worker uses a model that it has already trained, unless it must train `afresh`."""
        load = self.model.loader()
        shared = (self.attacked.features_on(self.graph), self.attacked, load, self.seed, self.device)
        if not self.evades:
            measuring = (with_peak_memory, load) if self.peak_memory else ()
            return (*measuring, run_fit, *shared, self.diagnostics, self.export)
        # A user's own methods may leave anything in the trained model, or in its folder, for the next graph to meet.
        methods: list[Any] = [getattr(self.model.instance, name, run_fit) for name in ("fit", "predict_on")]
        if afresh or not all(map(is_built_in, methods)):
            return (run_evasion, *shared, self.export, None)
        clean = Attacked("", 0, self.graph.adjacency, self.attacked.split, threat_model=self.attacked.threat_model)
        return (run_evasion, *shared, self.export, dataclasses.replace(self, attacked=clean).key)

    @property
    def cost(self) -> Cost:
        fit = training_cost(self.model.instance, self.graph)
        return dataclasses.replace(fit, seconds=fit.seconds / 5) if self.evades else fit  # most reuse a trained model

    def __str__(self) -> str:
        budget = self.attacked.budget
        amount = f"{100 * self.attacked.rate:g}%" if budget is None else flips_a_target(budget)
        return f"{self.model.name} on {self.graph.name} at {amount}, seed {self.seed}"


@dataclass(frozen=True)
class AttackJob:
    graph: Graph
    split: Split
    name: str  # in results
    attack: Method[Attack]
    budget: int
    target: Method[Model] | None = None
    target_seed: int = 0
    per_target: int = 0
    device: str = "cpu"
    threat_model: ThreatModel = DEFAULT_THREAT_MODEL
    start: Attacked | None = None  # the graph that the attack improves on

    @property
    def method(self) -> Method:
        return self.attack

    @property
    def users_methods(self) -> list[Method]:
        return [method for method in (self.attack, self.target) if method and method.own_code]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The attack and its victim, with their parameters, and the limits that can change its flips."""
        settings = {"method": self.attack.name, **self.attack.keyed_params}
        if self.per_target:
            settings["per_target"] = self.per_target
        if self.target:
            settings |= {"target": self.target.name, "target_params": self.target.keyed_params}
            settings |= {"target_seed": self.target_seed}
        limits = self.threat_model.changes
        if not self.attack.instance.knows_test_labels:  # so hiding them does not run it again
            limits.pop("knows_test_labels", None)
        return settings | ({"limits": limits} if limits else {})

    @cached_property
    def provenance(self) -> dict[str, Any]:
        harness = code_of(f"attack harness {ATTACK_HARNESS_VERSION}")
        code = digest(self.attack.code, harness, self.target and self.target.code)
        device = {"device": "cuda"} if self.device.startswith("cuda") else {}
        start = {"start": self.start.digest} if self.start else {}
        return self.settings | device | start | {"code": code}

    @cached_property
    def key(self) -> str:
        """A nested attack's first 100 flips are also its attack with a budget of 100, so one run serves every budget.

        Other attacks run once for each budget.
        """
        budget = None if self.attack.instance.nested else self.budget
        return digest(self.graph.task_digest, self.split.digest, self.provenance, budget)

    def call(self, last: AttackResult) -> Call:
        methods = (self.attack.loader(), self.target and self.target.loader())
        return (
            run_attack,
            self.graph,
            self.split,
            *methods,
            self.target_seed,
            self.budget,
            last,
            self.per_target,
            self.device,
            self.threat_model,
            self.start and pairs_of(canonical(self.start.adjacency != self.graph.adjacency)).astype(np.int64),
        )

    @property
    def cost(self) -> Cost:
        target = self.target.instance if self.target else None
        cost = self.attack.instance.cost(self.graph, self.split, self.budget, target)
        return dataclasses.replace(cost, seconds=cost.seconds * _SHARE_FROM_A_START) if self.start else cost

    def __str__(self) -> str:
        return f"{self.name} on {self.graph.name}, split {self.split.name}, {self.budget:,} flips"
