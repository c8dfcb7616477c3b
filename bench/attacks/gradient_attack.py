"""What Meta-PGD and PRBCD share: the loss, the steps of the ascent, and the rounding to flips."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.attacks.base import Attack, AttackTask, Progress
from bench.attacks.candidates import Candidates, Victim
from bench.attacks.projected import Ascent, Block, sample
from bench.models.base import Model
from bench.models.edges import Edges
from bench.models.fits import access, predictions_of
from bench.models.params import param
from bench.terms import FIRST_ATTACK_SEED, OWN_NETWORK

ZERO_GRADIENT = "its gradient to the edges is zero"
BROKEN_GRADIENT = "its gradient to the edges is not finite"
Look = Callable[[sp.csr_array, int], Victim]  # the victim as it is on these edges, with this seed


@dataclass(frozen=True)
class GradientAttack(Attack):
    """Projected gradient ascent on the chance of each flip. A subclass says how the victim follows from the edges."""

    needs_target: ClassVar[bool] = True

    iterations: int = param(40, at_least=1, help="steps through the model")
    warm_up: int = param(25, at_least=0, help="steps through a GCN before those, if the model does more than propagate")
    rate: float = param(0.1, above=0, help="how far a step moves the chance of a leading pair")
    momentum: float = param(0.6, at_least=0, below=1)
    sharpening: float = param(0.1, at_least=0, help="by which the last step favours the likely pairs")
    first_scale: float = param(0.5, above=0, help="of the margins in the first step's loss, in their spreads")
    last_scale: float = param(2.0, above=0, help="the same in the last step")
    block: int = param(20_000, at_least=100, help="new pairs in each step; at least 20 for each flip")
    samples: int = param(8, at_least=1, help="roundings, of which the strongest is kept")
    refresh: int = param(4, at_least=1, help="steps between looks at the defense's graph")
    knows_test_labels: bool = param(True, help="if false, it takes the clean model's predictions")
    at_sample: float = param(0.0)
    hard_from: float = param(2.0)

    def look(self, task: AttackTask, through_gcn: bool) -> Look:
        """Set up the victim: its own network, or a GCN on its defended graph."""
        raise NotImplementedError

    def judge(self, task: AttackTask, victim: Victim) -> Callable[[sp.csr_array], np.ndarray]:
        """The target's predictions under an attacked graph."""
        raise NotImplementedError

    def can_aim_at(self, model: Model) -> bool:
        return access(model) is not None

    def phases(self, target: Model) -> list[tuple[bool, int]]:
        """Whether each goes through a GCN, and its steps. A GCN's gradient to all pairs finds a good start fast."""
        if access(target) != OWN_NETWORK:
            return [(True, self.iterations)]
        is_slow = self.warm_up and not getattr(target, "only_propagates", False)
        return [(True, self.warm_up), (False, self.iterations)] if is_slow else [(False, self.iterations)]

    def fresh_pairs(self, budget: int) -> int:
        return max(self.block, 20 * budget)

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        assert task.target is not None
        if not task.budget:
            yield Progress(done=1)
            return
        search = _Search(self, task, self.phases(task.target))
        step, warnings = int(last.state.get("step", 0)), last.warnings
        block = Block(**{name: array for name, array in last.state.items() if name != "step"})
        while step < search.total:
            # Only between looks, so that the block is all the state.
            yield Progress(
                done=step / (search.total + 1), state=vars(block) | {"step": np.array(step)}, warnings=warnings
            )
            block, step, found = search.until_next_look(block, step)
            warnings = tuple(sorted({*warnings, *found}))
        yield Progress(search.rounded(block), 1, warnings=warnings)


