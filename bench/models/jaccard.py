"""GCN-Jaccard (Wu et al., IJCAI 2019) on this project's GCN."""

from dataclasses import dataclass, replace

import numpy as np

from bench.data.defended import Defended
from bench.data.matrices import row_products
from bench.models.base import Fit, Task
from bench.models.gcn import GCN
from bench.models.params import param


@dataclass(frozen=True)
class Jaccard(GCN):
    """GCN on the edges whose endpoints share enough features."""

    threshold: float = param(0.01, low=0.0, high=0.1, at_least=0, at_most=1, help="least Jaccard similarity")

    def fit(self, task: Task) -> Fit:
        kept = self.defended(task).apply(task.adjacency)
        return replace(super().fit(task.with_adjacency(kept)), graph=kept)

    def defended(self, task: Task) -> Defended:
        task.require_features()
        present = (task.features != 0).astype(np.float32)
        counts = np.diff(present.indptr)

        def similar(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            shared = row_products(present, first, second)
            return shared / np.maximum(counts[first] + counts[second] - shared, 1) >= self.threshold

        return Defended(similar)
