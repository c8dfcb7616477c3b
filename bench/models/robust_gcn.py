"""RGCN (Zhu, Zhang, Cui and Zhu, KDD 2019)."""

import math
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import elu

from bench.core.task import Task
from bench.methods.params import param, redefault
from bench.models.gcn import GCN, EarlyStopping
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import dropout
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import current_random

_LEAST_VARIANCE = 1e-8


class RobustGCNNetwork(Network):
    def __init__(self, settings: "RobustGCN", features: int, classes: int, random: RandomStream) -> None:
        super().__init__()
        hidden, self.settings = settings.hidden, settings
        # The first layer's weights for the means and for the variances stand side by side.
        self.first = random.parameter(math.sqrt(6 / (features + hidden)), features, 2 * hidden)
        self.second = random.parameter(math.sqrt(6 / (hidden + classes)), 2, hidden, classes)

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        settings, rate = self.settings, self.settings.dropout
        means, variances = (dropout(x, rate, self.training) @ self.first).chunk(2, dim=1)
        means, variances = elu(means), variances.relu()
        self.penalty = 0.0
        if self.training:
            divergence = (means.square() + variances - (variances + _LEAST_VARIANCE).log()).mean(1).sum() / 2
            self.penalty = settings.beta1 * divergence + settings.beta2 * self.first.square().sum()
        means, variances = (dropout(each, rate, self.training) for each in self._aggregate(edges, means, variances))
        means, variances = self._aggregate(edges, elu(means @ self.second[0]), (variances @ self.second[1]).relu())
        means, variances = rows_of(means, nodes), rows_of(variances, nodes)
        if not self.training:
            return means
        return means + current_random(means.device).normal(means) * (variances + _LEAST_VARIANCE).sqrt()

    def _aggregate(self, edges: Edges, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
        attention, degrees = (-self.settings.gamma * variances).exp(), edges.degrees
        return edges.normalised @ (means * attention), edges.looped @ (variances * attention**2 / degrees) / degrees


@dataclass(frozen=True)
class RobustGCN(EarlyStopping):
    """A GCN whose hidden states are Gaussians, and which attends less to neighbours of a high variance.

    Zhu et al., KDD 2019, with DeepRobust's defaults. With a = exp(−γ σ), each of two layers computes

        μ ← N (a ∘ elu(μ W)),  σ ← D⁻¹ (A + I) D⁻¹ (a² ∘ relu(σ V))

    Training samples the logits from the last Gaussian, and a prediction is its mean.

    Example: `bench.fit("robust-gcn", graph).scores`
    """

    version = 1

    hidden: int = param(32, choices=(16, 32, 64, 128), at_least=1, help="hidden units")
    dropout: float = redefault(GCN, "dropout", 0.6)
    weight_decay: float = param(0.0, at_least=0, help="L2 penalty on both layers")
    patience: int = redefault(EarlyStopping, "patience", 100)
    gamma: float = param(1.0, low=0.3, high=3.0, log=True, at_least=0, symbol="γ", help="variance's cut in attention")
    beta1: float = param(5e-4, low=1e-5, high=1e-2, log=True, at_least=0, symbol="β1", help="weight of the KL term")
    beta2: float = param(5e-4, low=1e-5, high=1e-2, log=True, at_least=0, symbol="β2", help="L2 on the first layer")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return RobustGCNNetwork(self, task.features.shape[1], task.n_classes, random)
