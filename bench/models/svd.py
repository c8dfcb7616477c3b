"""GCN-SVD (Entezari, Al-Sayouri, Darvishzadeh and Papalexakis, WSDM 2020)."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.params import param, redefault
from bench.models.gcn import EarlyStopping, GCNNetwork
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import dropout
from bench.nn.low_rank import low_rank
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import once_per_graph

_LEAST_DEGREE = 0.1  # the approximation has negative entries


class _LowRankAggregation:
    """Products with D^-½ (L Rᵀ + I) D^-½."""

    def __init__(self, left: Tensor, right: Tensor) -> None:
        degrees = (left @ right.sum(0) + 1).clamp(min=_LEAST_DEGREE)[:, None]
        self._left, self._right, self._loops = left * degrees.rsqrt(), right * degrees.rsqrt(), 1 / degrees

    def __matmul__(self, dense: Tensor) -> Tensor:
        return (self._loops * dense).addmm(self._left, self._right.T @ dense)


@once_per_graph
def _aggregation(edges: Edges, rank: int) -> _LowRankAggregation:
    return _LowRankAggregation(*low_rank(edges.adjacency, rank))


class SVDNetwork(GCNNetwork):
    def __init__(self, settings: "SVD", features: int, classes: int, random: RandomStream) -> None:
        super().__init__(features, settings.hidden, classes, settings.dropout, random)
        self.rank = settings.rank

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        adjacency = _aggregation(edges, self.rank)
        hidden = dropout(self.conv1(x, adjacency), self.dropout, self.training)
        return rows_of(self.conv2(hidden, adjacency), nodes)


@dataclass(frozen=True)
class SVD(EarlyStopping):
    """A GCN on the best approximation of the adjacency at a low rank, which is kept in factors.

    Entezari et al., WSDM 2020, with DeepRobust's default rank.

    Example: `bench.fit("svd", graph, set={"rank": 15}).scores`
    """

    version = 1
    predicts_slowly: ClassVar[bool] = True

    patience: int = redefault(EarlyStopping, "patience", 200)
    rank: int = param(50, choices=(5, 10, 15, 50, 100, 200), at_least=1, help="singular values kept")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return SVDNetwork(self, task.features.shape[1], task.n_classes, random)

    def cost(self, graph: Graph) -> Cost:
        base, entries = super().cost(graph), graph.n_nodes * self.rank
        return Cost(base.seconds + 3e-6 * entries, base.bytes + 100 * entries, "Set a lower rank.")
