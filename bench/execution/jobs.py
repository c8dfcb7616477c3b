"""Jobs and their keys. A key hashes all that the result depends on, the source included."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bench.attacks.metattack import Tactics
from bench.data.graph import Attacked, Graph, Split
from bench.execution.attacking import Stretch, run_attack
from bench.execution.fitting import run_fit
from bench.hashing import digest
from bench.models.base import Cost
from bench.models.registry import Named, library_digest
from bench.sources import source_digest

Call = tuple[Any, ...]  # a function, then its arguments


def edition() -> str:
    """Of all of this package that computes results. Results of two editions never share a table."""
    return digest(library_digest(), source_digest(run_fit.__module__, run_attack.__module__))


@dataclass(frozen=True)
class FitJob:
    graph: Graph
    attacked: Attacked
    named: Named
    seed: int
    device: str = "cpu"
    # What to keep besides predictions. It changes no result, so it is not in the key.
    diagnostics: bool = False
    export: bool = False

    @cached_property
    def key(self) -> str:
        model, code = self.named.model, (self.named.code, source_digest(run_fit.__module__))
        seen = self.attacked.digest if model.uses_edges else self.attacked.split.digest
        return digest(self.graph.digest, seen, code, model.params, self.seed, self.device.partition(":")[0])

    def call(self) -> Call:
        model = self.named.loader()
        return (run_fit, self.graph, self.attacked, model, self.seed, self.device, self.diagnostics, self.export)

    @property
    def cost(self) -> Cost:
        return self.named.model.cost(self.graph)

    def __str__(self) -> str:
        return f"{self.named.name} on {self.graph.name} at {100 * self.attacked.rate:g}%, seed {self.seed}"


@dataclass(frozen=True)
class Attack:
    """An attack that this package makes."""

    name: str
    method: str  # metattack, dice or random
    tactics: Tactics = field(default_factory=Tactics)
    target: Named | None = None  # the defense that it adapts to
    refresh: int = 0  # steps between looks at the target's graph

    @property
    def provenance(self) -> dict[str, Any]:
        result: dict[str, Any] = {"method": self.method, "code": source_digest(run_attack.__module__)}
        if self.target is not None:
            result |= {"target": self.target.code, "target_params": self.target.model.params, "refresh": self.refresh}
        return result | dataclasses.asdict(self.tactics)


@dataclass(frozen=True)
class AttackJob:
    graph: Graph
    split: Split
    attack: Attack
    budget: int  # not in the key: a larger budget extends the same log

    @cached_property
    def key(self) -> str:
        return digest(self.graph.digest, self.split.digest, self.attack.provenance)

    def call(self, last: Stretch) -> Call:
        attack = self.attack
        target = attack.target and attack.target.loader()
        return (
            run_attack,
            self.graph,
            self.split,
            attack.method,
            attack.tactics,
            target,
            attack.refresh,
            last,
            self.budget,
        )

    @property
    def cost(self) -> Cost:
        graph, attack, m = self.graph, self.attack, len(self.split.train)
        if attack.method != "metattack":
            return Cost(1e-4 * self.budget, 300 * graph.n_edges)
        width = graph.n_features or graph.n_nodes
        step = 0.012 + 2.5e-9 * graph.n_nodes**2 + 2.5e-7 * m * min(m, 2 * width) + 5e-10 * m * graph.n_feature_entries
        need = 5e8 + 24 * m * width + 200 * graph.n_feature_entries
        if attack.target is not None:
            defense = attack.target.model.cost(graph)
            step, need = 1.3 * step + defense.seconds / attack.refresh, need + defense.bytes
        way_out = "Use fewer training nodes or features, or --attack dice."
        return Cost(2 * step * self.budget / attack.tactics.flips_per_step, need, way_out)

    def __str__(self) -> str:
        return f"{self.attack.name} on {self.graph.name}, split {self.split.name}"
