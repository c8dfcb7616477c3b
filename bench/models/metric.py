"""RGSLA's learned metric, the graph that it gives, and the two regularisers on that graph."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.data.matrices import canonical, identity, row_indices, row_products, with_values
from bench.hashing import cached_by_content
from bench.models.base import Task
from bench.models.edges import normalised_values
from bench.models.gcn import Layout
from bench.models.neighbours import nearest, principal_axes
from bench.sparse import Pattern, Sparse

_ROUNDING = 2e-3  # float32 cannot tell a shorter distance between unit rows from zero


def initial_projection(rows: sp.csr_array, rank: int | str) -> Tensor:
    """Mᵀ at the start, [d, p]."""
    if isinstance(rank, str) or rank >= rows.shape[1]:
        return torch.eye(rows.shape[1], dtype=torch.as_tensor(rows.data).dtype)
    return principal_axes(rows, rank).clone()


@cached_by_content(size=64)
def initial_neighbours(rows: sp.csr_array, rank: int | str, k: int) -> tuple[sp.csr_array, float]:
    """The kNN graph of the untrained metric, and τ's unit: the median non-zero distance in it."""
    graph, distances = nearest(Sparse.of(rows) @ initial_projection(rows, rank), k)
    apart = distances[distances > _ROUNDING]
    return graph, float(np.median(apart)) if len(apart) else 1.0


@cached_by_content(size=32)
def _squared_gaps(rows: sp.csr_array, pairs: sp.csr_array) -> np.ndarray:
    lengths = rows.power(2).sum(axis=1)
    first, second = row_indices(pairs), pairs.indices
    return lengths[first] + lengths[second] - 2 * row_products(rows, first, second)


@dataclass(frozen=True)
class Structure:
    """The graph at one value of the metric."""

    kernel: Tensor  # Ã on the pairs
    mixed: Tensor  # Â on the pattern, with zeros on the diagonal
    normalised: Tensor  # D^-½ (Â + I) D^-½ on the pattern


class Support:
    """The one pattern, A ∪ neighbours ∪ I, on which Â lives until the neighbours are refreshed."""

    def __init__(self, task: Task, rows: sp.csr_array, neighbours: sp.csr_array, alpha: float) -> None:
        pairs = sp.triu(neighbours, format="csr")
        # Each entry's code says what it is made of: 4 · (its pair's number + 1) + 2 · observed + diagonal.
        numbered = with_values(pairs, 4 * np.arange(1, pairs.nnz + 1) * (alpha > 0))
        observed = with_values(task.adjacency, np.full(task.adjacency.nnz, 2))
        self._codes = numbered + numbered.T + observed + identity(task.n_nodes).astype(np.int64)
        codes = self._codes.data
        base = np.zeros(len(codes), rows.dtype)
        base[codes & 2 > 0] = (1 - alpha) * task.adjacency.data.astype(rows.dtype)

        self.layout = Layout(task, Pattern(self._codes, task.device), Sparse.of(task.features, task.device))
        self._alpha = alpha
        self._pairs = Pattern(pairs, task.device)
        self._slots, self._base, self._loops, self._gaps = (
            torch.as_tensor(array, device=task.device)
            for array in (codes >> 2, base, (codes & 1).astype(rows.dtype), _squared_gaps(rows, pairs))
        )

    def structure(self, points: Tensor, width: float) -> Structure:
        """Ã_ij = exp(−‖z_i − z_j‖² / 2 width²) and Â = (1 − α) A + α Ã, from the [n, p] points z."""
        pairs, whole = self._pairs, self.layout.whole
        lengths = torch.linalg.vector_norm(points, dim=1).square()
        squared = lengths.index_select(0, pairs.rows) + lengths.index_select(0, pairs.columns)
        squared = (squared - 2 * pairs.sample(points, points)).clamp(min=0)
        # Subnormal floats would slow every later product a hundredfold.
        kernel = (squared / (-2 * width**2)).clamp(min=-40).exp()
        mixed = self._base + self._alpha * torch.nn.functional.pad(kernel, (1, 0)).index_select(0, self._slots)
        return Structure(kernel, mixed, normalised_values(Sparse(whole, mixed + self._loops)))

    def smoothness(self, structure: Structure) -> Tensor:
        """tr(Xᵀ (D̃ − Ã) X) / n, which is Σ_{i<j} Ã_ij ‖x_i − x_j‖² / n."""
        return structure.kernel @ self._gaps / self._codes.shape[0]

    def adjacency(self, structure: Structure) -> sp.csr_array:
        return canonical(with_values(self._codes, structure.mixed.detach().cpu().numpy()))


class Alignment:
    """‖ÂX‖₂ / √n by power iteration, warm-started from the last call."""

    def __init__(self, rows: Sparse) -> None:
        self._rows = rows
        start = np.random.default_rng(0).uniform(0.5, 1, (rows.pattern.shape[1], 1))
        self._direction = torch.as_tensor(start).to(rows.values)
        self._iterations = 20

    def __call__(self, mixed: Sparse) -> Tensor:
        with torch.no_grad():
            for _ in range(self._iterations):
                image = self._rows.T @ (mixed @ (mixed @ (self._rows @ self._direction)))
                if length := image.double().norm().item():
                    self._direction = image / length
        self._iterations = 2
        return (mixed @ (self._rows @ self._direction)).norm() / mixed.pattern.shape[0] ** 0.5
