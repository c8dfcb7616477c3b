"""The graph attention network of Veličković et al. (ICLR 2018)."""

import math
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import elu

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.neural import Neural, network_cost
from bench.methods.params import param, redefault
from bench.models.gcn import GCN
from bench.nn.attention import Attention, attention_field
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.layers import Module, dropout
from bench.nn.network import Network, Nodes
from bench.nn.random_stream import RandomStream


class AttentionLayer(Module):
    """Dropout acts on the inputs and on the attention coefficients."""

    def __init__(self, inputs: int, heads: int, width: int, dropout: float, random: RandomStream) -> None:
        super().__init__()
        self.weight = random.parameter(math.sqrt(6 / (inputs + heads * width)), inputs, heads * width)
        self.attention = random.parameter(math.sqrt(6 / (heads + width)), 2, heads, width)  # s and t
        self.bias = random.parameter(0, heads * width)
        self.dropout = dropout

    def forward(self, x: Matrix | Tensor, attend: Attention) -> Tensor:
        projected = dropout(x, self.dropout, self.training) @ self.weight
        return attend(projected, self.attention, self.dropout if self.training else 0.0) + self.bias


class GATNetwork(Network):
    def __init__(self, settings: "GAT", features: int, classes: int, random: RandomStream) -> None:
        super().__init__()
        self.heads = settings.heads
        self.conv1 = AttentionLayer(features, settings.heads, settings.hidden, settings.dropout, random)
        self.conv2 = AttentionLayer(settings.heads * settings.hidden, 1, classes, settings.dropout, random)

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        x, first, second = attention_field(edges.looped, x, nodes, self.heads)
        hidden = elu(self.conv1(x, first), inplace=True)
        return self.conv2(hidden, second)


@dataclass(frozen=True)
class GAT(Neural):
    """Two attention layers, with DeepRobust's defaults and initialisation.

    Veličković et al., ICLR 2018. With h = X W, each head gives node i the mean of h_j over itself and its
    neighbours, weighted by A_ij exp(leaky_relu(s·h_j + t·h_i)). The first layer's heads are joined and pass an
    ELU; the second has one head and gives the [n, classes] logits. An edge of weight 0 is no edge.

    Example: `bench.fit(bench.GAT(heads=4), graph).scores`
    """

    version = 1

    hidden: int = param(8, choices=(8, 16), at_least=1, help="hidden units per head")
    heads: int = param(8, choices=(2, 4, 8), at_least=1, help="attention heads in the first layer")
    dropout: float = redefault(GCN, "dropout", 0.5)
    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 1000)
    patience: int = param(100, at_least=1, help="steps without a better checkpoint before it stops")

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return GATNetwork(self, task.features.shape[1], task.n_classes, random)

    def cost(self, graph: Graph) -> Cost:
        attended = (graph.n_nodes + graph.adjacency.nnz) * self.heads
        step = 3e-3 + 3e-8 * attended + 1e-8 * graph.n_feature_entries
        narrow = Cost(200 * step, super().cost(graph).bytes + 200 * attended)
        return network_cost(narrow, graph, self.hidden * self.heads, min(self.epochs, 2 * self.patience))
