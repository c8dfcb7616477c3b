"""EvenNet (Lei, Wang, Li, Ding and Wei, NeurIPS 2022)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from bench.core.task import Task
from bench.methods.params import param, redefault
from bench.models.gprgnn import GPRGNN, GPRGNNNetwork
from bench.nn.edges import Edges
from bench.nn.network import Network
from bench.nn.random_stream import RandomStream


class EvenNetwork(GPRGNNNetwork):
    def __init__(self, settings: "EvenNet", task: Task, random: RandomStream) -> None:
        super().__init__(settings, task, random)
        hops = torch.arange(0, settings.steps + 1, 2, device=task.device)
        self.gamma = nn.Parameter(settings.alpha * (1 - settings.alpha) ** hops)

    def propagate(self, edges: Edges, predictions: Tensor) -> Tensor:
        matrix, hops = edges.normalised_without_loops, [predictions]
        for _ in range(self.steps // 2):
            hops.append(matrix @ (matrix @ hops[-1]))
        return torch.tensordot(self.gamma, torch.stack(hops), dims=1)


@dataclass(frozen=True)
class EvenNet(GPRGNN):
    """GPR-GNN on the even hops alone, which agree whether the edges join like or unlike nodes.

    Lei et al., NeurIPS 2022. With P = D^-½ A D^-½ and H as in GPR-GNN, the [n, classes] logits are

        Σ_k γ_k P^2k H, for 2k from 0 to `steps`

    Example: `bench.fit("evennet", graph).module.gamma`
    """

    version = 1
    only_propagates: ClassVar[bool] = False

    epochs: int = redefault(GPRGNN, "epochs", 200)
    patience: int = redefault(GPRGNN, "patience", 100)
    alpha: float = param(
        0.1, choices=(0.1, 0.2, 0.5, 0.9), above=0, at_most=1, symbol="α", help="γ_k starts as α (1 − α)^2k"
    )

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return EvenNetwork(self, task, random)
