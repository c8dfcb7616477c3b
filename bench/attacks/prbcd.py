"""PRBCD (Geisler et al., NeurIPS 2021), followed by simulated annealing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import torch

from bench.attacks.pgd.attack import GradientAttack, Judge
from bench.attacks.pgd.search import OWN, THROUGH_GCN, AttackConfig, VictimFactory
from bench.core.defended import Defended
from bench.core.flips import Progress
from bench.core.graph import Graph, Split
from bench.core.task import Task
from bench.core.terms import EITHER, EVASION
from bench.methods.attack import AttackTask
from bench.methods.calling import is_defended, predictor_of, predicts_on_other_edges, scores_on_other_edges
from bench.methods.model import Cost, Fit, Model
from bench.methods.params import param
from bench.models.gcn import GCN
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.pgd.candidates import Victim
from bench.nn.reuse import once_per_graph

_CONFIG = AttackConfig(0.3, momentum=0.6, scales=(1, 4), sharpening=0.1, spread=True, rounding_noises=(0, 0.3, 0.6))
_MOST_EDGES_FOR_PREDICTIONS = 100_000  # beyond this, hundreds of them would take far longer than the gradient steps
_SHARE_OF_SEARCHES = 0.4  # of the work, for showing progress


@dataclass(frozen=True)
class PRBCD(GradientAttack):
    """Evasion by projected gradient ascent through the trained model, and then by simulated annealing."""

    version = 3
    stage: ClassVar[str] = EVASION
    scores: ClassVar[str] = EITHER
    can_be_inductive: ClassVar[bool] = True

    swap_rounds: int = param(6, at_least=0, help="rounds of annealing")

    def can_aim_at(self, model: Model) -> bool:
        return super().can_aim_at(model) or (model.uses_edges and predicts_on_other_edges(model))

    def configs(self, target: Any, graph: Graph | Task) -> Sequence[AttackConfig]:
        return [_CONFIG, replace(_CONFIG, route=THROUGH_GCN)] if self.has_two_phases(target) else [_CONFIG]

    def victim_factory(self, task: AttackTask, route: str, config: AttackConfig) -> VictimFactory:
        victim = _victim(task, route)
        return lambda adjacency, seed: victim

    def judge(self, task: AttackTask) -> Judge:
        return lambda adjacency, seed: _true_logits(task)(adjacency).argmax(1)

    def quick(self) -> Self:
        quick = super().quick()
        return quick if "swap_rounds" in self.given_params else quick.with_params({"swap_rounds": 1})

    def searches(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        if "swap_round" not in last.state:
            for last in super().searches(task, last):  # noqa: B020
                if last.done < 1:
                    yield replace(last, done=_SHARE_OF_SEARCHES * last.done)
            keys = np.sort(last.flips @ [task.n_nodes, 1])
            last = replace(last, state={"swap_round": np.array(0), "current": keys, "best": keys})
        yield from self._annealed(task, last)

    def _annealed(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        current, best, target = last.state["current"], last.state["best"], task.target
        assert target is not None
        if self.swap_rounds and not task.per_target:
            from bench.attacks.annealing.search import Annealing  # Numba takes half a second to import

            seen, fit = _trained(task)
            search = Annealing(task, _true_logits(task), fit, predictor_of(target, seen, fit))
            length = _moves(task, task.budget) if search.gcn else _predictions(task, target)
            for number in range(int(last.state["swap_round"]), self.swap_rounds if length else 0):
                done = _SHARE_OF_SEARCHES + (1 - _SHARE_OF_SEARCHES) * number / self.swap_rounds
                state = {"swap_round": np.array(number), "current": current, "best": best}
                yield Progress(done=done, state=state, warnings=last.warnings)
                current = search.run(
                    current, number, self.swap_rounds, length, np.random.default_rng([self.seed, number])
                )
                best = min(current, best, key=search.correct)
        yield Progress(np.column_stack(np.divmod(best, task.n_nodes)), 1, warnings=last.warnings)

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        assert target is not None
        searches = self.search_cost(graph, budget, target, passes=1, fits=1 + is_defended(target))
        annealing = max(
            6e-6 * _moves(graph, budget), _predictions(graph, target) * (2e-3 + target.cost(graph).seconds / 400)
        )
        return replace(searches, seconds=searches.seconds + self.swap_rounds * annealing)


def _moves(graph: Graph | Task, budget: int) -> int:
    """Of one round against a GCN."""
    return min(200_000 + 600 * budget, graph.n_nodes**2 // 8, 1_000_000)


def _predictions(graph: Graph | Task, target: Model) -> int:
    """Of one round against any other model."""
    if graph.adjacency.nnz > 2 * _MOST_EDGES_FOR_PREDICTIONS:
        return 0
    return min(graph.n_nodes // 10 + 10, 40 if target.predicts_slowly else 240)


@once_per_graph
def _trained(task: AttackTask) -> tuple[Task, Fit]:
    assert task.target is not None
    seen = task.for_model(task.target)
    return seen, task.target.fit(seen)


@once_per_graph
def _victim(task: AttackTask, route: str) -> Victim:
    """The trained model if the route asks for it and it has a gradient; otherwise a GCN on its defended graph."""
    target: Any = task.target
    predict = predictor_of(target, *_trained(task)) if route == OWN else None
    only_propagates = predict is None or target.only_propagates
    if predict is None:
        seen = task.for_model(target)
        defended = target.defended(seen) if is_defended(target) else Defended()
        surrogate: Any = GCN().fit(seen.through(defended)).predict
        predict = replace(surrogate, defended=defended)
    features = as_matrix(predict.task.features, task.device)
    return Victim(lambda edges, seed: predict(edges, features), predict.defended, only_propagates, task.device)


@once_per_graph
def _true_logits(task: AttackTask) -> Callable[[sp.csr_array], np.ndarray]:
    """The trained model's on an adjacency; the surrogate's if the model cannot predict on other edges."""
    assert task.target is not None
    classes, device = task.n_classes, task.device
    if scores := scores_on_other_edges(task.target, *_trained(task)):
        return lambda adjacency: _as_logits(scores(adjacency), classes)
    surrogate = _victim(task, THROUGH_GCN)
    return torch.no_grad()(lambda adjacency: surrogate.logits(Edges.of(adjacency, device), 0).cpu().numpy())


def _as_logits(scores: np.ndarray, classes: int) -> np.ndarray:
    """Classes and probabilities have margins too, which is all that the search needs."""
    return np.eye(classes)[scores.astype(int)] if scores.ndim == 1 else scores.clip(min=-1e9)
