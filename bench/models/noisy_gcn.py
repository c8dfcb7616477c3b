"""NoisyGCN (Ennadir, Abbahaddou, Lutzeyer, Vazirgiannis and Boström, AAAI 2024)."""

from dataclasses import dataclass

from torch import Tensor

from bench.core.task import Task
from bench.methods.params import param
from bench.models.gcn import GCN, GCNNetwork
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import dropout
from bench.nn.network import Network, Nodes
from bench.nn.random_stream import RandomStream
from bench.nn.receptive_field import receptive_field
from bench.nn.reuse import current_random


class NoisyGCNNetwork(GCNNetwork):
    def __init__(self, settings: "NoisyGCN", features: int, classes: int, random: RandomStream) -> None:
        super().__init__(features, settings.hidden, classes, settings.dropout, random)
        self.conv1.relu, self.noise = False, settings.noise

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        x, first, second = receptive_field(edges.normalised, x, nodes)
        hidden = self.conv1(x, first)
        if self.training:
            hidden = hidden + self.noise * current_random(hidden.device).normal(hidden)
        return self.conv2(dropout(hidden.relu(), self.dropout, self.training), second)


@dataclass(frozen=True)
class NoisyGCN(GCN):
    """A GCN that is trained with Gaussian noise on its hidden layer, before the relu.

    Ennadir et al., AAAI 2024.

    Example: `bench.fit("noisy-gcn", graph, set={"noise": 0.05}).scores`
    """

    version = 1

    noise: float = param(0.1, low=0.0, high=0.15, at_least=0, symbol="β", help="the noise's standard deviation")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return NoisyGCNNetwork(self, task.features.shape[1], task.n_classes, random)
