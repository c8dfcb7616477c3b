"""Meta-PGD (Mujkanovic et al., NeurIPS 2022)."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from bench.attacks.base import AttackTask
from bench.attacks.candidates import Victim
from bench.attacks.gradient_attack import GradientAttack, Look
from bench.data.defended import Defended
from bench.models.edges import Edges
from bench.models.fits import is_defended, predictions_of
from bench.models.gcn import GCN
from bench.models.params import param
from bench.models.unrolling import Unrolling, unroll
from bench.sparse import Sparse
from bench.terms import FIRST_ATTACK_SEED


@dataclass(frozen=True)
class MetaPGD(GradientAttack):
    """Poisoning by projected gradient ascent through the model's own training, from a new seed in each step."""

    epochs: int = param(25, at_least=1, help="of each unrolled training")
    stride: int = param(2, at_least=1)
    damping: float = param(1e-6)

    def look(self, task: AttackTask, through_gcn: bool) -> Look:
        target: Any = task.target
        model = GCN() if through_gcn else target
        # The exact gradient through Adam is chaotic. This one is damped, and takes every second epoch.
        how = Unrolling(min(self.epochs, model.epochs), epsilon=1e-7, damping=self.damping, stride=self.stride)

        def look(adjacency: sp.csr_array, seed: int) -> Victim:
            seen = task.for_model(target, adjacency, seed)
            defended = target.defended(seen) if is_defended(target) else Defended()
            taught = seen.through(defended)
            features = Sparse.of(taught.features)

            def logits(edges: Edges, seed: int) -> Tensor:
                return unroll(model, dataclasses.replace(taught, seed=seed), edges.through(defended), features, how)

            return Victim(logits, defended, model.only_propagates)

        return look

    def judge(self, task: AttackTask, victim: Victim) -> Callable[[sp.csr_array], np.ndarray]:
        target: Any = task.target
        return lambda adjacency: predictions_of(task.fit(target, adjacency, FIRST_ATTACK_SEED), task)

    def coarse(self) -> Self:
        return self
