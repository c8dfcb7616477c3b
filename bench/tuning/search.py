"""One model's search: its space, the cases that it is scored on, and its trials so far."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from bench.core.hashing import digest
from bench.core.terms import MAX_SEEDS
from bench.methods.params import Param
from bench.methods.space import nearest_within, replaced_ranges, search_space, space_text
from bench.store.tuned import Entry, graph_digest, identity_of, split_digest
from bench.study.attacking import attack_job
from bench.study.cases import Case, Cell
from bench.study.session import Session
from bench.study.tuned_params import task_of
from bench.study.variants import Variant
from bench.tuning.optuna_db import Space, distribution_holding
from bench.tuning.proposals import Setting, is_hopeless, propose

BATCH = 4
FINALISTS = 3
SEARCH_SEED, FINAL_SEEDS = MAX_SEEDS, range(MAX_SEEDS + 1, MAX_SEEDS + 4)
JOINT_SCORES: dict[str, Callable[[Sequence[float]], float]] = {"mean": fmean, "worst": min}


@dataclass(eq=False)
class Search:
    session: Session
    variant: Variant
    space: dict[str, Param]
    cases: list[Case]
    joint: str | None  # how several cases make one score
    trials: list[FrozenTrial] = field(default_factory=list)
    earlier: list[FrozenTrial] = field(default_factory=list)  # those that optuna.db has

    def cells(self, setting: Setting, seeds: Sequence[int], cases: Sequence[Case] = ()) -> list[Cell]:
        """Case by case. An attack that would spare the validation nodes is aimed at them."""
        cells = (
            Cell(case, self.variant, seed, setting, chooses=True) for case in cases or self.cases for seed in seeds
        )
        return [cell.for_validation for cell in cells]

    @cached_property
    def steps(self) -> list[Case]:
        """The cases in the order in which a trial meets them. The highest rate tells settings apart best.

        Before a trial gets an attack of its own, it meets the clean graph, on which it would score no less.
        """
        ordered = sorted(self.cases, key=lambda case: -case.rate)
        return [replace(ordered[0], rate=0.0, budget=0)] * ordered[0].spares_validation(self.variant) + ordered

    def scores_so_far(self, accuracies: Sequence[float]) -> dict[int, float]:
        """From the accuracies of its first steps, a trial's score after each. Step 0 is that on the clean graph."""
        extra = len(self.steps) - len(self.cases)
        scores = {step: self.score(accuracies[extra : extra + step]) for step in range(1, len(accuracies) - extra + 1)}
        return dict(enumerate(accuracies[:extra])) | scores

    def gives_up(self, number: int, setting: Setting, accuracies: Sequence[float]) -> bool:
        """As `ask`, it depends on earlier batches alone. A trial that optuna.db has whole stays whole."""
        stored = self.earlier[number] if number < len(self.earlier) else None
        if stored and stored.user_attrs["params"] == setting and stored.state == TrialState.COMPLETE:
            return False
        scores = self.scores_so_far(accuracies)
        is_bound = max(scores) == 0 or self.joint == "worst"  # later steps can only lower it
        return is_hopeless(self.trials[: number - number % BATCH], scores, FINALISTS, is_bound)

    @cached_property
    def name(self) -> str:
        """Of its Optuna study. It holds a hash of all that the trials depend on."""
        model, place = self.variant.model, self._place(self.cases[0])
        tasks = [task_of(self.session, self.variant, case) for case in self.cases]
        aimed = [cell.aimed for cell in self.cells({}, [SEARCH_SEED]) if cell.case not in self.cases]
        tasks += [job.key for case in aimed if (job := attack_job(self.session, case))]
        if self.joint:
            place |= {"attack": "joint", "rate": self.joint}
        device = self.session.setup.device
        content = digest(*sorted(tasks), model.code, model.keyed_params, repr(self.stored_space), device)
        return "/".join(["tune", model.name, *map(str, place.values()), content[:8]])

    @cached_property
    def replaced(self) -> list[str]:
        """The parameters whose range the user gave."""
        return sorted(replaced_ranges(self.variant.model.instance, self.variant.spec.space))

    @cached_property
    def start(self) -> Setting:
        """The first trial: the defaults, each moved into its range if the user gave one that leaves it out."""
        defaults = self.variant.model.instance.params
        return {
            name: nearest_within(spec, defaults[name]) if name in self.replaced else defaults[name]
            for name, spec in self.space.items()
        }

    @cached_property
    def stored_space(self) -> Space:
        """A model's defaults may lie outside its declared space, and Optuna must still be able to show them."""
        return {name: distribution_holding(spec, self.start[name]) for name, spec in self.space.items()}

    def ask(self, number: int) -> Setting:
        """It depends only on its number and on earlier batches, so no interruption or count of workers changes it."""
        known = number - number % BATCH
        history, stored = (
            [(trial.user_attrs["params"], trial.value) for trial in trials[:known]]
            for trials in (self.trials, self.earlier)
        )
        if number < len(self.earlier) and history == stored:  # another version of Optuna might propose otherwise
            return self.earlier[number].user_attrs["params"]
        return propose(self.space, self.trials[:known], seed=number) if number else self.start

    def finalists(self) -> list[FrozenTrial]:
        """The defaults first, so that they win a tie."""
        finished = [trial for trial in self.trials[1:] if trial.value is not None]
        return [self.trials[0], *sorted(finished, key=lambda trial: -(trial.value or 0))[:FINALISTS]]

    def score(self, accuracies: Sequence[float]) -> float:
        """From one validation accuracy for each case."""
        return JOINT_SCORES[self.joint or "mean"](accuracies)

    def entry(self, place: int) -> Entry:
        """What tuned.json records of the search, for one of its cases."""
        model, case = self.variant.model, self.cases[place]
        described = {
            "task": task_of(self.session, self.variant, case),
            "graph_digest": graph_digest(case.graph),
            "split_digest": split_digest(case.split),
            **identity_of(model),
            "trials": sum(trial.state != TrialState.FAIL for trial in self.trials),
            "fixed": list(model.instance.given_params),
            "space": {name: space_text(self.space[name]) for name in self.replaced},
            "joint": self.joint,
            "over": self.joint and sorted(map(self._text, self.cases)),
        }
        return {"model": model.name, **self._place(case)} | {key: value for key, value in described.items() if value}

    def _place(self, case: Case) -> dict[str, Any]:
        is_aimed = case.attack and (case.victim or case.spares_validation(self.variant))
        attack = case.attack.name + case.threat_model.suffix if case.attack and is_aimed else case.name
        return {"dataset": case.graph.name, "split": case.split.name, "attack": attack, "rate": case.rate}

    def _text(self, case: Case) -> str:
        return f"{self._place(case)['attack']} at {100 * case.rate:g}%" if case.rate else "clean"

    def __str__(self) -> str:
        return f"{self.variant.model.name} on {self.cases[0].graph.name} ({', '.join(map(self._text, self.cases))})"


def find_searches(
    session: Session, variants: Sequence[Variant], cases: Sequence[Case], joint: str | None
) -> list[Search]:
    """One for each model and case, or with `joint` for each model, graph and split.

    Splits are never joined, since one split's validation nodes are another's test nodes.
    """
    searches = []
    for variant in variants:
        if not (space := search_space(variant.model.instance, variant.spec.space)):
            name = variant.model.name
            session.messages.say(f"{name} has nothing to tune: no free parameter has low and high, or choices.")
            continue
        groups: dict[object, dict[str, Case]] = defaultdict(dict)
        for case in (case for case in cases if not (case.rate and case.attack and case.is_transfer_to(variant))):
            if case.attack and case.victim and not case.is_aimed_at(variant):  # it changes nothing for this model
                case = replace(case, victim=None, name=case.attack.name + case.threat_model.suffix, rate=0.0)
            task = task_of(session, variant, case)  # a clean graph comes with every attack, but counts once
            groups[(case.graph.name, split_digest(case.split)) if joint else task].setdefault(task, case)
        own = [list(group.values()) for group in groups.values()]
        searches += [Search(session, variant, space, each, joint if len(each) > 1 else None) for each in own]
    return searches
