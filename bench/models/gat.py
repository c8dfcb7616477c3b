"""The graph attention network of Veličković et al. (ICLR 2018)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import elu, leaky_relu

from bench.data.graph import Graph
from bench.dense import Matrix
from bench.models.base import Cost, Task
from bench.models.edges import Edges
from bench.models.gcn import GCN
from bench.models.neural import Architecture, Neural
from bench.models.params import param, redefault
from bench.models.training import Network, Noise
from bench.sparse import Block, Pattern, Sparse

Dropout = Callable[[Tensor], Tensor]
_SAFE_EXPONENT = 30.0  # below this, exp() neither overflows nor vanishes in float32


def _ones(indices: np.ndarray, indptr: np.ndarray, width: int, like: Tensor) -> Sparse:
    matrix = sp.csr_array((indices, indices, indptr), (len(indptr) - 1, width))
    return Sparse(Pattern(matrix, like.device), like.new_ones(len(indices)))


class _Attention:
    """out_i = the mean of h_j under the weights A_ij exp(leaky_relu(s·h_j + t·h_i)), for each head, on a block."""

    def __init__(self, block: Block, values: Tensor, heads: int) -> None:
        weights = block.cut(values).values
        self._edge_weights = weights[:, None] if weights.requires_grad or (weights != 1).any() else None
        indptr, sources = block.pattern.indptr.cpu().numpy(), block.pattern.columns.cpu().numpy()
        targets = np.searchsorted(block.columns, block.rows).repeat(np.diff(indptr))
        edges, nodes = len(sources), len(block.columns)
        ends = np.column_stack([2 * sources, 2 * targets + 1]).ravel()
        self._rows = block.pattern.rows
        self._add_ends = _ones(ends, 2 * np.arange(edges + 1), 2 * nodes, values)
        self._add_rows = _ones(np.arange(edges), indptr, edges, values)
        # One row per (head, target) and one column per (source, head): all heads in one product.
        head = np.arange(heads)[:, None]
        starts = np.append(indptr[:-1] + edges * head, edges * heads)
        self._by_head = _ones((sources * heads + head).ravel(), starts, nodes * heads, values).pattern

    def __call__(self, projected: Tensor, attention: Tensor, drop: Dropout) -> Tensor:
        """[columns, heads · width] and [2, heads, width] → [rows, heads · width]."""
        _, heads, width = attention.shape
        scoring = attention.permute(2, 0, 1).diag_embed(dim1=0, dim2=3).reshape(heads * width, -1)
        ends = (projected @ scoring).view(-1, heads)
        logits = leaky_relu(self._add_ends @ ends, 0.2, inplace=True)
        if 2 * ends.detach().abs().max() > _SAFE_EXPONENT:
            present = logits.detach()
            if self._edge_weights is not None:
                present = present.masked_fill(self._edge_weights == 0, -torch.inf)
            peaks = torch.segment_reduce(present, "max", offsets=self._add_rows.pattern.indptr)
            logits = (logits - peaks.index_select(0, self._rows)).clamp(max=_SAFE_EXPONENT)
        weights = logits.exp() if self._edge_weights is None else logits.exp() * self._edge_weights
        sums = Sparse(self._by_head, drop(weights).T.reshape(-1)) @ projected.view(-1, width)
        spread = torch.eye(heads).to(sums).repeat_interleave(width, 1)  # from each head to its units
        return sums.view(heads, -1, width).transpose(0, 1).flatten(1) * ((1 / (self._add_rows @ weights)) @ spread)


class _Layers:
    """Both layers, for the logits of some nodes."""

    def __init__(self, looped: Sparse, features: Matrix, nodes: np.ndarray, heads: int) -> None:
        second = looped.pattern.block(nodes)
        first = looped.pattern.block(second.columns)
        self._features = features.take(first.columns)
        self._first, self._second = _Attention(first, looped.values, heads), _Attention(second, looped.values, 1)

    def __call__(self, weights: Sequence[Tensor], drop: Dropout = lambda values: values) -> Tensor:
        w1, attention1, b1, w2, attention2, b2 = weights
        features = self._features.with_values(drop(self._features.values))
        hidden = elu(self._first(features @ w1, attention1, drop) + b1)
        return self._second(drop(hidden) @ w2, attention2, drop) + b2


class Attentions(Network):
    """Dropout acts on the stored features, the hidden units and the attention weights."""

    def __init__(self, task: Task, edges: Edges, features: Matrix, heads: int, dropout: float) -> None:
        self._task, self._dropout = task, dropout
        self._layers = lambda nodes: _Layers(edges.looped, features, nodes, heads)

    @cached_property
    def _train(self) -> _Layers:
        return self._layers(self._task.train)

    @cached_property
    def _val(self) -> _Layers:
        return self._layers(self._task.val)

    def train_logits(self, weights: Sequence[Tensor], noise: Noise) -> Tensor:
        return self._train(weights, lambda values: noise.dropout(values, self._dropout))

    def labelled_logits(self, weights: Sequence[Tensor], noise: Noise) -> tuple[Tensor, Tensor]:
        train_logits = self.train_logits(weights, noise)
        with torch.no_grad():
            return train_logits, self._val(weights)

    def logits(self, weights: Sequence[Tensor]) -> Tensor:
        return self._layers(np.arange(self._task.n_nodes))(weights)


@dataclass(frozen=True)
class GAT(Neural):
    """Two attention layers, with DeepRobust's defaults and initialisation.

    Veličković et al., ICLR 2018. With h = X W, each head gives node i the mean of h_j over itself and its
    neighbours, weighted by A_ij exp(leaky_relu(s·h_j + t·h_i)). The first layer's heads are joined and pass an
    ELU; the second has one head and gives the [n, classes] logits. An edge of weight 0 is no edge.

    Example: `bench.fit(bench.GAT(heads=4), graph).scores`
    """

    hidden: int = param(8, choices=(8, 16), at_least=1, help="hidden units per head")
    heads: int = param(8, choices=(2, 4, 8), at_least=1, help="attention heads in the first layer")
    dropout: float = redefault(GCN, "dropout", 0.5)
    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 1000)
    patience: int = param(100, at_least=1, help="steps without a better checkpoint before it stops")

    def start(self, task: Task, noise: Noise) -> tuple[list[Tensor], Architecture]:
        weights = _glorot(noise, task.features.shape[1], self.heads, self.hidden)
        weights += _glorot(noise, self.heads * self.hidden, 1, task.n_classes)
        return weights, lambda edges, features: Attentions(task, edges, features, self.heads, self.dropout)

    def cost(self, graph: Graph) -> Cost:
        attended = (graph.n_nodes + graph.adjacency.nnz) * self.heads
        step = 3e-3 + 3e-8 * attended + 1e-8 * graph.n_feature_entries
        return Cost(step * min(self.epochs, 2 * self.patience), super().cost(graph).bytes + 200 * attended)


def _glorot(noise: Noise, inputs: int, heads: int, width: int) -> list[Tensor]:
    return [
        noise.weights(math.sqrt(6 / (inputs + heads * width)), inputs, heads * width),
        noise.weights(math.sqrt(6 / (heads + width)), 2, heads, width),
        noise.weights(0, heads * width),
    ]
