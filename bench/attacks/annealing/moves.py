"""The flips, the moves between them, and the objective that annealing lowers."""

from typing import NamedTuple

import numpy as np
from numba import njit

# For functions that allocate nothing. Counting references to their arrays would take half of the time.
kernel = njit(cache=True, fastmath=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
NO_NODE = -1
_ONE_END, _WHOLE_FLIP = 0.55, 0.3  # shares of the moves; in the rest, two flips exchange partners
_DRAWS = 8  # for a new partner of the old one's class, which goes on pulling the same way
_DELETIONS = 0.1  # the share of new ends that are the other end's neighbours


class Flips(NamedTuple):
    """Each slot holds a pair of nodes, or twice NO_NODE. End 2k + 0 and end 2k + 1 are those of slot k."""

    ends: np.ndarray  # [2 · slots]: nodes
    first_end: np.ndarray  # [n]: of each node's list of its ends
    next_end: np.ndarray  # [2 · slots]
    room: np.ndarray  # [n]: how many more flips each node may take
    indptr: np.ndarray  # of the clean adjacency
    indices: np.ndarray
    likely: np.ndarray  # nodes, each as often as it should be drawn
    recent: np.ndarray  # the new ends of the latest accepted moves
    classes: np.ndarray  # [n], as predicted on the clean graph


@kernel
def put(flips: Flips, slot: int, first: int, second: int) -> None:
    _attach(flips, 2 * slot, first)
    _attach(flips, 2 * slot + 1, second)


@kernel
def _attach(flips: Flips, end: int, node: int) -> None:
    """Move an end from its node's list to that of another."""
    ends, first_end, next_end, room = flips[:4]
    old, ends[end] = ends[end], node
    if old != NO_NODE:
        room[old] += 1
        before = first_end[old]
        while before != end and next_end[before] != end:
            before = next_end[before]
        if before == end:
            first_end[old] = next_end[end]
        else:
            next_end[before] = next_end[end]
    if node != NO_NODE:
        room[node] -= 1
        next_end[end], first_end[node] = first_end[node], end


@kernel
def is_edge(flips: Flips, first: int, second: int) -> bool:
    for place in range(flips.indptr[first], flips.indptr[first + 1]):  # noqa: SIM110  # Numba has no any()
        if flips.indices[place] == second:
            return True
    return False


@kernel
def is_new_pair(flips: Flips, first: int, second: int) -> bool:
    end = flips.first_end[first]
    while end != NO_NODE and flips.ends[end ^ 1] != second:
        end = flips.next_end[end]
    return end == NO_NODE and first != second


@kernel
def _one_of(nodes: np.ndarray) -> int:
    return nodes[int(np.random.random() * len(nodes))]


@kernel
def new_end(flips: Flips, other: int) -> int:
    chance = np.random.random()
    if chance < _DELETIONS and other != NO_NODE and flips.indptr[other] < flips.indptr[other + 1]:
        return _one_of(flips.indices[flips.indptr[other] : flips.indptr[other + 1]])
    return _one_of(flips.recent if chance > 0.5 else flips.likely)


@kernel
def propose(flips: Flips, move: np.ndarray) -> int:
    """Fills `move` with rows of a slot, its new pair and its old one. Returns how many: none if it is not allowed."""
    end, chance, count = int(np.random.random() * len(flips.ends)), np.random.random(), 1
    kept, lost = flips.ends[end], flips.ends[end ^ 1]
    if chance < _ONE_END + _WHOLE_FLIP or kept == NO_NODE:
        first = kept if chance < _ONE_END and kept != NO_NODE else new_end(flips, NO_NODE)
        second = new_end(flips, first)
        for _ in range(_DRAWS if first == kept else 0):
            if flips.classes[second] != flips.classes[lost]:
                second = new_end(flips, first)
        for node in (first, second):
            if flips.room[node] + (node == kept) + (node == lost) < 1:
                return 0
    else:
        other, count = int(np.random.random() * len(flips.ends)), 2
        for _ in range(_DRAWS):
            if flips.classes[flips.ends[other]] != flips.classes[lost]:
                other = int(np.random.random() * len(flips.ends))
        first, second, third = kept, flips.ends[other], flips.ends[other ^ 1]
        if second in (NO_NODE, lost) or third == first or not is_new_pair(flips, lost, third):
            return 0
        move[1, 0], move[1, 1], move[1, 2], move[1, 3], move[1, 4] = other // 2, lost, third, second, third
    move[0, 0], move[0, 1], move[0, 2], move[0, 3], move[0, 4] = end // 2, first, second, kept, lost
    return count if is_new_pair(flips, first, second) else 0


@kernel
def is_accepted(flips: Flips, move: np.ndarray, rise: float, temperature: float) -> bool:
    """Metropolis's rule."""
    if rise > 0 and rise > -temperature * np.log(1 - np.random.random()):
        return False
    flips.recent[int(np.random.random() * len(flips.recent))] = move[0, 2]
    return True


@kernel
def smooth_correctness(logits: np.ndarray, label_chances: np.ndarray, width: float) -> float:
    """Near 1 if a node is classified rightly and near 0 if not, by a margin that is large against the width."""
    best, second = -1e30, -1e30
    for logit in logits:
        best, second = max(best, logit), max(second, min(best, logit))
    total = 0.0
    for label in range(len(logits)):
        if label_chances[label] > 0:
            margin = (logits[label] - (second if logits[label] == best else best)) / width
            total += label_chances[label] * (0.5 + 0.5 * margin / np.sqrt(1 + margin * margin))
    return total


@kernel
def seed(number: int) -> None:
    """Numba's generator is its own, and no other code's."""
    np.random.seed(number)
