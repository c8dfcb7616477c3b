"""Metattack, Meta-Self (Zügner and Günnemann, ICLR 2019), on the plain graph or on a defended one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.attacks.degree_test import CUTOFF, DegreeTest
from bench.attacks.flips import FlipLog, NoFlipLeft
from bench.attacks.meta_gradient import TILE, MetaGradient
from bench.attacks.surrogate import xavier_weights
from bench.data.defended import Defended
from bench.data.graph import UNLABELLED
from bench.data.matrices import pairs_of
from bench.sparse import Sparse

_LONGEST_ROW = 8.0  # the surrogate's fixed learning rate diverges on longer rows; Citeseer's reach 7.3


@dataclass(frozen=True)
class Tactics:
    """The defaults are the published attack."""

    seed: int = 0
    flips_per_step: int = 1
    loss: str = "cross-entropy"  # or "margin"


class Metattack:
    def __init__(
        self,
        adjacency: sp.csr_array,
        features: sp.csr_array,
        train: np.ndarray,
        labels: np.ndarray,
        n_classes: int,
        tactics: Tactics,
    ) -> None:
        """`labels` are true on `train` and predicted elsewhere."""
        longest = float(np.sqrt(features.astype(np.float64).power(2).sum(axis=1).max()))
        self._features = Sparse.of(features * (_LONGEST_ROW / max(longest, _LONGEST_ROW)))
        self._clean, self._train, self._labels, self._tactics = adjacency, train, labels, tactics
        self.weights = xavier_weights(features.shape[1], n_classes, tactics.seed)
        is_train = np.isin(np.arange(len(labels)), train)
        self._targets = torch.as_tensor(np.eye(n_classes, dtype=features.dtype)[labels])
        self._shares = torch.as_tensor((~is_train / (~is_train).sum()).astype(features.dtype))[:, None]

    def gradient(self, adjacency: sp.csr_array, defended: Defended) -> MetaGradient:
        """The gradient to the defended graph; that to the adjacency is `scale` times it."""
        if defended.labels is None:
            train, labels = self._train, self._labels[self._train]
        else:
            train = np.flatnonzero(defended.labels != UNLABELLED)
            labels = defended.labels[train]
        return MetaGradient(defended.apply(adjacency), self._features, train, labels, self.weights, self._to_logits)

    def step(self, log: FlipLog, defended: Defended) -> FlipLog:
        """Flip the allowed pair that raises the loss most, or several that share no node."""
        adjacency = log.apply(self._clean)
        size, degrees = adjacency.shape[0], np.diff(adjacency.indptr)
        edges = pairs_of(adjacency)
        edge_keys, settled = edges @ [size, 1], log.settled() @ [size, 1]
        test = DegreeTest(np.diff(self._clean.indptr), degrees)

        def gain(first: np.ndarray, second: np.ndarray, score: np.ndarray) -> np.ndarray:
            keys = first * size + second
            present = _among(keys, edge_keys)
            allowed = (first < second) & ~_among(keys, settled)
            allowed &= ~present | (np.minimum(degrees[first], degrees[second]) > 1)
            allowed &= test.ratio(first, second, 1 - 2 * present) < CUTOFF
            return np.where(allowed, score * defended.weights(first, second), -np.inf)

        best = _Leaders(self._tactics.flips_per_step, gain)
        for row, column, scores in self.gradient(adjacency, defended).tiles():
            band = edges[slice(*edge_keys.searchsorted([row * size, (row + TILE) * size]))]
            inside = band[band[:, 1] // TILE == column // TILE] - [row, column]
            scores[tuple(inside.T)] *= -1  # removing an edge moves against the gradient
            best.offer(row, column, scores)
        if not len(best.pairs):
            raise NoFlipLeft(log)
        # Each pair passed the degree test alone; they must pass it together too.
        changes = 1 - 2 * _among(best.pairs @ [size, 1], edge_keys)
        passed = [test.accept(i, j, change) for (i, j), change in zip(best.pairs, changes, strict=True)]
        return log.extended(best.pairs[passed])

    def _to_logits(self, logits: Tensor) -> Tensor:
        if self._tactics.loss == "cross-entropy":
            return (logits.softmax(1) - self._targets) * self._shares
        # Mean tanh(best other logit − own logit): no budget goes to nodes that are already lost.
        rival = logits.masked_fill(self._targets > 0, -torch.inf).argmax(1)
        direction = torch.nn.functional.one_hot(rival, logits.shape[1]) - self._targets
        return direction * (1 - (logits * direction).sum(1, keepdim=True).tanh().square()) * self._shares


def _among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """np.isin without its sort."""
    return ascending.searchsorted(keys) != ascending.searchsorted(keys, "right")


class _Leaders:
    """The best disjoint pairs so far. A score bounds its gain, so few pairs need the rules checked."""

    def __init__(self, count: int, gain: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> None:
        self._count, self._gain = count, gain
        self.pairs, self._gains = np.empty((0, 2), np.int64), np.empty(0)

    @property
    def _bar(self) -> float:
        return float(self._gains[-1]) if len(self._gains) == self._count else -np.inf

    def offer(self, row: int, column: int, scores: np.ndarray) -> None:
        peaks = scores.max(axis=1)
        top, ceiling = float(peaks.max()), np.inf
        for floor in (0.8 * top, 0.5 * top, 0.2 * top, 0.05 * top, 0, -np.inf):
            if min(top, ceiling) <= self._bar:
                return
            floor = max(floor, self._bar)
            rows = np.flatnonzero(peaks > floor)
            part = scores[rows]
            places, columns = np.divmod(np.flatnonzero((part > floor) & (part <= ceiling)), part.shape[1])
            if len(places):
                first, second = rows[places] + row, columns + column
                self._merge(np.column_stack([first, second]), self._gain(first, second, part[places, columns]))
            ceiling = floor

    def _merge(self, pairs: np.ndarray, gains: np.ndarray) -> None:
        better = gains > self._bar
        pairs, gains = (np.concatenate([self.pairs, pairs[better]]), np.concatenate([self._gains, gains[better]]))
        chosen: list[int] = []
        taken: set[int] = set()
        for place in np.argsort(-gains, kind="stable"):
            if taken.isdisjoint(ends := pairs[place].tolist()):
                chosen.append(place)
                taken.update(ends)
                if len(chosen) == self._count:
                    break
        self.pairs, self._gains = pairs[chosen], gains[chosen]
