"""The gradient of a function of the edges to the weights of many pairs, edges or not.

A pair (i, j) with i < j is known by its key, i · n + j.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.core.defended import Defended
from bench.core.matrices import normalised, row_indices, with_values
from bench.nn.edges import Edges
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Block, Pattern, Sparse

Objective = Callable[[Edges], Tensor]
_FACTOR_ENTRIES = 4_000_000  # held before they are multiplied out
_ROWS_IN_CACHE = 64  # a whole transpose would wait for memory at every entry


def symmetric(keys: np.ndarray, values: np.ndarray, size: int) -> sp.csr_array:
    """The matrix with each pair's value in both directions, zeros included. The keys must ascend."""
    first, second = np.divmod(keys, size)
    ends = (np.concatenate([second, first]), np.concatenate([first, second]))
    return sp.csr_array((np.concatenate([values, values]), ends), (size, size))


def by_weights(
    objective: Objective, keys: np.ndarray, weights: np.ndarray, size: int, device: str = "cpu"
) -> np.ndarray:
    """For any model: every pair is given to it as an edge, most of them of weight 0."""
    places = Sparse.of(symmetric(keys, np.arange(len(keys)), size), device)
    leaf = torch.tensor(weights, device=device, requires_grad=True)
    loss = objective(Edges(Sparse(places.pattern, leaf.index_select(0, places.values))))
    if not loss.requires_grad:
        return np.zeros_like(weights)
    return torch.autograd.grad(loss, leaf, materialize_grads=True)[0].cpu().numpy()


def by_factors(
    objective: Objective, graph: sp.csr_array, defended: Defended, keys: np.ndarray, device: str = "cpu"
) -> np.ndarray:
    """The same for a model that only propagates, whose products then run on the real edges alone."""
    size = graph.shape[0]
    tape = _Tape(symmetric(keys, np.ones(len(keys), graph.dtype), size), device)
    tape.run(objective, graph)
    first, second = np.divmod(keys, size)
    total = tape.pattern.filled(tape.total.cpu().numpy())
    grad_normalised = total[first, second] + total[second, first]
    scale, shift = tape.chain(total)
    return (grad_normalised * scale[first] * scale[second] + shift[first] + shift[second]) * defended.weights(
        first, second
    )


def for_all_pairs(objective: Objective, graph: sp.csr_array, device: str = "cpu") -> np.ndarray:
    """`by_factors` as an [n, n] array, still to be multiplied by the defense's scale. For small graphs."""
    tape = _Tape(None, device)
    tape.run(objective, graph)
    total = tape.total.cpu().numpy()
    scale, shift = tape.chain(total)
    for start in range(0, len(total), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        # G + Gᵀ in place. The columns before `start` were filled from the earlier rows.
        total[rows, start:] += total[start:, rows].copy().T
        total[start:, rows] = total[rows, start:].T.copy()
        block = total[rows]
        block *= scale
        block *= scale[rows, None]
        block += shift
        block += shift[rows, None]
    return total


class _Tape:
    """The gradient G to the normalised adjacency N, summed over all products with it.

    That of one product N · H is (the gradient to its result) · Hᵀ. The two factors of many products are set
    side by side and multiplied at once, which is far faster than one at a time.
    """

    def __init__(self, wanted: sp.csr_array | None, device: str) -> None:
        self.device = device
        self._wanted = wanted  # None for all pairs
        self._factors: dict[bytes, list[tuple[Tensor, Tensor]]] = defaultdict(list)  # by the rows of N
        self._held = 0

    def run(self, objective: Objective, graph: sp.csr_array) -> None:
        adjacency = Sparse.of(graph, self.device)
        leaf = adjacency.values.requires_grad_()
        torch.autograd.grad(objective(_TapedEdges(adjacency, self)), leaf, allow_unused=True)
        self._multiply_out()

    def watch(self, adjacency: sp.csr_array) -> sp.csr_array:
        """N, for the graph that the model really propagates on."""
        if not hasattr(self, "total"):
            self._normalised, self._degrees = normalised(adjacency), adjacency.sum(axis=1) + 1
            dtype = torch.from_numpy(adjacency.data).dtype
            if self._wanted is None:
                self.total = torch.zeros(adjacency.shape, dtype=dtype, device=self.device)
            else:
                self.pattern = Pattern(self._wanted + self._normalised, self.device)
                self.total = torch.zeros(len(self.pattern.columns), dtype=dtype, device=self.device)
        return self._normalised

    def record(self, rows: np.ndarray, left: Tensor, right: Tensor) -> None:
        self._factors[rows.tobytes()].append((left.detach(), right.detach()))
        self._held += right.numel()
        if self._held > _FACTOR_ENTRIES:
            self._multiply_out()

    def _multiply_out(self) -> None:
        for packed, factors in self._factors.items():
            rows = np.frombuffer(packed, np.int64).copy()
            left, right = (torch.cat(side, dim=1) for side in zip(*factors, strict=True))
            if self._wanted is not None:
                block = self.pattern.block(rows, np.arange(len(right)))
                self.total.index_add_(0, block.entries, block.pattern.sample(left, right))
            elif np.array_equal(rows, np.arange(len(right))):
                self.total.addmm_(left, right.T)
            else:
                self.total.index_add_(0, torch.as_tensor(rows, device=self.device), left @ right.T)
        self._factors.clear()
        self._held = 0

    def chain(self, total: sp.csr_array | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """s and r, with which the gradient to a pair of the adjacency is (G_ij + G_ji) s_i s_j + r_i + r_j."""
        matrix = self._normalised
        products = with_values(matrix, matrix.data * total[row_indices(matrix), matrix.indices])
        return self._degrees**-0.5, (products.sum(axis=0) + products.sum(axis=1)) / (-2 * self._degrees)


class _TapedPattern(Pattern):
    """Rows of N whose products go on the tape. They reach every node, since any pair may become an edge."""

    def __init__(self, matrix: sp.csr_array, nodes: np.ndarray, tape: _Tape) -> None:
        super().__init__(matrix, tape.device)
        self._nodes, self._tape = nodes.astype(np.int64), tape

    def reach(self, rows: np.ndarray) -> np.ndarray:
        return np.arange(self.shape[1])

    def block(self, rows: np.ndarray, columns: np.ndarray | None = None) -> Block:
        block = super().block(rows, columns)
        matrix = block.pattern.filled(block.entries.cpu().numpy())
        return replace(block, pattern=_TapedPattern(matrix, self._nodes[rows], self._tape))

    def grad_values(self, left: Tensor, right: Tensor) -> None:
        self._tape.record(self._nodes, left, right)


@dataclass(frozen=True, eq=False)
class _TapedEdges(Edges):
    tape: _Tape

    @property
    @once_per_graph
    def normalised(self) -> Sparse:
        matrix = self.tape.watch(self.adjacency.to_scipy())
        values = torch.as_tensor(matrix.data, device=self.tape.device)
        values = values + 0 * self.weights[:1].sum()  # so that autograd visits the products
        return Sparse(_TapedPattern(matrix, np.arange(matrix.shape[0]), self.tape), values)
