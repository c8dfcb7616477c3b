"""Metattack aimed at a defense. benchmarks/adaptive.py measures the choices made here."""

from dataclasses import dataclass
from typing import Any, ClassVar

from bench.attacks.metattack.attack import Metattack
from bench.core.defended import Defended
from bench.core.flips import FlipLog
from bench.core.graph import Graph, Split
from bench.methods.attack import AttackTask
from bench.methods.calling import is_defended
from bench.methods.model import Cost, Model
from bench.methods.params import param, redefault

_EDGES_PER_FLIP = 600  # one flip a step is no stronger, and far slower


@dataclass(frozen=True)
class Adaptive(Metattack):
    """Metattack on the graph that a defense really uses, for each model with a method defended()."""

    version = 1
    needs_target: ClassVar[bool] = True

    flips_per_step: int = param(0, at_least=0, help=f"0 is one for every {_EDGES_PER_FLIP} edges")
    loss: str = redefault(Metattack, "loss", "margin")
    refresh: int = param(12, at_least=1, help="steps before the defense's graph is computed again")

    def can_aim_at(self, model: Model) -> bool:
        return is_defended(model)

    def pairs_per_step(self, edges: int) -> int:
        return self.flips_per_step or max(1, edges // _EDGES_PER_FLIP)

    def attacked_graph(self, task: AttackTask, log: FlipLog, before: Defended | None) -> Defended:
        if before is not None and log.steps % self.refresh:
            return before
        target: Any = task.target
        adjacency = log.before_step(log.steps - log.steps % self.refresh).apply(task.adjacency)
        return target.defended(task.for_model(target, adjacency, self.seed))

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        assert target is not None
        plain, defense = super().cost(graph, split, budget, target), target.cost(graph)
        refreshes = 1.5 * budget / self.pairs_per_step(graph.n_edges) / self.refresh
        return Cost(2 * plain.seconds + refreshes * defense.seconds, plain.bytes + defense.bytes, plain.way_out)
