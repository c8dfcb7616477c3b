"""The one interface between the harness and a model."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from bench.data.graph import UNLABELLED, Graph, Split
from bench.data.matrices import canonical, identity, row_indices, with_values
from bench.errors import NotApplicable, unknown
from bench.models.params import Param


@dataclass(frozen=True, eq=False)
class Task:
    """All that a model may see: the edges as attacked, the features, and training and validation labels."""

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

    def require_features(self) -> None:
        if self.featureless:
            raise NotApplicable("it compares features, and this graph has none")


@dataclass(frozen=True, eq=False)
class Fit:
    """What a model returns."""

    scores: Any  # [n, classes] logits or probabilities, or [n] class indices; NumPy or torch
    graph: sp.csr_array | None = None  # the weighted adjacency that it used, if not the one it was given
    feature_weights: np.ndarray | None = None


@dataclass(frozen=True)
class Alias:
    """A name that can be set and swept, and that stands for values of declared parameters."""

    param: Param
    expand: Callable[[Any], dict[str, Any]]


@dataclass(frozen=True)
class Cost:
    """A rough need of one job on one laptop core, for estimates and early refusals."""

    seconds: float
    bytes: float
    way_out: str = "Use a smaller graph or fewer features."


@dataclass(frozen=True)
class Model:
    """Subclass as a frozen dataclass, declare fields with `param`, and write `fit`.

    A model that also has `defended(self, task) -> Defended` can be attacked adaptively.
    """

    uses_edges: ClassVar[bool] = True  # if false, it gets no edges, and one fit serves every attack
    aliases: ClassVar[Mapping[str, Alias]] = {}

    def fit(self, task: Task) -> Fit:
        raise NotImplementedError(f"{type(self).__name__} must define fit(self, task) -> Fit.")

    def cost(self, graph: Graph) -> Cost:
        entries = graph.n_nodes + graph.adjacency.nnz + graph.n_feature_entries
        return Cost(0.15 + 2.5e-6 * entries, 100 * entries + 4000 * graph.n_nodes)

    def __post_init__(self) -> None:
        for name, spec in self.declared().items():
            object.__setattr__(self, name, spec.parse(name, getattr(self, name)))

    @classmethod
    def declared(cls) -> dict[str, Param]:
        return {f.name: f.metadata.get("param", Param(f.default)) for f in dataclasses.fields(cls)}

    @classmethod
    def settable(cls) -> dict[str, Param]:
        return cls.declared() | {name: alias.param for name, alias in cls.aliases.items()}

    @classmethod
    def parameter(cls, name: str) -> tuple[str, Param]:
        """The declared spelling and the declaration of a name in any letter case."""
        for known, spec in cls.settable().items():
            if name.strip().lower() in (known.lower(), spec.symbol.lower() or known.lower()):
                return known, spec
        raise unknown(f"parameter of {cls.__name__}", name, cls.settable())

    @property
    def params(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def with_params(self, values: Mapping[str, Any]) -> Self:
        changes: dict[str, Any] = {}
        for given, value in values.items():
            name, spec = self.parameter(given)
            alias = self.aliases.get(name)
            changes |= alias.expand(spec.parse(name, value)) if alias else {name: value}
        return dataclasses.replace(self, **changes)
