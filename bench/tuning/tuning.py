"""`tune`: the same search on validation accuracy for every model. It asks, evaluates and tells.

Trials are scored with one seed, case by case, and a hopeless one is pruned. The best few then meet the defaults on
fresh seeds, which a trial that was merely lucky does not survive. Every command goes through all trials, since a fit
that is stored costs nothing; so one that failed is tried again.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np
from optuna.trial import FrozenTrial

from bench.store.tuned import Entry
from bench.study.attacking import attacked_graph, is_made, lacking_attacks, make_graphs
from bench.study.cases import Case, Cell
from bench.study.estimates import Estimate, check_count, estimate
from bench.study.evaluate import evaluate, jobs_of
from bench.study.session import Session
from bench.study.variants import Variant
from bench.tuning.optuna_db import finished_trial, open_optuna, stored_trials, with_choice, write_study
from bench.tuning.proposals import Setting
from bench.tuning.search import BATCH, FINAL_SEEDS, FINALISTS, SEARCH_SEED, Search, find_searches


@dataclass
class _Trial:
    search: Search
    number: int
    setting: Setting
    accuracies: list[float] = field(default_factory=list)  # of its steps so far
    seconds: float = 0.0
    has_failed: bool = False

    @property
    def steps_left(self) -> list[Case]:
        return self.search.steps[len(self.accuracies) :]

    def finished(self) -> FrozenTrial:
        scores = {} if self.has_failed else self.search.scores_so_far(self.accuracies)
        value = None if self.steps_left else scores[max(scores)]
        return finished_trial(self.setting, self.search.stored_space, value, self.seconds, scores)


def estimate_tuning(
    session: Session, variants: Sequence[Variant], cases: Sequence[Case], trials: int, joint: str | None
) -> Estimate:
    searches = find_searches(session, variants, cases, joint)
    repeats = trials + (FINALISTS + 1) * len(FINAL_SEEDS)
    fits, _ = jobs_of(session, [cell for each in searches for cell in each.cells(each.start, [SEARCH_SEED])])
    check_count(len(fits) * repeats)
    # The later settings are not known yet, so other seeds stand in for them.
    later = (cell.aimed for each in searches for cell in each.cells(each.start, range(repeats)))
    return estimate(session, fits, lacking_attacks(session, later), repeats)


def tune(
    session: Session, variants: Sequence[Variant], cases: Sequence[Case], trials: int, joint: str | None
) -> tuple[list[Entry], list[Case]]:
    """Run the searches and save what they chose. Returns that, and the cases whose graphs all trials share."""
    shared = [case for case in cases if not any(map(case.spares_validation, variants))]
    make_graphs(session, shared)
    failed = [case for case in shared if not is_made(attacked_graph(session, case))]
    if joint and failed:
        session.messages.say("Warning: an attack failed, so the joint search covers only the others.")
    searches = find_searches(session, variants, [case for case in cases if case not in failed], joint)
    with open_optuna(session.out) as storage:
        for search in searches:
            search.earlier = stored_trials(storage, search.name)
            if len(search.earlier) > trials:
                session.messages.say(f"{search} already has {len(search.earlier)} trials here, which all count.")
        searches = _run_trials(session, searches, trials)
        finalists = [(search, trial.user_attrs["params"]) for search in searches for trial in search.finalists()]
        cells = [search.cells(setting, FINAL_SEEDS) for search, setting in finalists]
        scores = iter(_measure(session, cells, len(FINAL_SEEDS), "Checking the best trials on fresh seeds"))
        entries = []
        for search in searches:
            chosen, found = _choose(session, search, [next(scores)[0] for _ in search.finalists()])
            entries += found
            write_study(storage, search.name, with_choice(search.trials, chosen))
    return session.tuned.save(entries, session.messages.say), [case for case in shared if case not in failed]


def _measure(
    session: Session, cells: Sequence[list[Cell]], seeds: int, progress: str | Callable[[float], None]
) -> list[tuple[list[float] | None, float]]:
    """For each list, the validation accuracy in each case, or None if anything failed; and its seconds of training."""
    rows = evaluate(session, [cell for own in cells for cell in own], progress)
    measured = []
    for own, end in zip(cells, np.cumsum(list(map(len, cells))), strict=True):
        part = rows[end - len(own) : end]
        accuracies = part.val_accuracy.to_numpy().reshape(-1, seeds).mean(axis=1)
        measured.append((None if np.isnan(accuracies).any() else accuracies.tolist(), float(part.seconds.sum())))
    return measured


def _run_trials(session: Session, searches: list[Search], trials: int) -> list[Search]:
    """Bring each search to at least this many trials. One whose defaults fail or do not apply is dropped."""
    counts = {search: max(trials, len(search.earlier)) for search in searches}
    total = sum(count * len(search.steps) for search, count in counts.items())
    with session.messages.progress("Tuning", total, "fits") if total else nullcontext(print) as advance:
        for start in range(0, max(counts.values(), default=0), BATCH):
            batch = [
                _Trial(search, number, search.ask(number))
                for search, count in counts.items()
                for number in range(start, min(start + BATCH, count))
            ]
            _run_batch(session, batch, advance)
            for trial in batch:
                trial.search.trials.append(trial.finished())
            for search in [search for search in counts if search.trials[0].value is None]:
                session.messages.say(f"Not tuned, since its defaults fail or do not apply: {search}.")
                advance((counts.pop(search) - len(search.trials)) * len(search.steps))
    return list(counts)


def _run_batch(session: Session, running: list[_Trial], advance: Callable[[float], None]) -> None:
    while running:
        cells = [each.search.cells(each.setting, [SEARCH_SEED], each.steps_left[:1]) for each in running]
        measured, going_on = _measure(session, cells, 1, advance), []
        for trial, (accuracies, seconds) in zip(running, measured, strict=True):
            trial.accuracies, trial.seconds = trial.accuracies + (accuracies or []), trial.seconds + seconds
            trial.has_failed = not accuracies
            if trial.has_failed or (
                trial.steps_left and trial.search.gives_up(trial.number, trial.setting, trial.accuracies)
            ):
                advance(len(trial.steps_left) - trial.has_failed)
            elif trial.steps_left:
                going_on.append(trial)
        running = going_on


def _choose(session: Session, search: Search, measured: Sequence[list[float] | None]) -> tuple[int | None, list[Entry]]:
    """The number of the best finalist on fresh seeds, and its values as an entry of tuned.json for each case."""
    scores = {place: round(search.score(each), 6) for place, each in enumerate(measured) if each}
    if not scores or len(measured) == 1 < len(search.trials):
        what = "all its trials but the defaults fail" if scores else "its best trials all fail on fresh seeds"
        session.messages.say(f"Not tuned, since {what}: {search}.")
        return None, []
    best = max(scores, key=scores.__getitem__)
    trial, of_defaults, of_best = search.finalists()[best], measured[0], measured[best] or []
    return search.trials.index(trial), [
        {
            **search.entry(place),
            "default_val_accuracy": round(of_defaults[place], 6) if of_defaults else None,
            "val_accuracy": round(accuracy, 6),
            "params": trial.user_attrs["params"] | search.variant.model.instance.given_params,
        }
        for place, accuracy in enumerate(of_best)
    ]
