"""The edge-free baseline for defenses that repair the edges with the features."""

from dataclasses import dataclass, replace
from typing import ClassVar

from bench.core.defended import Defended
from bench.core.graph import Graph
from bench.core.matrices import unit_rows
from bench.core.task import Task
from bench.methods.model import Fit
from bench.methods.neural import fit_defended
from bench.methods.params import redefault
from bench.models.gcn import GCN
from bench.models.rgsla.metric import initial_neighbours
from bench.models.rgsla.model import RGSLA
from bench.nn.neighbours import search_remark


@dataclass(frozen=True)
class KnnGCN(GCN):
    """GCN on the features' nearest-neighbour graph alone, which no edge attack can touch."""

    version = 1
    adversarial_rate: ClassVar[float] = 0.0  # type: ignore[misc]
    uses_edges: ClassVar[bool] = False

    k: int = redefault(RGSLA, "k", 20)
    rank: int | str = redefault(RGSLA, "rank", 256)

    def fit(self, task: Task) -> Fit:
        task.require_features()
        neighbours, _ = initial_neighbours(unit_rows(task.features), self.rank, self.k)
        return replace(fit_defended(super().fit, task, Defended(scale=0, offset=neighbours)), graph=None)

    def remarks(self, graph: Graph) -> dict[str, str]:
        return search_remark(graph)
