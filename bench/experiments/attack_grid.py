"""From a study's attacks to its scenarios: one for each graph, split, rate, target and trained model."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.attacks.base import Attack
from bench.data.attacked import budget
from bench.data.graph import Graph, Split
from bench.data.published import PUBLISHED_BUDGETS, has_published_nettack, published_nettack
from bench.data.splits import find_split, find_splits
from bench.data.targets import on_targets, targeted_rate
from bench.errors import InputError
from bench.execution.jobs import AttackJob
from bench.experiments import budgets
from bench.experiments import scenarios as sc
from bench.experiments.entrants import Entrant, Entrants
from bench.experiments.scenarios import Scenario
from bench.experiments.session import Session
from bench.experiments.shipped_audit import shipped_audit
from bench.experiments.study import Study
from bench.kinds import KINDS
from bench.models.fits import access
from bench.models.methods import Method
from bench.terms import EDGES, EVASION, PICKING_SEED, POISONING, PUBLISHED, PUBLISHED_NETTACK


def find_scenarios(session: Session, study: Study, entrants: Entrants) -> list[Scenario]:
    found: list[Scenario] = []
    for graph in session.graphs.of(study):
        splits = find_splits(graph, study.splits)
        if len({split.name for split in splits}) < len({split.digest for split in splits}):
            raise InputError("Two different splits have the same file name. Rename one.")
        attacks = [given for given in study.attacks if _applies(session, study, graph, given)]
        scenarios = [s for given in attacks for s in _scenarios(session, study, entrants, graph, given, splits)]
        names = ", ".join(attack.name for given in attacks if (attack := sc.attack_in(given)))
        if names and not any(scenario.attacked.rate for scenario in scenarios) and any(study.budgets or study.rates):
            raise InputError(f"--attack {names} needs a --model that it can be aimed at, such as rgsla or jaccard.")
        for attacked in (scenario.attacked for scenario in scenarios):
            if attacked.budget is not None:
                budgets.check_kind(study)
            elif attacked.split.targets is not None:
                session.messages.say(f"{attacked.attack} is not targeted, so all test nodes are scored. See --budget.")
            for warning in (*attacked.split.warnings, *attacked.warnings):
                session.messages.say(f"Warning: {warning}")
        if KINDS[study.kind].worst_case:
            scenarios += _at_the_other_stage(scenarios)
        found += _distinct(_with_shared_splits(scenarios))
    if not found:
        raise InputError("This attack changes features, and the graph has none.")
    return found


def _applies(session: Session, study: Study, graph: Graph, given: Any) -> bool:
    attack = sc.attack_in(given)
    if graph.n_features or not attack or attack.instance.changes == EDGES:
        return True
    if not study.feature_rate:
        session.messages.say(f"{graph.name} has no features, so it is spared the attack {attack.name}.")
    return False


def _with_shared_splits(scenarios: Sequence[Scenario]) -> Iterator[Scenario]:
    """Files that carry the same split make one curve, whatever each calls it."""
    first: dict[str, Split] = {}
    for scenario in scenarios:
        attacked = scenario.attacked
        split = first.setdefault(attacked.split.digest, attacked.split)
        is_renamed = split.name != attacked.split.name and attacked.attack.endswith("(file)")
        yield (
            dataclasses.replace(scenario, attacked=dataclasses.replace(attacked, split=split))
            if is_renamed
            else scenario
        )


def _distinct(scenarios: Iterable[Scenario]) -> list[Scenario]:
    """Several files at one rate are repeats of their attack."""
    found: dict[tuple, Scenario] = {}
    for scenario in scenarios:
        attacked = scenario.attacked
        place = (attacked.split.name, attacked.attack, attacked.rate, scenario.seed)
        if found.setdefault((place, attacked.provenance.get("file")), scenario).attacked.digest != attacked.digest:
            raise InputError(f"Two graphs of {attacked.attack} have the rate {attacked.rate:g}. Rename one file.")
    counts = Counter(place for place, _ in found)
    return [
        dataclasses.replace(scenario, repeat=Path(file).stem) if file and counts[place] > 1 else scenario
        for (place, file), scenario in found.items()
    ]


def _at_the_other_stage(scenarios: Sequence[Scenario]) -> list[Scenario]:
    """A model that memorises its graph cannot be evaded, but can be poisoned. The controls check evasion too."""
    attacked = [scenario for scenario in scenarios if scenario.attacked.rate and scenario.changes == EDGES]
    evasion = [s for s in attacked if s.stage == EVASION and s.seed in (None, PICKING_SEED)]
    controls = [s for s in attacked if s.stage == POISONING and not s.aimed_at] if evasion else []
    return [scenario.at_other_stage() for scenario in evasion + controls]


def _scenarios(
    session: Session, study: Study, entrants: Entrants, graph: Graph, given: Any, splits: list[Split]
) -> list[Scenario]:
    attack, name = sc.attack_in(given), sc.name_in(given)
    if not attack and name not in (sc.DEFAULT, PUBLISHED, PUBLISHED_NETTACK):
        return sc.given_scenarios(session, graph, given, splits, 0 in (study.budgets or study.rates), study.targets)
    if name == PUBLISHED and budgets.asks_for_targets(study):
        raise budgets.not_for_targets(PUBLISHED)
    attack, splits = attack or budgets.default_attack(study), splits or [find_split(graph, None)]
    if is_targeted := name == PUBLISHED_NETTACK or budgets.is_targeted(study, attack):
        budgets.check_kind(study)
        splits, each = [on_targets(graph, split, study.targets) for split in splits], budgets.budgets_of(study)
        exist = all(has_published_nettack(graph, split) for split in splits) and set(each) <= {0, *PUBLISHED_BUDGETS}
        if name == PUBLISHED_NETTACK or (name == sc.DEFAULT and exist):
            return [Scenario(graph, published_nettack(graph, s, b), shipped=True) for s in splits for b in each]
    rates, is_exact = budgets.rates_of(study, attack), (study.flips_per_step or 1) == 1
    if name == PUBLISHED or (name == sc.DEFAULT and is_exact and sc.is_published(graph, splits, rates)):
        return [sc.published_scenario(graph, split, rate) for split in splits for rate in rates]
    if study.flips_per_step and "flips_per_step" in attack.instance.params:
        attack = attack.with_params({"flips_per_step": study.flips_per_step})
    return [
        scenario
        for split in splits
        for label, aimed in _targets(session, attack, entrants.on(graph, split), KINDS[study.kind].worst_case)
        for scenario in _curve(session, study, AttackJob(graph, split, label, attack, 0), aimed, is_targeted)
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


def _levels(study: Study, job: AttackJob, is_targeted: bool) -> Iterator[tuple[float, AttackJob]]:
    """Each rate, with the job at its budget."""
    graph, split = job.graph, job.split
    if is_targeted:
        for each in budgets.budgets_of(study):
            yield (
                targeted_rate(graph, split, each),
                dataclasses.replace(job, budget=each * len(split.test), per_target=each),
            )
    else:
        for rate in budgets.rates_of(study, job.attack):
            yield rate, dataclasses.replace(job, budget=budget(graph, rate, job.attack.instance.changes))


def _curve(
    session: Session, study: Study, job: AttackJob, aimed: list[Entrant], is_targeted: bool
) -> Iterator[Scenario]:
    attack, is_audit = job.attack.instance, KINDS[study.kind].worst_case
    shipped = shipped_audit(job.graph, job.split) if is_audit and study.shipped else None
    seeds: list[int | None] = [None]
    if aimed and attack.stage == EVASION:
        seeds = [*range(max(entrant.seeds for entrant in aimed)), *[PICKING_SEED] * is_audit]
    for rate, at_rate in _levels(study, job, is_targeted):
        if not rate:
            yield sc.clean_scenario(
                job.graph, job.split, job.name, is_targeted, stage=attack.stage, changes=attack.changes
            )
            continue
        for seed in seeds:
            target = aimed[0].model if aimed else None
            job = dataclasses.replace(at_rate, target=target, target_seed=seed or 0)
            fields = {"aimed_at": tuple(entrant.label for entrant in aimed), "seed": seed}
            if shipped and (result := shipped.attack(job)):
                yield sc.job_scenario(session, job, rate, shipped=True, **fields).advanced(result)
            elif not aimed or not all(entrant.optional for entrant in aimed):
                cheaper = dataclasses.replace(job.attack, instance=attack.coarse()) if study.coarse else job.attack
                yield sc.job_scenario(session, dataclasses.replace(job, attack=cheaper), rate, **fields)
