"""The few operations on SciPy matrices that every layer needs."""

from typing import Any

import numpy as np
import scipy.sparse as sp

_ENTRIES_AT_ONCE = 4_000_000


def canonical(matrix: Any) -> sp.csr_array:
    """A float32 CSR copy with sorted indices and no stored zeros, so that equal content hashes equally."""
    result = sp.csr_array(matrix, dtype=np.float32, copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def is_dense(matrix: sp.csr_array) -> bool:
    """Whether a dense array would take little more memory, and so be the faster choice."""
    return 3 * matrix.nnz >= matrix.shape[0] * matrix.shape[1]


def is_binary(matrix: sp.csr_array) -> bool:
    return bool((matrix.data == 1).all())


def column_sizes(matrix: sp.csr_array) -> np.ndarray:
    """[columns]: the root mean square of each column's non-zero entries; 0 if it has none."""
    squares = np.bincount(matrix.indices, np.square(matrix.data, dtype=np.float64), matrix.shape[1])
    return np.sqrt(squares / np.bincount(matrix.indices, minlength=matrix.shape[1]).clip(min=1))


def divide_columns(matrix: sp.csr_array, divisors: np.ndarray) -> sp.csr_array:
    return with_values(matrix, (matrix.data / divisors[matrix.indices]).astype(np.float32))


def identity(size: int) -> sp.csr_array:
    return sp.eye_array(size, dtype=np.float32, format="csr")


def row_indices(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored value."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_values(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The same sparsity pattern with other values."""
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def undirected(first: np.ndarray, second: np.ndarray, size: int) -> sp.csr_array:
    """The symmetric 0/1 matrix of these pairs, without self-loops."""
    distinct = first != second
    ends = np.stack([first[distinct], second[distinct]]).astype(np.int32)
    both_ways = np.concatenate([ends, ends[::-1]], axis=1)
    matrix = sp.csr_array((np.ones(both_ways.shape[1], np.float32), tuple(both_ways)), (size, size))
    matrix.data[:] = 1
    return matrix


def pairs_of(matrix: sp.csr_array) -> np.ndarray:
    """The [pairs, 2] positions above the diagonal."""
    rows = row_indices(matrix)
    return np.column_stack([rows, matrix.indices])[rows < matrix.indices]


def unit_rows(matrix: sp.csr_array) -> sp.csr_array:
    """Rows scaled to length one; empty rows stay empty."""
    lengths = np.sqrt(with_values(matrix, np.square(matrix.data, dtype=np.float64)).sum(axis=1))
    return with_values(matrix, (matrix.data / lengths.repeat(np.diff(matrix.indptr))).astype(matrix.dtype))


def row_products(matrix: sp.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """⟨row first[k], row second[k]⟩ for each k, in bounded memory."""
    step = max(1, _ENTRIES_AT_ONCE * matrix.shape[0] // max(1, matrix.nnz))
    products = np.zeros(len(first), matrix.dtype)
    rows = matrix.toarray() if is_dense(matrix) else matrix
    for start in range(0, len(first), step):
        block = slice(start, start + step)
        left, right = rows[first[block]], rows[second[block]]
        products[block] = (left * right).sum(axis=1) if sp.issparse(rows) else np.vecdot(left, right)
    return products


def normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """D^-½ (A + I) D^-½, with D the degrees of A + I."""
    looped = adjacency + identity(adjacency.shape[0])
    scale = looped.sum(axis=1) ** -0.5
    return with_values(looped, looped.data * scale[row_indices(looped)] * scale[looped.indices])
