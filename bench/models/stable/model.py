"""STABLE (Li et al., KDD 2022)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
from torch import Tensor
from torch.nn.functional import normalize

from bench.core.defended import Defended
from bench.core.graph import Graph
from bench.core.matrices import pairs_of
from bench.core.task import Task
from bench.methods.model import Cost, Fit
from bench.methods.neural import Neural, fit_defended
from bench.methods.params import param
from bench.models.gcn import EarlyStopping
from bench.models.jaccard import Jaccard
from bench.models.stable.encoder import Encoder, encoder_graph, trained_encoder
from bench.nn.dense import Dense, Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.layers import GraphConvolution, dropout
from bench.nn.neighbours import nearest, pair_products, search_remark, search_seconds
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Sparse


class _DegreeWeightedMean:
    """The mean over a node and its neighbours j, weighted by d_j^α. The node's own d_i^α cancels."""

    def __init__(self, looped: Sparse, alpha: float) -> None:
        self._looped, self._weights = looped, looped.row_sums()[:, None] ** alpha
        self._totals = looped @ self._weights

    def __matmul__(self, dense: Tensor) -> Tensor:
        return self._looped @ (self._weights * dense) / self._totals


@once_per_graph
def _mean_on(edges: Edges, alpha: float) -> _DegreeWeightedMean:
    return _DegreeWeightedMean(edges.looped, alpha)


class STABLENetwork(Network):
    """The GCN that runs on the embeddings and the refined graph."""

    def __init__(self, settings: "STABLE", features: int, classes: int, random: RandomStream) -> None:
        super().__init__()
        self.conv1 = GraphConvolution(features, settings.hidden, random, relu=True)
        self.conv2 = GraphConvolution(settings.hidden, classes, random)
        self.dropout, self.alpha = settings.dropout, settings.alpha

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        mean = _mean_on(edges, self.alpha)
        hidden = dropout(self.conv1(x, mean), self.dropout, self.training)
        return rows_of(self.conv2(hidden, mean), nodes)


@dataclass(frozen=True)
class STABLE(EarlyStopping):
    """A GCN on contrastive embeddings, and on a graph that is refined with them.

    Li et al., KDD 2022. An encoder learns embeddings H [n, width] without labels, on the edges whose features have
    a Jaccard similarity of at least `jaccard`. The edges with cos(H_i, H_j) ≤ `cosine` are dropped, and each node
    is joined to its k most similar. A two-layer GCN then runs on H, with the weights (d_i d_j)^α on the refined
    A + I, scaled so that rows sum to 1. A fit's `graph` is the refined one.

    Example: `bench.fit("stable", graph).graph`
    """

    version = 3
    adversarial_rate: ClassVar[float] = 0.0  # type: ignore[misc]

    jaccard: float = param(0.03, low=0.0, high=0.05, at_least=0, at_most=1, help="least similarity for the encoder")
    cosine: float = param(0.25, low=0.0, high=0.6, at_least=-1, at_most=1, help="edges at or below it are dropped")
    k: int = param(7, choices=(1, 3, 5, 7, 11), at_least=1, help="neighbours added to each node")
    alpha: float = param(0.6, low=-0.5, high=2.0, symbol="α", help="power of a neighbour's degree in its weight")
    width: int = param(512, choices=(128, 256, 512), tune=False, at_least=1, help="of the embeddings")
    encoder_epochs: int = param(100, low=10, high=300, log=True, tune=False, at_least=0, help="the encoder's steps")

    def fit(self, task: Task) -> Fit:
        return fit_defended(super().fit, task, self.defended(task))

    def defended(self, task: Task) -> Defended:
        """The refined graph and the embeddings, as a fit on this task learns them."""
        _, points = self._encoded(task)
        directions = normalize(points)
        added, _ = nearest(directions, self.k)
        added_keys = pairs_of(added).astype(np.int64) @ [task.n_nodes, 1]
        is_kept = partial(_is_kept, directions, self.cosine, added_keys)
        return Defended(is_kept, added, features=sp.csr_array(points.numpy()))

    def surrogate(self) -> Neural:
        """The encoder is a graph convolution on the edges that pass Jaccard's test, and falls to the same flips."""
        return Jaccard(threshold=self.jaccard)

    def defense_reads_edges(self, is_featureless: bool) -> bool:
        return True

    def frozen_defense(self, task: Task) -> tuple[Task, Callable[[Edges], tuple[Edges, Matrix]]]:
        """The embeddings follow the edges through the trained encoder. The added neighbours stay fixed."""
        (encoder, _), refining, filtering = self._encoded(task), self.defended(task), self._filter(task)
        x = as_matrix(task.features, task.device)

        def defend(edges: Edges) -> tuple[Edges, Matrix]:
            return edges.through(refining), Dense(encoder(x, encoder_graph(edges.through(filtering))))

        return task.through(refining), defend

    def _filter(self, task: Task) -> Defended:
        return Defended() if task.featureless else Jaccard(threshold=self.jaccard).defended(task)

    def _encoded(self, task: Task) -> tuple[Encoder, Tensor]:
        kept = self._filter(task).apply(task.adjacency)
        return trained_encoder(
            task.features, task.adjacency, kept, self.width, self.encoder_epochs, task.seed, task.device
        )

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        return STABLENetwork(self, task.features.shape[1], task.n_classes, random)

    def remarks(self, graph: Graph) -> dict[str, str]:
        return search_remark(graph)

    def cost(self, graph: Graph) -> Cost:
        base, size = super().cost(graph), graph.n_nodes
        step = self.width * (1.5e-8 * size + 2e-10 * (graph.n_feature_entries + 4 * graph.adjacency.nnz))
        seconds = self.encoder_epochs * step + search_seconds(size, self.width)
        need = self.width * (120 * size + 16 * (graph.n_features or size))
        return Cost(base.seconds + seconds, base.bytes + need, "Set a lower width, such as 128.")


def _is_kept(directions: Tensor, cosine: float, added: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    keys = np.minimum(first, second).astype(np.int64) * len(directions) + np.maximum(first, second)
    is_similar = pair_products(directions, first, second) > cosine
    return is_similar & ~np.isin(keys, added)  # an edge that is added anyway counts once