class _Search:
    def __init__(self, attack: GradientAttack, task: AttackTask, phases: list[tuple[bool, int]]) -> None:
        assert task.target is not None
        self._attack, self._task = attack, task
        self._phase = [phase for phase, (_, steps) in enumerate(phases) for _ in range(steps)]
        self.total = len(self._phase)
        self._looks = [attack.look(task, through_gcn) for through_gcn, _ in phases]
        clean = [look(task.adjacency, self._seed(0)) for look in self._looks]
        self._judge = attack.judge(task, clean[-1])
        # Under poisoning the validation nodes choose the checkpoint, so they are misled too.
        self._nodes = np.concatenate([task.test, task.val]) if attack.stage == "poisoning" else task.test
        self._labels = task.labels
        if not attack.knows_test_labels:
            self._labels = np.where(
                task.labels < 0, predictions_of(task.fit(task.target, seed=self._seed(0)), task), task.labels
            )
        with torch.no_grad():
            margins = [self._margins(victim.logits(Edges.of(task.adjacency), self._seed(0))) for victim in clean]
        self._spreads = [float(each.std(correction=0)) or 1.0 for each in margins]
        favoured = task.train if attack.stage == "poisoning" else task.test
        if clean[-1].defended.labels is not None:
            favoured = np.flatnonzero(clean[-1].defended.labels >= 0)
        self._candidates = Candidates(task.adjacency, favoured, clean[-1].defended, attack.fresh_pairs(task.budget))

    def until_next_look(self, block: Block, step: int) -> tuple[Block, int, set[str]]:
        attack, budget, phase, warnings = self._attack, self._task.budget, self._phase[step], set()
        rng = np.random.default_rng([attack.seed, step])
        victim = self._looks[phase](self._flipped(block.keys[sample(block.chances, budget, rng)]), self._seed(step))
        end = step + self._phase[step : step + attack.refresh].count(phase)
        size = int(attack.fresh_pairs(budget) * (2.5 if victim.only_propagates else 0.75))
        for now in range(step, end):
            share = now / max(1, self.total - 1)
            scale = attack.first_scale * (attack.last_scale / attack.first_scale) ** share / self._spreads[phase]
            objective = partial(self._loss, victim, self._seed(now), scale)
            at = block.chances
            if share >= attack.hard_from:
                at = sample(block.chances, budget, rng).astype(np.float32)
            keys, gradient = self._candidates.gradient(objective, victim, block.keys, at, rng)
            if not np.isfinite(gradient).all():
                warnings.add(BROKEN_GRADIENT)
                gradient = np.nan_to_num(gradient, posinf=0, neginf=0)
            elif not gradient.any():
                warnings.add(ZERO_GRADIENT)
            ascent = Ascent(budget, attack.rate * (1 - share / 2), attack.momentum, attack.sharpening * share, size)
            block = ascent.step(block.on(keys), gradient)
        return block, end, warnings

    def rounded(self, block: Block) -> np.ndarray:
        """The [flips, 2] of the sample that leaves the fewest test nodes right."""
        task, rng = self._task, np.random.default_rng([self._attack.seed, self.total])
        drawn = [block.keys[sample(block.chances, task.budget, rng)] for _ in range(self._attack.samples)]
        right = [(self._judge(self._flipped(keys)) == self._labels)[task.test].sum() for keys in drawn]
        return np.column_stack(np.divmod(drawn[np.argmin(right)], task.n_nodes))

    def _seed(self, step: int) -> int:
        return FIRST_ATTACK_SEED + (self._attack.seed * 1000 + step) % 2**31

    def _flipped(self, keys: np.ndarray) -> sp.csr_array:
        return self._candidates.graph(keys, np.ones(len(keys)))

    def _loss(self, victim: Victim, seed: int, scale: float, edges: Edges) -> Tensor:
        """The mean tanh of the negative margins: no budget goes to nodes that are lost, or out of reach."""
        return (-scale * self._margins(victim.logits(edges, seed))).tanh().mean()

    def _margins(self, logits: Tensor) -> Tensor:
        logits, labels = logits[self._nodes], torch.as_tensor(self._labels[self._nodes])[:, None]
        return logits.gather(1, labels)[:, 0] - logits.scatter(1, labels, -math.inf).amax(1)
