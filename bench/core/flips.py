"""The flips of an attack, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.core.matrices import canonical, undirected


@dataclass(frozen=True, eq=False)
class FlipLog:
    """Rows of (step, i, j) with i < j. A pair's second flip undoes its first.

    Of an attack on the features: rows of (step, node, column), with the `values` that these entries take.
    Of one on the labels: rows of (step, node, class).
    """

    rows: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))
    values: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    @staticmethod
    def of(pairs: np.ndarray, values: Sequence[float] | np.ndarray = ()) -> "FlipLog":
        """A log with one step for each pair."""
        return FlipLog(np.column_stack([np.arange(len(pairs)), pairs]).astype(np.int64), np.array(values, np.float32))

    @property
    def steps(self) -> int:
        return int(self.rows[-1, 0]) + 1 if len(self.rows) else 0

    def extended(self, pairs: np.ndarray) -> "FlipLog":
        """The log after one more step."""
        return FlipLog(np.concatenate([self.rows, np.column_stack([np.full(len(pairs), self.steps), pairs])]))

    def _keys(self) -> np.ndarray:
        return self.rows[:, 1] << 32 | self.rows[:, 2]

    def _net(self) -> np.ndarray:
        """How many pairs differ from the clean graph after 0, 1, 2, … flips."""
        change = np.full(len(self.rows), -1)
        change[np.unique(self._keys(), return_index=True)[1]] = 1
        return np.concatenate([[0], change.cumsum()])

    @cached_property
    def reached(self) -> int:
        """The largest number of net flips at any point of the log."""
        return int(self._net().max())

    def settled(self) -> np.ndarray:
        """The [pairs, 2] that may not be flipped in the next step.

        A greedy attack could undo and redo for ever. So a pair that was flipped back stays so, and undoing
        pauses while it has happened as often as there are net flips: at most three flips make one net flip.
        """
        keys, counts = np.unique(self._keys(), return_counts=True)
        may_undo = (counts > 1).sum() + 1 < (counts == 1).sum()
        return np.column_stack(np.divmod(keys[counts > 1] if may_undo else keys, 1 << 32))

    def up_to_budget(self, budget: int) -> "FlipLog":
        """The shortest prefix with exactly `budget` net flips."""
        return FlipLog(self.rows[: np.flatnonzero(self._net() == budget)[0]])

    def first_flips(self) -> "FlipLog":
        """The log without the flips that undo others."""
        return FlipLog(self.rows[np.sort(np.unique(self._keys(), return_index=True)[1])])

    def before_step(self, step: int) -> "FlipLog":
        return FlipLog(self.rows[self.rows[:, 0] < step])

    def apply(self, adjacency: sp.csr_array) -> sp.csr_array:
        keys, counts = np.unique(self._keys(), return_counts=True)
        first, second = np.divmod(keys[counts == 1], 1 << 32)
        return canonical(adjacency != undirected(first, second, adjacency.shape[0]))

    def apply_to_features(self, features: sp.csr_array) -> sp.csr_array:
        def at_entries(values: np.ndarray) -> sp.csr_array:
            return sp.csr_array((values, tuple(self.rows[:, 1:].T)), features.shape)

        return canonical(features - features.multiply(at_entries(np.ones_like(self.values))) + at_entries(self.values))


@dataclass(frozen=True, eq=False)
class Progress:
    """How far an attack has come. The harness stores it, and hands it back when the attack resumes."""

    flips: Any = field(default_factory=FlipLog)  # so far; what `perturb` may return, or a FlipLog
    done: float = 0.0  # the share of the work; at 1 the attack is over, even with flips to spare
    state: Mapping[str, np.ndarray] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # reasons to distrust its result
    remark: str = ""  # which of its ways the attack took, if it has several
