"""The graph attention network of Veličković et al. (ICLR 2018)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import elu, leaky_relu

from bench.data.graph import Graph
from bench.data.matrices import identity
from bench.models.base import Cost, Fit, Model, Task
from bench.models.field import Block
from bench.models.gcn import GCN
from bench.models.params import param, redefault
from bench.models.training import Noise, Trainer
from bench.sparse import Pattern, Sparse

Dropout = Callable[[Tensor], Tensor]
_SAFE_EXPONENT = 30.0  # below this, exp() neither overflows nor vanishes in float32


def _ones(indices: np.ndarray, indptr: np.ndarray, width: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(indptr) - 1, width))


class _Attention:
    """out_i = Σ_j softmax_j(leaky_relu(s·h_j + t·h_i)) h_j for each head, as sparse products on a block."""

    def __init__(self, block: Block, heads: int, device: str) -> None:
        indptr, sources = block.pattern.indptr.cpu().numpy(), block.pattern.columns.cpu().numpy()
        targets = np.searchsorted(block.columns, block.rows).repeat(np.diff(indptr))
        edges, nodes = len(sources), len(block.columns)
        ends = np.column_stack([2 * sources, 2 * targets + 1]).ravel()
        self._rows = block.pattern.rows
        self._add_ends = Sparse.of(_ones(ends, 2 * np.arange(edges + 1), 2 * nodes), device)
        self._add_rows = Sparse.of(_ones(np.arange(edges), indptr, edges), device)
        # One row per (head, target) and one column per (source, head): all heads in one product.
        head = np.arange(heads)[:, None]
        starts = np.append(indptr[:-1] + edges * head, edges * heads)
        self._by_head = Pattern(_ones((sources * heads + head).ravel(), starts, nodes * heads), device)

    def __call__(self, projected: Tensor, attention: Tensor, drop: Dropout) -> Tensor:
        """[columns, heads · width] and [2, heads, width] → [rows, heads · width]."""
        _, heads, width = attention.shape
        per_head = torch.eye(heads, device=attention.device).repeat_interleave(width, 0)
        scoring = (attention.view(2, -1).T[:, :, None] * per_head[:, None]).reshape(heads * width, -1)
        ends = (projected @ scoring).view(-1, heads)
        logits = leaky_relu(self._add_ends @ ends, 0.2)
        if 2 * ends.detach().abs().max() > _SAFE_EXPONENT:
            peaks = torch.segment_reduce(logits.detach(), "max", offsets=self._add_rows.pattern.indptr)
            logits = logits - peaks.index_select(0, self._rows)
        weights = logits.exp()
        sums = Sparse(self._by_head, drop(weights).T.reshape(-1)) @ projected.view(-1, width)
        means = sums.view(heads, -1, width).transpose(0, 1) / (self._add_rows @ weights)[:, :, None]
        return means.reshape(-1, heads * width)


class _Layers:
    """Both layers, for the logits of some nodes."""

    def __init__(self, task: Task, looped: sp.csr_array, nodes: np.ndarray, heads: int) -> None:
        second = Block.of(looped, nodes, task.device)
        first = Block.of(looped, second.columns, task.device)
        self._features = Sparse.of(task.features[first.columns], task.device)
        self._first, self._second = _Attention(first, heads, task.device), _Attention(second, 1, task.device)

    def __call__(self, weights: Sequence[Tensor], drop: Dropout = lambda values: values) -> Tensor:
        w1, attention1, b1, w2, attention2, b2 = weights
        features = Sparse(self._features.pattern, drop(self._features.values))
        hidden = elu(self._first(features @ w1, attention1, drop) + b1)
        return self._second(drop(hidden) @ w2, attention2, drop) + b2


class Attentions:
    """Dropout acts on the stored features, the hidden units and the attention weights."""

    def __init__(self, task: Task, heads: int, dropout: float) -> None:
        looped = task.adjacency + identity(task.n_nodes)
        self._dropout = dropout
        self._train, self._val, self._all = (
            _Layers(task, looped, nodes, heads) for nodes in (task.train, task.val, np.arange(task.n_nodes))
        )

    def labelled_logits(self, weights: Sequence[Tensor], noise: Noise) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            val_logits = self._val(weights)
        return self._train(weights, lambda values: noise.dropout(values, self._dropout)), val_logits

    def logits(self, weights: Sequence[Tensor]) -> Tensor:
        return self._all(weights)


@dataclass(frozen=True)
class GAT(Model):
    """Two attention layers, with DeepRobust's defaults and initialisation."""

    hidden: int = param(8, choices=(8, 16), at_least=1, help="hidden units per head")
    heads: int = param(8, choices=(2, 4, 8), at_least=1, help="attention heads in the first layer")
    dropout: float = redefault(GCN, "dropout", 0.5)
    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 1000)
    patience: int = param(100, at_least=1, help="steps without a better checkpoint before it stops")

    def fit(self, task: Task) -> Fit:
        noise = Noise(task.seed, task.device)
        weights = _glorot(noise, task.features.shape[1], self.heads, self.hidden)
        weights += _glorot(noise, self.heads * self.hidden, 1, task.n_classes)
        network = Attentions(task, self.heads, self.dropout)
        trainer: Trainer = Trainer(task, weights, noise, self.lr, self.weight_decay)
        trainer.train(network, self.epochs, self.patience)
        return Fit(trainer.finish(network)[1])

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
