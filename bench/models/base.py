"""The one interface between the harness and a model."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from bench.data.defended import Defended
from bench.data.graph import UNLABELLED, Graph, Split
from bench.data.matrices import canonical, identity, row_indices, with_values
from bench.errors import NotApplicable
from bench.models.configurable import Configurable


@dataclass(frozen=True, eq=False)
class Task:
    """All that a model may see: the edges as attacked, the features, and training and validation labels.

    `train` and `val` are node positions. Python's, NumPy's and torch's global generators are seeded with `seed`.
    """

    adjacency: sp.csr_array  # [n, n], symmetric, no self-loops
    features: sp.csr_array  # [n, d]; the identity if `featureless`
    labels: np.ndarray  # [n]; -1 outside `train` and `val`
    train: np.ndarray
    val: np.ndarray
    n_classes: int
    featureless: bool = False
    seed: int = 0
    device: str = "cpu"

    @staticmethod
    def of(graph: Graph, split: Split, adjacency: sp.csr_array, seed: int = 0, device: str = "cpu") -> "Task":
        """A task on copies, so that a model that edits its input cannot reach the next fit."""
        labels = np.full(graph.n_nodes, UNLABELLED)
        for nodes in (split.train, split.val):
            labels[nodes] = graph.labels[nodes]
        features = identity(graph.n_nodes) if graph.features is None else graph.features.copy()
        nodes_and_classes = (split.train.copy(), split.val.copy(), len(graph.class_names))
        return Task(adjacency.copy(), features, labels, *nodes_and_classes, not graph.n_features, seed, device)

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
        taught = defended.labels != UNLABELLED
        labels = np.where(taught, defended.labels, self.labels)
        return dataclasses.replace(task, train=np.flatnonzero(taught), labels=labels)

    def require_features(self) -> None:
        """Mark the fit as n/a if the graph has no features."""
        if self.featureless:
            raise NotApplicable("it compares features, and this graph has none")


@dataclass(frozen=True, eq=False)
class Fit:
    """What a model returns. Only `scores` is needed, as in `Fit(logits)`."""

    scores: Any  # [n, classes] logits or probabilities, or [n] class indices; NumPy or torch
    graph: sp.csr_array | None = None  # the weighted adjacency that it used, if not the one it was given
    feature_weights: np.ndarray | None = None  # [d], if it weighs the features
    # Set by the shared training loop: the trained model on other edges. It does not outlive the process.
    predict: Callable[..., Any] | None = field(default=None, kw_only=True, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"predict": None}


@dataclass(frozen=True)
class Cost:
    """A rough need of one job on one laptop core, for estimates and early refusals."""

    seconds: float
    bytes: float
    way_out: str = "Use a smaller graph or fewer features."


@dataclass(frozen=True)
class Model(Configurable):
    """A node classifier or a defense. Subclass it as a frozen dataclass, declare fields with `param`, write `fit`.

        @dataclass(frozen=True)
        class Majority(bench.Model):
            def fit(self, task):
                most = np.bincount(task.labels[task.train]).argmax()
                return bench.Fit(np.full(task.n_nodes, most))

    One that also has `defended(self, task) -> Defended` can be attacked through the graph that it uses.
    A plain `torch.nn.Module` class needs none of this, and is taken wherever a model is.
    """

    uses_edges: ClassVar[bool] = True  # if false, it gets no edges, and one fit serves every attack

    def fit(self, task: Task) -> Fit:
        """Train on the task, and score every node."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(self, task) -> Fit.")

    def cost(self, graph: Graph) -> Cost:
        """A rough need of one fit, for estimates and early refusals."""
        entries = graph.n_nodes + graph.adjacency.nnz + graph.n_feature_entries
        return Cost(0.15 + 2.5e-6 * entries, 100 * entries + 4000 * graph.n_nodes)
