"""Neighbour searches in row blocks: quadratic in time, linear in memory."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.data.matrices import canonical, undirected
from bench.hashing import cached_by_content
from bench.sparse import Pattern, Sparse

_BLOCK_ENTRIES = 2_000_000
MAX_PAIRS = 20_000_000  # about 4 GB in a fit


def _squared_distances(points: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Blocks of ‖z_i − z_j‖² with their first row; a node is infinitely far from itself.

    Each overwrites the last: fresh blocks between small results fragment the heap until it grows as n².
    """
    lengths = points.square().sum(1)
    step = max(1, _BLOCK_ENTRIES // len(points))
    buffer = points.new_empty(min(step, len(points)), len(points))
    for start in range(0, len(points), step):
        rows = points[start : start + step]
        block = torch.addmm(lengths, rows, points.T, alpha=-2, out=buffer[: len(rows)])
        block += lengths[start : start + step, None]
        block.diagonal(start).fill_(torch.inf)
        yield start, block


def nearest(points: Tensor, k: int) -> tuple[sp.csr_array, np.ndarray]:
    """The symmetrised k-nearest-neighbour graph, and the [n, k] distances to those neighbours."""
    k = min(k, len(points) - 1)
    found = [block.topk(k, largest=False, sorted=False) for _, block in _squared_distances(points)]
    neighbours = torch.cat([part.indices for part in found]).cpu().numpy()
    distances = torch.cat([part.values for part in found]).clamp(min=0).sqrt().cpu().numpy()
    return undirected(np.arange(len(points)).repeat(k), neighbours.ravel(), len(points)), distances


def most_similar(rows: sp.csr_array, k: int) -> sp.csr_array:
    """The symmetrised graph of each row's k largest positive products with other rows, weighted by them."""
    size, matrix = rows.shape[0], Sparse.of(rows)
    k, step = min(k, size - 1), max(1, _BLOCK_ENTRIES // max(rows.shape))
    products, neighbours = np.empty((size, k), rows.dtype), np.empty((size, k), np.int64)
    for start in range(0, size, step):
        part = slice(start, start + step)
        block = (matrix @ torch.as_tensor(rows[part].T.toarray())).T.contiguous()
        block.diagonal(start).fill_(-torch.inf)
        products[part], neighbours[part] = block.topk(k, sorted=False)
    graph = sp.csr_array((products.clip(0).ravel(), neighbours.ravel(), k * np.arange(size + 1)), (size, size))
    return canonical(graph.maximum(graph.T))


def pair_products(points: Tensor, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """⟨points[first[k]], points[second[k]]⟩ for each k, with no copy of a row."""
    order, size = np.argsort(first, kind="stable"), len(points)
    pairs = sp.csr_array((order, second[order], first[order].searchsorted(np.arange(size + 1))), (size, size))
    products = np.empty(len(order), np.float32)
    products[order] = Pattern(pairs).sample(points, points).numpy()
    return products


def within(points: Tensor, radius: float) -> sp.csr_array:
    """The graph of all pairs at most `radius` apart."""
    found, count = [], 0
    for start, block in _squared_distances(points):
        pairs = block.le_(radius**2).triu_(start + 1).nonzero().cpu().numpy() + np.array([start, 0])
        found.append(pairs)
        if (count := count + len(pairs)) > MAX_PAIRS:
            raise MemoryError(f"Over {MAX_PAIRS:,} pairs are kept. Use prune=knn, or raise epsilon.")
    first, second = np.concatenate(found).T
    return undirected(first, second, len(points))


@cached_by_content(size=24)
def principal_axes(rows: sp.csr_array, rank: int) -> Tensor:
    """The top right singular vectors, [d, rank], by randomised subspace iteration with a fixed seed."""
    matrix = Sparse.of(rows)
    width = min(rank + 32, *rows.shape)
    basis = torch.randn(rows.shape[1], width, generator=torch.Generator().manual_seed(0), dtype=matrix.values.dtype)
    for _ in range(6):
        basis = torch.linalg.qr(matrix.T @ (matrix @ basis)).Q.contiguous()
    projected = (matrix @ basis).double()
    rotation = torch.linalg.eigh(projected.T @ projected).eigenvectors.flip(1)[:, :rank]
    return basis @ rotation.to(basis.dtype)
