"""The steps that every study shares: listing its fits, recording them in the store, and running them."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.methods.calling import remark_on
from bench.methods.method import Method
from bench.runtime.jobs import FitJob
from bench.store.outcomes import FitResult
from bench.store.tuned import STALE
from bench.study.attack_entries import attack_in
from bench.study.definition import Study
from bench.study.provenance import describe_run
from bench.study.scenarios import Scenario
from bench.study.session import Session
from bench.study.variants import Variant


@dataclass(frozen=True)
class PlannedFit:
    """A job, and its place in a study."""

    variant: Variant
    scenario: Scenario
    point: dict[str, Any]  # the values of the varied parameters
    job: FitJob

    @property
    def row(self) -> dict[str, Any]:
        """Its result row, as the store takes it."""
        job, attacked = self.job, self.job.attacked
        return {
            "dataset": job.graph.name,
            "attack": attacked.attack,
            "rate": attacked.rate,
            "split": attacked.split.name,
            "own_attack": attacked.attack,
            "val_key": job.key,
            "variant": self.variant.label,
            "model": job.model.name,
            "point": json.dumps(self.point),
            "seed": job.seed,
            "params": json.dumps(job.model.instance.params),
            "params_source": self.variant.params_source,
            "code": job.model.code,
            "inputs": attacked.digest,
            "key": job.key,
            "stage": job.stage,
            "budget": attacked.budget,
            "changes": self.scenario.changes,
        }


def plan_fits(
    session: Session, variant: Variant, scenario: Scenario, seeds: Sequence[int], diagnostics: bool = False
) -> Iterator[PlannedFit]:
    """One for each of the variant's points and each seed."""
    setup, graph, attacked = session.setup, scenario.graph, scenario.attacked
    for point in variant.points:
        model = variant.model.with_params(point)
        for seed in seeds:
            peak_memory = seed == 0 and not point  # all that a comparison's table of costs needs
            job = FitJob(
                graph, attacked, model, seed, setup.device, diagnostics, setup.export, scenario.stage, peak_memory
            )
            yield PlannedFit(variant, scenario, point, job)


def seed_by_seed(fits: Iterable[PlannedFit]) -> list[PlannedFit]:
    """In this order, an interrupted run has a result for every model and rate, only with fewer seeds."""
    return sorted(fits, key=lambda fit: fit.job.seed)


def announce_users_methods(session: Session, study: Study, variants: Sequence[Variant]) -> None:
    """Say, before any work, how the user's models will be treated, and which methods' results cannot be reused."""
    models = [variant.model for variant in variants if variant.model.own_code]
    methods: list[Method] = [*models, *filter(None, map(attack_in, study.attacks))]
    for method in methods:
        if method.obstacle:
            session.messages.say(
                f"{method.name} uses `{method.obstacle}`, whose value cannot be hashed. None of its results is reused, "
                "since nothing would show that it has changed. Make that value inside a method to reuse them."
            )
    for graph, model in itertools.product(session.graphs.of(study), models):
        if text := remark_on(model.instance, graph):
            session.messages.say(f"{model.name} {text}.")


def record_run(
    session: Session,
    study: Study,
    variants: Sequence[Variant],
    scenarios: Sequence[Scenario],
    fits: Sequence[PlannedFit],
) -> int:
    """Store what the study asks for, before any of it is trained. Returns the run's number."""
    _say_what_is_untuned(session, fits)
    about = describe_run(session, study, variants, scenarios) | {"searches": _searches_behind(fits)}
    return session.store.save_run(study.name, session.setup.command, about, [fit.row for fit in fits])


def _searches_behind(fits: Sequence[PlannedFit]) -> list[dict[str, Any]]:
    """For each variant and attacked graph that has tuned values, the entry of tuned.json that they come from."""
    tuned = {(fit.variant.label, id(fit.scenario)): fit for fit in fits if fit.variant.search}
    return [
        {key: fit.row[key] for key in ("dataset", "attack", "rate", "split", "variant")} | {"entry": fit.variant.search}
        for fit in tuned.values()
    ]


def run_fits(session: Session, fits: Sequence[PlannedFit], title: str) -> None:
    """Train those that the store lacks. A fit whose attack failed fails with it."""
    possible, without_graph = [], {}
    for fit in fits:
        job, attack = fit.job, fit.scenario.result
        if fit.scenario.made or not job.is_reached:
            possible.append(job)
        elif attack:
            without_graph[job.key] = FitResult(attack.status, error=f"In the attack: {attack.error}")
    session.store.save_fits(without_graph)
    # Evasion comes last and model by model, so that a worker finds the model that it needs already trained.
    possible.sort(key=lambda job: (job.evades, job.seed, job.model.code if job.evades else ""))
    session.runner.fit(possible, title)


def _say_what_is_untuned(session: Session, fits: Sequence[PlannedFit]) -> None:
    untuned: dict[str, dict[str, None]] = {}
    for fit in fits:
        graph, model, source = fit.job.graph, fit.job.model, fit.variant.params_source
        if fit.variant.uses_tuned and source == "default" and (graph.n_features or model.instance.uses_edges):
            untuned.setdefault(graph.name, {})[model.name] = None
        if source.startswith(STALE):
            session.messages.say(
                f"Warning: {model.name} was edited after it was tuned. It runs with those values, marked as stale; "
                "`python -m bench tune` finds new ones."
            )
    for dataset, models in untuned.items():
        session.messages.say(
            f"On {dataset}, {', '.join(models)}: defaults wherever no values were tuned for the split, attack "
            "and rate. `python -m bench tune` finds some."
        )
