"""A cleaned graph, a split of its nodes, and an attacked version of its edges.

Each computes its `digest` once, since every job's key needs it. Users may change the arrays in place between two
calls, so the Python interface works on a `snapshot`: a copy that is hashed anew.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.core.matrices import canonical, column_sizes, identity, is_binary
from bench.core.pyg import pyg_data
from bench.core.terms import EDGES, EVASION, FEATURES, LABELS, POISONING
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted, disjoint positions of the training, validation and test nodes, in the cleaned graph.

    Example: `graph.labels[graph.split.test]`
    """

    name: str
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    warnings: tuple[str, ...] = ()  # about how its file was read
    targets: np.ndarray | None = None  # the test nodes that its file names for targeted attacks

    @cached_property
    def digest(self) -> str:
        return digest(self.train, self.val, self.test)

    def with_targets(self, targets: np.ndarray | None) -> "Split":
        return replace(self, targets=targets)

    def snapshot(self) -> "Split":
        return replace(self, train=np.array(self.train), val=np.array(self.val), test=np.array(self.test))


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An undirected, unweighted graph without self-loops, with a class for some or all nodes.

    `load_graph` makes one. `adjacency` is [n, n] and `features` [n, d], both SciPy CSR; `labels` is [n].
    Node i is the one that the source calls `node_ids[i]`.
    """

    name: str
    adjacency: sp.csr_array
    features: sp.csr_array | None
    labels: np.ndarray  # positions in `class_names`, or UNLABELLED
    node_ids: np.ndarray  # as the source named them
    class_names: tuple[str, ...]
    split: Split | None = None  # the one that came with the graph
    notes: tuple[str, ...] = ()  # what was read, and what cleaning did
    synthetic: bool = False
    warnings: tuple[str, ...] = ()  # those of the notes that can change what a result means
    kept: np.ndarray | None = None  # a mask over the source's nodes, if cleaning dropped any
    more_splits: tuple[Split, ...] = ()  # any further splits that came with the graph
    split_fault: str = ""  # if the source holds a split that cannot be used, why

    @property
    def n_nodes(self) -> int:
        return len(self.labels)

    @property
    def n_edges(self) -> int:
        return self.adjacency.nnz // 2

    @property
    def n_features(self) -> int:
        return 0 if self.features is None else self.features.shape[1]

    @property
    def n_feature_entries(self) -> int:
        return self.n_nodes if self.features is None else self.features.nnz

    @cached_property
    def features_digest(self) -> str:
        return digest(self.features)

    @cached_property
    def digest(self) -> str:
        return digest(self.adjacency, self.features_digest, self.labels, len(self.class_names))

    @cached_property
    def task_digest(self) -> str:
        """A hash of the graph as a model gets it, with its features divided by their scales."""
        if self.features is None or is_binary(self.features):
            return self.digest
        return digest(self.digest, column_sizes(self.features))

    def snapshot(self) -> "Graph":
        """A copy in canonical form, so that an entry that was set to 0 is no longer an edge or a feature."""
        return replace(
            self,
            adjacency=canonical(self.adjacency),
            features=None if self.features is None else canonical(self.features),
            labels=np.array(self.labels),
            split=self.split and self.split.snapshot(),
            more_splits=tuple(split.snapshot() for split in self.more_splits),
        )

    def to_pyg(self, split: Split | str | int | None = None) -> Any:
        """PyG's `Data`, with every label and the masks of the split that `fit` would use for this `split`.

        A graph without features gets the identity.
        """
        from bench.data.splits.choosing import find_split  # here, since that module is built on this one

        chosen = find_split(self, split)
        features = identity(self.n_nodes) if self.features is None else self.features
        arrays = {"x": features.toarray(), "edge_index": np.stack(self.adjacency.nonzero()), "y": self.labels}
        parts = {"train": chosen.train, "val": chosen.val, "test": chosen.test}
        return pyg_data(arrays | {"num_classes": len(self.class_names)}, parts)

    def __repr__(self) -> str:
        return (
            f"Graph({self.name!r}: {self.n_nodes:,} nodes, {self.n_edges:,} edges, "
            f"{self.n_features:,} features, {len(self.class_names)} classes)"
        )


@dataclass(frozen=True, eq=False)
class Attacked:
    """A graph after an attack. It is only meaningful with the graph and the split that the attack was aimed at.

    `attack` makes one, and `fit` and `run` take it. `adjacency` is [n, n]; `rate` is its budget over the clean edges,
    over the non-zero entries if it has `features`, or over the training and validation nodes if it has `labels`.
    """

    attack: str
    rate: float
    adjacency: sp.csr_array
    split: Split
    provenance: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # signs that it may not belong to this graph and split
    budget: int | None = None  # flips for each target, if it is targeted; `split.test` then holds only the targets
    features: sp.csr_array | None = None  # [n, d], if it changed these instead of the edges
    threat_model: ThreatModel = field(default=DEFAULT_THREAT_MODEL, kw_only=True)
    labels: np.ndarray | None = field(default=None, kw_only=True)  # [n], if it changed some of these instead

    @cached_property
    def digest(self) -> str:
        others = (each for each in (self.features, self.labels) if each is not None)
        return digest(self.adjacency, self.split_digest, *others)

    @property
    def changes(self) -> str:
        return FEATURES if self.features is not None else LABELS if self.labels is not None else EDGES

    @property
    def split_digest(self) -> str:
        """A hash of the nodes' roles, which include being absent in training."""
        return digest(self.split.digest, "inductive") if self.threat_model.inductive else self.split.digest

    @property
    def stage(self) -> str:
        """Whether it was made to be trained on ("poisoning"), or to be shown to a trained model ("evasion")."""
        return EVASION if self.provenance.get("stage") == EVASION else POISONING

    def snapshot(self) -> "Attacked":
        features = None if self.features is None else canonical(self.features)
        labels, split = None if self.labels is None else np.array(self.labels), self.split.snapshot()
        return replace(self, adjacency=canonical(self.adjacency), features=features, labels=labels, split=split)

    def reaches(self, uses_edges: bool) -> bool:
        """Whether it changes the input of a model that does, or does not, use the edges."""
        return uses_edges or self.changes != EDGES

    def matches(self, split: Split) -> bool:
        """Whether it was aimed at this split, or at targets among its test nodes."""
        if self.budget is not None and np.isin(self.split.test, split.test).all():
            split = replace(split, test=self.split.test)
        return self.split.digest == split.digest

    def features_on(self, graph: Graph) -> Graph:
        """The graph with its clean edges, and the features and labels that a model then gets."""
        if self.labels is not None:
            return replace(graph, labels=self.labels)
        return graph if self.features is None else replace(graph, features=self.features)

    def to_pyg(self, graph: Graph) -> Any:
        """PyG's `Data` of the graph as attacked, with the masks of the split that the attack was aimed at."""
        edges = digest(canonical(graph.adjacency))
        if self.adjacency.shape != graph.adjacency.shape or self.provenance.get("clean_edges", edges) != edges:
            raise InputError(f"This attack was made for another graph than {graph.name}. Give that one.")
        return replace(self.features_on(graph), adjacency=self.adjacency).to_pyg(self.split)
