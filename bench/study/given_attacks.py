"""The cases of attacked graphs that the user gives, as files or as `Attacked`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bench.attacks.registry import ATTACKS, find_attack
from bench.core.errors import InputError
from bench.core.graph import Attacked, Graph, Split
from bench.core.terms import EVASION, flips_a_target
from bench.data.attacked.checks import check_attacked
from bench.data.attacked.files import read_attacked
from bench.data.attacked.names import told_apart
from bench.runtime.jobs import AttackJob
from bench.study.cases import Case
from bench.study.definition import Study
from bench.study.session import Session
from bench.study.threat_models import given_under
from bench.study.tuned_params import tuned_for
from bench.study.variants import Variant


def case_of(graph: Graph, attacked: Attacked) -> Case:
    """That of a graph which is already made, at the stage that it was made for."""
    how = (attacked.threat_model, attacked.stage, attacked.changes, attacked.budget)
    return Case(graph, attacked.split, attacked.attack, attacked.rate, *how, given=attacked)


def read_given(
    session: Session, study: Study, graph: Graph, splits: Sequence[Split], entries: Sequence[Attacked | str | Path]
) -> list[Attacked]:
    """Read those that are files, and check that each belongs to this graph and split."""
    if entries and len(splits) > 1:
        raise InputError("An attacked graph belongs to one split. Give one --split, or none.")
    split, found = splits[0] if splits else None, []
    for given in entries:
        if isinstance(given, Attacked):
            attacked = replace(given, warnings=(*given.warnings, *check_attacked(given, graph, split)))
        else:
            attacked = read_attacked(path := Path(given).expanduser(), graph, split, study.targets)
            session.messages.say(f"{path.name}: {_amount(attacked)}; split {attacked.split.name}.")
        found.append(attacked)
    return told_apart(found)


def given_cases(
    session: Session, study: Study, graph: Graph, attacked: Attacked, variants: Sequence[Variant]
) -> list[Case]:
    """The attacked graph, after the clean one if the study asks for that.

    Only a comparison looks for its victim. Elsewhere it is one fixed graph that every model and seed meets.
    """
    case = case_of(graph, given_under(study.threat_model, attacked, graph))
    if study.kind == "comparison" and "target_params" in attacked.provenance:
        case = _with_victim(session, case, attacked, variants)
    if 0 not in (study.budgets or study.rates):
        return [case]
    clean = replace(case, rate=0.0, per_target=case.clean.budget, given=None, victim_seed=None)
    return [clean, case]


def _with_victim(session: Session, case: Case, attacked: Attacked, variants: Sequence[Variant]) -> Case:
    """Under evasion, only the victim's seed is scored."""
    name, seed = attacked.provenance["target"], attacked.provenance.get("target_seed", 0)
    victims = [each for variant in variants if _was_aimed_at(attacked, each := tuned_for(session, variant, case))]
    if not victims:
        session.messages.say(
            f"{case.name} was aimed at {name}, which this run lacks or has with other code or parameters. "
            "It is scored as a transfer attack."
        )
    if case.stage == EVASION:
        session.messages.say(
            f"{case.name} is an evasion attack on {name} as trained with seed {seed}, so it is scored with "
            "that seed alone."
        )
    return replace(case, victim=next(iter(victims), None), victim_seed=seed if case.stage == EVASION else None)


def _was_aimed_at(attacked: Attacked, variant: Variant) -> bool:
    provenance, model = attacked.provenance, variant.model
    if model.keyed_params != provenance["target_params"]:
        return False
    if "target_code" in provenance or provenance.get("method") not in ATTACKS:
        return model.code == provenance.get("target_code")
    # A file without `target_code` has one hash of the attack's code and the victim's together.
    job = AttackJob(None, attacked.split, "", find_attack(provenance["method"]), 0, model)  # type: ignore[arg-type]
    return job.provenance["code"] == provenance.get("code")


def as_curves(cases: Iterable[Case]) -> list[Case]:
    """Without duplicates. Files with equal splits make one curve, on which several of one rate are repeats."""
    splits: dict[str, Split] = {}
    found: dict[tuple, Case] = {}
    for case in cases:
        split, given = splits.setdefault(case.split.digest, case.split), case.given
        if split.name != case.split.name and not case.attack:
            case = replace(case, split=split, given=given and replace(given, split=split))
        place = (case.split.name, case.name, case.rate, case.victim_seed)
        first = found.setdefault((place, given and given.provenance.get("file")), case)
        if first.given and given and first.given.digest != given.digest:
            raise InputError(f"Two graphs of {case.name} have the rate {case.rate:g}. Rename one file.")
    counts = Counter(place for place, _ in found)
    return [
        replace(case, repeat=Path(file).stem) if file and counts[place] > 1 else case
        for (place, file), case in found.items()
    ]


def _amount(attacked: Attacked) -> str:
    if attacked.labels is not None:
        return f"{100 * attacked.rate:g}% of its training and validation labels are wrong"
    if attacked.features is not None:
        return f"it changes {100 * attacked.rate:g}% of the features' non-zero entries"
    if attacked.budget is not None:
        targets = len(attacked.split.test)
        return f"it makes {flips_a_target(attacked.budget)}, and only the {targets:,} targets are scored"
    return f"its flips make a rate of {100 * attacked.rate:g}%"
