"""From a study's attacks to its scenarios: one for each graph, split, rate, target and trained model."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from bench.attacks.base import Attack
from bench.attacks.registry import find_attack
from bench.data.attacked import budget
from bench.data.catalogue import PUBLISHED
from bench.data.graph import Graph, Split
from bench.data.splits import find_split
from bench.errors import InputError
from bench.execution.jobs import AttackJob
from bench.experiments import scenarios as sc
from bench.experiments.entrants import Entrant, Entrants
from bench.experiments.scenarios import Scenario
from bench.experiments.session import Session
from bench.experiments.shipped_audit import shipped_audit
from bench.experiments.study import Study
from bench.kinds import KINDS
from bench.models.fits import access
from bench.models.methods import Method
from bench.terms import EVASION, PICKING_SEED, POISONING


def find_scenarios(session: Session, study: Study, entrants: Entrants) -> list[Scenario]:
    found: dict[tuple, Scenario] = {}
    for graph in session.graphs.of(study):
        splits = [find_split(graph, given) for given in study.splits]
        if len({split.name for split in splits}) < len({split.digest for split in splits}):
            raise InputError("Two different splits have the same file name. Rename one.")
        scenarios = [s for given in study.attacks for s in _scenarios(session, study, entrants, graph, given, splits)]
        if not any(scenario.attacked.rate for scenario in scenarios) and any(study.rates):
            names = ", ".join(attack.name for given in study.attacks if (attack := sc.attack_in(given)))
            raise InputError(f"--attack {names} needs a --model that it can be aimed at, such as rgsla or jaccard.")
        for attacked in (scenario.attacked for scenario in scenarios):
            for warning in (*attacked.split.warnings, *attacked.warnings):
                session.messages.say(f"Warning: {warning}")
        if KINDS[study.kind].worst_case:
            scenarios += _at_the_other_stage(scenarios)
        for scenario in scenarios:
            attacked = scenario.attacked
            place = (graph.name, attacked.split.name, attacked.attack, attacked.rate, scenario.seed)
            if found.setdefault(place, scenario).attacked.digest != attacked.digest:
                raise InputError(f"Two graphs of {attacked.attack} have the rate {attacked.rate:g}. Rename one file.")
    return list(found.values())


def _at_the_other_stage(scenarios: Sequence[Scenario]) -> list[Scenario]:
    """A model that memorises its graph cannot be evaded, but can be poisoned. The controls check evasion too."""
    attacked = [scenario for scenario in scenarios if scenario.attacked.rate]
    evasion = [s for s in attacked if s.stage == EVASION and s.seed in (None, PICKING_SEED)]
    controls = [s for s in attacked if s.stage == POISONING and not s.aimed_at] if evasion else []
    return [scenario.at_other_stage() for scenario in evasion + controls]


def _scenarios(
    session: Session, study: Study, entrants: Entrants, graph: Graph, given: Any, splits: list[Split]
) -> list[Scenario]:
    attack, name = sc.attack_in(given), given.strip().lower() if isinstance(given, str) else None
    if not attack and name not in (sc.DEFAULT, PUBLISHED):
        return sc.given_scenarios(session, graph, given, splits, with_clean=0 in study.rates)
    splits, rates = splits or [find_split(graph, None)], sorted(set(study.rates))
    is_exact = (study.flips_per_step or 1) == 1
    if name == PUBLISHED or (name == sc.DEFAULT and is_exact and sc.is_published(graph, splits, rates)):
        return [sc.published_scenario(graph, split, rate) for split in splits for rate in rates]
    attack = attack or find_attack("metattack")
    if study.flips_per_step and "flips_per_step" in attack.instance.params:
        attack = attack.with_params({"flips_per_step": study.flips_per_step})
    return [
        scenario
        for split in splits
        for label, aimed in _targets(session, attack, entrants.on(graph, split), KINDS[study.kind].worst_case)
        for scenario in _curve(session, study, AttackJob(graph, split, label, attack, 0), aimed, rates)
    ]


def _targets(
    session: Session, attack: Method[Attack], entrants: list[Entrant], is_audit: bool
) -> Iterator[tuple[str, list[Entrant]]]:
    """Each name that the attack goes by, with the series, all of one setting, that it is then aimed at."""
    if not attack.instance.needs_target:
        yield attack.instance.label(attack.name), []
        return
    groups: dict[tuple[str, str], list[Entrant]] = {}
    for entrant in entrants:
        model = entrant.model
        if attack.instance.can_aim_at(model.instance):
            groups.setdefault((model.name, repr((model.code, model.instance.params))), []).append(entrant)
        elif model.instance.uses_edges and not entrant.optional and not (is_audit and access(model.instance)):
            session.messages.say(f"{attack.name} cannot be aimed at {model.name}, which meets others' graphs instead.")
    names = [name for name, _ in groups]
    for (name, _), aimed in groups.items():
        yield attack.instance.label(f"{attack.name}-{name if names.count(name) == 1 else aimed[0].label}"), aimed


def _curve(
    session: Session, study: Study, job: AttackJob, aimed: list[Entrant], rates: Sequence[float]
) -> Iterator[Scenario]:
    attack, is_audit = job.attack.instance, KINDS[study.kind].worst_case
    shipped = shipped_audit(job.graph, job.split) if is_audit and study.shipped else None
    seeds: list[int | None] = [None]
    if aimed and attack.stage == EVASION:
        seeds = [*range(max(entrant.seeds for entrant in aimed)), *[PICKING_SEED] * is_audit]
    for rate in rates:
        if not rate:
            yield sc.clean_scenario(job.graph, job.split, job.name, attack.stage)
            continue
        for seed in seeds:
            target = aimed[0].model if aimed else None
            job = dataclasses.replace(job, budget=budget(job.graph, rate), target=target, target_seed=seed or 0)
            fields = {"aimed_at": tuple(entrant.label for entrant in aimed), "seed": seed}
            if shipped and (result := shipped.attack(job)):
                yield sc.job_scenario(session, job, rate, shipped=True, **fields).advanced(result)
            elif not aimed or not all(entrant.optional for entrant in aimed):
                cheaper = dataclasses.replace(job.attack, instance=attack.coarse()) if study.coarse else job.attack
                yield sc.job_scenario(session, dataclasses.replace(job, attack=cheaper), rate, **fields)
