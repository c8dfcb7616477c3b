"""Flips drawn at random, for the controls. Like Metattack they isolate no node."""

import numpy as np
import scipy.sparse as sp

from bench.data.graph import UNLABELLED
from bench.data.matrices import pairs_of

_TRIES = 10_000


def draw_flips(adjacency: sp.csr_array, labels: np.ndarray | None, budget: int, seed: int) -> np.ndarray:
    """[flips, 2], fewer than `budget` if none is left. With labels, as DICE draws them."""
    rng = np.random.default_rng(seed)
    pairs, degrees = pairs_of(adjacency), np.diff(adjacency.indptr)
    edges = set(map(tuple, pairs.tolist()))
    nodes, internal = np.arange(adjacency.shape[0]), []
    if labels is not None:
        nodes = np.flatnonzero(labels != UNLABELLED)
        first, second = labels[pairs.T]
        internal = rng.permutation(pairs[(first == second) & (first != UNLABELLED)]).tolist()

    flipped: dict[tuple[int, int], None] = {}
    while len(flipped) < budget:
        deleting = rng.random() < 0.5
        for _ in range(_TRIES):
            if deleting and internal:
                i, j = internal.pop()
            else:
                i, j = sorted(rng.choice(nodes, 2).tolist())
                if labels is not None and (labels[i] == labels[j] or (i, j) in edges):
                    continue
            if i != j and (i, j) not in flipped and ((i, j) not in edges or min(degrees[i], degrees[j]) > 1):
                break
        else:
            break
        flipped[i, j] = None
        degrees[[i, j]] += -1 if (i, j) in edges else 1
    return np.array(list(flipped), np.int64).reshape(-1, 2)
