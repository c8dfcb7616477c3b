"""Adversarial training (Gosch et al., NeurIPS 2023): training on edges that are flipped against the weights."""

from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.func import functional_call

from bench.core.defended import Defended
from bench.core.task import Task
from bench.core.threat_model import ThreatModel
from bench.nn.edges import Edges
from bench.nn.network import Network
from bench.nn.pgd.candidates import Candidates, Victim
from bench.nn.pgd.local_budgets import LocalBudgetConstraint
from bench.nn.pgd.margins import margins
from bench.nn.pgd.projected import Ascent, Block, BudgetConstraint
from bench.nn.training import Batch, Trainer

_CLEAN_EPOCHS = 10  # an untrained network has no margins to attack
_VALIDATE_EVERY = 25  # epochs
_VALIDATION_STEPS = 8  # of the attack that each validation meets
_SCALE = 2.0  # a factor on the standardised margins
_STEP = 0.5


def fresh_pairs(budget: int) -> int:
    """How many new pairs each step of the attack weighs."""
    return max(10_000, 8 * budget)


class Adversary:
    """Projected gradient ascent against the network's current weights, at the nodes of a batch."""

    def __init__(
        self, network: Network, only_propagates: bool, task: Task, batch: Batch, budget: int, rng: np.random.Generator
    ) -> None:
        self._network, self._batch, self._budget, self._rng = network, batch, budget, rng
        fresh = fresh_pairs(budget)
        self._candidates = Candidates(task.adjacency, batch.nodes.indices, Defended(), fresh, weighs_all_pairs=False)
        limits = ThreatModel(task.local_budget).local_budgets(task.adjacency)
        self._constraint = BudgetConstraint(budget) if limits is None else LocalBudgetConstraint(budget, limits=limits)
        self._victim = Victim(self._logits, Defended(), only_propagates, task.device)
        self._ascent = Ascent(budget, _STEP, momentum=0.6, sharpening=0.0, size=fresh // 2)

    def step(self, block: Block) -> Block:
        if not self._budget:
            return block
        keys, gradient = self._candidates.gradient(self._loss, self._victim, block.keys, block.probabilities, self._rng)
        return self._constraint.step(self._ascent, block.on(keys), np.nan_to_num(gradient, posinf=0, neginf=0))

    def attacked(self, block: Block) -> Batch:
        """The batch with flips drawn from the block."""
        adjacency = self._candidates.graph(block.keys, self._constraint.sample(block, self._rng))
        return replace(self._batch, edges=Edges.of(adjacency, self._victim.device))

    def _logits(self, edges: Edges, seed: int = 0) -> Tensor:
        constants = {name: parameter.detach() for name, parameter in self._network.named_parameters()}
        return functional_call(self._network.eval(), constants, (self._batch.x, edges))

    def _loss(self, edges: Edges) -> Tensor:
        leads = margins(self._logits(edges)[self._batch.nodes.indices], self._batch.labels)
        spread = float(leads.detach().std(correction=0)) or 1.0
        return (-_SCALE / spread * leads).tanh().mean()


def train_adversarially(
    trainer: Trainer, only_propagates: bool, training: Task, validation: Task, rate: float, epochs: int
) -> None:
    """Ends at the checkpoint that does best on attacked validation nodes.

    The weights move little in one epoch, so the attack on the training graph goes on from where it was, by one step.
    Each validation meets a new attack instead, or the first checkpoints would meet a weaker one than the last.
    """
    rng = np.random.default_rng([training.seed, 1])

    def adversary(task: Task, nodes: np.ndarray) -> Adversary:
        budget = int(rate * np.diff(task.adjacency.indptr)[nodes].sum() / 2)  # for all nodes, a share of all edges
        return Adversary(trainer.network, only_propagates, task, Batch.of(task, nodes), budget, rng)

    on_training, on_validation = adversary(training, training.train), adversary(validation, validation.val)
    block = Block()
    for epoch in range(1, epochs + 1):
        if epoch > min(_CLEAN_EPOCHS, epochs // 2):
            block = on_training.step(block)
        trainer.step(on_training.attacked(block))
        if epoch % _VALIDATE_EVERY == 0 or epoch == epochs:
            new_block = Block()
            for _ in range(_VALIDATION_STEPS):
                new_block = on_validation.step(new_block)
            trainer.validate(on_validation.attacked(new_block))
    trainer.restore()
