"""The attack on the features, for models that buy their robustness by trusting them."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from bench.attacks.base import Attack, AttackTask, Progress
from bench.attacks.linear import ridge
from bench.attacks.search import margins
from bench.data.feature_bounds import FeatureBounds
from bench.data.graph import Graph, Split
from bench.data.matrices import canonical, normalised
from bench.models.base import Cost, Model
from bench.models.edges import Edges
from bench.models.fits import is_closed_form, predictions_of
from bench.models.neural import Predictor
from bench.models.params import param
from bench.sparse import Pattern, Sparse
from bench.terms import FEATURES, FIRST_ATTACK_SEED

Logits = Callable[[Tensor], Tensor]  # of the dense [n, d] features
OWN, STAND_IN = "through the model's own gradient", "through a linear stand-in"


@dataclass(frozen=True)
class Features(Attack):
    """Changes the test nodes' features before training, by the model's own gradient or by a linear stand-in's."""

    changes: ClassVar[str] = FEATURES
    needs_target: ClassVar[bool] = True
    knows_test_labels = True

    rounds: int = param(16, at_least=1, help="gradients, each of which spends an equal share of the budget")
    scale: float = param(1.0, above=0, help="a factor on the margins in the loss")

    def can_aim_at(self, model: Model) -> bool:
        return True

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        assert task.target is not None
        task.require_features()
        own = self._attacked(task, logits) if (logits := _own_logits(task, task.target)) else None
        why = ", which did more harm than its own gradient" if own is not None else ", for want of its own gradient"
        tried = [(own, OWN), *((self._attacked(task, linear), STAND_IN + why) for linear in _stand_ins(task))]
        found = [(features, way) for features, way in tried if features is not None] or [(task.features, "")]
        features, remark = min(found, key=lambda attempt: _right_after_training(task, attempt[0]))
        yield Progress(features, 1, remark=remark)

    def _attacked(self, task: AttackTask, logits_of: Logits) -> sp.csr_array | None:
        """Greedily. None if there is no gradient to follow."""
        inputs, labels = torch.as_tensor(task.features.toarray()), task.labels[task.test]
        clean = inputs[task.test]
        low, high = map(torch.as_tensor, FeatureBounds.of(task.features).extremes(clean.numpy()))
        down, up, spread, spent = low - clean, high - clean, 0.0, 0
        for done in range(1, self.rounds + 1):
            leaf = inputs.detach().requires_grad_()
            if not (lead := margins(logits_of(leaf)[task.test], labels)).requires_grad:
                return None
            spread = spread or float(lead.detach().std(correction=0)) or 1.0
            loss = (-self.scale / spread * lead).tanh().sum()
            gradient = torch.autograd.grad(loss, leaf, materialize_grads=True)[0][task.test].nan_to_num_(0, 0, 0)
            gains = torch.maximum(gradient * up, gradient * down)
            rows, columns = _best(gains, task.budget * done // self.rounds - spent)
            is_up = gradient[rows, columns] > 0
            inputs[task.test[rows.numpy()], columns] = high[rows, columns].where(is_up, low[rows, columns])
            down[rows, columns] = up[rows, columns] = 0
            spent += len(rows)
        return canonical(inputs.numpy()) if spent else None

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        assert target is not None
        fit, entries = target.cost(graph), graph.n_nodes * graph.n_features
        return Cost(5 * fit.seconds + 5e-8 * self.rounds * entries, fit.bytes + 80 * entries)


def _best(gains: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of the largest gains. A node gets only a few, since it may then be lost already."""
    values, columns = gains.topk(min(gains.shape[1], 1 + 4 * count // len(gains)))
    chosen = values.flatten().topk(min(count, int((values > 0).sum()))).indices
    return chosen // values.shape[1], columns.flatten()[chosen]


def _own_logits(task: AttackTask, target: Model) -> Logits | None:
    """The trained network, if it reads the features themselves. A graph that it made of them is held fixed."""
    predict = None if is_closed_form(target) else task.fit(target, seed=FIRST_ATTACK_SEED).predict
    if not isinstance(predict, Predictor):
        return None
    if (read := predict.task.features).shape != task.features.shape or (read != task.features).nnz:
        return None
    edges, everywhere = Edges.of(predict.task.adjacency), Pattern(sp.csr_array(np.ones(read.shape, bool)))
    return lambda inputs: predict(edges, Sparse(everywhere, inputs.view(-1)))


def _stand_ins(task: AttackTask) -> Iterator[Logits]:
    """XW, and N²XW if the model has the edges."""
    weights = torch.as_tensor(ridge(task.features[task.train], task, penalty=3), dtype=torch.float32)
    yield lambda inputs: inputs @ weights
    if task.target and task.target.uses_edges:
        matrix = normalised(task.adjacency)
        smooth = torch.as_tensor(ridge(matrix[task.train] @ matrix @ task.features, task, 1), dtype=torch.float32)
        propagate = Sparse.of(matrix)
        yield lambda inputs: propagate @ (propagate @ (inputs @ smooth))


def _right_after_training(task: AttackTask, features: sp.csr_array) -> int:
    assert task.target is not None
    fit = dataclasses.replace(task, features=features).fit(task.target, seed=FIRST_ATTACK_SEED + 1)
    return (predictions_of(fit, task) == task.labels)[task.test].sum()
