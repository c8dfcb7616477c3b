"""What a defense tells an adaptive attacker about itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bench.data.matrices import canonical, row_indices, with_values


@dataclass(frozen=True, eq=False)
class Defended:
    """The graph that a defense really uses, as `scale ∘ A + offset`."""

    # In [0, 1]: one number, or a symmetric function of two arrays of nodes that gives one for each pair.
    scale: float | Callable[[np.ndarray, np.ndarray], np.ndarray] = 1.0
    offset: sp.csr_array | None = None  # [n, n], symmetric
    labels: np.ndarray | None = None  # [n]: the classes it trains on, -1 elsewhere; if not the task's own

    def weights(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        scale = self.scale(first, second) if callable(self.scale) else self.scale
        weights = np.broadcast_to(np.asarray(scale, np.float32), first.shape)
        if not ((weights >= 0) & (weights <= 1)).all():
            raise ValueError("Defended.scale must lie between 0 and 1.")
        return weights

    def apply(self, adjacency: sp.csr_array) -> sp.csr_array:
        scaled = with_values(adjacency, adjacency.data * self.weights(row_indices(adjacency), adjacency.indices))
        return canonical(scaled if self.offset is None else scaled + sp.csr_array(self.offset))
