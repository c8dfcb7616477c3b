"""GCN-Jaccard (Wu et al., IJCAI 2019) on this project's GCN."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from bench.core.defended import Defended
from bench.core.graph import Graph
from bench.core.matrices import is_binary, row_products, unit_rows
from bench.core.task import Task
from bench.methods.model import Fit
from bench.methods.neural import fit_defended
from bench.methods.params import param
from bench.models.gcn import GCN


def cosine_remark(graph: Graph) -> dict[str, str]:
    if graph.features is None or is_binary(graph.features):
        return {}
    return {"cosine similarity": "compares nodes by the cosine of their features, since these are not binary"}


@dataclass(frozen=True)
class Jaccard(GCN):
    """GCN on the edges whose endpoints share enough features."""

    version = 1

    threshold: float = param(
        0.01, low=0.0, high=0.1, at_least=0, at_most=1, help="least similarity: Jaccard's, or the cosine if not binary"
    )

    @property
    def can_be_inductive(self) -> bool:
        return type(self).fit is Jaccard.fit

    def fit(self, task: Task) -> Fit:
        return fit_defended(super().fit, task, self.defended(task))

    def defended(self, task: Task) -> Defended:
        task.require_features()
        if is_binary(task.seen_in_training()[0].features):  # Jaccard's similarity asks only which are not zero
            return Defended(partial(_jaccard_reaches, self.threshold, task.features))
        return Defended(partial(_cosine_reaches, self.threshold, unit_rows(task.features)))

    def remarks(self, graph: Graph) -> dict[str, str]:
        return cosine_remark(graph)


def _jaccard_reaches(threshold: float, features: sp.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared, counts = row_products(features, first, second), np.diff(features.indptr)
    return shared / np.maximum(counts[first] + counts[second] - shared, 1) >= threshold


def _cosine_reaches(threshold: float, unit: sp.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return row_products(unit, first, second) >= threshold
