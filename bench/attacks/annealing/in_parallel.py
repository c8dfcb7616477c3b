"""Annealing against any model, by its predictions alone. One prediction judges many moves that lie far apart.

Each move owns its ends and their neighbours, and is credited with the change there. That is exact for two layers
of attention or of means, and close wherever a flip matters most next to its ends.
"""

from collections.abc import Callable

import numpy as np
from numba import njit

from bench.attacks.annealing.moves import NO_NODE, Flips, is_accepted, kernel, propose, put, smooth_correctness

_TRIES = 8  # for each flip and prediction
_PREDICTIONS_PER_CHECK = 4  # then the model predicts on the flips as they are, which ends any drift


def anneal(
    predict: Callable[[], np.ndarray], flips: Flips, labels: np.ndarray, width: float, temperature: float, count: int
) -> None:
    """`predict` gives the logits under the current flips, and is called `count` times."""
    for number in range(count):
        if number % _PREDICTIONS_PER_CHECK == 0:
            correct = _correctness(predict(), labels, width)
        else:
            moves, owners = _make_moves(flips)
            _judge(flips, moves, owners, correct, _correctness(predict(), labels, width), temperature)


@njit(cache=True)
def _correctness(logits: np.ndarray, labels: np.ndarray, width: float) -> np.ndarray:
    return np.array([smooth_correctness(logits[node], labels[node], width) for node in range(len(logits))])


@njit(cache=True)
def _make_moves(flips: Flips) -> tuple[np.ndarray, np.ndarray]:
    """[moves, 2, 5] as `propose` has them, and [n]: the move that owns each node."""
    moves, owners = np.full((len(flips.ends) // 2 + 1, 2, 5), NO_NODE), np.full(len(flips.room), NO_NODE)
    region, count = np.empty(8 * (len(owners) + len(flips.ends)), np.int64), 0
    for _ in range(_TRIES * len(moves)):
        moves[count], length = NO_NODE, 0
        rows = propose(flips, moves[count])
        for row in range(rows):
            for node in moves[count, row, 1:]:
                if node != NO_NODE:
                    length = _add_neighbourhood(flips, node, region, length)
        if rows and (owners[region[:length]] == NO_NODE).all():
            owners[region[:length]] = count
            for row in range(rows):
                put(flips, moves[count, row, 0], moves[count, row, 1], moves[count, row, 2])
            count += 1
    return moves[:count], owners


@kernel
def _add_neighbourhood(flips: Flips, node: int, region: np.ndarray, length: int) -> int:
    region[length], length, end = node, length + 1, flips.first_end[node]
    for place in range(flips.indptr[node], flips.indptr[node + 1]):
        region[length], length = flips.indices[place], length + 1
    while end != NO_NODE:
        region[length], length, end = flips.ends[end ^ 1], length + 1, flips.next_end[end]
    return length


@njit(cache=True)
def _judge(
    flips: Flips, moves: np.ndarray, owners: np.ndarray, correct: np.ndarray, after: np.ndarray, temperature: float
) -> None:
    """Take back the moves that are not accepted, and bring `correct` up to the others."""
    rises, is_kept = np.zeros(len(moves) + 1), np.zeros(len(moves) + 1, np.bool_)  # the last is for NO_NODE
    for node in range(len(owners)):
        rises[owners[node]] += after[node] - correct[node]
    for number in range(len(moves)):
        is_kept[number] = is_accepted(flips, moves[number], rises[number], temperature)
        for row in moves[number]:
            if row[0] != NO_NODE and not is_kept[number]:
                put(flips, row[0], row[3], row[4])
    correct[:] = np.where(is_kept[owners], after, correct)
