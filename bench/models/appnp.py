"""APPNP (Gasteiger, Bojchevski and Günnemann, ICLR 2019)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.params import param, redefault
from bench.models.gcn import EarlyStopping
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import Linear, dropout
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.sparse import Sparse


def propagated(normalised: Sparse, predictions: Tensor, alpha: float, steps: int) -> Tensor:
    """F ← (1 − α) N F + α H, from F = H."""
    scores = predictions
    for _ in range(steps):
        scores = torch.lerp(normalised @ scores, predictions, alpha)
    return scores


class APPNPNetwork(Network):
    def __init__(self, settings: Any, features: int, classes: int, random: RandomStream) -> None:
        super().__init__()
        self.lin1 = Linear(features, settings.hidden, random)
        self.lin2 = Linear(settings.hidden, classes, random)
        self.dropout, self.alpha, self.steps = settings.dropout, settings.alpha, settings.steps

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        hidden = dropout(self.lin1(x).relu(), self.dropout, self.training)
        predictions = self.lin2(hidden)
        return rows_of(self.propagate(edges, predictions), nodes)

    def propagate(self, edges: Edges, predictions: Tensor) -> Tensor:
        return propagated(edges.normalised, predictions, self.alpha, self.steps)


@dataclass(frozen=True)
class APPNP(EarlyStopping):
    """An MLP whose predictions are spread by personalised PageRank.

    Gasteiger, Bojchevski and Günnemann, ICLR 2019. With features X [n, d], N = D^-½ (A + I) D^-½ and
    H = dropout(relu(X W₁ + b₁)) · W₂ + b₂, the [n, classes] logits are F after `steps` times

        F ← (1 − α) N F + α H, from F = H

    Example: `bench.fit("appnp", graph).scores`
    """

    version = 1
    only_propagates: ClassVar[bool] = True

    hidden: int = redefault(EarlyStopping, "hidden", 64)
    weight_decay: float = redefault(EarlyStopping, "weight_decay", 5e-3)
    alpha: float = param(0.1, low=0.05, high=0.9, at_least=0, at_most=1, symbol="α", help="teleport probability")
    steps: int = param(10, low=2, high=20, tune=False, at_least=1, help="propagation steps")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return APPNPNetwork(self, task.features.shape[1], task.n_classes, random)

    def cost(self, graph: Graph) -> Cost:
        base, spread = super().cost(graph), self.steps * (graph.n_nodes + graph.adjacency.nnz)
        return Cost(base.seconds + 2e-6 * spread, base.bytes + 40 * spread)
