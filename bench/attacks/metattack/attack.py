"""Metattack (Zügner and Günnemann, ICLR 2019)."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from bench.attacks.metattack.greedy import GreedySearch
from bench.core.defended import Defended
from bench.core.flips import FlipLog, Progress
from bench.core.graph import Graph, Split
from bench.methods.attack import Attack, AttackTask
from bench.methods.calling import predictions_of
from bench.methods.model import Cost, Model
from bench.methods.params import param
from bench.models.gcn import GCN


@dataclass(frozen=True)
class Metattack(Attack):
    """Meta-Self with the exact meta-gradient of a linear surrogate, on any graph, split and rate."""

    version = 1
    nested: ClassVar[bool] = True
    can_be_inductive: ClassVar[bool] = False

    flips_per_step: int = param(1, at_least=1, help="above 1, faster but inexact")
    degree_test: bool = param(False, help="allow only flips that leave the degrees' power law alone")
    loss: str = param("cross-entropy", choices=("cross-entropy", "margin"), tune=False, help="what it raises")

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        if (labels := last.state.get("labels")) is None:
            labels = predictions_of(task.fit(task.target or GCN(), seed=self.seed), task)
            labels[task.train] = task.labels[task.train]
        search = GreedySearch(task, labels, self.seed, self.degree_test, self.loss, task.local_budgets)
        log = last.flips
        count, defended = self.pairs_per_step(task.adjacency.nnz // 2), None
        while log.reached < task.budget:
            defended = self.attacked_graph(task, log, defended)
            yield Progress(log, log.reached / task.budget, {"labels": labels})
            if not len(pairs := search.best_pairs(log, defended, count)):
                break
            log = log.extended(pairs)
        yield Progress(log.up_to_budget(log.reached), 1, {"labels": labels})

    def pairs_per_step(self, edges: int) -> int:
        return self.flips_per_step

    def attacked_graph(self, task: AttackTask, log: FlipLog, before: Defended | None) -> Defended:
        """The graph that the surrogate trains on in the next step."""
        return Defended()

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        m, width = len(split.train), graph.n_features or graph.n_nodes
        step = 0.012 + 2.5e-9 * graph.n_nodes**2 + 2.5e-7 * m * min(m, 2 * width) + 5e-10 * m * graph.n_feature_entries
        need = 5e8 + 24 * m * width + 200 * graph.n_feature_entries
        way_out = "Use fewer training nodes or features, or --attack dice."
        return Cost(1.1 * step * budget / self.pairs_per_step(graph.n_edges), need, way_out)

    def label(self, name: str) -> str:
        usual = self.declared()["flips_per_step"].default
        suffix = "" if self.flips_per_step == usual else f"-x{self.flips_per_step}"
        return Attack.label(dataclasses.replace(self, flips_per_step=usual), name + suffix)
