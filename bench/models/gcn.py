"""The graph convolutional network of Kipf and Welling (ICLR 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.data.matrices import normalised
from bench.models.base import Fit, Model, Task
from bench.models.field import Block, reach
from bench.models.params import param
from bench.models.training import Noise, Trainer
from bench.sparse import Pattern, Sparse


class Layout:
    """The blocks of one pattern of A + I that a GCN multiplies with."""

    def __init__(self, task: Task, looped: sp.csr_array) -> None:
        near = reach(looped, np.concatenate([task.train, task.val]))
        self.whole = Pattern(looped, task.device)
        self.first = Block.of(looped, near, task.device)
        self.train = Block.of(looped, task.train, task.device, near)
        self.val = Block.of(looped, task.val, task.device, near)
        self.features = Sparse.of(task.features, task.device)
        self.features_in_reach = Sparse.of(task.features[self.first.columns], task.device)


class Convolutions:
    """logits = N · dropout(relu(N X W₁ + b₁)) · W₂ + b₂, where N has `values` on the layout's pattern."""

    def __init__(self, layout: Layout, values: Tensor, dropout: float = 0.0) -> None:
        self._layout, self._values, self._dropout = layout, values, dropout
        self._first, self._train, self._val = (b.cut(values) for b in (layout.first, layout.train, layout.val))

    def labelled_logits(self, weights: Sequence[Tensor], noise: Noise) -> tuple[Tensor, Tensor]:
        w1, b1, w2, b2 = weights
        hidden = (self._first @ (self._layout.features_in_reach @ w1) + b1).relu()
        with torch.no_grad():
            val_logits = torch.addmm(b2, self._val @ hidden, w2)
        return torch.addmm(b2, self._train @ noise.dropout(hidden, self._dropout), w2), val_logits

    def logits(self, weights: Sequence[Tensor]) -> Tensor:
        w1, b1, w2, b2 = weights
        whole = Sparse(self._layout.whole, self._values)
        return torch.addmm(b2, whole @ (whole @ (self._layout.features @ w1) + b1).relu(), w2)


@dataclass(frozen=True)
class Convolutional(Model):
    """The parameters and the trainer of every model that ends in a two-layer GCN."""

    hidden: int = param(16, choices=(16, 32, 64), at_least=1, help="hidden units")
    dropout: float = param(0.5, low=0.0, high=0.8, at_least=0, below=1, help="dropout rate")
    lr: float = param(0.01, low=0.003, high=0.05, log=True, above=0, help="Adam's learning rate")
    weight_decay: float = param(5e-4, low=1e-5, high=3e-2, log=True, at_least=0, help="L2 penalty")

    def trainer(self, task: Task) -> Trainer:
        noise = Noise(task.seed, task.device)
        weights = []
        for inputs, outputs in ((task.features.shape[1], self.hidden), (self.hidden, task.n_classes)):
            weights += [noise.weights(outputs**-0.5, inputs, outputs), noise.weights(outputs**-0.5, outputs)]
        return Trainer(task, weights, noise, self.lr, self.weight_decay)


@dataclass(frozen=True)
class GCN(Convolutional):
    """Two graph convolutions, with DeepRobust's defaults and initialisation."""

    epochs: int = param(200, low=25, high=400, log=True, tune=False, at_least=1, help="training steps")

    def fit(self, task: Task) -> Fit:
        matrix = normalised(task.adjacency)
        values = torch.as_tensor(matrix.data, device=task.device)
        network = Convolutions(Layout(task, matrix), values, self.dropout)
        trainer = self.trainer(task)
        trainer.train(network, self.epochs)
        return Fit(trainer.finish(network)[1])
