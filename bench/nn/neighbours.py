"""Neighbour searches in row blocks: quadratic in time, linear in memory, and approximate on large graphs."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import pad

from bench.core.graph import Graph
from bench.core.hashing import cached_by_content
from bench.core.matrices import canonical, row_products, undirected
from bench.nn.approximate import approximate_neighbours
from bench.nn.dense import Dense, as_matrix
from bench.nn.sparse import Pattern

_BLOCK_ENTRIES = 2_000_000
SEARCH_WIDTH = 256  # to which wider rows are projected for an approximate search
MAX_PAIRS = 20_000_000  # about 4 GB in a fit
EXACT_NODES = 20_000


def search_remark(graph: Graph) -> dict[str, str]:
    text = f"finds neighbours approximately (Faiss, with a fixed seed), as the graph has over {EXACT_NODES:,} nodes"
    return {"approximate neighbours": text} if graph.n_nodes > EXACT_NODES else {}


def search_seconds(size: int, width: int) -> float:
    return 2.5e-11 * size**2 * (width + 30) if size <= EXACT_NODES else 1.2e-9 * size**1.5 * (width + 30)


def _closeness(points: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Some rows, and their block of (‖z_i‖² − ‖z_i − z_j‖²) / 2; a node is infinitely far from itself.

    Each overwrites the last: fresh blocks between small results fragment the heap until it grows as n².
    """
    left, right = pad(points, (0, 1), value=1), torch.column_stack([points, points.square().sum(1) / -2])
    step = max(1, _BLOCK_ENTRIES // len(points))
    buffer = points.new_empty(min(step, len(points)), len(points))
    for start in range(0, len(points), step):
        rows = left[start : start + step]
        block = torch.mm(rows, right.T, out=buffer[: len(rows)])
        block.diagonal(start).fill_(-torch.inf)
        yield slice(start, start + step), block


def _largest(block: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`block.topk(k)`, a few times faster: the k largest lie in the k groups of columns with the largest peaks."""
    height, width = block.shape
    depth = math.isqrt(width // k)
    groups = width // depth
    peaks = block[:, : depth * groups].unflatten(1, (depth, groups)).amax(1).topk(k, sorted=False).indices
    members = (peaks[:, None] + groups * torch.arange(depth, device=block.device)[:, None]).flatten(1)
    rest = torch.arange(depth * groups, width, device=block.device).expand(height, -1)
    columns = torch.cat([members, rest], dim=1)
    values, places = block.gather(1, columns).topk(k, sorted=False)
    return values, columns.gather(1, places)


def nearest(points: Tensor, k: int) -> tuple[sp.csr_array, np.ndarray]:
    """The symmetrised k-nearest-neighbour graph, and the distances to those neighbours."""
    size, k = len(points), min(k, len(points) - 1)
    if size > EXACT_NODES:
        squares, neighbours = approximate_neighbours(points.cpu().numpy(), k)
    else:
        closeness, columns = map(torch.cat, zip(*(_largest(block, k) for _, block in _closeness(points)), strict=True))
        squares, neighbours = (points.square().sum(1)[:, None] - 2 * closeness).cpu().numpy(), columns.cpu().numpy()
    found = neighbours >= 0
    return undirected(found.nonzero()[0], neighbours[found], size), np.sqrt(squares[found].clip(0))


def most_similar(rows: sp.csr_array, k: int) -> sp.csr_array:
    """The symmetrised graph of each row's k largest positive products with other rows, weighted by them."""
    size, k = rows.shape[0], min(k, rows.shape[0] - 1)
    products, neighbours = (_similar_approximately if size > EXACT_NODES else _similar_exactly)(rows, k)
    found = (neighbours >= 0) & (products > 0)
    graph = sp.csr_array((products[found], (found.nonzero()[0], neighbours[found])), (size, size))
    return canonical(graph.maximum(graph.T))


def _similar_exactly(rows: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    size, matrix, step = rows.shape[0], as_matrix(rows), max(1, _BLOCK_ENTRIES // max(rows.shape))
    products, neighbours = np.empty((size, k), rows.dtype), np.empty((size, k), np.int64)
    for start in range(0, size, step):
        part = slice(start, start + step)
        if isinstance(matrix, Dense):
            block = matrix.values[part] @ matrix.values.T
        else:
            block = (matrix @ torch.as_tensor(rows[part].T.toarray())).T.contiguous()
        block.diagonal(start).fill_(-torch.inf)
        products[part], neighbours[part] = _largest(block, k)
    return products, neighbours


def _similar_approximately(rows: sp.csr_array, k: int) -> tuple[np.ndarray, np.ndarray]:
    size, width = rows.shape
    if width <= SEARCH_WIDTH:
        return approximate_neighbours(rows.toarray(), k, by_product=True)
    # The projection only draws up a longer list, on which the rows themselves are compared.
    points = as_matrix(rows) @ principal_axes(rows, SEARCH_WIDTH)
    _, listed = approximate_neighbours(points.numpy(), 3 * k, by_product=True)
    products = row_products(rows, np.arange(size).repeat(3 * k), listed.ravel()).reshape(size, -1) * (listed >= 0)
    best = np.argsort(-products, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(products, best, 1), np.take_along_axis(listed, best, 1)


def pair_products(points: Tensor, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """⟨points[first[k]], points[second[k]]⟩ for each k, with no copy of a row."""
    order, size = np.argsort(first, kind="stable"), len(points)
    pairs = sp.csr_array((order, second[order], first[order].searchsorted(np.arange(size + 1))), (size, size))
    products = np.empty(len(order), np.float32)
    products[order] = Pattern(pairs).sample(points, points).numpy()
    return products


def within(points: Tensor, radius: float) -> sp.csr_array:
    """The graph of all pairs at most `radius` apart."""
    found, count, least = [], 0, (points.square().sum(1)[:, None] - radius**2) / 2
    for rows, block in _closeness(points):
        pairs = block.ge_(least[rows]).triu_(rows.start + 1).nonzero().cpu().numpy() + np.array([rows.start, 0])
        found.append(pairs)
        if (count := count + len(pairs)) > MAX_PAIRS:
            raise MemoryError(f"Over {MAX_PAIRS:,} pairs are kept. Use prune=knn, or raise epsilon.")
    first, second = np.concatenate(found).T
    return undirected(first, second, len(points))


@cached_by_content(size=24)
def principal_axes(rows: sp.csr_array, rank: int) -> Tensor:
    """The top right singular vectors, [d, rank], by randomised subspace iteration with a fixed seed."""
    matrix = as_matrix(rows)
    width = min(rank + 32, *rows.shape)
    basis = torch.randn(rows.shape[1], width, generator=torch.Generator().manual_seed(0), dtype=matrix.values.dtype)
    for _ in range(6):
        basis = torch.linalg.qr(matrix.T @ (matrix @ basis)).Q.contiguous()
    projected = (matrix @ basis).double()
    rotation = torch.linalg.eigh(projected.T @ projected).eigenvectors.flip(1)[:, :rank]
    return basis @ rotation.to(basis.dtype)
