"""The graph convolutional network of Kipf and Welling (ICLR 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from bench.models.base import Task
from bench.models.edges import Edges
from bench.models.neural import Architecture, Neural
from bench.models.params import param
from bench.models.training import Network, Noise
from bench.sparse import Pattern, Sparse


class Layout:
    """The blocks of one pattern of A + I that a GCN multiplies with."""

    def __init__(self, task: Task, whole: Pattern, features: Sparse) -> None:
        near = whole.reach(np.concatenate([task.train, task.val]))
        self.whole, self.features = whole, features
        self.first, self.train, self.val = whole.block(near), whole.block(task.train, near), whole.block(task.val, near)
        self.features_in_reach = features.take(self.first.columns)


class Convolutions(Network):
    """logits = N · dropout(relu(N X W₁ + b₁)) · W₂ + b₂, where N has `values` on the layout's pattern."""

    def __init__(self, layout: Layout, values: Tensor, dropout: float = 0.0) -> None:
        self._layout, self._values, self._dropout = layout, values, dropout
        self._first, self._train, self._val = (b.cut(values) for b in (layout.first, layout.train, layout.val))

    def train_logits(self, weights: Sequence[Tensor], noise: Noise) -> Tensor:
        return self._head(weights, self._train, noise.dropout(self._hidden(weights), self._dropout))

    def labelled_logits(self, weights: Sequence[Tensor], noise: Noise) -> tuple[Tensor, Tensor]:
        hidden = self._hidden(weights)
        with torch.no_grad():
            val_logits = self._head(weights, self._val, hidden)
        return self._head(weights, self._train, noise.dropout(hidden, self._dropout)), val_logits

    def logits(self, weights: Sequence[Tensor]) -> Tensor:
        whole = Sparse(self._layout.whole, self._values)
        return self._head(weights, whole, (whole @ (self._layout.features @ weights[0]) + weights[1]).relu())

    def _hidden(self, weights: Sequence[Tensor]) -> Tensor:
        return (self._first @ (self._layout.features_in_reach @ weights[0]) + weights[1]).relu()

    def _head(self, weights: Sequence[Tensor], rows: Sparse, hidden: Tensor) -> Tensor:
        return torch.addmm(weights[3], rows @ hidden, weights[2])


@dataclass(frozen=True)
class Convolutional(Neural):
    """The parameters and the network of every model that ends in a two-layer GCN."""

    only_propagates: ClassVar[bool] = True

    hidden: int = param(16, choices=(16, 32, 64), at_least=1, help="hidden units")
    dropout: float = param(0.5, low=0.0, high=0.8, at_least=0, below=1, help="dropout rate")
    lr: float = param(0.01, low=0.003, high=0.05, log=True, above=0, help="Adam's learning rate")
    weight_decay: float = param(5e-4, low=1e-5, high=3e-2, log=True, at_least=0, help="L2 penalty")

    def start(self, task: Task, noise: Noise) -> tuple[list[Tensor], Architecture]:
        weights = []
        for inputs, outputs in ((task.features.shape[1], self.hidden), (self.hidden, task.n_classes)):
            weights += [noise.weights(outputs**-0.5, inputs, outputs), noise.weights(outputs**-0.5, outputs)]

        def architecture(edges: Edges, features: Sparse) -> Convolutions:
            matrix = edges.normalised
            return Convolutions(Layout(task, matrix.pattern, features), matrix.values, self.dropout)

        return weights, architecture


@dataclass(frozen=True)
class GCN(Convolutional):
    """Two graph convolutions, with DeepRobust's defaults and initialisation.

    Kipf and Welling, ICLR 2017. With features X [n, d] and N = D^-½ (A + I) D^-½, the [n, classes] logits are

        N · dropout(relu(N X W₁ + b₁)) · W₂ + b₂

    Example: `bench.fit(bench.GCN(hidden=32), graph).scores`
    """

    epochs: int = param(200, low=25, high=400, log=True, tune=False, at_least=1, help="training steps")
