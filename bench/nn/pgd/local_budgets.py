"""Keeping flip probabilities, and the flips drawn from them, within a budget at each node."""

from dataclasses import dataclass, field

import numpy as np

from bench.nn.pgd.projected import Ascent, Block, BudgetConstraint, project

_DUAL_STEPS = 40
_DAMPING = 0.7  # both ends of a pair move at once, so full steps would overshoot


@dataclass(frozen=True)
class LocalBudgetConstraint(BudgetConstraint):
    """One budget for all candidates, and `limits` [n] at the nodes. A flip counts at both of its ends."""

    limits: np.ndarray = field(kw_only=True)

    def step(self, ascent: Ascent, block: Block, gradient: np.ndarray) -> Block:
        has_room = self.limits[self._ends(block.keys)].all(axis=0)
        if not has_room.any():
            return Block()
        moved = ascent.unprojected(block.at(has_room), gradient[has_room])
        probabilities = project_locally(moved.probabilities, self._ends(moved.keys), self.each, self.limits)
        return Block(moved.keys, probabilities.astype(np.float32), moved.velocity)

    def sample(self, block: Block, rng: np.random.Generator, spend_all: bool = False) -> np.ndarray:
        """Sampled flips come first. With `spend_all`, the likeliest others replace those that found no room."""
        drawn = super().sample(block, rng, spend_all)
        return self._greedy(block, (block.probabilities + drawn) * (drawn | spend_all))

    def likeliest(self, block: Block, rng: np.random.Generator, noise: float) -> np.ndarray:
        return self._greedy(block, block.priorities(rng, noise))

    def _greedy(self, block: Block, priorities: np.ndarray) -> np.ndarray:
        order = np.argsort(-priorities, kind="stable")[: np.count_nonzero(priorities)]
        chosen = np.zeros(len(block.keys), bool)
        chosen[order[while_there_is_room(block.keys[order], self.limits)[: self.each]]] = True
        return chosen

    def _ends(self, keys: np.ndarray) -> np.ndarray:
        return np.array(np.divmod(keys, len(self.limits)))


def while_there_is_room(keys: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The places of the pairs that are taken, in their order, as long as both ends are below their limits."""
    room, taken = limits.tolist(), []
    for place, key in enumerate(keys.tolist()):
        first, second = divmod(key, len(room))
        if room[first] > 0 and room[second] > 0:
            room[first] -= 1
            room[second] -= 1
            taken.append(place)
    return np.array(taken, np.int64)


def project_locally(
    values: np.ndarray, ends: np.ndarray, budget: int, limits: np.ndarray, steps: int = _DUAL_STEPS
) -> np.ndarray:
    """Near the nearest point in [0, 1]ⁿ that keeps the budget and the limits. `ends` is [2, pairs].

    That point is clip(values − μ − λ_i − λ_j, 0, 1), for multipliers μ, λ ≥ 0. Newton steps approach μ and λ in
    turn. What then still exceeds a limit is scaled down, so the result is always allowed.
    """
    result, live = np.zeros(len(values)), values > 0
    values, (first, second) = values[live], ends[:, live]

    def at_nodes(pairs: np.ndarray | slice, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(first[pairs], weights, len(limits)) + np.bincount(second[pairs], weights, len(limits))

    level, multipliers = 0.0, np.zeros(len(limits))
    for _ in range(steps):
        shifted = values - multipliers[first] - multipliers[second]
        above = shifted[shifted > level] - level
        level = max(0, level + (above.clip(max=1).sum() - budget) / max(1, len(above)))
        active = np.flatnonzero(shifted > level)
        loads, slopes = at_nodes(active, (shifted[active] - level).clip(max=1)), at_nodes(active).clip(min=1)
        multipliers = (multipliers + _DAMPING * (loads - limits) / slopes).clip(min=0)
    probabilities = project(values - multipliers[first] - multipliers[second], budget)
    shares = (limits / at_nodes(slice(None), probabilities).clip(min=1e-12)).clip(max=1)
    result[live] = probabilities * np.minimum(shares[first], shares[second])
    return result
