"""Loading a graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.data.cleaning import clean
from bench.data.datasets import catalogue
from bench.data.io.arrays import from_arrays, from_deeprobust
from bench.data.io.pyg import from_pyg
from bench.data.raw import ReadOptions


def load_graph(
    source: Any,
    *,
    features: Any = None,
    labels: Any = None,
    name: str = "graph",
    id_column: str | None = None,
    label_column: str | None = None,
    feature_columns: Sequence[str] | None = None,
    keep_all_nodes: bool = False,
    scale_features: bool = False,
    edge_key: str | None = None,
    drop_unknown_edges: bool = False,
) -> Graph:
    """A cleaned graph from a name, a path, a PyG `Data`, a DeepRobust `Dataset`, or an adjacency matrix.

    An adjacency matrix needs `labels` and may have `features`. `name` is for graphs from memory.
    The other arguments are the options of the same names.

    Example: `bench.load_graph(adjacency, features=x, labels=y, name="mine")`
    """
    options = ReadOptions(
        id_column, label_column, feature_columns, keep_all_nodes, scale_features, edge_key, drop_unknown_edges
    )
    if labels is not None and not isinstance(source, str | Path):
        return clean(name, from_arrays(source, features, labels), options)
    if features is not None or labels is not None:
        raise InputError("features= and labels= go with an adjacency matrix, which needs labels=.")
    if isinstance(source, str | Path):
        return catalogue.load_graph(source, options)
    if hasattr(source, "edge_index"):
        return clean(name, from_pyg(source, options), options)
    if hasattr(source, "adj") and hasattr(source, "labels"):
        return clean(name, from_deeprobust(source), options)
    raise InputError(f"Cannot make a graph of a {type(source).__name__}. An adjacency matrix needs labels= too.")
