"""GPR-GNN (Chien, Peng, Li and Milenkovic, ICLR 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bench.core.task import Task
from bench.methods.params import param, redefault
from bench.models.appnp import APPNP, APPNPNetwork
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import dropout
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream


class GPRGNNNetwork(APPNPNetwork):
    def __init__(self, settings: "GPRGNN", task: Task, random: RandomStream) -> None:
        super().__init__(settings, task.features.shape[1], task.n_classes, random)
        gamma = (1 - settings.alpha) ** torch.arange(settings.steps + 1, device=task.device)
        gamma[:-1] *= settings.alpha
        self.gamma = nn.Parameter(gamma)
        self.feature_dropout, self.logit_dropout = settings.feature_dropout, settings.logit_dropout

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        hidden = self.lin1(dropout(x, self.feature_dropout, self.training)).relu()
        predictions = self.lin2(dropout(hidden, self.dropout, self.training))
        return rows_of(self.propagate(edges, dropout(predictions, self.logit_dropout, self.training)), nodes)

    def propagate(self, edges: Edges, predictions: Tensor) -> Tensor:
        """Σ_k γ_k N^k H."""
        hops = [predictions]
        for _ in range(self.steps):
            hops.append(edges.normalised @ hops[-1])
        return torch.tensordot(self.gamma, torch.stack(hops), dims=1)


@dataclass(frozen=True)
class GPRGNN(APPNP):
    """APPNP with a learned weight for each hop, so that training can decide how far to trust the edges.

    Chien et al., ICLR 2021. With N and H as in APPNP, but with dropout on X and H too, the [n, classes] logits are

        Σ_k γ_k N^k H, for k from 0 to `steps`

    The γ_k may have either sign. They start as personalised PageRank's, with which this is APPNP.

    Example: `bench.fit("gprgnn", graph, set={"adversarial_rate": 0.1}).module.gamma`
    """

    version = 2

    weight_decay: float = redefault(APPNP, "weight_decay", 5e-4)
    epochs: int = redefault(APPNP, "epochs", 400)
    patience: int = redefault(APPNP, "patience", 200)
    alpha: float = param(0.1, low=0.05, high=0.9, at_least=0, at_most=1, symbol="α", help="γ starts as α (1 − α)^k")
    feature_dropout: float = param(0.5, low=0.0, high=0.8, at_least=0, below=1, help="dropout rate of X")
    logit_dropout: float = param(0.5, low=0.0, high=0.7, at_least=0, below=1, help="dropout rate of H")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return GPRGNNNetwork(self, task, random)
