"""ElasticGNN (Liu, Jin, Ma, Li, Liu, Wang, Yan and Tang, ICML 2021)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.params import param, redefault
from bench.models.appnp import APPNPNetwork
from bench.models.gcn import EarlyStopping
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import dropout
from bench.nn.network import Network, Nodes
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Pattern, Sparse


@once_per_graph
def _incidence(edges: Edges) -> tuple[Sparse, Sparse]:
    """Δ, with 1/√d_i and −1/√d_j in the row of each edge; and Δ with each row times its edge's weight."""
    adjacency = edges.adjacency.pattern
    upper = (adjacency.rows < adjacency.columns).nonzero()[:, 0]
    ends = torch.stack([adjacency.rows[upper], adjacency.columns[upper]], 1)
    columns, shape = ends.view(-1).cpu().numpy(), (len(upper), adjacency.shape[0])
    pattern = Pattern(sp.csr_array((columns, columns, 2 * np.arange(len(upper) + 1)), shape), adjacency.device)
    values = edges.degrees.rsqrt()[ends, 0] * edges.weights.new_tensor([1, -1])
    return Sparse(pattern, values.view(-1)), Sparse(pattern, (values * edges.weights[upper, None]).view(-1))


class ElasticNetwork(APPNPNetwork):
    def __init__(self, settings: "ElasticGNN", features: int, classes: int, random: RandomStream) -> None:
        super().__init__(settings, features, classes, random)
        self.lambda1 = settings.lambda1

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        return super().forward(dropout(x, self.dropout, self.training), edges, nodes)

    def propagate(self, edges: Edges, predictions: Tensor) -> Tensor:
        if not (self.lambda1 and len(edges.weights)):
            return super().propagate(edges, predictions)
        (incidence, weighted), gamma = _incidence(edges), self.alpha
        scores, duals, pull = predictions, predictions.new_zeros(()), predictions.new_zeros(())
        for _ in range(self.steps):
            smoothed = torch.lerp(edges.normalised @ scores, predictions, gamma)
            duals = duals.add(incidence @ smoothed.sub(pull, alpha=gamma), alpha=1 / (2 * gamma))
            squares = duals.square() @ duals.new_full((duals.shape[1], 1), self.lambda1**-2)  # faster than a sum
            duals = duals * squares.clamp(min=1).rsqrt()
            pull = weighted.transposed_times(duals)
            scores = smoothed.sub(pull, alpha=gamma)
        return scores


@dataclass(frozen=True)
class ElasticGNN(EarlyStopping):
    """An MLP whose predictions are smoothed under an L21 and an L2 penalty on the differences along the edges.

    Liu et al., ICML 2021, with their default penalties. With γ = 1 / (1 + λ2), H = MLP(X) and the
    normalised incidence matrix Δ, the [n, classes] logits are F after `steps` times, from F = H and Z = 0:

        Y = γ H + (1 − γ) N F
        Z ← Z + Δ (Y − γ Δᵀ Z) / 2γ, with each row cut to a length of at most λ1
        F ← Y − γ Δᵀ Z

    Example: `bench.fit("elastic-gnn", graph).scores`
    """

    version = 1
    only_propagates: ClassVar[bool] = False

    patience: int = redefault(EarlyStopping, "patience", 100)  # a strong L21 penalty makes the start slow
    lambda1: float = param(3.0, choices=(0.0, 3.0, 6.0, 9.0, 15.0), at_least=0, symbol="λ1", help="the L21 penalty")
    lambda2: float = param(3.0, choices=(0.0, 3.0, 6.0, 9.0, 15.0), at_least=0, symbol="λ2", help="the L2 penalty")
    steps: int = param(10, choices=(5, 10), at_least=1, help="propagation steps")

    @property
    def alpha(self) -> float:
        """γ, with which λ1 = 0 gives APPNP."""
        return 1 / (1 + self.lambda2)

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return ElasticNetwork(self, task.features.shape[1], task.n_classes, random)

    def cost(self, graph: Graph) -> Cost:
        base, spread = super().cost(graph), self.steps * (graph.n_nodes + graph.adjacency.nnz)
        return Cost(base.seconds + 1.5e-5 * spread, base.bytes + 150 * spread)
