"""Weighted edges as a network takes them. Every form is differentiable in the weights."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from torch.nn.functional import pad

from bench.core.defended import Defended
from bench.core.matrices import normalised, row_indices, with_values
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Pattern, Sparse


@dataclass(frozen=True, eq=False)
class Edges:
    """A symmetric adjacency. A stored weight of 0 is no edge, but has a gradient."""

    adjacency: Sparse

    @classmethod
    def of(cls, matrix: sp.csr_array, device: str = "cpu") -> Self:
        return cls(Sparse.of(matrix, device))

    @property
    def weights(self) -> torch.Tensor:
        return self.adjacency.values

    def reweighted(self, weights: torch.Tensor) -> Self:
        return dataclasses.replace(self, adjacency=Sparse(self.adjacency.pattern, weights))

    def without_zeros(self) -> "Edges":
        """The same graph without its gradient and its edges of weight 0, which is cheaper."""
        matrix = self.adjacency.to_scipy().copy()
        matrix.eliminate_zeros()
        return Edges(Sparse.of(matrix, self.adjacency.pattern.device))

    @property
    @once_per_graph
    def degrees(self) -> torch.Tensor:
        """Those of A + I, as [n, 1]."""
        return self.adjacency.row_sums()[:, None] + 1

    @property
    @once_per_graph
    def looped(self) -> Sparse:
        """A + I."""
        return _plus(self.adjacency, sp.eye_array(self.adjacency.pattern.shape[0], format="csr"))

    @property
    @once_per_graph
    def normalised(self) -> Sparse:
        """D^-½ (A + I) D^-½, with D the degrees of A + I."""
        if not self.weights.requires_grad:
            return Sparse.of(normalised(self.adjacency.to_scipy()), self.weights.device)
        return Sparse(self.looped.pattern, normalised_values(self.looped))

    @property
    @once_per_graph
    def normalised_without_loops(self) -> Sparse:
        """D^-½ A D^-½. A degree counts as at least 1, so that an isolated node has a finite gradient."""
        pattern, scale = self.adjacency.pattern, self.adjacency.row_sums().clamp(min=1).rsqrt()
        return Sparse(
            pattern, self.weights * scale.index_select(0, pattern.rows) * scale.index_select(0, pattern.columns)
        )

    def through(self, defended: Defended) -> Self:
        """scale ∘ A + offset."""
        matrix = self.adjacency.to_scipy()
        scale = defended.weights(row_indices(matrix), matrix.indices)
        scaled = Sparse(self.adjacency.pattern, self.weights * self.weights.new_tensor(scale))
        used = scaled if defended.offset is None else _plus(scaled, sp.csr_array(defended.offset))
        return dataclasses.replace(self, adjacency=used)

    def plus(self, other: Sparse) -> "Edges":
        """A + other, differentiable in both."""
        mine = self.adjacency
        union = _plus(mine, other.pattern.filled(np.zeros(len(other.values))))
        keys, wanted = (each.rows.long() * mine.shape[0] + each.columns for each in (union.pattern, other.pattern))
        return Edges(union.with_values(union.values.index_add(0, torch.searchsorted(keys, wanted), other.values)))


def normalised_values(looped: Sparse) -> torch.Tensor:
    pattern, values = looped.pattern, looped.values
    scale = looped.row_sums().rsqrt()
    return values * scale.index_select(0, pattern.rows) * scale.index_select(0, pattern.columns)


def _plus(matrix: Sparse, constant: sp.csr_array) -> Sparse:
    """The sum on the union of both patterns, stored zeros included."""
    # Each entry's code says what it is made of: 2 · (its place in `matrix` + 1) + whether `constant` has it.
    constant = constant.sorted_indices()
    numbered = matrix.pattern.filled(2 * np.arange(1, len(matrix.values) + 1))
    codes = numbered + with_values(constant, np.ones(constant.nnz, np.int64))
    added = np.zeros(codes.nnz)
    added[codes.data & 1 > 0] = constant.data
    places = torch.as_tensor(codes.data >> 1, device=matrix.values.device)
    values = pad(matrix.values, (1, 0)).index_select(0, places) + matrix.values.new_tensor(added)
    return Sparse(Pattern(codes, matrix.pattern.device), values)
