"""The `torch.nn.Module` that every model trains."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench.core.defended import Defended
from bench.core.errors import InputError
from bench.core.matrices import canonical, divide_columns, undirected
from bench.core.task import Task
from bench.nn.dense import Dense, Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.layers import Module
from bench.nn.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes whose logits are wanted. A network may leave out the work that they do not depend on."""

    indices: np.ndarray
    among: "Nodes | None" = None  # all that are scored with the same weights, and can share a first layer

    @staticmethod
    def labelled(task: Task) -> tuple["Nodes", "Nodes"]:
        """The training nodes and the validation nodes."""
        both = Nodes(np.concatenate([task.train, task.val]))
        return Nodes(task.train, both), Nodes(task.val, both)


def rows_of(logits: Tensor, nodes: Nodes | None) -> Tensor:
    """For a network that computes the logits of every node."""
    return logits if nodes is None else logits.index_select(0, torch.as_tensor(nodes.indices, device=logits.device))


class Network(Module):
    """A node classifier. Subclasses write `forward`.

    It can also be called with ordinary data, as `network(features, adjacency)`. Each may be a SciPy matrix, a NumPy
    array or a tensor, and the adjacency may be a [2, entries] `edge_index` instead.
    """

    feature_scale: np.ndarray | None = None  # [d]: if set, ordinary features are divided by it first
    penalty: Tensor | float = 0.0  # what a training pass adds to the cross-entropy

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        """The [nodes, classes] logits from the [n, d] features; by default those of all n nodes."""
        raise NotImplementedError

    def training_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss of the pass that has just given these logits."""
        loss = cross_entropy(logits, labels)
        return loss + self.penalty if torch.is_tensor(self.penalty) else loss

    @property
    def for_users(self) -> nn.Module:
        """What `Fit.module` holds."""
        return self

    def __call__(self, x: Any, edges: Any, nodes: Nodes | None = None) -> Tensor:
        if not isinstance(x, Sparse | Dense):
            device = str(next(self.parameters()).device)
            scale = np.ones(x.shape[1]) if self.feature_scale is None else self.feature_scale
            if torch.is_tensor(x) and x.layout == torch.strided:
                x = Dense(x / x.new_tensor(scale))
            else:
                x = as_matrix(divide_columns(_as_csr(x), scale), device)
            edges = Edges.of(as_adjacency(edges, x.shape[0]), device)
        return super().__call__(x, edges, nodes)


class OnDefendedGraph(Network):
    """A network behind a defense that changes the edges, and perhaps the features, before the network sees them."""

    def __init__(self, network: nn.Module, defended: Defended) -> None:
        super().__init__()
        self.network, self.defended = network, defended
        self.train(network.training)

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        if self.defended.features is not None:
            x = as_matrix(self.defended.features, x.values.device)
        return self.network(x, edges.through(self.defended), nodes)


def _as_csr(given: Any) -> sp.csr_array:
    if not torch.is_tensor(given):
        return canonical(given)
    entries = given.detach().cpu().to_sparse_coo().coalesce()
    return canonical(sp.csr_array((entries.values().numpy(), tuple(entries.indices().numpy())), tuple(given.shape)))


def as_adjacency(given: Any, size: int) -> sp.csr_array:
    if given.shape == (size, size):
        return _as_csr(given)
    if len(given.shape) != 2 or given.shape[0] != 2:
        raise InputError(f"Give a ({size}, {size}) adjacency or a (2, entries) edge_index, not {tuple(given.shape)}.")
    sources, targets = torch.as_tensor(given).cpu().numpy()
    return undirected(sources[sources != targets], targets[sources != targets], size)
