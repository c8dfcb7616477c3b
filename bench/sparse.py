"""Sparse products that are differentiable in both operands and never form a dense matrix."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import pad

_LANES = 8  # the sampled product is ten times slower on widths that do not fill a vector register


class Pattern:
    """Where a CSR matrix has entries. Its transpose is built once, on first use."""

    def __init__(self, matrix: sp.csr_array, device: torch.device | str = "cpu") -> None:
        self.shape: tuple[int, int] = matrix.shape
        self.device = device
        self._indptr, self._indices = matrix.indptr, matrix.indices
        self.indptr = torch.as_tensor(matrix.indptr, dtype=torch.int32, device=device)
        self.columns = torch.as_tensor(matrix.indices, dtype=torch.int32, device=device)

    @cached_property
    def rows(self) -> Tensor:
        rows = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self._indptr))
        return torch.as_tensor(rows, device=self.device)

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and where each of its entries stands in this one."""
        order = np.arange(len(self._indices), dtype=np.int32)
        flipped = sp.csr_array((order, self._indices, self._indptr), self.shape).T.tocsr()
        return Pattern(flipped, self.device), torch.as_tensor(flipped.data, device=self.device)

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of `left @ right.T` on this pattern: [rows, k], [columns, k] → [entries]."""
        return _SampledProduct.apply(self, left, right)


@dataclass(frozen=True, eq=False)
class Sparse:
    """A CSR matrix whose values may carry gradients."""

    pattern: Pattern
    values: Tensor

    @staticmethod
    def of(matrix: sp.csr_array, device: torch.device | str = "cpu") -> "Sparse":
        return Sparse(Pattern(matrix, device), torch.as_tensor(matrix.data, device=device))

    @cached_property
    def T(self) -> "Sparse":
        pattern, order = self.pattern.transposed
        return Sparse(pattern, self.values.index_select(0, order))

    def __matmul__(self, dense: Tensor) -> Tensor:
        if torch.is_grad_enabled() and (dense.requires_grad or self.values.requires_grad):
            return _Product.apply(self, self.values, dense)
        return _multiply(self, dense)


def _multiply(matrix: Sparse, dense: Tensor) -> Tensor:
    # A weighted bag of embeddings is a CSR product, and up to three times faster than torch.sparse.mm.
    pattern, sum_mode = matrix.pattern, 0
    table, weights = dense.detach().contiguous(), matrix.values.detach()
    return torch.embedding_bag(table, pattern.columns, pattern.indptr, False, sum_mode, False, weights, True)[0]


def _sample(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    if spare := -left.shape[1] % _LANES:
        left, right = pad(left, (0, spare)), pad(right, (0, spare))
    zeros = left.new_zeros(len(pattern.columns))
    with warnings.catch_warnings(action="ignore"):  # "Sparse CSR tensor support is in beta state"
        mask = torch.sparse_csr_tensor(pattern.indptr, pattern.columns, zeros, pattern.shape, check_invariants=False)
    return torch.sparse.sampled_addmm(mask, left.contiguous(), right.contiguous().T, beta=0).values()


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, values: Tensor, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(dense)
        return _multiply(matrix, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        _, to_values, to_dense = ctx.needs_input_grad
        return (
            None,
            _sample(ctx.matrix.pattern, grad, ctx.saved_tensors[0]) if to_values else None,
            _multiply(ctx.matrix.T, grad) if to_dense else None,
        )


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _sample(pattern, left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        left, right = ctx.saved_tensors
        matrix = Sparse(ctx.pattern, grad.contiguous())
        return None, _multiply(matrix, right), _multiply(matrix.T, left)
