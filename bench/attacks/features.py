"""The attack on the features, for models that buy their robustness by trusting them."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from bench.core.errors import NotApplicable
from bench.core.flips import Progress
from bench.core.graph import Graph, Split
from bench.core.matrices import canonical
from bench.core.terms import FEATURES, FIRST_ATTACK_SEED
from bench.data.attacked.feature_bounds import FeatureBounds
from bench.methods.attack import Attack, AttackTask
from bench.methods.calling import is_closed_form, predictions_of, probabilities_of
from bench.methods.model import Cost, Fit, Model
from bench.methods.neural import Predictor
from bench.methods.params import param
from bench.nn.dense import Dense
from bench.nn.edges import Edges
from bench.nn.logistic import logistic_regression
from bench.nn.pgd.margins import margins

Logits = Callable[[Tensor], Tensor]  # of the dense [n, d] features
Differentiation = Callable[[AttackTask, Fit], Logits | None]  # of the model that was trained on this task
_ROUNDS_PER_TRAINING = 4
_PENALTY = 0.3


@dataclass(frozen=True)
class Features(Attack):
    """Changes the test nodes' features before training, by the model's own gradient or by a linear surrogate's."""

    version = 1
    changes: ClassVar[str] = FEATURES
    needs_target: ClassVar[bool] = True
    knows_test_labels = True

    looks: int = param(4, at_least=1, help="trainings of the model along the way, each for a share of the budget")
    scale: float = param(0.7, above=0, help="a factor on the margins in the loss")

    def can_aim_at(self, model: Model) -> bool:
        return not model.is_pretrained

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        task.require_features()
        clean = _fit(task, 0)
        own = self._attacked(task, clean, _own_network)
        why = "for want of its own gradient" if own is task else "which did more harm than its own gradient"
        found = [] if own is task else [(own, "through the model's own gradient")]
        for differentiation in (partial(_linear_surrogate, imitates=True), partial(_linear_surrogate, imitates=False)):
            found.append((self._attacked(task, clean, differentiation), f"through a linear surrogate, {why}"))
        strongest, remark = min(found, key=lambda attempt: _correct(attempt[0], _fit(attempt[0], self.looks)))
        yield Progress(strongest.features, 1, remark=remark)

    def _attacked(self, clean: AttackTask, fit: Fit, differentiation: Differentiation) -> AttackTask:
        """The task after greedy changes to its features, or the same task if there is no gradient to follow."""
        as_tensor = partial(torch.as_tensor, device=clean.device)
        task, inputs, test = clean, as_tensor(clean.features.toarray()), as_tensor(clean.test)
        low, high = map(as_tensor, FeatureBounds.of(clean.features).extremes(inputs[test].cpu().numpy()))
        down, up, spent = low - inputs[test], high - inputs[test], 0
        for training in range(self.looks):
            if (logits_of := differentiation(task, _fit(task, training) if training else fit)) is None:
                break
            for done in range(training * _ROUNDS_PER_TRAINING + 1, (training + 1) * _ROUNDS_PER_TRAINING + 1):
                gradient = self._gradient(task, logits_of, inputs)
                count = task.budget * done // (self.looks * _ROUNDS_PER_TRAINING) - spent
                at = rows, columns = _best(torch.maximum(gradient * up, gradient * down), count)
                inputs[test[rows], columns] = high[at].where(gradient[at] > 0, low[at])
                down[at] = up[at] = 0
                spent += len(rows)
            task = dataclasses.replace(task, features=canonical(inputs.cpu().numpy())) if spent else task
        return task

    def _gradient(self, task: AttackTask, logits_of: Logits, inputs: Tensor) -> Tensor:
        """The [test nodes, d] gradient of the tanh margin loss, which spends nothing on nodes far from the boundary."""
        leaf = inputs.detach().requires_grad_()
        lead = margins(logits_of(leaf)[task.test], task.labels[task.test])
        loss = (-self.scale / (float(lead.detach().std(correction=0)) or 1) * lead).tanh().sum() + 0 * leaf[0, 0]
        return torch.autograd.grad(loss, leaf)[0][task.test].nan_to_num_(0, 0, 0)

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        assert target is not None
        fit, entries = target.cost(graph), graph.n_nodes * graph.n_features
        return Cost(self.looks * (3 * fit.seconds + 2.5e-7 * entries), fit.bytes + 80 * entries)


def _fit(task: AttackTask, number: int) -> Fit:
    assert task.target is not None
    return task.fit(task.target, seed=FIRST_ATTACK_SEED + number)


def _correct(task: AttackTask, fit: Fit) -> int:
    return (predictions_of(fit, task) == task.labels)[task.test].sum()


def _best(gains: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of the largest gains. A node gets only a few, since it may then be lost already."""
    values, columns = gains.topk(min(gains.shape[1], 1 + 4 * count // len(gains)))
    chosen = values.flatten().topk(min(count, int((values > 0).sum()))).indices
    return chosen // values.shape[1], columns.flatten()[chosen]


def _own_network(task: AttackTask, fit: Fit) -> Logits | None:
    """None unless the network reads the features themselves. A graph that it built from them is held fixed."""
    if not isinstance(predict := fit.predict, Predictor) or (task.target and is_closed_form(task.target)):
        return None
    read, given = predict.task.features, task.without_units().features
    if read.shape != given.shape or (read != given).nnz:
        return None
    edges = Edges.of(predict.task.adjacency, task.device)
    scale = torch.as_tensor(task.column_scales(), dtype=torch.float32, device=task.device)
    try:
        has_scores = predict(edges).ndim == 2
    except NotApplicable:  # a user's module may be unable to predict again
        return None
    return (lambda inputs: predict(edges, Dense(inputs / scale))) if has_scores else None


def _linear_surrogate(task: AttackTask, fit: Fit, imitates: bool) -> Logits:
    """The model's own logits, moved as XW moves. W learns the model's predictions, or else the training labels."""
    nodes = np.arange(task.n_nodes) if imitates else task.train
    labels = predictions_of(fit, task) if imitates else task.labels
    weights = logistic_regression(task.without_units().features[nodes], labels[nodes], task.n_classes, _PENALTY)
    weights = weights / task.column_scales().astype(weights.dtype)[:, None]
    linear, probabilities = task.features @ weights, probabilities_of(fit)
    logits = linear if probabilities is None else np.log(probabilities.clip(1e-30))
    factor = logits.std(axis=1).mean() / (linear.std(axis=1).mean() or 1) or 1
    offset, slope = (
        torch.tensor(each, dtype=torch.float32, device=task.device)
        for each in (logits - factor * linear, factor * weights)
    )
    return lambda inputs: offset + inputs @ slope
