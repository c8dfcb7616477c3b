"""The strongest edge-free baseline: ridge regression on features that are smoothed over their own neighbour graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from bench.core.graph import Graph
from bench.core.hashing import cached_by_content
from bench.core.matrices import row_indices, unit_rows, with_values
from bench.core.task import Task
from bench.methods.model import Cost, Fit, Model
from bench.methods.params import param
from bench.nn.dense import Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.neighbours import SEARCH_WIDTH, most_similar, search_remark, search_seconds
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.sparse import Sparse

_MIX_SHARES = (0.0, 0.6, 1.0)  # of `max_mix`
_SCALES = torch.logspace(-1.5, 2, 71)  # inverse temperatures
_COLUMNS_AT_ONCE = 128


@cached_by_content(size=8)
def _tf_idf_and_walk(features: sp.csr_array, k: int) -> tuple[sp.csr_array, sp.csr_array]:
    """X₀ and W."""
    values = features.data
    if np.array_equal(values, values.round()):  # other values are weighted already, or are no counts of words
        holders = np.bincount(features.indices, minlength=features.shape[1])
        values = values * (1 + np.log((1 + features.shape[0]) / (1 + holders)))[features.indices]
    rows = unit_rows(with_values(features, values.astype(np.float32)))
    graph = most_similar(rows, k)
    return rows, with_values(graph, graph.data / graph.sum(axis=1)[row_indices(graph)])


def _smoothed(walk: Sparse, columns: Tensor, mixes: Sequence[float]) -> list[Tensor]:
    """For each mix, twice Z ← (1 − mix) X + mix · W Z, and then centred."""
    once = walk @ columns
    twice = walk @ once
    mixed = [columns.lerp(once.lerp(twice, mix), mix) for mix in mixes]
    return [each.sub_(each.mean(0)) for each in mixed]


def _ridge(rows: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """The [d, classes] coefficients, from the smaller of the two systems that give them."""
    is_wide = rows.shape[0] < rows.shape[1]
    system = (rows @ rows.T if is_wide else rows.T @ rows).double()
    system.diagonal().add_(penalty)
    if is_wide:
        return rows.T @ torch.linalg.solve(system, targets.double()).float()
    return torch.linalg.solve(system, (rows.T @ targets).double()).float()


def _lengths_and_rows(
    rows: sp.csr_array, walk: Sparse, mixes: Sequence[float], nodes: np.ndarray
) -> tuple[Tensor, Tensor]:
    """For each mix, the [n, 1] lengths of Z's rows, and its rows of `nodes`. Z is formed a few columns at a time."""
    size, width = rows.shape
    by_column = rows.tocsc() if width > _COLUMNS_AT_ONCE else rows
    squares, kept = torch.zeros(len(mixes), size), torch.empty(len(mixes), len(nodes), width)
    for start in range(0, width, _COLUMNS_AT_ONCE):
        part = slice(start, start + _COLUMNS_AT_ONCE)
        for place, block in enumerate(_smoothed(walk, torch.as_tensor(by_column[:, part].toarray("C")), mixes)):
            squares[place] += block.square().sum(1)
            kept[place, :, part] = block[nodes]
    return squares.sqrt().clamp(min=1e-4)[:, :, None], kept


def _scores(rows: Matrix, walk: Sparse, mix: float, lengths: Tensor, coefficients: Tensor, priors: Tensor) -> Tensor:
    """Z β + ȳ / 2. Smoothing X β instead of X gives the same, on far fewer columns."""
    return _smoothed(walk, rows @ coefficients, [mix])[0] / lengths + priors / 2


class _Solution(NamedTuple):
    """The regression at one mix."""

    mix: float
    lengths: Tensor
    coefficients: Tensor
    priors: Tensor  # ȳ
    scores: Tensor


@cached_by_content(size=8)
def _solutions(
    features: sp.csr_array, train: np.ndarray, one_hot: np.ndarray, k: int, mixes: Sequence[float], penalty: float
) -> list[_Solution]:
    rows, graph = _tf_idf_and_walk(features, k)
    walk, priors, solutions = Sparse.of(graph), torch.as_tensor(one_hot.mean(axis=0)), []
    all_lengths, train_rows = _lengths_and_rows(rows, walk, mixes, train)
    matrix = as_matrix(rows)
    for mix, lengths, known in zip(mixes, all_lengths, train_rows, strict=True):
        coefficients = _ridge(known / lengths[train], torch.as_tensor(one_hot) - priors, penalty)
        scores = _scores(matrix, walk, mix, lengths, coefficients, priors)
        solutions.append(_Solution(mix, lengths, coefficients, priors, scores))
    return solutions


