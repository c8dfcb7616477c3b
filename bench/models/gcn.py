"""The graph convolutional network of Kipf and Welling (ICLR 2017)."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.neural import Neural, network_cost
from bench.methods.params import param, redefault
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import GraphConvolution, dropout
from bench.nn.network import Network, Nodes
from bench.nn.random_stream import RandomStream
from bench.nn.receptive_field import receptive_field


class GCNNetwork(Network):
    """N · dropout(relu(N X W₁ + b₁)) · W₂ + b₂, with N = D^-½ (A + I) D^-½."""

    def __init__(self, features: int, hidden: int, classes: int, dropout: float, random: RandomStream) -> None:
        super().__init__()
        self.conv1 = GraphConvolution(features, hidden, random, relu=True)
        self.conv2 = GraphConvolution(hidden, classes, random, aggregate_first=True)
        self.dropout = dropout

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        x, first, second = receptive_field(edges.normalised, x, nodes)
        hidden = self.conv1(x, first)
        hidden = dropout(hidden, self.dropout, self.training)
        return self.conv2(hidden, second)


@dataclass(frozen=True)
class Convolutional(Neural):
    """The parameters and the network of every model that ends in a two-layer GCN."""

    only_propagates: ClassVar[bool] = True

    hidden: int = param(16, choices=(16, 32, 64), at_least=1, help="hidden units")
    dropout: float = param(0.5, low=0.0, high=0.8, at_least=0, below=1, help="dropout rate")
    lr: float = param(0.01, low=0.003, high=0.05, log=True, above=0, help="Adam's learning rate")
    weight_decay: float = param(5e-4, low=1e-5, high=3e-2, log=True, at_least=0, help="L2 penalty")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return GCNNetwork(task.features.shape[1], self.hidden, task.n_classes, self.dropout, random)

    def cost(self, graph: Graph) -> Cost:
        steps = min(self.epochs, 7 * getattr(self, "patience", math.inf))
        return network_cost(super().cost(graph), graph, self.hidden, steps)


@dataclass(frozen=True)
class GCN(Convolutional):
    """Two graph convolutions, with DeepRobust's defaults and initialisation.

    Kipf and Welling, ICLR 2017. With features X [n, d] and N = D^-½ (A + I) D^-½, the [n, classes] logits are

        N · dropout(relu(N X W₁ + b₁)) · W₂ + b₂

    Example: `bench.fit(bench.GCN(hidden=32), graph).scores`
    """

    version = 1

    epochs: int = param(200, low=25, high=400, log=True, tune=False, at_least=1, help="training steps")


@dataclass(frozen=True)
class EarlyStopping(Convolutional):
    """The parameters that the other two-layer networks share with a GCN, and a patience."""

    only_propagates: ClassVar[bool] = False

    epochs: int = redefault(GCN, "epochs", 200)
    patience: int = param(30, at_least=1, help="steps without a better checkpoint before it stops")
