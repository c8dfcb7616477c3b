"""Uniform label noise."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bench.core.terms import LABELS
from bench.methods.attack import Attack, AttackTask


@dataclass(frozen=True)
class LabelNoise(Attack):
    """Gives a share of the training and validation nodes another class at random. Test labels stay true."""

    version = 1
    changes: ClassVar[str] = LABELS

    def perturb(self, task: AttackTask) -> np.ndarray:
        rng, parts = np.random.default_rng([self.seed, *task.train, *task.val]), (task.train, task.val)
        # Both parts get the same share, and the wrong labels of a lower rate are among those of a higher one.
        shares = np.concatenate([(rng.permutation(len(part)) + 0.5) / len(part) for part in parts])
        nodes = np.concatenate(parts)[shares.argsort(kind="stable")[: task.budget]]
        labels, shifts = task.labels.copy(), rng.integers(1, task.n_classes, task.n_nodes)
        labels[nodes] = (labels[nodes] + shifts[nodes]) % task.n_classes
        return labels
