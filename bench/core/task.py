"""The input of one fit."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.core.defended import Defended
from bench.core.errors import NotApplicable
from bench.core.graph import UNLABELLED, Graph, Split
from bench.core.matrices import canonical, column_sizes, divide_columns, identity, is_binary, row_indices, with_values
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel


@dataclass(frozen=True, eq=False)
class Task:
    """All that a model may see: the edges as attacked, the features, and training and validation labels.

    `train` and `val` are node positions. Python's, NumPy's and torch's global generators are seeded with `seed`.
    """

    adjacency: sp.csr_array  # [n, n], symmetric, no self-loops
    features: sp.csr_array  # [n, d], free of units; the identity if `featureless`
    labels: np.ndarray  # [n]; -1 outside `train` and `val`
    train: np.ndarray
    val: np.ndarray
    n_classes: int
    featureless: bool = False
    seed: int = 0
    device: str = "cpu"
    # In the inductive setting, the test nodes. The shared loop removes them, and `val` too for the training steps.
    absent: np.ndarray | None = dataclasses.field(default=None, kw_only=True)
    # The threat model's, which adversarial training keeps to.
    local_budget: float | None = dataclasses.field(default=None, kw_only=True)
    # [d]: what each column of the graph's features was divided by; None if they are as the user gave them.
    feature_scale: np.ndarray | None = dataclasses.field(default=None, kw_only=True)

    @staticmethod
    def of(
        graph: Graph,
        split: Split,
        adjacency: sp.csr_array,
        seed: int = 0,
        device: str = "cpu",
        threat_model: ThreatModel = DEFAULT_THREAT_MODEL,
    ) -> "Task":
        """A task on copies, so that a model that edits its input cannot reach the next fit."""
        labels = np.full(graph.n_nodes, UNLABELLED)
        for nodes in (split.train, split.val):
            labels[nodes] = graph.labels[nodes]
        features = identity(graph.n_nodes) if graph.features is None else graph.features.copy()
        nodes_and_classes = (split.train.copy(), split.val.copy(), len(graph.class_names))
        task = Task(adjacency.copy(), features, labels, *nodes_and_classes, not graph.n_features, seed, device)
        absent = split.test.copy() if threat_model.inductive else None
        return dataclasses.replace(task, absent=absent, local_budget=threat_model.local_budget).without_units()

    def column_scales(self) -> np.ndarray:
        """[d]: the root mean square of each column's non-zero entries, which is 1 for a binary column.

        In the inductive setting, a node counts only for the columns that are empty until it arrives.
        """
        scale = column_sizes(self.features)
        if self.absent is not None:
            for seen in reversed(self.seen_in_training()):
                sizes = column_sizes(seen.features)
                scale = np.where(sizes > 0, sizes, scale)
        return np.where((scale == 0) | (abs(scale - 1) < 1e-6), 1, scale)  # so that scaling twice changes nothing

    def without_units(self) -> "Task":
        """With each column divided by its scale, so that one learning rate and weight decay suit any features."""
        if is_binary(self.features) or ((scale := self.column_scales()) == 1).all():
            return self
        return dataclasses.replace(self, features=divide_columns(self.features, scale), feature_scale=scale)

    @property
    def n_nodes(self) -> int:
        return len(self.labels)

    @property
    def edges(self) -> np.ndarray:
        """[2, entries]: both directions of each edge, as PyTorch Geometric's `edge_index` has them."""
        return np.stack([row_indices(self.adjacency), self.adjacency.indices])

    def with_adjacency(self, adjacency: Any) -> "Task":
        """The same task on other, possibly weighted, edges."""
        return dataclasses.replace(self, adjacency=canonical(adjacency))

    def seen_in_training(self) -> tuple["Task", "Task"]:
        """The graph to train on, and the graph to validate on. They differ only in the inductive setting."""
        if self.absent is None:
            return self, self
        test_only = np.setdiff1d(self.absent, self.val)  # an attack on the validation nodes makes them its test nodes
        return self._without(np.concatenate([self.absent, self.val])), self._without(test_only)

    def _without(self, nodes: np.ndarray) -> "Task":
        """The task on the subgraph of the other nodes, which are numbered anew."""
        kept = np.setdiff1d(np.arange(self.n_nodes), nodes)
        train, val = (kept.searchsorted(own[np.isin(own, kept)]) for own in (self.train, self.val))
        adjacency, features = canonical(self.adjacency[kept][:, kept]), self.features[kept]
        parts = {"adjacency": adjacency, "features": features, "labels": self.labels[kept], "train": train, "val": val}
        return dataclasses.replace(self, **parts, absent=None, feature_scale=None)

    def keep_edges(self, keep: np.ndarray) -> "Task":
        """The same task with only those of `edges` for which `keep` is true."""
        return self.with_adjacency(with_values(self.adjacency, self.adjacency.data * keep))

    def through(self, defended: Defended) -> "Task":
        """The task as a defense trains on it: with its graph, and its features and labels if it has its own."""
        task = self.with_adjacency(defended.apply(self.adjacency))
        if defended.features is not None:
            task = dataclasses.replace(task, features=defended.features)
        if defended.labels is None:
            return task
        is_labelled = defended.labels != UNLABELLED
        labels = np.where(is_labelled, defended.labels, self.labels)
        return dataclasses.replace(task, train=np.flatnonzero(is_labelled), labels=labels)

    def require_features(self) -> None:
        """Mark the fit as n/a if the graph has no features."""
        if self.featureless:
            raise NotApplicable("it compares features, and this graph has none")