class RidgeNetwork(Network):
    """(Z β + ȳ / 2) / temperature. It runs on the CPU, and ignores the edges."""

    def __init__(self, features: sp.csr_array, k: int, solution: _Solution, scale: Tensor) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(solution.coefficients.clone())
        self.priors = nn.Parameter(solution.priors.clone())
        self.inverse_temperature = nn.Parameter(scale.clone())
        self.k, self.mix = k, solution.mix
        self._features, self._lengths = features, solution.lengths  # the lengths take most of a fit to compute

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        features = x.to_scipy().astype(self._features.dtype, copy=False)
        rows, graph = _tf_idf_and_walk(features, self.k)
        walk, lengths = Sparse.of(graph), self._lengths
        if features.shape != self._features.shape or (features != self._features).nnz:
            [lengths], _ = _lengths_and_rows(rows, walk, [self.mix], np.empty(0, int))
        scores = _scores(as_matrix(rows), walk, self.mix, lengths, self.coefficients, self.priors)
        return rows_of(scores * self.inverse_temperature, nodes)


def _validation_losses(scores: Tensor, task: Task) -> Tensor:
    """The cross-entropy of the validation nodes at each temperature."""
    scaled = scores[task.val, :, None].double() * _SCALES
    return -scaled.log_softmax(1)[np.arange(len(task.val)), task.labels[task.val]].mean(0)


@dataclass(frozen=True)
class FeatureRidge(Model):
    """The parameters and the logits of every model that starts from this regression."""

    k: int = param(40, choices=(10, 20, 40, 80), at_least=1, help="neighbours of each node")
    max_mix: float = param(0.8, low=0.5, high=0.95, at_least=0, at_most=1, help="the most that validation may choose")
    penalty: float = param(3.0, low=0.3, high=30.0, log=True, above=0, symbol="λ", help="of the ridge")

    def fitted_ridge(self, task: Task) -> tuple[RidgeNetwork, Tensor]:
        """The regression with the mix and the temperature of best validation likelihood, and its logits."""
        task.require_features()
        one_hot = np.eye(task.n_classes, dtype=np.float32)[task.labels[task.train]]
        mixes = [share * self.max_mix for share in _MIX_SHARES]
        solutions = _solutions(task.features, task.train, one_hot, self.k, mixes, self.penalty)
        best = min(solutions, key=lambda solution: _validation_losses(solution.scores, task).min().item())
        scale = _SCALES[_validation_losses(best.scores, task).argmin()]
        return RidgeNetwork(task.features, self.k, best, scale).eval(), best.scores * scale

    def remarks(self, graph: Graph) -> dict[str, str]:
        return search_remark(graph)

    def cost(self, graph: Graph) -> Cost:
        size, width = graph.n_nodes, graph.n_features
        seconds = search_seconds(size, min(width, SEARCH_WIDTH)) + size * width * (2e-8 + 3e-10 * self.k)
        return Cost(0.05 + seconds, 60 * graph.n_feature_entries + size * (5000 + 80 * self.k + 4 * width))


@dataclass(frozen=True)
class FeatureKernel(FeatureRidge):
    """Ridge regression on smoothed features, in closed form. It uses no edges.

    X₀ [n, d] is the tf-idf of the features, with unit rows. W is its cosine graph of k neighbours, symmetrised,
    with rows that sum to 1. Twice, Z ← (1 − mix) X₀ + mix · W Z; then Z is centred and its rows made unit. With
    Y the one-hot training labels and ȳ their mean, the [n, classes] logits are

        (Z β + ȳ / 2) / temperature, where β minimises ‖Z_train β − (Y − ȳ)‖² + λ ‖β‖²

    The temperature and the mix, from 0 to `max_mix`, are those of the best validation likelihood.

    Example: `bench.fit("feature-kernel", graph).scores`
    """

    version = 1
    uses_edges: ClassVar[bool] = False

    def fit(self, task: Task) -> Fit:
        network, logits = self.fitted_ridge(task)
        return Fit(logits.numpy(), module=network)
