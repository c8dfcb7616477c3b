"""Which attacked graphs an audit uses, and at which stages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bench.attacks.built_ins import DEFAULT
from bench.attacks.registry import find_attack
from bench.core.graph import Graph, Split
from bench.core.terms import EDGES, EVASION, POISONING
from bench.data.attacked.files import budget
from bench.data.datasets.published import covers_metattack, published_attack
from bench.study.attack_entries import attack_in, name_in
from bench.study.budgets import default_attack
from bench.study.cases import Case
from bench.study.definition import PAPER_RATES, Study
from bench.study.expand import VariantsOn, find_cases
from bench.study.given_attacks import case_of
from bench.study.session import Session
from bench.study.threat_models import threat_model_of
from bench.study.tuned_params import tuned_for
from bench.study.variants import Variant


def audit_cases(session: Session, study: Study, variants_on: VariantsOn) -> list[Case]:
    """Graph by graph: the study's, those at its low rates, and both again at the other stage."""
    found = find_cases(session, study, variants_on)
    if at_low_rates := _at_low_rates(study):
        found += find_cases(session, at_low_rates, variants_on)
    by_graph = ([case for case in found if case.graph is graph] for graph in session.graphs.of(study))
    return [case for own in by_graph for case in (*own, *_at_the_other_stage(own))]


def _at_low_rates(study: Study) -> Study | None:
    """The study at its low rates, with those attacks on the edges that are run here and have no limits of their own."""
    entries = [default_attack(study) if name_in(entry) == DEFAULT else entry for entry in study.attacks]
    attacks = [
        entry
        for entry in entries
        if (attack := attack_in(entry))
        and attack.instance.changes == EDGES
        and threat_model_of(study, entry, attack) == study.threat_model
    ]
    rates = sorted(set(study.low_rates) - {0, *study.rates})
    return study.changed(rates=rates, attacks=attacks) if rates and attacks else None


def _at_the_other_stage(cases: Sequence[Case]) -> Iterator[Case]:
    """Evasion flips as poisoning, and the poisoning that is aimed at no model as evasion.

    A model that memorises its graph cannot be evaded, but the same flips can poison it. Flips that were aimed at no
    model are the control for evasion.
    """
    attacked = [case for case in cases if case.rate and case.changes == EDGES]
    evasion = [case for case in attacked if case.stage == EVASION]
    controls = [case for case in attacked if case.stage == POISONING and not case.victim] if evasion else []
    for case in evasion + controls:
        stage = POISONING if case.stage == EVASION else EVASION
        yield replace(case, name=f"{case.name} as {stage}", stage=stage)


def with_one_setting(session: Session, study: Study, variant: Variant, graph: Graph, split: Split) -> Variant:
    """The values for the highest rate of Metattack that has any, since a defender prepares for the worst."""
    if variant.wanted_params == "default":
        return variant
    for rate in sorted({*study.rates, *PAPER_RATES}, reverse=True):
        cases = [Case(graph, split, "metattack", rate, attack=find_attack("metattack"), budget=budget(graph, rate))]
        if covers_metattack(graph, [split], [rate]):
            cases.insert(0, case_of(graph, published_attack(graph, split, rate)))
        for case in cases:
            if (tuned := tuned_for(session, variant, case)).search:
                return tuned
    return tuned
