"""A file of an attack that lists the nodes in an order of its own."""

from dataclasses import replace

import numpy as np

from bench.core.errors import InputError
from bench.core.graph import Graph, Split
from bench.core.matrices import canonical
from bench.data.io.conversions import as_array
from bench.data.io.edge_table import positions_of
from bench.data.io.named_arrays import NamedArrays
from bench.data.positions import source_size


def node_order(arrays: NamedArrays, graph: Graph, is_of_this_graph: bool) -> np.ndarray:
    """For each of the file's nodes, its position in the graph. Only the file's ids can show another order."""
    same = np.arange(graph.n_nodes)
    if (key := arrays.find("ids")) is None:
        return same
    ids = np.char.strip(np.ravel(as_array(arrays.take(key))).astype(str))
    if graph.kept is not None and len(ids) == source_size(graph):
        ids = ids[graph.kept]
    if len(ids) != graph.n_nodes:
        return same  # the check of its edges names the cause
    order = positions_of(ids.tolist(), graph.node_ids.tolist())
    if np.array_equal(np.sort(order), same):
        return order
    if is_of_this_graph or np.array_equal(ids, same.astype(str)):
        return same
    fault = (
        f"names node {str(ids[order.argmin()])!r}, which {graph.name} lacks" if order.min() < 0 else "repeats a node"
    )
    raise InputError(f"{key!r} {fault}. Give the graph that was attacked, or save the attack with its ids.")


def graph_in_order(graph: Graph, order: np.ndarray) -> Graph:
    """The graph whose node i is `order[i]` of this one."""
    if np.array_equal(order, np.arange(graph.n_nodes)):
        return graph
    return replace(
        graph,
        adjacency=canonical(graph.adjacency[order][:, order]),
        features=None if graph.features is None else canonical(graph.features[order]),
        labels=graph.labels[order],
        node_ids=graph.node_ids[order],
        split=None,
        more_splits=(),
    )


def renumbered(split: Split, new: np.ndarray) -> Split:
    """The split in which node i is called `new[i]`."""
    train, val, test = (np.sort(new[part]) for part in (split.train, split.val, split.test))
    targets = None if split.targets is None else np.sort(new[split.targets])
    return replace(split, train=train, val=val, test=test, targets=targets)
