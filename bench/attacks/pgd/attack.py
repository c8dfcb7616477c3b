"""What Meta-PGD and PRBCD share: their parameters, and trying several configurations to keep the strongest flips."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from bench.attacks.pgd.losses import expected_correct
from bench.attacks.pgd.search import OWN, THROUGH_DEFENSE, THROUGH_GCN, AttackConfig, Search, VictimFactory
from bench.core.flips import FlipLog, Progress
from bench.core.graph import Graph
from bench.core.task import Task
from bench.core.terms import OWN_NETWORK, POISONING
from bench.methods.attack import Attack, AttackTask
from bench.methods.calling import access, is_closed_form, is_trained_adversarially, training_cost
from bench.methods.model import Cost, Model
from bench.methods.neural import Neural
from bench.methods.params import param
from bench.models.gcn import Convolutional
from bench.nn.pgd.candidates import ALL_PAIRS_NODES
from bench.nn.pgd.projected import Block

_PLAIN_TRAINING = "the gradient is that of a plain training, not of its adversarial one"
_STEPS_FROM_A_START, _START_PROBABILITY = 0.4, 0.7  # a share of the iterations; a start's flips may still give way
Judge = Callable[[sp.csr_array, int], np.ndarray]


@dataclass(frozen=True)
class GradientAttack(Attack):
    """Projected gradient ascent on flip probabilities. A subclass says how the victim follows from the edges."""

    needs_target: ClassVar[bool] = True
    takes_start: ClassVar[bool] = True
    judging_seeds: ClassVar[int] = 1  # how many seeds compare the configurations
    can_be_inductive: ClassVar[bool] = False  # an unrolled training sees the whole graph

    iterations: int = param(60, at_least=1, help="steps of each search")
    warm_up: float = param(0.6, at_least=0, at_most=1, help="share of the steps that go through a GCN first")
    rate: float = param(1.0, above=0, help="a factor on the length of each step")
    scale: float = param(1.0, above=0, help="a factor on the margins in the loss")
    block: int = param(20_000, at_least=100, help="new pairs in each step; at least 8 for each flip")
    samples: int = param(4, at_least=1, help="roundings of each search, of which the strongest is kept")
    refresh: int = param(4, at_least=1, help="steps before the defense's graph is computed again")
    knows_test_labels: bool = param(True, help="if false, it takes the clean model's predictions for them")

    def configs(self, target: Any, graph: Graph | Task) -> Sequence[AttackConfig]:
        """The configurations to try against this model. Each gets a search of its own."""
        raise NotImplementedError

    def victim_factory(self, task: AttackTask, route: str, config: AttackConfig) -> VictimFactory:
        """What a search on this route differentiates."""
        raise NotImplementedError

    def judge(self, task: AttackTask) -> Judge:
        """The target's predictions under an attacked graph, with a seed for any training."""
        raise NotImplementedError

    def can_aim_at(self, model: Model) -> bool:
        return access(model) is not None and not (model.is_pretrained and self.stage == POISONING)

    def quick(self) -> Self:
        return self if "iterations" in self.given_params else self.with_params({"iterations": 20, "samples": 2})

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        if not task.budget:
            yield Progress(done=1)
            return
        yield from self.searches(self._with_labels(task), last)

    def searches(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        """One for each configuration, of which the strongest flips are kept."""
        assert task.target is not None
        state, warnings = dict(last.state), set(last.warnings)
        if not state and isinstance(task.target, Neural) and self.steps_through_gcn(task.target) < self.iterations:
            warnings.update(task.target.gradient_warnings(task))
        if self.stage == POISONING and is_trained_adversarially(task.target):
            warnings.add(_PLAIN_TRAINING)
        best, fewest_correct = state.pop("best", np.empty((0, 2), np.int64)), state.pop("right", np.array(np.inf))
        configs, steps, initial = self.configs(task.target, task), self.iterations, Block()
        if task.start is not None:  # it takes the place of all that goes through a GCN
            configs = [config for config in configs if config.route != THROUGH_GCN]
            steps, keys = math.ceil(_STEPS_FROM_A_START * steps), np.sort(task.start @ [task.n_nodes, 1])
            initial = Block(keys, np.full(len(keys), _START_PROBABILITY, np.float32), np.zeros(len(keys), np.float32))
            if not state:
                best, fewest_correct = (
                    task.start,
                    np.array(self._correct(task, FlipLog.of(task.start).apply(task.adjacency))),
                )
        first, step = divmod(int(state.pop("step", 0)), steps)
        block = Block.from_state(state) if state else initial
        for number in range(first, len(configs)):
            search = self._search(task, configs[number], self.seed * len(configs) + number, steps)
            while step < steps:  # it pauses only where the victim is made anew, so the block is all its state
                done = number * steps + step
                state = block.state | {"step": np.array(done), "best": best, "right": fewest_correct}
                yield Progress(done=done / steps / len(configs), state=state, warnings=(*sorted(warnings),))
                block, step = search.advance(block, step, self.refresh, warnings)
            flips, adjacency = min(
                search.roundings(block, self.samples), key=lambda each: self._correct(task, each[1], [0])
            )
            if (correct := self._correct(task, adjacency)) < fewest_correct:
                best, fewest_correct = flips, np.array(correct)
            block, step = initial, 0
        yield Progress(best, 1, warnings=(*sorted(warnings),))

    def _correct(self, task: AttackTask, adjacency: sp.csr_array, seeds: Sequence[int] = ()) -> float:
        """How many test nodes stay correct. Seed 0 chooses among roundings, and others compare the searches."""
        judge = self.judge(task)
        return sum(expected_correct(task, judge(adjacency, seed)) for seed in seeds or range(1, 1 + self.judging_seeds))

    def _with_labels(self, task: AttackTask) -> AttackTask:
        if self.knows_test_labels:
            return task
        assert task.target is not None
        return task.with_predicted_labels(task.target)

    def _search(self, task: AttackTask, config: AttackConfig, seed: int, steps: int) -> Search:
        assert task.target is not None
        warm_up = self.steps_through_gcn(task.target) if config.route in (OWN, THROUGH_DEFENSE) else 0
        if task.start is not None:
            warm_up = steps if warm_up == self.iterations else 0
        phases = [(config.warm_up_route, warm_up), (config.route, steps - warm_up)]
        factories = [(self.victim_factory(task, route, config), count) for route, count in phases if count]
        scales = (config.scales[0] * self.scale, config.scales[1] * self.scale)
        config = replace(config, rate=config.rate * self.rate, scales=scales)
        poisons = self.stage == POISONING and not is_closed_form(task.target)
        return Search(task, config, factories, self.fresh_pairs(task.budget), seed, poisons)

    def steps_through_gcn(self, target: Model) -> int:
        """Flips against a GCN are a better start than other networks' own gradients find."""
        if access(target) != OWN_NETWORK:
            return self.iterations
        is_gcn = getattr(type(target), "initial_network", None) is Convolutional.initial_network
        return 0 if is_gcn or is_closed_form(target) else int(self.warm_up * self.iterations)

    def has_two_phases(self, target: Model) -> bool:
        """Its own gradient may undo what the warm-up found. So a subclass also runs the warm-up to its end."""
        return 0 < self.steps_through_gcn(target) < self.iterations

    def fresh_pairs(self, budget: int) -> int:
        return max(self.block, 8 * budget)

    def search_cost(self, graph: Graph, budget: int, target: Model, passes: float, fits: float) -> Cost:
        """The cost of searches with `passes` through the network in each step, and `fits` of the target in all."""
        fit, pairs = target.cost(graph), graph.n_edges + 2 * self.fresh_pairs(budget)
        dense = graph.n_nodes**2 * (graph.n_nodes <= ALL_PAIRS_NODES)
        fast = 1.5e-8 * dense + 5e-7 * pairs + passes * (1e-3 + 3e-8 * (pairs + graph.n_feature_entries))
        slow = passes * fit.seconds / 200 * (1 + pairs / (graph.n_nodes + graph.n_edges) / 2)
        own = 0 if getattr(target, "only_propagates", False) else self.iterations - self.steps_through_gcn(target)
        slow_steps = [own if config.route in (OWN, THROUGH_DEFENSE) else 0 for config in self.configs(target, graph)]
        trainings = fits * training_cost(target, graph).seconds
        seconds = sum((self.iterations - steps) * fast + steps * slow + trainings for steps in slow_steps)
        need = fit.bytes + 20 * dense + pairs * (10_000 if own else 400) + 2000 * graph.n_nodes
        return Cost(seconds, need, "Use a lower rate, or --attack dice.")
