"""Soft Median GDC (Geisler et al., NeurIPS 2021)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from bench.core.graph import Graph
from bench.core.hashing import cached_by_content
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.params import param, redefault
from bench.models.gcn import EarlyStopping
from bench.nn.dense import Matrix
from bench.nn.diffusion import diffused
from bench.nn.edges import Edges
from bench.nn.layers import Layer, dropout
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import once_per_step
from bench.nn.sparse import Sparse

_LEAST_SQUARE = 1e-6  # a distance has no derivative at zero


@cached_by_content(size=64)  # an unrolled training asks for each again on its way back
def _median_nodes(points: np.ndarray, neighbours: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[n, width]: the neighbour that holds each weighted median. `neighbours` and `shares` are [n, k]."""
    # A key is a neighbour's rank above its share in fixed point, so a plain sort of integers orders both.
    size = len(points)
    dtype, bits = (np.int32, 31 - size.bit_length()) if size < 2**15 else (np.int64, 31)
    units = np.rint(shares * (2**bits - shares.shape[1])).astype(dtype)
    halves = torch.as_tensor((units.sum(axis=1, keepdims=True, dtype=dtype) + 1) // 2)
    neighbours, ranks = neighbours.astype(np.intp), np.empty(size, dtype)
    medians = np.empty(points.T.shape, np.int32)
    for coordinate, order in enumerate(np.argsort(np.ascontiguousarray(points.T))):
        ranks[order] = np.arange(size) << bits
        keys: np.ndarray = ranks.take(neighbours, mode="wrap")
        keys |= units
        keys.sort()
        places = torch.searchsorted(torch.as_tensor(keys & (2**bits - 1)).cumsum_(1), halves)
        medians[coordinate] = order[keys[np.arange(size), places.numpy()[:, 0]] >> bits]
    return medians.T


def soft_median(diffusion: Sparse, points: Tensor, temperature: float) -> Tensor:
    """[n, width] → [n, width]. The rows of `diffusion` are equally long, and sum to 1."""
    pattern, (size, width) = diffusion.pattern, points.shape
    neighbours, shares = pattern.columns.view(size, -1), diffusion.values.view(size, -1)
    holders = _median_nodes(*(tensor.detach().cpu().numpy() for tensor in (points, neighbours, shares)))
    medians = points.gather(0, torch.as_tensor(holders, dtype=torch.int64, device=points.device))
    lengths = points.square().sum(1).index_select(0, pattern.columns)
    squared = lengths.sub(pattern.sample(medians, points), alpha=2).view(size, -1) + medians.square().sum(1)[:, None]
    distances = squared.clamp(min=_LEAST_SQUARE).sqrt()
    # From the nearest neighbour that counts, so that no row's weights all vanish.
    nearest = distances.detach().masked_fill(shares == 0, torch.inf).amin(1, keepdim=True)
    weights = shares * ((nearest - distances).clamp(max=0) / (temperature * math.sqrt(width))).exp()
    return Sparse(pattern, weights.view(-1)) @ points / weights.sum(1, keepdim=True)


class SoftMedianLayer(Layer):
    """soft_median(X W) + b."""

    @once_per_step
    def forward(self, x: Matrix | Tensor, diffusion: Sparse, temperature: float) -> Tensor:
        return soft_median(diffusion, x @ self.weight, temperature) + self.bias


class SoftMedianNetwork(Network):
    def __init__(self, settings: "SoftMedian", features: int, classes: int, random: RandomStream) -> None:
        super().__init__()
        self.conv1 = SoftMedianLayer(features, settings.hidden, random)
        self.conv2 = SoftMedianLayer(settings.hidden, classes, random)
        self.dropout, self.temperature = settings.dropout, settings.temperature
        self.alpha, self.k = settings.alpha, settings.k

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        diffusion = diffused(edges, self.alpha, self.k).adjacency
        hidden = self.conv1(x, diffusion, self.temperature).relu()
        hidden = dropout(hidden, self.dropout, self.training)
        return rows_of(self.conv2(hidden, diffusion, self.temperature), nodes)


@dataclass(frozen=True)
class SoftMedian(EarlyStopping):
    """Two layers that average over a diffused graph, with less weight on what lies far from the median.

    Geisler et al., NeurIPS 2021. S [n, n] is personalised PageRank, α (I − (1 − α) N)⁻¹, cut to the k largest
    entries of each row and scaled so that rows sum to 1. In each layer, with z = h W [n, width]:

        m_i   = the median of the z_j under the weights S_ij, by coordinate
        w_ij ∝ S_ij exp(−‖z_j − m_i‖ / (T √width)), summing to 1
        h_i  ← Σ_j w_ij z_j + b

    Example: `bench.fit("soft-median", graph).scores`
    """

    version = 1
    predicts_slowly: ClassVar[bool] = True

    hidden: int = redefault(EarlyStopping, "hidden", 64)
    lr: float = redefault(EarlyStopping, "lr", 0.02)
    weight_decay: float = redefault(EarlyStopping, "weight_decay", 1e-3)
    patience: int = redefault(EarlyStopping, "patience", 20)
    temperature: float = param(0.5, low=0.1, high=5.0, log=True, above=0, symbol="T", help="high is a mean")
    alpha: float = param(0.15, low=0.1, high=0.5, above=0, below=1, symbol="α", help="teleport probability")
    k: int = param(64, choices=(16, 32, 64), at_least=1, help="entries kept in each row of the diffusion")

    def prepared(self, edges: Edges) -> Edges:
        return diffused(edges, self.alpha, self.k)

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return SoftMedianNetwork(self, task.features.shape[1], task.n_classes, random)

    def cost(self, graph: Graph) -> Cost:
        base, size = super().cost(graph), graph.n_nodes
        diffusing = 3e-9 * size * (size + graph.adjacency.nnz)
        medians = 4e-9 * size * self.k * (self.hidden + 16) * min(self.epochs, 3 * self.patience)
        need = size * (150 * self.k + 150 * self.hidden)
        return Cost(base.seconds + diffusing + medians, base.bytes + need, "Set a lower k, or fewer hidden units.")
