"""What a reader must know before trusting a section's numbers, whatever its kind."""

import dataclasses
from collections.abc import Iterator

import pandas as pd

from bench.analysis.majority import no_better_than_majority
from bench.analysis.self_checks import stages_that_ignore_edges
from bench.core.terms import EDGES, EVASION, PICKING_SEED, POISONING, TRANSFER_ONLY
from bench.report.blocks import Figure, Section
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
    """A table or figure that is copied into a paper takes only its caption along, so the gravest go there too."""
    scored, stale = study.scored, stale_text(study)
    section.warnings += filter(None, [stale])
    if lacking := listing(scored.variant[scored.status == UNMEASURED]):
        section.warnings.append(
            f"Some fits of {lacking} have no {metric_of(scored)}. If an earlier version stored them, running them "
            "again adds it. ROC-AUC also needs scores, not just classes, and test nodes of more than one class."
        )
    on_edges = scored[scored.changes == EDGES]
    first, *others = (on_edges if len(on_edges) else scored).threat_model.unique()
    for part in section.walk():  # several threat models are told apart by the attacks' names
        _add_to_captions(part, stale, f"Threat model: {first}." if first and not others else "")
    for dataset, rows in trained_here(scored).groupby("dataset", sort=False):
        part, shortfall = section.parts.get(str(dataset), section), shortfall_text(rows)
        remarks = [entry for entry in study.listed("remarks", str(dataset)) if entry["variant"] in set(rows.variant)]
        texts = [f"{entry['variant']} {entry['text']}" for entry in remarks]
        texts += _on_the_scores(study, str(dataset), finished(rows))
        part.warnings += [f"On {dataset}, {text}." for text in dict.fromkeys(texts)] + [shortfall] * bool(shortfall)
        _add_to_captions(part, shortfall, only=Figure)  # a table has it in its cells
        if rows.rate.any() and (names := listing(e["variant"] for e in remarks if e["kind"] == TRANSFER_ONLY)):
            _add_to_captions(part, f"Only transferred attacks reach {names}, which may fall further.")
        if not section.parts and (keepers := listing(keeping_clean_graph(study, str(dataset)))):  # an audit has a sign
            _add_to_captions(part, f"On {dataset}, evasion flatters {keepers}.")


def trained_here(rows: pd.DataFrame) -> pd.DataFrame:
    """Without the models whose results all came with the package. Their table says what there is to say of them."""
    return rows[rows.variant.isin(rows.variant[~rows.key.str.startswith("shipped-")])]


def _add_to_captions(section: Section, *texts: str, only: type = object) -> None:
    section.blocks = [
        dataclasses.replace(block, caption=" ".join(filter(None, [block.caption, *texts])))
        if isinstance(block, only)
        else block
        for block in section.blocks
    ]


def stale_text(study: StudyResults) -> str:
    if stale := listing(study.rows.variant[study.rows.stale]):
        return f"Stale: results of {stale} come from other code than its latest run used. Run them again."
    return ""


def _on_the_scores(study: StudyResults, dataset: str, done: pd.DataFrame) -> Iterator[str]:
    for label, own in done.groupby("variant", sort=False):
        if not study.merged("variants")[str(label)]["edge_free"]:  # a model that no attack moves looks robust
            yield from (f"{label} {_IGNORES_EDGES[stage]}" for stage in stages_that_ignore_edges(own))
    if keepers := listing(label for label in keeping_clean_graph(study, dataset) if label in set(done.variant)):
        yield f"evasion flatters {keepers}: what a model computed from the clean edges in training stays in use"
    variants = study.merged("variants")
    baselines = [label for label, about in variants.items() if about["edge_free"] and not about["own_code"]]
    fresh = done[(done.seed != PICKING_SEED) & ~done.variant.isin(baselines)].sort_values("rate", kind="stable")
    weak = no_better_than_majority(fresh.assign(amount=amounts(fresh)), majority_shares(study, dataset))
    if names := "; ".join(f"{label} at {listing(own)}" for label, own in weak.groupby("variant", sort=False).amount):
        yield f"{guess_text(study, dataset)}. These models beat that by less than a point, or not at all: {names}"


def keeping_clean_graph(study: StudyResults, dataset: str) -> list[str]:
    """The variants that met evasion on this graph, and that go on using what they computed from its clean edges."""
    rows = finished(study.rows[study.rows.dataset == dataset])
    evaded = set(rows.variant[(rows.stage == EVASION) & (rows.rate > 0)])
    keepers = (
        label
        for run in study.runs_on(dataset)
        for label, variant in run["variants"].items()
        if label in evaded and run["graphs"][dataset]["digest"] in variant["keeps_clean_graph"]
    )
    return list(dict.fromkeys(keepers))


def majority_shares(study: StudyResults, dataset: str) -> dict[str, float]:
    """The share of the largest class among each split's test nodes."""
    splits = (split for run in study.runs_on(dataset) for split in run["graphs"][dataset]["splits"].items())
    return {name: about["majority"] for name, about in splits if about["majority"] is not None}


def guess_text(study: StudyResults, dataset: str) -> str:
    shares = sorted(majority_shares(study, dataset).values())
    return f"always guessing the majority class scores {listing(map(points, shares[:1] + shares[-1:]), 'to')}%"
