"""One run of projected gradient ascent against a victim: the loss, the steps, and the rounding to flips."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.attacks.pgd.at_targets import CandidatesAtTargets, by_target
from bench.attacks.pgd.losses import node_losses
from bench.core.graph import UNLABELLED
from bench.core.terms import FIRST_ATTACK_SEED
from bench.methods.attack import AttackTask
from bench.nn.edges import Edges
from bench.nn.pgd.candidates import Candidates, CandidatesWithRoom, Victim
from bench.nn.pgd.local_budgets import LocalBudgetConstraint
from bench.nn.pgd.margins import margins
from bench.nn.pgd.projected import Ascent, Block, BudgetConstraint

ZERO_GRADIENT = "its gradient to the edges is zero"
BROKEN_GRADIENT = "its gradient to the edges is not finite"
VictimFactory = Callable[[sp.csr_array, int], Victim]  # makes the victim for an adjacency and a seed
# What a search differentiates.
OWN = "the model's own network"
THROUGH_GCN = "a GCN on the model's defended graph"
THROUGH_SURROGATE = "the surrogate that the model names"
THROUGH_DEFENSE = "the model's network and its defense"


@dataclass(frozen=True)
class AttackConfig:
    """The settings of one search."""

    rate: float  # the first step's size; the last has half of it
    momentum: float
    scales: tuple[float, float]  # factors on the standardised margins, in the first and the last step
    sharpening: float = 0.0  # grows from 0 to this in the last step; see `Ascent`
    sampled: bool = False  # whether the gradient is taken at sampled flips, or at the probabilities
    at_checkpoint: bool = False  # whether an unrolled training ends at its best epoch on validation, or at its last
    validation: float = 0.0  # the weight in the loss of each node that chooses the checkpoint; a test node has 1
    spread: bool = False  # whether each node's steepest pair is a candidate; see `Candidates`
    rounding_noises: tuple[float, ...] = ()  # further roundings, which take the likeliest flips under this much noise
    route: str = OWN
    warm_up_route: str = THROUGH_GCN


class Search:
    def __init__(
        self,
        task: AttackTask,
        config: AttackConfig,
        factories: Sequence[tuple[VictimFactory, int]],
        fresh: int,
        seed: int,
        poisons: bool,
    ) -> None:
        """Each of `factories` is a phase, with its number of steps. `task` has labels for the test nodes."""
        self._task, self._config, self._fresh, self._seed = task, config, fresh, seed
        self._factories = [factory for factory, _ in factories]
        self._phases = [phase for phase, (_, steps) in enumerate(factories) for _ in range(steps)]
        self._nodes = np.concatenate([task.test, task.val]) if config.validation else task.test
        self._weights = torch.as_tensor(
            np.where(np.isin(self._nodes, task.test), 1, config.validation), dtype=torch.float32, device=task.device
        )
        clean = [factory(task.adjacency, self._training_seed(0)) for factory in self._factories]
        with torch.no_grad():
            logits = [victim.logits(Edges.of(task.adjacency, task.device), self._training_seed(0)) for victim in clean]
        self._spreads = [float(self._margins(each).std(correction=0)) or 1.0 for each in logits]
        defended = clean[-1].defended
        trained_on = task.train if defended.labels is None else np.flatnonzero(defended.labels != UNLABELLED)
        favoured = trained_on if poisons else task.test
        self._candidates = Candidates(task.adjacency, favoured, defended, fresh, config.spread)
        self._constraint = BudgetConstraint(task.budget)
        if task.per_target:
            self._candidates = CandidatesAtTargets(task, defended, fresh)
            self._constraint = BudgetConstraint(task.per_target, partial(by_target, task))
        elif task.local_budgets is not None:
            self._candidates = CandidatesWithRoom(task.adjacency, favoured, defended, fresh, task.local_budgets)
            self._constraint = LocalBudgetConstraint(task.budget, limits=task.local_budgets)

    def advance(self, block: Block, first: int, count: int, warnings: set[str]) -> tuple[Block, int]:
        """Make the victim once, and take up to `count` steps. Returns the block and the next step."""
        config, constraint, phase = self._config, self._constraint, self._phases[first]
        rng = np.random.default_rng([self._seed, first])
        seen = self._candidates.graph(block.keys, constraint.sample(block, rng))
        victim = self._factories[phase](seen, self._training_seed(first))
        end = first + self._phases[first : first + count].count(phase)
        # A pair costs a model that only propagates next to nothing, and any other as much as an edge.
        size = int(self._fresh * (2.5 if victim.only_propagates else 0.75))
        for step in range(first, end):
            share, (low, high) = step / max(1, len(self._phases) - 1), config.scales
            scale = low * (high / low) ** share / self._spreads[phase]
            objective = partial(self._loss, victim, self._training_seed(step), scale)
            at = constraint.sample(block, rng) if config.sampled else block.probabilities
            keys, gradient = self._candidates.gradient(objective, victim, block.keys, at, rng)
            if not np.isfinite(gradient).all():
                warnings.add(BROKEN_GRADIENT)
                gradient = np.nan_to_num(gradient, posinf=0, neginf=0)
            elif step == self._phases.index(phase) and not gradient.any():  # later, it may have given up on edges
                warnings.add(ZERO_GRADIENT)
            rate = config.rate * (1 - share / 2)
            ascent = Ascent(constraint.each, rate, config.momentum, config.sharpening * share, size)
            block = constraint.step(ascent, block.on(keys), gradient)
        return block, end

    def roundings(self, block: Block, count: int) -> Iterator[tuple[np.ndarray, sp.csr_array]]:
        """[flips, 2] drawn from the probabilities, with the graph that they make."""
        rng = np.random.default_rng([self._seed, len(self._phases)])
        sampled = [self._constraint.sample(block, rng, spend_all=True) for _ in range(count)]
        for drawn in sampled + [
            self._constraint.likeliest(block, rng, noise) for noise in self._config.rounding_noises
        ]:
            flips = np.column_stack(np.divmod(block.keys[drawn], self._task.n_nodes))
            yield flips, self._candidates.graph(block.keys, drawn)

    def _training_seed(self, step: int) -> int:
        return FIRST_ATTACK_SEED + (self._seed * len(self._phases) + step) % 2**31

    def _loss(self, victim: Victim, seed: int, scale: float, edges: Edges) -> Tensor:
        return node_losses(self._task, self._nodes, victim.logits(edges, seed), scale).mul(self._weights).mean()

    def _margins(self, logits: Tensor) -> Tensor:
        return margins(logits[self._nodes], self._task.labels[self._nodes])
