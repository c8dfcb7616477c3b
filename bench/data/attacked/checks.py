"""Signs that an attack belongs to another graph or split, for attacks that do not record theirs."""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from bench.core.errors import InputError, reading
from bench.core.graph import UNLABELLED, Attacked, Graph, Split
from bench.core.matrices import pairs_of
from bench.data.attacked.edges import shared_edges
from bench.data.attacked.provenance import check_clean_graph
from bench.data.io.conversions import flat_labels
from bench.data.io.named_arrays import NamedArrays, PickleRefused
from bench.data.notes import Notes

_ENOUGH_FLIPS = 10  # to tell where an attack was aimed
# To cover Metattack's flips takes a third or more of the training nodes, or of the flips if those are fewer.
_FEW_TRAINING_NODES = 0.2


def replaces_most_edges(adjacency: sp.csr_array, graph: Graph) -> bool:
    """Whether most clean edges are gone and most of its own are new, as when it is another graph."""
    shared = shared_edges(adjacency, graph)
    return shared < graph.n_edges / 2 and adjacency.nnz // 2 > 2 * shared


def check_overlap(adjacency: sp.csr_array, graph: Graph) -> None:
    if replaces_most_edges(adjacency, graph):
        raise InputError(
            f"it keeps only {shared_edges(adjacency, graph):,} of the {graph.n_edges:,} edges of {graph.name}, so its "
            "nodes are in another order, or it is another graph. Save it in the graph's order; a list of flips goes "
            "under the key flips."
        )
    if len(moved := _moved_nodes(adjacency, graph)) > 1:
        first, second = map(str, graph.node_ids[moved[0]])
        raise InputError(
            f"{len(moved):,} of its nodes have the neighbours of another node, as {first!r} has those of {second!r}, "
            "so they are in another order. Save it in the graph's order, or with its node_ids."
        )


def _moved_nodes(adjacency: sp.csr_array, graph: Graph) -> np.ndarray:
    """The [pairs, 2] nodes that lost most of their edges, where the first now has nearly the second's neighbours."""
    old, new = np.diff(graph.adjacency.indptr), np.diff(adjacency.indptr)
    lost = np.flatnonzero(2 * adjacency.multiply(graph.adjacency).sum(axis=1) < old)
    shared = sp.coo_array(adjacency[lost] @ graph.adjacency[:, lost])
    pairs = lost[np.column_stack(shared.coords)]
    return pairs[(shared.data >= 3) & (shared.data > 2 / 3 * np.maximum(new[pairs[:, 0]], old[pairs[:, 1]]))]


def check_labels(arrays: NamedArrays, graph: Graph) -> None:
    """Labels that were saved with an attack must group the nodes as the graph's do, under whatever names."""
    with suppress(PickleRefused):
        key = arrays.named("labels") or arrays.named("y")
        if key and (labels := flat_labels(arrays.take(key))).shape == graph.labels.shape:
            known = (graph.labels != UNLABELLED) & (labels != "" if labels.dtype.kind == "U" else labels >= 0)
            theirs, ours = labels[known].tolist(), graph.labels[known].tolist()
            if len({*zip(theirs, ours, strict=True)}) > min(len({*theirs}), len({*ours})):
                raise InputError(
                    f"its labels, under {key!r}, are not those of {graph.name}. Give the graph that was attacked."
                )


def check_attacked(attacked: Attacked, graph: Graph, split: Split | None = None) -> list[str]:
    """Refuse an `Attacked` from Python that belongs to another graph, or to another split. Returns any warnings."""
    notes = Notes()
    with reading(f"The attacked graph {attacked.attack!r}"):
        if attacked.adjacency.shape != graph.adjacency.shape:
            raise InputError(
                f"it has {attacked.adjacency.shape[0]:,} nodes and {graph.name} has {graph.n_nodes:,}, so it was "
                "aimed at another graph. Give the graph that was attacked."
            )
        check_clean_graph(attacked.provenance, graph, attacked.features is not None, notes)
        # One that a user constructed does not record its graph, but its rate says how much of that graph is left.
        flips = len(_flipped_pairs(attacked.adjacency, graph))
        exceeds_rate = "clean_edges" not in attacked.provenance and flips > 2 * attacked.rate * graph.n_edges
        if exceeds_rate and replaces_most_edges(attacked.adjacency, graph):
            raise InputError(
                f"its rate is {attacked.rate:g}, yet it flips {flips:,} pairs against the {graph.n_edges:,} edges of "
                f"{graph.name}, so it seems aimed at another graph. Give the graph that was attacked, or the true rate."
            )
        if split and not attacked.matches(split):
            raise InputError(f"it was aimed at another split than {split.name}. Give no split, and it uses its own.")
    return [f"{attacked.attack}: {line}" for line in notes.warnings]


def check_aim(adjacency: sp.csr_array, graph: Graph, split: Split, is_given: bool, notes: Notes) -> None:
    """Poisoning concentrates on the training nodes, so its flips show whether it was aimed at this split.

    Random and test-time attacks do not, so a split that the user gave is believed unless it holds a smaller one.
    """
    flips = _flipped_pairs(adjacency, graph)
    if len(flips) < _ENOUGH_FLIPS:
        return
    at_training = flips[np.isin(flips, split.train).any(axis=1)]
    share, by_chance = len(at_training) / len(flips), 1 - (1 - len(split.train) / graph.n_nodes) ** 2
    if share < (by_chance + 1) / 2:
        text = (
            f"{share:.0%} of its flips touch a training node of split {split.name} ({by_chance:.0%} would by chance), "
            "where nearly all of Metattack's do. If it was aimed at another split, it looks weaker than it is."
        )
        if not is_given:
            raise InputError(f"only {text} Name its split with --split, even if it is {split.name}, or its --targets.")
        notes.warn(f"Only {text}")
    elif few := _few_cover(at_training, split.train, int(_FEW_TRAINING_NODES * min(len(split.train), len(flips)))):
        raise InputError(
            f"its flips gather at {few} of the {len(split.train):,} training nodes of split {split.name}, so it seems "
            f"aimed at another split, with fewer labels. Give that with --split. If it is this one, save idx_train, "
            "idx_val and idx_test in the file."
        )


def _few_cover(flips: np.ndarray, nodes: np.ndarray, most: int) -> int:
    """How many of these nodes touch all the flips, if chosen greedily; 0 if it takes more than `most`."""
    for count in range(1, most + 1):
        busiest = nodes[np.bincount(flips.ravel(), minlength=nodes.max() + 1)[nodes].argmax()]
        if not len(flips := flips[(flips != busiest).all(axis=1)]):
            return count
    return 0


def check_targets(adjacency: sp.csr_array, graph: Graph, targeted: Split, notes: Notes) -> None:
    flips = _flipped_pairs(adjacency, graph)
    if len(flips) and (share := np.isin(flips, targeted.test).any(axis=1).mean()) < 0.5:
        notes.warn(f"Only {share:.0%} of its flips touch one of the {len(targeted.test):,} targets. Are they its own?")


def _flipped_pairs(adjacency: sp.csr_array, graph: Graph) -> np.ndarray:
    return pairs_of(sp.csr_array(adjacency != graph.adjacency))
