"""The options that every reader takes, the uncleaned graph that it returns, and the limits on its size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.data.notes import Notes

MAX_NODES = 250_000
MAX_FEATURES = 1_000_000


@dataclass(frozen=True)
class ReadOptions:
    """How to read and clean a user's graph. A "column" may also be a key of an array file or a node attribute."""

    id_column: str | None = None
    label_column: str | None = None
    feature_columns: Sequence[str] | None = None
    keep_all_nodes: bool = False
    scale_features: bool = False
    edge_key: str | None = None
    drop_unknown_edges: bool = False


@dataclass(frozen=True)
class RawGraph:
    """A graph as a reader found it."""

    edges: np.ndarray  # [entries, 2] node positions
    labels: np.ndarray  # whole numbers, negative for none; or text, empty for none
    features: Any = None
    weights: np.ndarray | None = None
    node_ids: Sequence[Any] | None = None
    class_names: Sequence[Any] | None = None
    splits: Sequence[Sequence[np.ndarray]] = ()  # each has training, validation and test positions
    notes: Notes = field(default_factory=Notes)
    feature_names: Sequence[str] | None = None


def check_size(nodes: int, features: int = 0) -> None:
    limits = f"past the limits of {MAX_NODES:,} nodes and {MAX_FEATURES:,} features"
    if nodes > MAX_NODES:
        raise InputError(f"{nodes:,} nodes are {limits}. Use a subgraph.")
    if features > MAX_FEATURES:
        raise InputError(f"{features:,} features are {limits}. Use fewer.")
