"""The best approximation of a symmetric matrix at a low rank, in factors: no n × n array exists."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from bench.core.hashing import cached_by_content
from bench.nn.sparse import Sparse


def eigenpairs(matrix: Sparse, rank: int) -> tuple[Tensor, Tensor]:
    """The [rank] eigenvalues of the largest size and their [n, rank] vectors, without a gradient."""
    entries = matrix.to_scipy().copy()
    entries.eliminate_zeros()
    values, vectors = _eigenpairs(entries, min(rank, entries.shape[0] - 1))
    return matrix.values.new_tensor(values), matrix.values.new_tensor(vectors)


@cached_by_content(size=4)
def _eigenpairs(matrix: sp.csr_array, rank: int) -> tuple[np.ndarray, np.ndarray]:
    if not matrix.nnz:
        return np.zeros(rank), np.eye(matrix.shape[0], rank)
    return eigsh(matrix.astype(np.float64), rank, v0=np.random.default_rng(0).random(matrix.shape[0]), tol=1e-7)


def low_rank(matrix: Sparse, rank: int) -> tuple[Tensor, Tensor]:
    """L and R, of n rows, whose product L Rᵀ is the approximation of the matrix M.

    With P the projection onto the leading eigenvectors U, that is P M + M P − P M P. The gradient holds U fixed in this
    form, which is exact if the other eigenvalues are small (Mujkanovic et al., NeurIPS 2022).
    """
    values, vectors = eigenpairs(matrix, rank)
    if not matrix.values.requires_grad:
        return vectors * values, vectors
    images = matrix @ vectors
    return torch.cat([vectors, images - vectors @ (vectors.T @ images)], 1), torch.cat([images, vectors], 1)
