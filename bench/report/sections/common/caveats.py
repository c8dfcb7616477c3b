"""What a reader must know before trusting a section's numbers, whatever its kind."""

import dataclasses

from bench.analysis.majority import no_better_than_majority
from bench.analysis.self_checks import stages_that_ignore_edges
from bench.core.terms import EDGES, EVASION, PICKING_SEED, POISONING, TRANSFER_ONLY
from bench.report.blocks import Section
from bench.report.shortfall import shortfall_text
from bench.report.wording import amounts, finished, listing, metric_of, points
from bench.store.results import UNMEASURED, StudyResults

_IGNORES_EDGES = {
    POISONING: "predicts the same class for every node, whichever edges it is trained on. Either it does not use "
    "them, and should set uses_edges = False, or the attack is too weak to say anything of it",
    EVASION: "gives the same output whichever edges it meets at test time, so evasion says nothing of it. "
    "Judge it under poisoning",
}


def add_caveats(section: Section, study: StudyResults) -> None:
    if stale := stale_text(study):
        section.warnings.append(stale)
        for part in section.walk():
            _add_to_captions(part, stale)
    _name_threat_model(section, study)
    _add_shortfalls(section, study)
    scored = study.scored
    if lacking := listing(scored.variant[scored.status == UNMEASURED]):
        section.warnings.append(
            f"Some fits of {lacking} have no {metric_of(scored)}. If an earlier version stored them, running them "
            "again adds it. ROC-AUC also needs scores, not just classes, and test nodes of more than one class."
        )
    for dataset in study.rows.dataset.unique():
        part = section.parts.get(dataset, section)
        part.warnings += _remarks(study, dataset)
        if names := listing(_meeting_transfers_only(study, dataset)):
            _add_to_captions(part, f"Only transferred attacks reach {names}, which may fall further.")
        part.warnings += _ignored_edges(study, dataset)
        if keepers := listing(keeping_clean_graph(study, dataset)):
            text = (
                f"On {dataset}, evasion flatters {keepers}: what a model computed from the clean edges in training "
                "stays in use, and the attack cannot change it."
            )
            part.warnings.append(text)
            if not section.parts:  # an audit marks the figures themselves
                _add_to_captions(part, text)
        if majority := _majority_text(study, dataset):
            part.warnings.append(majority)


def _name_threat_model(section: Section, study: StudyResults) -> None:
    """In every caption, if the study has one that is not the default. Several are told apart by the attacks' names."""
    rows = study.rows
    on_edges = rows[rows.changes == EDGES]
    names = (on_edges if len(on_edges) else rows).threat_model.unique()
    if len(names) == 1 and names[0]:
        for part in section.walk():
            _add_to_captions(part, f"Threat model: {names[0]}.")


def _add_shortfalls(section: Section, study: StudyResults) -> None:
    rows = study.rows
    places = [(part, rows[rows.dataset == dataset]) for dataset, part in section.parts.items()] or [(section, rows)]
    for part, own in places:
        if shortfall := shortfall_text(own):
            part.warnings.append(shortfall)
            _add_to_captions(part, shortfall)


def _add_to_captions(section: Section, text: str) -> None:
    """A table or figure that is copied into a paper takes only its caption along."""
    section.blocks = [dataclasses.replace(block, caption=f"{block.caption} {text}") for block in section.blocks]


def stale_text(study: StudyResults) -> str:
    if stale := listing(study.rows.variant[study.rows.stale]):
        return f"Stale: results of {stale} come from other code than its latest run used. Run them again."
    return ""


def _remarks(study: StudyResults, dataset: str) -> list[str]:
    """What the models themselves said about how they ran on this graph."""
    shown = set(study.rows.variant[study.rows.dataset == dataset])
    remarks = (entry for entry in study.listed("remarks", dataset) if entry["variant"] in shown)
    return list(dict.fromkeys(f"On {dataset}, {entry['variant']} {entry['text']}." for entry in remarks))


def _meeting_transfers_only(study: StudyResults, dataset: str) -> list[str]:
    rows = study.rows
    attacked = set(rows.variant[(rows.dataset == dataset) & (rows.rate > 0)])
    remarks = study.listed("remarks", dataset)
    return [entry["variant"] for entry in remarks if entry["kind"] == TRANSFER_ONLY and entry["variant"] in attacked]


def _ignored_edges(study: StudyResults, dataset: str) -> list[str]:
    """A model that no change of the edges affects looks robust, so it is named unless it says that it uses none."""
    variants, rows = study.merged("variants"), finished(study.rows[study.rows.dataset == dataset])
    return [
        f"On {dataset}, {label} {_IGNORES_EDGES[stage]}."
        for label, own in rows.groupby("variant", sort=False)
        if not variants[str(label)]["edge_free"]
        for stage in stages_that_ignore_edges(own)
    ]


def keeping_clean_graph(study: StudyResults, dataset: str) -> list[str]:
    """The variants that met evasion on this graph, and that go on using what they computed from its clean edges."""
    rows = finished(study.rows[study.rows.dataset == dataset])
    evaded = set(rows.variant[(rows.stage == EVASION) & (rows.rate > 0)])
    keepers = (
        label
        for run in study.runs_on(dataset)
        for label, variant in run["variants"].items()
        if label in evaded and run["graphs"][dataset]["digest"] in variant.get("keeps_clean_graph", ())
    )
    return list(dict.fromkeys(keepers))


def majority_shares(study: StudyResults, dataset: str) -> dict[str, float]:
    """The share of the largest class among each split's test nodes."""
    splits = (split for run in study.runs_on(dataset) for split in run["graphs"][dataset]["splits"].items())
    return {name: about["majority"] for name, about in splits if about["majority"] is not None}


def _majority_text(study: StudyResults, dataset: str) -> str:
    shares = majority_shares(study, dataset)
    rows = finished(study.rows[(study.rows.dataset == dataset) & (study.rows.seed != PICKING_SEED)])
    order = {label: place for place, label in enumerate(rows.variant.unique())}
    rows = rows.assign(amount=amounts(rows), place=rows.variant.map(order)).sort_values(["place", "rate"])
    weak = no_better_than_majority(rows, shares).groupby("variant", sort=False).amount
    names = "; ".join(f"{label} at {listing(own_amounts)}" for label, own_amounts in weak)
    if not names:
        return ""
    lowest, highest = points(min(shares.values())), points(max(shares.values()))
    guess = lowest if lowest == highest else f"{lowest} to {highest}"
    return (
        f"On {dataset}, always guessing the majority class scores {guess}%. "
        f"These models beat that by less than a point, or not at all: {names}."
    )
