"""Annealing against a GCN of two layers, in which a move's exact effect is found within two hops of its ends.

With s = (degree + 1)^-½, each node keeps P = Σ_j A_ij s_j (X W₁)_j and Q = Σ_j A_ij G_j, where G = s relu(s P + b₁) W₂.
Its logits are s Q + b₂.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numba import uintp

from bench.attacks.annealing.moves import NO_NODE, Flips, is_accepted, is_edge, kernel, propose, put, smooth_correctness


class TwoLayers(NamedTuple):
    projected: np.ndarray  # X W₁
    first_bias: np.ndarray
    second_weight: np.ndarray
    second_bias: np.ndarray
    # The graph that it uses for the clean edges, with its self-loops.
    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    scale: np.ndarray  # [n, n], or [1, 1] for all pairs: the weight that a flip adds or takes away

    def sums(self, looped: sp.csr_array) -> np.ndarray:
        """A row for each node: P, G, Q, s, the degree, and a place for its part of the objective."""
        degrees = looped.sum(axis=1)[:, None].astype(float)
        first = looped @ (self.projected * degrees**-0.5)
        messages = np.maximum(first * degrees**-0.5 + self.first_bias, 0) @ self.second_weight * degrees**-0.5
        return np.hstack([first, messages, looped @ messages, degrees**-0.5, degrees, 0 * degrees])

    def logits(self, looped: sp.csr_array) -> np.ndarray:
        sums = self.sums(looped)
        return sums[:, -3 - len(self.second_bias) : -3] * sums[:, [-3]] + self.second_bias


@kernel
def _weight(gcn: TwoLayers, flips: Flips, first: int, second: int) -> float:
    scale = gcn.scale[0, 0] if len(gcn.scale) == 1 else gcn.scale[first, second]
    return -scale if is_edge(flips, first, second) else scale


def anneal(
    gcn: TwoLayers, flips: Flips, sums: np.ndarray, labels: np.ndarray, width: float, temperature: float, moves: int
) -> None:
    """`labels` are [n, classes] chances, and zero outside the test nodes. `sums` follows the flips."""
    size, (hidden, classes) = len(sums), gcn.second_weight.shape
    # A kernel cannot allocate, so its arrays are made here.
    saved, touched, turns = np.empty_like(sums), np.empty(size, np.int64), np.full(size, -1)
    move, change, logits = np.empty((2, 5), np.int64), np.empty(max(hidden, classes)), np.empty(classes)
    signed, count = np.zeros(len(flips.ends) // 2), np.zeros(1, np.int64)  # `signed` is each slot's change of a weight
    scratch = saved, change, logits, signed, touched, turns, move, count
    _anneal(gcn, flips, sums, labels, labels.any(axis=1), width, temperature, moves, scratch)


@kernel
def _anneal(
    gcn: TwoLayers, flips: Flips, sums: np.ndarray, labels: np.ndarray, is_scored: np.ndarray,
    width: float, temperature: float, moves: int, scratch: tuple,
) -> None:  # fmt: skip
    saved, change, logits, signed, touched, turns, move, count = scratch
    # Unsigned indices need no test for a negative one, so that the loops over them are vectorised.
    hidden, classes = uintp(len(gcn.first_bias)), uintp(len(gcn.second_bias))
    at_g, at_q, at_s = hidden, hidden + classes, hidden + classes + classes
    at_degree, at_score, columns = at_s + uintp(1), at_s + uintp(2), at_s + uintp(3)

    def touch(node: int, turn: int, start: np.uintp) -> None:
        """Save the node's columns from `start` on, unless this move has done so."""
        if turns[node] != turn:
            turns[node], touched[count[0]] = turn, node
            place = count[0]
            for column in range(start, columns):
                saved[place, column] = sums[node, column]
            count[0] += 1

    def spread(node: int, start: np.uintp, length: np.uintp, turn: int) -> None:
        """Add `change` to these columns of the node's neighbours, and of its own."""
        place, end = gcn.indptr[node], flips.first_end[node]
        while place < gcn.indptr[node + 1] or end != NO_NODE:
            if place < gcn.indptr[node + 1]:
                other, weight, place = gcn.indices[place], gcn.weights[place], place + 1
            else:
                other, weight, end = flips.ends[end ^ 1], signed[end // 2], flips.next_end[end]
            touch(other, turn, start)
            for column in range(length):
                sums[other, start + column] += weight * change[column]

    def join(node: int, other: int, weight: float, turn: int) -> None:
        touch(node, turn, uintp(0))
        for unit in range(hidden):
            sums[node, unit] += weight * sums[other, at_s] * gcn.projected[other, unit]
        for label in range(classes):
            sums[node, at_q + label] += weight * sums[other, at_g + label]
        sums[node, at_degree] += weight

    def rescore(node: int) -> float:
        for label in range(classes):
            logits[label] = sums[node, at_s] * sums[node, at_q + label] + gcn.second_bias[label]
        before, sums[node, at_score] = sums[node, at_score], smooth_correctness(logits, labels[node], width)
        return sums[node, at_score] - before

    def fill(slot: int, first: int, second: int) -> None:
        put(flips, slot, first, second)
        signed[slot] = 0.0 if first == NO_NODE else _weight(gcn, flips, first, second)

    for slot in range(len(signed)):
        fill(slot, flips.ends[2 * slot], flips.ends[2 * slot + 1])
    for node in range(len(sums)):
        rescore(node)
    for turn in range(moves):
        rows, count[0], rise = propose(flips, move), 0, 0.0
        if not rows or not _weight(gcn, flips, move[0, 1], move[0, 2]):
            continue
        for row in range(rows):
            slot, lost = move[row, 0], -signed[move[row, 0]]
            fill(slot, move[row, 1], move[row, 2])
            for side in range(4):
                if move[row, 1 + side] != NO_NODE:
                    join(move[row, 1 + side], move[row, 1 + (side ^ 1)], signed[slot] if side < 2 else lost, turn)
        for place in range(count[0]):  # the ends' degrees reach their neighbours' first layer
            node = touched[place]
            before, sums[node, at_s] = sums[node, at_s], 1 / np.sqrt(sums[node, at_degree])
            if abs(sums[node, at_s] - before) > 1e-12:
                for unit in range(hidden):
                    change[unit] = (sums[node, at_s] - before) * gcn.projected[node, unit]
                spread(node, uintp(0), hidden, turn)
        within_one_hop = count[0]  # of the nodes that are touched later, only the columns from Q on change
        for place in range(within_one_hop):  # and those reach their neighbours' second
            node = touched[place]
            for label in range(classes):
                logits[label] = 0
            for unit in range(hidden):
                active = sums[node, at_s] * sums[node, unit] + gcn.first_bias[unit]
                if active > 0:
                    for label in range(classes):
                        logits[label] += active * gcn.second_weight[unit, label]
            for label in range(classes):
                change[label] = sums[node, at_s] * logits[label] - sums[node, at_g + label]
                sums[node, at_g + label] += change[label]
            spread(node, at_q, classes, turn)
        for place in range(count[0]):
            if is_scored[touched[place]]:
                rise += rescore(touched[place])
        if not is_accepted(flips, move, rise, temperature):
            for row in range(rows):
                fill(move[row, 0], move[row, 3], move[row, 4])
            for place in range(count[0]):
                node = touched[place]
                for column in range(uintp(0) if place < within_one_hop else at_q, columns):
                    sums[node, column] = saved[place, column]
