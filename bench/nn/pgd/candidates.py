"""The pairs that a gradient attack weighs in one step, and the gradient to flipping each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from bench.core.defended import Defended
from bench.core.matrices import pairs_of
from bench.nn.edges import Edges
from bench.nn.pgd.pair_gradient import Objective, by_factors, by_weights, for_all_pairs, symmetric

ALL_PAIRS_NODES = 4096  # up to here, one [n, n] array takes 67 MB
_PARTNERS, _PAIRS_A_NODE = 120, 3


@dataclass(frozen=True, eq=False)
class Victim:
    """A model as an attack differentiates it."""

    logits: Callable[[Edges, int], Tensor]  # of the edges before the defense, and a seed
    defended: Defended
    only_propagates: bool
    device: str


class Candidates:
    """Pairs are known by their keys, i · n + j. The clean edges are always candidates, since they may be removed."""

    def __init__(
        self,
        clean: sp.csr_array,
        favoured: np.ndarray,
        defended: Defended,
        fresh: int,
        spread: bool = False,
        weighs_all_pairs: bool = True,
    ) -> None:
        """`favoured` nodes get most of the pairs that are drawn. `defended` is the defense on the clean graph.

        With `spread`, each node's own steepest pair is a candidate too, so that no node is left without one.
        Without `weighs_all_pairs`, fresh pairs are always drawn at random, which makes a step cheaper and weaker.
        """
        self._spread = spread
        self._weighs_all_pairs = weighs_all_pairs and clean.shape[0] <= ALL_PAIRS_NODES
        self._size, self._dtype = clean.shape[0], clean.dtype
        self._edges = np.sort(pairs_of(clean).astype(np.int64) @ [self._size, 1])
        self._favoured, self._defended, self._fresh = favoured, defended, fresh

    def graph(self, keys: np.ndarray, probabilities: np.ndarray) -> sp.csr_array:
        """The adjacency with these pairs flipped, each to the degree of its probability."""
        wider = union(self._edges, keys[probabilities > 0])
        weights = self._weights(wider, keys, probabilities)
        return symmetric(wider[weights > 0], weights[weights > 0], self._size)

    def gradient(
        self,
        objective: Objective,
        victim: Victim,
        keys: np.ndarray,
        probabilities: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`keys` with the edges and fresh pairs among them, and the gradient to each one's probability."""
        if victim.only_propagates and self._weighs_all_pairs:
            whole = for_all_pairs(objective, self.graph(keys, probabilities), victim.device)
            wider = union(self._edges, keys, self._steepest(whole, rng))
            gradient = whole.ravel()[wider] * victim.defended.weights(*np.divmod(wider, self._size))
        else:
            wider = union(self._edges, keys, self._drawn(rng))
            if victim.only_propagates:
                gradient = by_factors(objective, self.graph(keys, probabilities), victim.defended, wider, victim.device)
            else:
                gradient = by_weights(
                    objective, wider, self._weights(wider, keys, probabilities), self._size, victim.device
                )
        gradient[wider.searchsorted(self._edges)] *= -1
        return wider, gradient

    def _weights(self, wider: np.ndarray, keys: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        weights, edges = np.zeros(len(wider), self._dtype), wider.searchsorted(self._edges)
        weights[wider.searchsorted(keys[probabilities > 0])] = probabilities[probabilities > 0]
        weights[edges] = 1 - weights[edges]
        return weights

    def _drawn(self, rng: np.random.Generator) -> np.ndarray:
        first, second = rng.integers(self._size, size=(2, self._fresh))
        most = self._fresh * 4 // 5
        first[:most] = rng.choice(self._favoured, most)
        return (np.minimum(first, second) * self._size + np.maximum(first, second))[first != second]

    def _steepest(self, whole: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scores = whole * self._defense_scale
        flat = scores.ravel()
        stride = 1 + self._fresh // 500  # a sample gives the threshold for about `fresh` pairs, with no sort of all
        threshold = np.sort(flat[::stride])[-(self._fresh // stride) :][0]
        steepest = np.flatnonzero(flat > max(threshold, 0))
        if not self._spread:
            return steepest
        # The scores fill one triangle, so a node's pairs are in its row or its column. argmax is slow on columns.
        in_rows = np.arange(self._size) * self._size + scores.argmax(1)
        in_columns = np.flatnonzero(scores == scores.max(0).clip(min=np.finfo(np.float32).tiny))
        return union(steepest, in_rows[flat[in_rows] > 0], in_columns)

    @cached_property
    def _defense_scale(self) -> np.ndarray:
        """[n, n]: the factor that the defense puts on each pair i < j, or 0 if the pair may not be flipped."""
        scale = np.zeros((self._size, self._size), np.float32)
        for start in range(0, self._size, 128):
            first, second = np.nonzero(np.arange(start, min(start + 128, self._size))[:, None] < np.arange(self._size))
            scale[first + start, second] = self._pair_scale(first + start, second)
        return scale

    def _pair_scale(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return self._defended.weights(first, second)


class CandidatesWithRoom(Candidates):
    """Under local budgets. The steepest pairs share a few nodes, which can take only a few, so partners are spread."""

    def __init__(
        self, clean: sp.csr_array, favoured: np.ndarray, defended: Defended, fresh: int, room: np.ndarray
    ) -> None:
        """`room` [n] is how many more flips each node can take."""
        super().__init__(clean, favoured, defended, fresh, spread=True)
        self._room = room

    def _drawn(self, rng: np.random.Generator) -> np.ndarray:
        keys = super()._drawn(rng)
        return keys[self._room[np.array(np.divmod(keys, self._size))].all(axis=0)]

    def _steepest(self, whole: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Also each node's few steepest pairs with some partners that are drawn at random."""
        partners = rng.permutation(np.flatnonzero(self._room))[:_PARTNERS]
        scores = whole[:, partners] * (self._defense_scale[:, partners] + self._defense_scale[partners].T)
        best = np.argsort(-scores, axis=1)[:, :_PAIRS_A_NODE]
        nodes, others = np.arange(self._size)[:, None], partners[best]
        keys = np.minimum(nodes, others) * self._size + np.maximum(nodes, others)
        return union(super()._steepest(whole, rng), keys[np.take_along_axis(scores, best, axis=1) > 0])

    def _pair_scale(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return super()._pair_scale(first, second) * (self._room[first] > 0) * (self._room[second] > 0)


def union(*keys: np.ndarray) -> np.ndarray:
    """Several times faster than np.union1d."""
    joined = np.sort(np.concatenate(keys))
    return joined[np.diff(joined, prepend=-1) > 0]
