"""This package's sparse products inside a user's module, which gets ordinary tensors and is none the wiser.

A dense product with bag-of-words features is most of a two-layer network's time. And torch's own product with a sparse
adjacency has no second derivative, which poisoning needs.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from bench.nn.dense import Matrix
from bench.nn.sparse import Sparse

_PRODUCTS = {torch.mm, torch.spmm, torch.matmul, torch.sparse.mm, Tensor.mm, Tensor.matmul, Tensor.__matmul__}
_REPLACED = {*_PRODUCTS, functional.linear, functional.dropout}


class Twins(NamedTuple):
    """A tensor, and a matrix with the same entries."""

    tensor: Tensor
    matrix: Matrix
    edits: int  # torch's count of the tensor's changes in place, when the two were equal

    @staticmethod
    def of(tensor: Tensor, matrix: Matrix) -> "Twins":
        return Twins(tensor, matrix, tensor._version)

    def undo_edits(self) -> bool:
        """Whether the tensor had been changed in place. Torch does not count changes through `.data` or NumPy."""
        tensor = self.tensor.data
        given, true = (tensor._values(), self.matrix.values) if tensor.is_sparse else (tensor, self.matrix.to_dense())
        if is_edited := not torch.equal(given, true):
            given.copy_(true.detach())
        return is_edited or self.tensor._version != self.edits


class SparseProducts(TorchFunctionMode):
    """While it is active, a product with one of the tensors uses its sparse twin. Any other use gets the tensor."""

    def __init__(self, twins: Iterable[Twins]) -> None:
        super().__init__()
        self._twins = {id(each.tensor): each for each in twins}

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _REPLACED and args and (twins := self._twins.get(id(args[0]))):
            tensor, matrix, edits = twins
            if isinstance(matrix, Sparse) and tensor._version == edits:
                result = self._on_sparse(func, tensor, matrix, args[1:], kwargs)
                if result is not None:
                    return result
        return func(*args, **kwargs)

    def _on_sparse(self, func: Callable, tensor: Tensor, matrix: Sparse, args: tuple, kwargs: Any) -> Tensor | None:
        """None for the rarer forms of these calls, which are left to torch."""
        if func is functional.dropout:
            if tensor.is_sparse or kwargs["inplace"] or not (kwargs["training"] and kwargs["p"]):
                return None
            dropped = matrix.with_values(functional.dropout(matrix.values, kwargs["p"]))
            twins = Twins.of(dropped.to_dense(), dropped)
            self._twins[id(twins.tensor)] = twins
            return twins.tensor
        if kwargs or not _is_dense_like(args[0], tensor):
            return None
        dense = args[0].T if func is functional.linear else args[0]
        if len(dense) != matrix.shape[1]:
            return None
        bias = args[1] if len(args) > 1 else None
        return matrix @ dense if bias is None else matrix @ dense + bias


def _is_dense_like(other: object, tensor: Tensor) -> bool:
    return isinstance(other, Tensor) and (other.layout, other.ndim, other.dtype) == (torch.strided, 2, tensor.dtype)
