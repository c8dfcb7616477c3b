"""Whether a user's positions count the nodes of the whole graph, or those that cleaning kept."""

import numpy as np

from bench.core.errors import InputError
from bench.core.graph import UNLABELLED, Graph
from bench.data.cleaning import largest_component
from bench.data.notes import Notes

DROPPED = -1
_SIGNIFICANCE = 0.01
_NEARLY_ALL = 0.95


def source_size(graph: Graph) -> int:
    """The number of nodes before cleaning."""
    return graph.n_nodes if graph.kept is None else len(graph.kept)


def after_cleaning(positions: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Convert positions in the whole graph to positions in the cleaned one, or to DROPPED."""
    return np.where(kept[positions], np.cumsum(kept)[positions] - 1, DROPPED)


def index_the_whole_graph(positions: np.ndarray, graph: Graph, notes: Notes) -> bool:
    """Whether the positions plainly index the graph before cleaning. If both readings are possible, it warns."""
    named, size = np.unique(positions), graph.n_nodes
    if not len(named) or named[0] < 0 or named[-1] >= source_size(graph):
        return False
    if graph.kept is None:
        _check_not_of_largest_component(named, graph)
        return False
    labelled = np.flatnonzero(graph.labels != UNLABELLED)
    if graph.kept[: named[-1] + 1].all() or np.array_equal(named, labelled):
        return False  # both readings agree, or it is exactly the cleaned graph
    is_whole = named[-1] >= size
    if not is_whole and graph.kept[named].all():
        # Positions in the cleaned graph would miss the place of every dropped node only by accident.
        chance = (1 - len(named) / size) ** np.count_nonzero(~graph.kept[:size])
        is_whole = chance < _SIGNIFICANCE
    if not is_whole and len(named) > _NEARLY_ALL * len(labelled):
        return False  # the published splits, for example, leave one node out
    whole, cleaned = f"all {len(graph.kept):,} nodes of {graph.name}", f"the {size:,} nodes that cleaning kept"
    taken, other = (whole, cleaned) if is_whole else (cleaned, whole)
    notes.warn(f"Took its positions to count {taken}, not {other}. Node ids would leave no doubt.")
    return bool(is_whole)


def _check_not_of_largest_component(named: np.ndarray, graph: Graph) -> None:
    if named[-1] + 1 == len(named) and len(named) < graph.n_nodes:
        largest = largest_component(graph.adjacency)
        if len(largest) == len(named) and not np.array_equal(largest, named):
            raise InputError(
                "its positions seem to count the largest component alone. Leave --keep-all-nodes out, or give node "
                "ids or masks."
            )
