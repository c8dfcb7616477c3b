"""Two layers reach two hops, so a step needs only the rows that the labelled nodes can see."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.data.matrices import with_values
from bench.sparse import Pattern, Sparse


@dataclass(frozen=True)
class Block:
    """Some rows and columns of a square pattern."""

    rows: np.ndarray
    columns: np.ndarray
    pattern: Pattern
    entries: Tensor  # where its entries stand in the whole

    @staticmethod
    def of(whole: sp.csr_array, rows: np.ndarray, device: str, columns: np.ndarray | None = None) -> "Block":
        """The block of `rows` and of `columns`, which must hold, and default to, all that they point at."""
        part = with_values(whole, np.arange(whole.nnz, dtype=np.int32))[rows]
        columns = reach(whole, rows) if columns is None else columns
        position = np.zeros(whole.shape[1], np.int32)
        position[columns] = np.arange(len(columns))
        cut = sp.csr_array((part.data, position[part.indices], part.indptr), (len(rows), len(columns)))
        return Block(rows, columns, Pattern(cut, device), torch.as_tensor(part.data, device=device))

    def cut(self, values: Tensor) -> Sparse:
        """This block of the matrix that has `values` on the whole pattern."""
        return Sparse(self.pattern, values.index_select(0, self.entries))


def reach(whole: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    """The sorted columns that these rows point at."""
    return np.flatnonzero(np.bincount(whole[rows].indices, minlength=whole.shape[1]))
