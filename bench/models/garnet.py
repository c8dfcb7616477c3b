"""GARNET (Deng, Li, Feng and Zhang, LoG 2022)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.params import param, redefault
from bench.models.gcn import EarlyStopping
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import GraphConvolution, dropout
from bench.nn.low_rank import eigenpairs, low_rank
from bench.nn.neighbours import nearest, search_remark, search_seconds
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Pattern, Sparse


@once_per_graph
def _purified(edges: Edges, x: Matrix | None, rank: int, k: int, threshold: float) -> Edges:
    """The gradient passes through the spectral part of the weights. Which pairs are neighbours has none."""
    matrix = edges.normalised_without_loops
    with torch.no_grad():
        values, vectors = eigenpairs(matrix, rank)
        smoothed = vectors[:, :0] if x is None else matrix @ (matrix @ x.to_dense()) / 2
        pairs = Pattern(nearest(torch.cat([vectors * values.abs().sqrt(), smoothed], 1), k)[0], vectors.device)
        of_features = 0 if x is None else pairs.sample(smoothed, smoothed)
    weights = pairs.sample(*low_rank(matrix, rank)) + of_features
    return Edges(Sparse(pairs, weights).thinned((weights > threshold).cpu().numpy()))


class GARNETNetwork(Network):
    def __init__(self, settings: "GARNET", task: Task, random: RandomStream) -> None:
        super().__init__()
        hidden, self.settings = settings.hidden, settings
        self.uses_features = settings.use_features and not task.featureless
        self.conv1 = GraphConvolution(task.features.shape[1], hidden, random, relu=True)
        self.conv2 = GraphConvolution(hidden, hidden, random, relu=True)
        self.conv3 = GraphConvolution(hidden, task.n_classes, random)

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        own = self.settings
        adjacency = _purified(edges, x if self.uses_features else None, own.rank, own.k, own.threshold).normalised
        hidden = dropout(self.conv1(x, adjacency), own.dropout, self.training)
        hidden = dropout(self.conv2(hidden, adjacency), own.dropout, self.training)
        return rows_of(self.conv3(hidden, adjacency), nodes)


@dataclass(frozen=True)
class GARNET(EarlyStopping):
    """A GCN of three layers on a nearest-neighbour graph of the adjacency's leading eigenvectors.

    Deng et al., LoG 2022, with the setting that they give for attacked Cora. P = D^-½ A D^-½ is cut to `rank`
    eigenpairs (λ, u). Each node is joined to its k nearest in the embedding √|λ| u, with the weight that the cut P has
    there, unless that is below `threshold`. With `use_features`, P² X / 2 joins the embedding.

    Example: `bench.fit("garnet", graph).scores`
    """

    version = 1
    predicts_slowly: ClassVar[bool] = True

    hidden: int = redefault(EarlyStopping, "hidden", 64)
    weight_decay: float = redefault(EarlyStopping, "weight_decay", 1e-5)
    epochs: int = redefault(EarlyStopping, "epochs", 50)
    rank: int = param(50, choices=(25, 50, 100), at_least=1, help="eigenpairs kept")
    k: int = param(30, choices=(15, 30, 50), at_least=1, help="neighbours of each node")
    threshold: float = param(
        3e-4, low=1e-4, high=1e-2, log=True, at_least=0, symbol="γ", help="least weight of an edge"
    )
    use_features: bool = param(False, choices=(False, True), help="whether smoothed features join the embedding")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return GARNETNetwork(self, task, random)

    def remarks(self, graph: Graph) -> dict[str, str]:
        return search_remark(graph)

    def cost(self, graph: Graph) -> Cost:
        base, size = super().cost(graph), graph.n_nodes
        width = self.rank + graph.n_features * self.use_features
        seconds = 1e-5 * size * (self.rank + self.k) / 2 + search_seconds(size, width)
        return Cost(base.seconds + seconds, base.bytes + size * (40 * width + 400 * self.k), "Set use_features=false.")
