"""From a study to its cases and its cells."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from bench.attacks.built_ins import DEFAULT
from bench.core.errors import InputError
from bench.core.graph import Graph, Split
from bench.core.terms import EDGES, EVASION, FEATURES, MAX_SEEDS, PUBLISHED, PUBLISHED_NETTACK
from bench.data.attacked.files import budget
from bench.data.datasets import published
from bench.data.splits.choosing import find_split
from bench.data.splits.targets import on_targets, targeted_rate
from bench.methods.attack import Attack
from bench.methods.calling import check_split_is_named
from bench.methods.method import Method
from bench.study import budgets, threat_models
from bench.study.attack_entries import attack_in, name_in
from bench.study.cases import Case, Cell
from bench.study.definition import Study
from bench.study.designs import splits_of
from bench.study.estimates import check_count
from bench.study.given_attacks import as_curves, case_of, given_cases, read_given
from bench.study.kinds import KINDS
from bench.study.session import Session
from bench.study.tuned_params import tuned_for
from bench.study.variants import Variant

VariantsOn = Callable[[Graph, Split], Sequence[Variant]]


def expand(session: Session, study: Study, variants: Sequence[Variant]) -> list[Cell]:
    """Each variant meets each case, with each of its points and seeds. Only some kinds of study have transfers."""
    kind, variants_on = KINDS[study.kind], applicable(session, study, variants)
    splits = {id(graph): [split.name for split in splits_of(study, graph)] for graph in session.graphs.of(study)}
    if study.needs_splits and any(len(names) < 2 for names in splits.values()):
        session.messages.say(
            f"The study {study.name} leaves out the graphs that have one split here. --split 0,1,2,3,4 draws more, "
            "and each needs an attack of its own unless that comes with the package."
        )
        if all(len(names) < 2 for names in splits.values()):
            return []
    runs = [
        (case, variant, seed, replicate)
        for case in find_cases(session, study, variants_on)
        if len(splits[id(case.graph)]) > 1 or not study.needs_splits
        for variant in variants_on(case.graph, case.split)
        if kind.transfers or not case.is_transfer_to(variant)
        for seed, replicate in _replicates(study, case, variant, splits[id(case.graph)])
    ]
    check_count(sum(len(variant.points) for _, variant, _, _ in runs))
    cells = [
        Cell(case, variant, seed, point, study.varies, kind.diagnostics)
        for case, variant, seed, replicate in runs
        for point in variant.points_in(replicate)
    ]
    return sorted(cells, key=lambda cell: cell.seed)


def applicable(session: Session, study: Study, variants: Sequence[Variant]) -> VariantsOn:
    first = session.graphs.of(study)[0]
    return lambda graph, _: [variant for variant in variants if variant.applies_to(graph, graph is first)]


def _replicates(study: Study, case: Case, variant: Variant, splits: list[str]) -> list[tuple[int, int]]:
    """Each seed, with the number of the split or the seed that counts as its replicate.

    A study across splits starts split k at seed k, or one lucky initialisation would be shared by all its replicates.
    """
    name = case.split.name.removesuffix("-targets")
    if len(splits) < 2 or name not in splits or case.victim_seed is not None:
        return [(seed, seed) for seed in _seeds(case, variant)]
    number = int(name) if name.isdecimal() else splits.index(name)
    across = [(number + place) % MAX_SEEDS for place in range(study.seeds_per_split)]
    return [(seed, number) for seed in (across if study.shipped_splits else _seeds(case, variant))]


def _seeds(case: Case, variant: Variant) -> Sequence[int]:
    """Evasion has a graph for each seed of its victim, and a file of it holds just one."""
    if case.victim_seed is not None:
        return [case.victim_seed]
    is_evaded = case.victim and case.rate and case.stage == EVASION
    return range(min(variant.seeds, case.victim.seeds) if case.victim and is_evaded else variant.seeds)


def find_cases(session: Session, study: Study, variants_on: VariantsOn) -> list[Case]:
    """One for each graph, attack, split, victim and rate."""
    found: list[Case] = []
    for graph in session.graphs.of(study):
        splits = splits_of(study, graph)
        if len({split.name for split in splits}) < len({split.digest for split in splits}):
            raise InputError("Two different splits have the same file name. Rename one.")
        entries = [entry for entry in study.attacks if _applies(session, study, graph, entry)]
        cases: list[Case] = []
        given = iter(read_given(session, study, graph, splits, [entry for entry in entries if not _is_name(entry)]))
        for entry in entries:
            if _is_name(entry):
                cases += _named_cases(session, study, graph, splits or [find_split(graph, None)], entry, variants_on)
            else:
                attacked = next(given)
                cases += given_cases(session, study, graph, attacked, variants_on(graph, attacked.split))
        attacks = [attack.name for entry in entries if (attack := attack_in(entry))]
        if attacks and any(study.budgets or study.rates) and not any(case.rate for case in cases):
            raise InputError(
                f"--attack {', '.join(attacks)} needs a --model that it can be aimed at, such as rgsla or jaccard."
            )
        for case in cases:
            _check(session, study, case, variants_on(graph, case.split))
        found += as_curves(cases)
    if not found:
        raise InputError("This attack changes features, and the graph has none.")
    return found


def _is_name(entry: Any) -> bool:
    return bool(attack_in(entry)) or name_in(entry) in (DEFAULT, PUBLISHED, PUBLISHED_NETTACK)


def _check(session: Session, study: Study, case: Case, variants: Sequence[Variant]) -> None:
    if case.per_target is not None:
        budgets.check_kind(study)
    elif case.split.targets is not None:
        session.messages.say(f"{case.name} is not targeted, so all test nodes are scored. See --budget.")
    for warning in (*case.split.warnings, *(case.given.warnings if case.given else ())):
        session.messages.say(f"Warning: {warning}")
    for model in (variant.model.instance for variant in variants if variant.model.instance.is_pretrained):
        check_split_is_named(model, bool(study.splits) and len(splits_of(study, case.graph)) == 1)
    if case.threat_model.inductive:
        threat_models.check_inductive(variant.model for variant in variants)
        if text := threat_models.small_training_graph(case.graph, case.split):
            session.messages.say(text)


def _applies(session: Session, study: Study, graph: Graph, entry: Any) -> bool:
    attack = attack_in(entry)
    if graph.n_features or not attack or attack.instance.changes != FEATURES:
        return True
    if not study.feature_rate:
        session.messages.say(f"{graph.name} has no features, so the attack {attack.name} is skipped on it.")
    return False


def _named_cases(
    session: Session, study: Study, graph: Graph, splits: list[Split], entry: Any, variants_on: VariantsOn
) -> Iterator[Case]:
    """Those of an attack that is run here, or whose graphs were published."""
    name, attack = name_in(entry), session.runner.current(attack_in(entry) or budgets.default_attack(study))
    if name == PUBLISHED and budgets.asks_for_targets(study):
        raise budgets.not_for_targets(PUBLISHED)
    is_targeted = name == PUBLISHED_NETTACK or budgets.is_targeted(study, attack)
    threat_model = threat_models.threat_model_of(study, entry, attack)
    threat_models.check_attack(attack, threat_model, is_targeted)
    if name in (PUBLISHED, PUBLISHED_NETTACK):
        threat_models.check_published(name, threat_model)
    rates, per_target = budgets.rates_of(study, attack), budgets.budgets_of(study)
    if is_targeted:
        budgets.check_kind(study)
        splits = [on_targets(graph, split, study.targets) for split in splits]
        for split in splits:
            budgets.check_within_reach(graph, split, max(per_target))
        source, fetch, amounts = PUBLISHED_NETTACK, published.published_nettack, list[Any](per_target)
        exist = published.covers_nettack(graph, splits, per_target)
    else:
        source, fetch, amounts = PUBLISHED, published.published_attack, rates  # type: ignore[assignment]
        exist = published.covers_metattack(graph, splits, rates) and (study.flips_per_step or 1) == 1
    if name == source or (name == DEFAULT and exist and threat_models.published_follows(source, threat_model)):
        for attacked in (fetch(graph, split, amount) for split in splits for amount in amounts):
            yield case_of(graph, replace(attacked, attack=source + threat_model.suffix, threat_model=threat_model))
        return
    if study.flips_per_step and "flips_per_step" in attack.instance.params:
        attack = attack.with_params({"flips_per_step": study.flips_per_step})
    instance, suffix = attack.instance, threat_model.suffix
    if instance.params.get("knows_test_labels") is False:  # its name already says so
        threat_model = replace(threat_model, knows_test_labels=False)
    for split in splits:
        label = instance.label(attack.name) + suffix
        clean = Case(
            graph, split, label, 0.0, threat_model, instance.stage, instance.changes,
            attack=attack, is_quick=study.is_quick, own_name=label,
        )  # fmt: skip
        if is_targeted:
            sizes = ((targeted_rate(graph, split, each), each * len(split.test), each) for each in per_target)
            curve = [replace(clean, rate=rate, budget=flips, per_target=each) for rate, flips, each in sizes]
        else:
            curve = [replace(clean, rate=rate, budget=budget(graph, rate, instance.changes, split)) for rate in rates]
        if not instance.needs_target:
            yield from curve
            continue
        for victim_name, victim in _victims(session, study, attack, variants_on(graph, split)):
            for case in curve:
                aimed = replace(case, name=instance.label(f"{attack.name}-{victim_name}") + suffix, victim=victim)
                yield replace(aimed, victim=tuned_for(session, victim, aimed))  # one aimed at its defaults is weaker


def _victims(
    session: Session, study: Study, attack: Method[Attack], variants: Sequence[Variant]
) -> list[tuple[str, Variant]]:
    """Those that the attack can be aimed at, each with the name that follows the attack's."""
    others = [other for other in map(attack_in, study.attacks) if other and other.instance.changes == EDGES]
    aimed = [each.instance for each in (attack, *others) if each.instance.needs_target]
    for model in (variant.model for variant in variants):
        if model.instance.uses_edges and not any(each.can_aim_at(model.instance) for each in aimed):
            fate = "is scored on the other models' graphs" if KINDS[study.kind].transfers else "is left out"
            session.messages.say(f"{attack.name} cannot be aimed at {model.name}, which {fate}.")
    victims = [variant for variant in variants if attack.instance.can_aim_at(variant.model.instance)]
    counts = Counter(victim.model.name for victim in victims)
    return [(each.model.name if counts[each.model.name] == 1 else each.label, each) for each in victims]
