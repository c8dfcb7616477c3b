"""The exact meta-gradient for every pair of nodes, as factors that are multiplied out a tile at a time.

With E the [n, m] indicator of the training nodes, U = ∂loss/∂logits, V = X W₁ W₂ and Y = X (∂loss/∂B)ᵀ,
the gradient to N² is G = U Vᵀ + E Yᵀ. That to a symmetric pair of N is S = (G + Gᵀ) N + N (G + Gᵀ), and
that to a pair of the adjacency is S_ij / √(d_i d_j) + r_i + r_j, where r_i = −(S N)_ii / 2 d_i.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from scipy.linalg import get_blas_funcs
from torch import Tensor

from bench.attacks.metattack.surrogate import Surrogate
from bench.core.matrices import normalised, row_indices, with_values
from bench.nn.sparse import Sparse

TILE = 512
CHUNK_ENTRIES = 4_000_000  # of an [n, training nodes] array held at once
PANEL_ENTRIES = 32_000_000  # of the dense factor held at once


@dataclass(frozen=True)
class _Band:
    """The factors of TILE consecutive nodes."""

    start: int
    sparse: Sparse  # [nodes, 2m]: rows of [E | N E] / √d
    dense: Tensor  # [2m, nodes]: rows of [N Y | Y] / √d, transposed


class MetaGradient:
    def __init__(
        self,
        adjacency: sp.csr_array,
        features: Sparse,
        train: np.ndarray,
        labels: np.ndarray,
        weights: tuple[np.ndarray, np.ndarray],
        loss_gradient: Callable[[Tensor], Tensor],
    ) -> None:
        """`labels` are those of `train`; `loss_gradient` maps [n, c] logits to ∂loss/∂logits."""
        size, matrix = adjacency.shape[0], normalised(adjacency)
        degrees = torch.as_tensor(adjacency.sum(axis=1) + 1)
        self._n, self._x, self._scale = Sparse.of(matrix), features, degrees.rsqrt()[:, None]
        self._train_rows = matrix[train]
        self._chunks = _slices(len(train), CHUNK_ENTRIES // size)
        self._kept: dict[tuple[str, int], tuple[Tensor, Tensor]] = {}
        n = self._n

        inputs = torch.cat([features.T @ self._indicator_columns(chunk)[1] for chunk in self._chunks], dim=1)
        surrogate = Surrogate(inputs.numpy(), labels, *weights)
        v = features @ torch.as_tensor(surrogate.weights)
        nv = n @ v
        logits = n @ nv
        u = loss_gradient(logits)
        nu = n @ u
        nnu = n @ nu
        self._grad_inputs = torch.as_tensor(surrogate.reverse((features.T @ nnu).numpy()))

        diagonal = (u * logits + v * nnu + 2 * nu * nv).sum(1)
        diagonal[train] += (inputs * self._grad_inputs).sum(0)
        for chunk in self._chunks:
            (ne, nne), (y, ny) = self._indicator_columns(chunk), self._gradient_columns(chunk)
            diagonal += torch.addcmul(y * nne, ny, ne, value=2).sum(1)
        r = (diagonal / (-2 * degrees))[:, None]
        if not r.isfinite().all():
            raise FloatingPointError("The meta-gradient is not finite.")
        left = torch.cat([u * self._scale, nu * self._scale, r], dim=1)
        right = torch.cat([nv * self._scale, v * self._scale, torch.ones_like(r)], dim=1)
        self._left, self._right = (torch.cat([left, right], dim=1).numpy(), torch.cat([right, left], dim=1).numpy())

        indicator = sp.csr_array(
            (np.ones(len(train), matrix.dtype), train, np.arange(len(train) + 1)), (len(train), size)
        )
        factor = sp.vstack([indicator, self._train_rows], format="csr").T.tocsr()
        self._factor = with_values(factor, factor.data * self._scale.numpy()[row_indices(factor), 0])

    def tiles(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """(first row, first column, gradient) of each tile on or above the diagonal."""
        size, width = self._factor.shape
        panels = _slices(size, max(1, PANEL_ENTRIES // (width * TILE)) * TILE)
        for place, panel in enumerate(panels):
            row_bands = self._bands(panel)
            for other in panels[place:]:
                column_bands = row_bands if other is panel else self._bands(other)
                for rows in row_bands:
                    for columns in column_bands:
                        if columns.start >= rows.start:
                            yield rows.start, columns.start, self._tile(rows, columns)

    def _tile(self, rows: _Band, columns: _Band) -> np.ndarray:
        left, right = self._left[rows.start :][:TILE], self._right[columns.start :][:TILE]
        # A contiguous copy is transposed in blocks, several times faster than a strided sum.
        tile = (mirrored := columns.sparse @ rows.dense).T.clone(memory_format=torch.contiguous_format)
        tile += mirrored if rows is columns else rows.sparse @ columns.dense
        gemm = get_blas_funcs("gemm", [left])  # adds left · rightᵀ in place
        return gemm(1, right.T, left.T, 1, tile.numpy().T, trans_a=True, overwrite_c=True).T

    def _bands(self, panel: slice) -> list[_Band]:
        m = self._train_rows.shape[0]
        parts = [slice(start, min(start + TILE, panel.stop)) for start in range(panel.start, panel.stop, TILE)]
        bands = [
            _Band(p.start, Sparse.of(self._factor[p]), self._scale.new_empty(2 * m, p.stop - p.start)) for p in parts
        ]
        for chunk in self._chunks:
            y, ny = self._gradient_columns(chunk)
            for band, part in zip(bands, parts, strict=True):
                band.dense[:m][chunk] = (ny[part] * self._scale[part]).T
                band.dense[m:][chunk] = (y[part] * self._scale[part]).T
        return bands

    def _indicator_columns(self, chunk: slice) -> tuple[Tensor, Tensor]:
        """These columns of N E and N² E."""
        return self._with_propagated("E", chunk, lambda: torch.as_tensor(self._train_rows[chunk].T.toarray(order="C")))

    def _gradient_columns(self, chunk: slice) -> tuple[Tensor, Tensor]:
        """These columns of Y and N Y."""
        return self._with_propagated("Y", chunk, lambda: self._x @ self._grad_inputs[:, chunk])

    def _with_propagated(self, name: str, chunk: slice, make: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        # Only the first chunk is kept: on most graphs it is the only one, and memory stays linear on the rest.
        if (key := (name, chunk.start)) in self._kept:
            return self._kept[key]
        columns = make()
        result = columns, self._n @ columns
        if chunk.start == 0:
            self._kept[key] = result
        return result


def _slices(size: int, step: int) -> list[slice]:
    step = max(1, step)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
