"""The one interface between the harness and an attack."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax

from bench.core.flips import Progress
from bench.core.graph import UNLABELLED, Graph, Split
from bench.core.task import Task
from bench.core.terms import EDGES, FIRST_ATTACK_SEED, POISONING, TEST_NODES
from bench.methods.calling import predictions_of, probabilities_of, seeded
from bench.methods.configurable import Configurable
from bench.methods.model import Cost, Fit, Model
from bench.methods.params import Param

_INVERSE_TEMPERATURES = np.geomspace(0.1, 10, 41)


@dataclass(frozen=True, eq=False, kw_only=True)
class AttackTask(Task):
    """All that an attack may see: a `Task` on the clean graph, and what it may do to it.

    `labels` are -1 outside `train` and `val`, unless the attack says that it `knows_test_labels`. If the threat model
    hides those, it gets the clean model's predictions in their place. An attack that `changes` the features gets them
    in their own units.
    """

    test: np.ndarray  # the nodes that will be scored
    budget: int  # the most pairs of nodes that it may flip, or entries of the features that it may change
    target: Model | None = None  # the model that it is aimed at, if it `needs_target`
    target_seed: int = 0  # under evasion, the seed of the trained model that will be scored
    per_target: int = 0  # if it is targeted: `test` holds the targets, and `budget` is this many flips for each
    local_budgets: np.ndarray | None = None  # [n]: the most flips at each node, if the threat model has such a limit
    start: np.ndarray | None = None  # [flips, 2]: in an audit, the most harmful flips known, if it `takes_start`
    label_probabilities: np.ndarray | None = None  # [n, classes], if some of `labels` are only predictions

    def for_model(self, model: Model, adjacency: Any = None, seed: int | None = None) -> Task:
        """What a model gets: copies, and never a test label."""
        seen = np.isin(np.arange(self.n_nodes), np.concatenate([self.train, self.val]))
        task = Task(
            self.adjacency, self.features.copy(), np.where(seen, self.labels, UNLABELLED), self.train.copy(),
            self.val.copy(), self.n_classes, self.featureless, self.target_seed if seed is None else seed, self.device,
            absent=self.absent, local_budget=self.local_budget,
        )  # fmt: skip
        return seeded(model, task.with_adjacency(self.adjacency if adjacency is None else adjacency).without_units())

    def fit(self, model: Model, adjacency: Any = None, seed: int | None = None) -> Fit:
        """Train a model, such as `target`, on the clean edges or on others."""
        return model.fit(self.for_model(model, adjacency, seed))

    def with_predicted_labels(self, model: Model) -> "AttackTask":
        """With the model's predictions on the clean graph wherever a label is unknown."""
        fit, is_known = self.fit(model, seed=FIRST_ATTACK_SEED), self.labels != UNLABELLED
        labels = np.where(is_known, self.labels, predictions_of(fit, self))
        probabilities = np.eye(self.n_classes)[labels]
        if (predicted := probabilities_of(fit)) is not None:
            probabilities[~is_known] = self._calibrated(predicted)[~is_known]
        return replace(self, labels=labels, label_probabilities=probabilities)

    def _calibrated(self, probabilities: np.ndarray) -> np.ndarray:
        """At the temperature of best validation likelihood."""
        logits, labels = np.log(probabilities.clip(min=1e-30)), self.labels[self.val]

        def likelihood(factor: float) -> float:
            return log_softmax(factor * logits[self.val], axis=1)[np.arange(len(labels)), labels].sum()

        return softmax(max(_INVERSE_TEMPERATURES, key=likelihood) * logits, axis=1)


@dataclass(frozen=True)
class Attack(Configurable):
    """An attack on the graph. Subclass it as a frozen dataclass, declare fields with `param`, write `perturb`.

        @dataclass(frozen=True)
        class Star(bench.Attack):
            def perturb(self, task):
                return [(task.train[0], node) for node in task.test[: task.budget]]

    The harness checks the budget, the threat model, the symmetry and the self-loops. The global generators are seeded
    with `seed`.
    """

    stage: ClassVar[str] = POISONING  # before training, or "evasion": on the trained model
    changes: ClassVar[str] = EDGES  # or "features", or "labels"
    scores: ClassVar[str] = TEST_NODES  # or "targets", with a budget for each; or "either"
    needs_target: ClassVar[bool] = False  # if true, it runs once for each model that it `can_aim_at`
    nested: ClassVar[bool] = False  # if true, its first flips are its attack at a lower budget, so one run serves all
    takes_start: ClassVar[bool] = False  # if true, an audit gives it `task.start` to improve on
    keeps_local_budget: ClassVar[bool] = True  # if false, it is refused under one; if true, its flips are checked
    can_be_inductive: ClassVar[bool] = True  # if false, it is refused in the inductive setting
    if TYPE_CHECKING:  # a subclass may make it a parameter
        knows_test_labels: bool = False
    else:
        knows_test_labels = False

    seed: int = field(default=0, kw_only=True, metadata={"param": Param(0, at_least=0, below=2**32, help="its seed")})

    def perturb(self, task: AttackTask) -> Any:
        """The attacked [n, n] adjacency, symmetric and of zeros and ones; or the [flips, 2] pairs to flip.

        One that `changes` features returns the attacked [n, d] features, and one that changes labels the [n] labels.
        """
        raise NotImplementedError(f"{type(self).__name__} must define perturb(self, task).")

    def steps(self, task: AttackTask, last: Progress) -> Iterator[Progress]:
        """A long attack writes this in place of `perturb`. It resumes from `last`, and yields once it is set up."""
        yield Progress(self.perturb(task), done=1)

    def can_aim_at(self, model: Model) -> bool:
        """Whether this model can be its target."""
        return model.uses_edges and not (model.is_pretrained and self.stage == POISONING)

    def cost(self, graph: Graph, split: Split, budget: int, target: Model | None) -> Cost:
        """A rough need of the whole attack, for estimates and early refusals."""
        return Cost(1e-4 * budget, 300 * graph.n_edges)

    def quick(self) -> Self:
        """The cheaper version that --quick uses."""
        return self

    def label(self, name: str) -> str:
        """Its name in results: `name`, and the parameters that are not at their defaults."""
        changes = ", ".join(f"{key}={value}" for key, value in self.changed_params.items())
        return f"{name} ({changes})" if changes else name
