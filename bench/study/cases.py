"""What a study is made of. Both types name things by what makes them, so they exist before any work is done."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.files import safe_name
from bench.core.graph import UNLABELLED, Attacked, Graph, Split
from bench.core.matrices import canonical
from bench.core.terms import EDGES, EVASION, POISONING
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel
from bench.methods.attack import Attack
from bench.methods.method import Method
from bench.study.variants import Variant


@dataclass(frozen=True, eq=False)
class Case:
    """A graph and a split, under one attack at one rate."""

    graph: Graph
    split: Split
    name: str  # of its attack, in results
    rate: float = 0.0
    threat_model: ThreatModel = DEFAULT_THREAT_MODEL
    stage: str = POISONING  # at which models meet it
    changes: str = EDGES
    per_target: int | None = None  # flips for each target, if `split.test` holds only those
    given: Attacked | None = None  # its graph, if that was published or is the user's
    repeat: str = ""  # its file's name, if several files hold this attack at this rate
    attack: Method[Attack] | None = None  # or else the attack that makes its graph
    budget: int = 0  # in flips
    is_quick: bool = False  # whether the attack's cheaper version will do
    is_saved: bool = True  # whether its graph goes into attacks/
    victim: Variant | None = None  # the model that it is aimed at, with its tuned values
    victim_seed: int | None = None  # under evasion, the seed that trains the victim: a file's, or else its cell's
    start: Attacked | None = None  # in an audit, the graph that the attack improves on
    own_name: str = ""  # `name` without the victim

    @cached_property
    def clean(self) -> Attacked:
        budget = None if self.per_target is None else 0
        return Attacked(self.name, 0.0, self.graph.adjacency, self.split, budget=budget, threat_model=self.threat_model)

    def reaches(self, variant: Variant) -> bool:
        """Whether its attack changes anything that this model sees."""
        return variant.model.instance.uses_edges or self.changes != EDGES

    def is_aimed_at(self, variant: Variant) -> bool:
        return self.victim is not None and self.victim.label == variant.label

    def is_transfer_to(self, variant: Variant) -> bool:
        return self.victim is not None and self.reaches(variant) and not self.is_aimed_at(variant)

    def spares_validation(self, variant: Variant) -> bool:
        """Whether it spends its flips on the test nodes, so that a choice needs `at_validation_nodes`."""
        is_aimed = self.attack is not None and self.victim is not None
        return bool(self.rate) and self.reaches(variant) and (is_aimed or self.stage == EVASION)

    @cached_property
    def at_validation_nodes(self) -> "Case":
        """The validation nodes take the test nodes' place, in a graph that holds no test label at all.

        Evasion spends its flips on the attacked nodes, so it gets as many for each validation node as it would have had
        for each test node. Poisoning works through the training, and keeps its budget.
        """
        if not self.attack:
            raise InputError(
                f"{self.name} was made to evade one trained model at the test nodes, so no parameter can be chosen on "
                "it. Name the attack in place of its file, as in --attack prbcd, or use --rate 0."
            )
        graph, split = _without_test_labels(self.graph, self.split, self.threat_model.inductive)
        budget = self.budget
        if budget and (self.per_target or self.stage == EVASION):
            budget = max(1, round(budget * len(self.split.val) / len(self.split.test)))
        return replace(self, graph=graph, split=split, budget=budget, is_saved=False)

    @property
    def stem(self) -> str:
        """For file names. The split is named unless it is the graph's default."""
        own = self.graph.split
        amount = f"{self.rate:g}" if self.per_target is None else f"budget-{self.per_target}"
        parts = [self.graph.name, self.name, amount]
        if (split := self.split.name.removesuffix("-targets")) != (own.name if own else "0"):
            parts.append(f"split-{split}")
        if self.repeat:
            parts.append(self.repeat)
        if self.victim_seed:
            parts.append(f"seed-{self.victim_seed}")
        return "_".join(map(safe_name, parts))


@lru_cache(maxsize=16)
def _without_test_labels(graph: Graph, split: Split, inductive: bool) -> tuple[Graph, Split]:
    """In the inductive setting the test nodes go too, since they arrive after every choice."""
    labels = np.full_like(graph.labels, UNLABELLED)
    for nodes in (split.train, split.val):
        labels[nodes] = graph.labels[nodes]
    if not inductive:
        return replace(graph, labels=labels), Split(split.name, split.train, split.val, split.val)
    kept = np.setdiff1d(np.arange(graph.n_nodes), split.test)
    adjacency = canonical(graph.adjacency[kept][:, kept])
    features = None if graph.features is None else graph.features[kept]
    train, val = kept.searchsorted(split.train), kept.searchsorted(split.val)
    smaller = Graph(graph.name, adjacency, features, labels[kept], graph.node_ids[kept], graph.class_names)
    return smaller, Split(split.name, train, val, val)


@dataclass(frozen=True, eq=False)
class Cell:
    """One model, with one seed, in one case."""

    case: Case
    variant: Variant
    seed: int
    point: dict[str, Any] = field(default_factory=dict)  # the values of the varied parameters
    chooses: bool = False  # whether its validation score helps to choose them
    diagnostics: bool = False  # whether it describes the graph that the model used
    victim_seed: int | None = None  # under evasion, the seed of the model that is attacked; by default `seed`

    @cached_property
    def aimed(self) -> Case:
        """The case, with its victim as the attack meets it. Unless it is a transfer, that is this cell's own model."""
        case, victim = self.case, self.case.victim
        if not (case.attack and victim and case.rate):
            return case
        point = self.point if case.is_aimed_at(self.variant) else victim.points[0]
        seed = self.seed if self.victim_seed is None else self.victim_seed
        return replace(
            case,
            victim=replace(victim, model=victim.model.with_params(point)) if point else victim,
            victim_seed=seed if case.attack.instance.stage == EVASION else None,  # poisoning cannot know the seed
            is_saved=case.is_saved and not point,
        )

    @cached_property
    def for_validation(self) -> "Cell":
        """The cell whose validation score counts. Where a choice is made, those nodes must be under attack too."""
        if self.chooses and self.case.spares_validation(self.variant):
            return Cell(self.case.at_validation_nodes, self.variant, self.seed, self.point)
        return self
