"""Which tuned values a variant runs with in a case."""

from dataclasses import replace

from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.core.terms import EVASION, LABELS, PUBLISHED
from bench.data.splits.choosing import find_split
from bench.store.tuned import Entry, Tuned, graph_digest, split_digest, task_digest, task_under_attack
from bench.study.attacking import attacked_graph
from bench.study.cases import Case
from bench.study.definition import TunedAt, tuned_at
from bench.study.session import Session
from bench.study.variants import Variant

_STANDARD_ATTACKS = (PUBLISHED, "metattack")


def tuned_for(session: Session, variant: Variant, case: Case) -> Variant:
    """The variant with the values that its `wanted_params` ask for, as far as there are any."""
    if variant.tuned is not None or variant.wanted_params == "default":
        return variant
    if place := tuned_at(variant.wanted_params):
        return variant.with_tuned(_one_setting(session, variant, place, case))
    task, clean = task_of(session, variant, case), task_digest(variant.model, case.graph, case.clean)

    def serves(entry: Entry) -> bool:
        """Values from the clean graph serve under evasion, and a joint search's serve at every rate."""
        return entry["task"] == task or (entry["task"] == clean and (case.stage == EVASION or "joint" in entry))

    found = session.tuned.matching(variant.model, serves)
    if case.changes == LABELS:  # the shipped values were chosen on true validation labels
        found = [each for each in found if not each.is_shipped]
    best = min(found, key=lambda each: (each.is_shipped, each.entry["task"] != task), default=Tuned())
    return variant.with_tuned(best)


def task_of(session: Session, variant: Variant, case: Case) -> str:
    """The hash under which a search in this case saves its values."""
    if case.attack and case.spares_validation(variant):
        return task_under_attack(variant.model, case.graph, case.clean, case.attack.name, case.rate)
    attacked = attacked_graph(session, case) if case.reaches(variant) else case.clean
    return task_digest(variant.model, case.graph, attacked)


def _one_setting(session: Session, variant: Variant, place: TunedAt, case: Case) -> Tuned:
    _check_that_it_exists(session, variant.wanted_params, place)
    is_edge_free = not variant.model.instance.uses_edges  # then its one search serves every attack on the edges
    found = session.tuned.matching(variant.model, lambda entry: _is_at(entry, place))
    if not found and is_edge_free:
        found = session.tuned.matching(variant.model, lambda entry: _is_of(entry, place.dataset))
    if not found:
        return Tuned()
    if _is_same_graph(entry := found[0].entry, case.graph):
        found = [each for each in found if _is_same_split(each.entry, variant, case)]
    if not found:
        raise InputError(
            f"--params {variant.wanted_params}: {variant.model.name} was tuned on another split of "
            f"{entry['dataset']}, then called {entry['split']}, whose validation nodes may be test nodes of split "
            f"{case.split.name}. Tune it on that split first."
        )
    first = found[0]
    rivals = [
        each for each in found if (each.is_shipped, each.entry["split"]) == (first.is_shipped, first.entry["split"])
    ]
    rivals = [each for each in rivals if each.entry["rate"] == place.rate] or rivals
    standard = [each for each in rivals if each.entry["attack"] in _STANDARD_ATTACKS]
    if not standard and not is_edge_free and any(each.values != rivals[0].values for each in rivals):
        attacks = " and ".join(each.entry["attack"] for each in rivals)
        raise InputError(
            f"--params {variant.wanted_params} fits several settings of {variant.model.name}, tuned under {attacks}. "
            f"Name one, as in {variant.wanted_params}:{first.entry['attack']}."
        )
    return replace((standard or rivals)[0], named_rate=place.rate)


def _is_same_graph(entry: Entry, graph: Graph) -> bool:
    return _is_of(entry, graph.name) or entry.get("graph_digest") == graph_digest(graph)


def _is_same_split(entry: Entry, variant: Variant, case: Case) -> bool:
    """By content, since a split's file may have been replaced under its name."""
    if "split_digest" in entry:
        return entry["split_digest"] == split_digest(case.split)
    # Format 1 has only the name, which settles the content for a seed and for the graph's own split.
    graph, name = case.graph, entry["split"].removesuffix("-targets")
    if name.removeprefix("inductive-").isdecimal() or (name == "published" and graph.split):
        return split_digest(find_split(graph, None if name == "published" else name)) == split_digest(case.split)
    return entry["task"] == task_digest(variant.model, graph, case.clean)


def _check_that_it_exists(session: Session, typed: str, place: TunedAt) -> None:
    entries = session.tuned.entries
    if not any(_is_at(entry, place) for entry in entries):
        near = [entry for entry in entries if _is_of(entry, place.dataset)] or entries
        known = dict.fromkeys(f"{entry['dataset']}@{100 * entry['rate']:g}%" for entry in near)
        raise InputError(
            f"--params {typed}: nothing was tuned there. Run `tune` with this --out, or choose from {', '.join(known)}."
        )


def _is_of(entry: Entry, dataset: str) -> bool:
    return entry["dataset"].lower() == dataset.lower()


def _is_at(entry: Entry, place: TunedAt) -> bool:
    is_at_rate = entry["rate"] == place.rate or ("joint" in entry and not entry["rate"])
    is_same_attack = place.attack is None or entry["attack"].lower() == place.attack.lower()
    return _is_of(entry, place.dataset) and is_at_rate and is_same_attack
