"""Nettack (Zügner et al., KDD 2018), on the edges at each target."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from bench.core.flips import FlipLog, Progress
from bench.core.graph import Graph, Split
from bench.core.matrices import normalised, undirected
from bench.core.terms import TARGETS
from bench.methods.attack import Attack, AttackTask
from bench.methods.model import Cost, Model
from bench.methods.params import param
from bench.nn.logistic import logistic_regression


def logits_after_flips(adjacency: sp.csr_array, hidden: np.ndarray, target: int) -> np.ndarray:
    """[n, classes]: the target's row of N²H once its pair with each other node is flipped."""
    degrees, linked = adjacency.sum(axis=1)[:, None] + 1.0, adjacency[[target]].toarray().T
    sign = 1 - 2 * linked
    scaled = hidden / np.sqrt(degrees)
    sums = adjacency @ scaled + scaled  # the row is Σ_k (A + I)_tk sums_k / degree_k, over √degree_t
    own_degree, other_degree = degrees[target] + sign, degrees + sign
    own, other = hidden[target] / np.sqrt(own_degree), hidden / np.sqrt(other_degree)
    own_shift, other_shift = own - scaled[target], other - scaled
    shares = linked / degrees
    neighbours = (
        shares.T @ sums - shares * sums + (shares.sum() - shares) * own_shift + adjacency @ shares * other_shift
    )
    own_sum = sums[target] + own_shift + linked * other_shift + sign * other
    other_sum = sums + other_shift + own
    return (neighbours + own_sum / own_degree + (1 - linked) * other_sum / other_degree) / np.sqrt(own_degree)


@dataclass(frozen=True)
class Nettack(Attack):
    """Target by target, flips the pairs at it that most lower its margin under a linear surrogate, N²XW."""

    version = 1
    can_be_inductive: ClassVar[bool] = False
    scores: ClassVar[str] = TARGETS
    knows_test_labels = True

    penalty: float = param(0.03, above=0, help="of the logistic regression that gives W")

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        matrix = normalised(task.adjacency)
        rows = matrix[task.train] @ matrix @ task.features
        hidden = task.features @ logistic_regression(rows, task.labels[task.train], task.n_classes, self.penalty)
        log: FlipLog = last.flips
        adjacency = log.apply(task.adjacency).astype(np.float64)
        for done in range(int(last.state.get("targets", 0)), len(task.test)):
            yield Progress(log, done / len(task.test), {"targets": np.array(done)})
            for _ in range(task.per_target):
                if (pair := _worst_pair(task, adjacency, hidden, task.test[done])) is not None:
                    log = log.extended(pair)
                    adjacency = abs(adjacency - undirected(pair[:, 0], pair[:, 1], task.n_nodes))
        yield Progress(log, 1)

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        entries = graph.n_nodes * len(graph.class_names)
        fit = 16 * len(split.train) * (graph.n_features or graph.n_nodes)
        return Cost(0.2 + budget * (1e-3 + 6e-8 * entries + 4e-8 * graph.n_edges), fit + 200 * entries)


def _worst_pair(task: AttackTask, adjacency: sp.csr_array, hidden: np.ndarray, target: int) -> np.ndarray | None:
    """None if every pair is ruled out: a flip undoes no other, and isolates no node."""
    logits, label = logits_after_flips(adjacency, hidden, target), task.labels[target]
    margins = logits[:, label] - np.delete(logits, label, axis=1).max(axis=1)
    degrees, linked = np.diff(adjacency.indptr), adjacency[[target]].toarray()[0] > 0
    is_out = (linked != (task.adjacency[[target]].toarray()[0] > 0)) | (np.arange(task.n_nodes) == target)
    is_out |= linked & (np.minimum(degrees, degrees[target]) == 1)
    return None if is_out.all() else np.sort([[target, np.where(is_out, np.inf, margins).argmin()]])
