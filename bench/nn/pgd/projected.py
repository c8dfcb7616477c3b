"""Projected gradient ascent on flip probabilities. It knows nothing of graphs or models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Block:
    """The candidate flips that are being optimised, by ascending key."""

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    velocity: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    @staticmethod
    def from_state(state: Mapping[str, np.ndarray]) -> "Block":
        return Block(state["keys"], state["chances"], state["velocity"]) if state else Block()

    @property
    def state(self) -> dict[str, np.ndarray]:
        """Its arrays, under the names that a stored attack has for them."""
        return {"keys": self.keys, "chances": self.probabilities, "velocity": self.velocity}

    def on(self, keys: np.ndarray) -> "Block":
        """The same, with more candidates at zero. `keys` must ascend and hold the block's own."""
        probabilities, velocity = np.zeros((2, len(keys)), np.float32)
        places = keys.searchsorted(self.keys)
        probabilities[places], velocity[places] = self.probabilities, self.velocity
        return Block(keys, probabilities, velocity)

    def priorities(self, rng: np.random.Generator, noise: float) -> np.ndarray:
        """p / u^noise, for u drawn uniformly."""
        return self.probabilities / (1 - rng.random(len(self.keys))) ** noise

    def at(self, places: np.ndarray) -> "Block":
        return Block(self.keys[places], self.probabilities[places], self.velocity[places])


@dataclass(frozen=True)
class Ascent:
    budget: int
    rate: float  # how far a step moves the probability of a leading candidate
    momentum: float
    sharpening: float  # by which the probabilities grow before the projection, so that the likely ones win
    size: int  # the candidates kept

    def step(self, block: Block, gradient: np.ndarray) -> Block:
        moved = self.unprojected(block, gradient)
        return replace(moved, probabilities=project(moved.probabilities, self.budget).astype(np.float32))

    def unprojected(self, block: Block, gradient: np.ndarray) -> Block:
        """The best candidates after a step, which may have left the budget and [0, 1]."""
        leading = np.sort(np.abs(gradient).astype(np.float64))[-5 * self.budget :]
        direction = gradient / (np.sqrt(np.mean(leading**2)) or 1)
        velocity = (self.momentum * block.velocity + (1 - self.momentum) * direction).astype(np.float32)
        wanted = block.probabilities * (1 + self.sharpening) + self.rate * velocity
        kept = largest(wanted, self.size)
        return Block(block.keys[kept], wanted[kept], velocity[kept])


@dataclass(frozen=True)
class BudgetConstraint:
    """A budget for each group of candidates. One that is in no group is never flipped."""

    each: int
    groups: Callable[[np.ndarray], Sequence[np.ndarray]] = lambda keys: [np.arange(len(keys))]  # places among keys

    def step(self, ascent: Ascent, block: Block, gradient: np.ndarray) -> Block:
        groups = self.groups(block.keys)
        own = replace(ascent, size=ascent.size // len(groups))
        parts = [Block(), *(own.step(block.at(group), gradient[group]) for group in groups if len(group))]
        joined = Block(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        return joined.at(joined.keys.argsort(kind="stable"))

    def sample(self, block: Block, rng: np.random.Generator, spend_all: bool = False) -> np.ndarray:
        """A mask of sampled flips. With `spend_all`, probabilities that sum to less than the budget are scaled up."""
        drawn = np.zeros(len(block.keys), bool)
        for group in self.groups(block.keys):
            probabilities = block.probabilities[group]
            if spend_all:
                probabilities = (probabilities * max(1, self.each / (probabilities.sum() or 1))).clip(max=1)
            drawn[group] = sample(probabilities, self.each, rng)
        return drawn

    def likeliest(self, block: Block, rng: np.random.Generator, noise: float) -> np.ndarray:
        """A mask of the flips with the largest priorities."""
        priorities = block.priorities(rng, noise)
        chosen = np.zeros(len(block.keys), bool)
        for group in self.groups(block.keys):
            chosen[group[largest(priorities[group], self.each)]] = True
        return chosen & (block.probabilities > 0)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The ascending places of the `count` largest values, without a sort. Of equal values, the first are taken."""
    if not 0 < count < len(values):
        return np.arange(min(count, len(values)))
    least = np.partition(values, -count)[-count]
    is_taken = values > least
    is_taken[np.flatnonzero(values == least)[: count - is_taken.sum()]] = True
    return np.flatnonzero(is_taken)


def project(values: np.ndarray, budget: float) -> np.ndarray:
    """The nearest point in [0, 1]ⁿ whose sum is at most `budget`: clip(values − μ, 0, 1) for the least μ ≥ 0."""
    values = values.astype(np.float64)
    if values.clip(0, 1).sum() <= budget:
        return values.clip(0, 1)
    # The sum is linear in μ between the kinks where a value meets 0 or 1.
    ascending = np.sort(values[values > 0])
    kinks = np.sort(np.concatenate([[0], ascending, ascending[ascending > 1] - 1]))
    tails = np.append(np.cumsum(ascending[::-1])[::-1], 0)

    def excess(levels: np.ndarray) -> np.ndarray:
        first = ascending.searchsorted(levels)
        return tails[first] - levels * (len(ascending) - first)

    sums = excess(kinks) - excess(kinks + 1)
    return (values - np.interp(budget, sums[::-1], kinks[::-1])).clip(0, 1)


def sample(probabilities: np.ndarray, budget: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of at most `budget` candidates by systematic sampling, which draws each with its probability."""
    crossings = np.floor(np.cumsum(probabilities, dtype=np.float64) + rng.random()).clip(max=budget)
    return np.diff(crossings, prepend=0) > 0
