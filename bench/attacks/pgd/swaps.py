"""A discrete search that swaps weak flips for better ones, judged by the victim's true forward pass.

A gradient only proposes pairs, and may be a surrogate's. What a flip is worth is measured. Many flips are toggled in
one pass, and each is credited with the change in the loss at its two ends and their neighbours. The most promising
swaps are then tried, and kept only if the whole loss rises.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.attacks.pgd.losses import expected_correct, node_losses
from bench.core.matrices import identity
from bench.methods.attack import AttackTask
from bench.nn.edges import Edges
from bench.nn.pgd.candidates import Candidates, CandidatesWithRoom, Victim
from bench.nn.pgd.local_budgets import while_there_is_room
from bench.nn.pgd.margins import margins

_PROPOSAL_PASSES, _REMOVAL_PASSES, _TRIALS = 24, 12, 28
PASSES_PER_ROUND = _PROPOSAL_PASSES + _REMOVAL_PASSES + _TRIALS
_PROPOSAL_SCALE, _JUDGING_SCALE = 2.0, 12.0  # factors on the standardised margins
_LEAST_PROPOSALS = 600


class SwapSearch:
    """Flips are known by their keys, i · n + j with i < j. `task` has labels for the test nodes."""

    def __init__(
        self, task: AttackTask, logits: Callable[[sp.csr_array], np.ndarray], proposers: Sequence[Victim], fresh: int
    ) -> None:
        self._task, self._logits, self._proposers = task, logits, proposers
        self._candidates = [
            Candidates(task.adjacency, task.test, each.defended, fresh, spread=True)
            if task.local_budgets is None
            else CandidatesWithRoom(task.adjacency, task.test, each.defended, fresh, task.local_budgets)
            for each in proposers
        ]
        self._spread = float(self._margins(logits(task.adjacency)).std()) or 1.0

    def correct(self, keys: np.ndarray) -> float:
        """How many test nodes stay correct under these flips."""
        return expected_correct(self._task, self._logits(self._graph(keys)).argmax(1))

    def improved(self, keys: np.ndarray, round_: int, rng: np.random.Generator) -> np.ndarray:
        """The flips after one round of swaps. The proposers take turns."""
        losses = self._losses(keys)
        proposals = self._proposals(keys, round_ % len(self._proposers), rng)
        gains = self._effects(keys, losses, proposals, _PROPOSAL_PASSES, rng)
        additions = self._disjoint(proposals[np.argsort(-gains, kind="stable")][: (gains > 0).sum()], keys)
        removals = keys[np.argsort(-self._effects(keys, losses, keys, _REMOVAL_PASSES, rng), kind="stable")]
        best, at_once, removed = losses.sum(), 1 + self._task.budget // 400, 0
        for start in range(0, min(len(additions), _TRIALS * at_once), at_once):
            added = additions[start : start + at_once]
            excess = max(0, len(keys) + len(added) - self._task.budget)
            if removed + excess > len(removals):
                break
            trial = np.setxor1d(keys, np.concatenate([added, removals[removed : removed + excess]]))
            removed += excess
            if (loss := self._losses(trial).sum()) > best:
                keys, best = trial, loss
        return keys

    def _proposals(self, keys: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        """The steepest pairs, with at most two for each node, so that they reach many nodes."""
        proposer, task = self._proposers[number], self._task
        true_logits = torch.as_tensor(self._logits(self._graph(keys)), dtype=torch.float32, device=task.device)

        def objective(edges: Edges) -> Tensor:
            # The victim's own margins, moved as the proposer's move.
            logits = proposer.logits(edges, 0)
            moved = true_logits + logits - logits.detach()
            return node_losses(task, task.test, moved, _PROPOSAL_SCALE / self._spread).sum()

        pairs, gradient = self._candidates[number].gradient(objective, proposer, keys, np.ones(len(keys)), rng)
        is_useful = (gradient > 0) & ~np.isin(pairs, keys)
        steepest = pairs[is_useful][np.argsort(-gradient[is_useful], kind="stable")]
        return self._disjoint(steepest, keys, per_node=2)[: max(_LEAST_PROPOSALS, task.budget)]

    def _effects(
        self, keys: np.ndarray, losses: np.ndarray, toggled: np.ndarray, passes: int, rng: np.random.Generator
    ) -> np.ndarray:
        """An estimate of what toggling each pair alone adds to the loss."""
        size, effects = self._task.n_nodes, np.zeros(len(toggled))
        looped = self._graph(keys) + identity(size)
        for group in np.array_split(rng.permutation(len(toggled)), passes):
            if len(group):
                first, second = np.divmod(toggled[group], size)
                nearby = (looped[first] + looped[second]).sign()
                changes = self._losses(np.setxor1d(keys, toggled[group])) - losses
                effects[group] = nearby @ (changes / nearby.sum(axis=0).clip(min=1))
        return effects

    def _disjoint(self, pairs: np.ndarray, keys: np.ndarray, per_node: int = 1) -> np.ndarray:
        """In their order, those that leave each node in at most so many, and for which the flips `keys` leave room."""
        size, local_budgets = self._task.n_nodes, self._task.local_budgets
        limits = np.full(size, per_node)
        if local_budgets is not None:
            limits *= local_budgets > np.bincount(np.concatenate(np.divmod(keys, size)), minlength=size)
        return pairs[while_there_is_room(pairs, limits)]

    def _losses(self, keys: np.ndarray) -> np.ndarray:
        """Each node's part of the loss: near 1 if it is a misclassified test node, and near −1 if a correct one."""
        task, logits = self._task, torch.from_numpy(self._logits(self._graph(keys)))
        losses = np.zeros(task.n_nodes)
        losses[task.test] = node_losses(task, task.test, logits, _JUDGING_SCALE / self._spread).cpu().numpy()
        return losses

    def _margins(self, logits: np.ndarray) -> np.ndarray:
        test = self._task.test
        return margins(torch.from_numpy(logits[test]), self._task.labels[test]).cpu().numpy()

    def _graph(self, keys: np.ndarray) -> sp.csr_array:
        return self._candidates[0].graph(keys, np.ones(len(keys)))
