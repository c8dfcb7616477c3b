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
from bench.nn.layers import dropout
from bench.nn.reuse import current_step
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
        kwargs, result = kwargs or {}, None
        if func in _REPLACED and args:
            twins = self._twins.get(id(args[0]))
            is_sparse = twins and isinstance(twins.matrix, Sparse) and twins.tensor._version == twins.edits
            if func is functional.dropout:
                result = self._dropout(args[0], twins.matrix if twins and is_sparse else None, **kwargs)
            elif twins and is_sparse and not kwargs:
                result = _product(twins, args[1].t() if func is functional.linear else args[1], *args[2:])
        return func(*args, **kwargs) if result is None else result  # the rarer forms of these calls are left to torch

    def _dropout(self, tensor: Tensor, matrix: Matrix | None, p: float, training: bool, inplace: bool) -> Tensor | None:
        is_plain = (type(tensor), tensor.layout, tensor.dtype) == (Tensor, torch.strided, torch.float32)
        if inplace or not (training and 0 < p < 1 and is_plain):
            return None
        if matrix is None:
            return dropout(tensor, p, training)
        dropped = dropout(matrix, p, training)
        twins = Twins.of(dropped.to_dense(), dropped)
        self._twins[id(twins.tensor)] = twins
        return twins.tensor


def _product(twins: Twins, dense: Any, bias: Tensor | None = None) -> Tensor | None:
    """The validation pass takes the training pass's product, if the weights are still the same."""
    if not _is_dense_like(dense, twins.tensor) or len(dense) != twins.matrix.shape[1]:
        return None
    outputs = step.outputs if (step := current_step()) and step.first_order else {}
    key = (twins.matrix, dense.data_ptr())
    if torch.is_grad_enabled():
        outputs[key] = (dense.detach().clone(), product := twins.matrix @ dense)
    else:
        before, product = outputs.get(key, (None, None))
        product = product if before is not None and torch.equal(before, dense) else twins.matrix @ dense
    return product.clone() if bias is None else product + bias


def _is_dense_like(other: object, tensor: Tensor) -> bool:
    return isinstance(other, Tensor) and (other.layout, other.ndim, other.dtype) == (torch.strided, 2, tensor.dtype)
