"""The experimental setup as a paragraph for a paper, and what each attack knows."""

from collections.abc import Sequence

import pandas as pd

from bench.analysis.leaderboard import made_for
from bench.core.terms import EDGES, EVASION, FEATURES, LABELS, METRICS, NO_POINT, PICKING_SEED, POISONING, PUBLISHED
from bench.report.blocks import Section, Table
from bench.report.sections.glossary import PUBLISHED_ATTACKS, file_text
from bench.report.shortfall import shortfall_text
from bench.report.wording import finished, listing, percent, spread_text, threat_model_text
from bench.store.records import AttackRecord
from bench.store.results import StudyResults
from bench.store.tuned import JOINTLY, ONE_SETTING

_WHEN = {POISONING: "before training", EVASION: "after training"}
_KNOWN_OF_VICTIM = {POISONING: "the model and its parameters", EVASION: "the trained model"}
_NORMALISATION = (
    "Each column of the features is divided by the root mean square of its non-zero entries, which leaves binary "
    "features as they are; a graph without features gets the identity. Graph convolutions use the adjacency with "
    "self-loops, divided on both sides by the square roots of its degrees."
)


def protocol_section(studies: Sequence[StudyResults]) -> Section:
    """The paragraph is about the first study, and the table about all."""
    section = Section("protocol", "Protocol", _paragraph(studies[0]))
    if threat_models := threat_model_text(studies[0].rows):
        section.text += f" {threat_models}"
    if shortfall := shortfall_text(studies[0].rows):
        section.text += f" {shortfall}"
    entries = (entry for study in studies for run in study.runs for entry in run["attacks"])
    if attacks := list(dict.fromkeys(filter(None, map(_attack_row, entries)))):
        caption = "What each attack knows. No model ever sees a test label."
        section.blocks.append(
            Table("attackers", caption, ["Attack", "When", "What it knows", "What it does"], attacks, folded=True)
        )
    return section


def _paragraph(study: StudyResults) -> str:
    rows = study.rows[study.rows.seed != PICKING_SEED]
    shown = set(rows.variant)
    models = listing(variant["model"] for label, variant in study.merged("variants").items() if label in shown)
    stages = listing(_WHEN[stage] for stage in rows.stage)
    with_most_splits = max((own for _, own in rows.groupby(["dataset", "attack"])), key=lambda own: own.split.nunique())
    return (
        f"We evaluate {models} on {listing(rows.dataset)} (split: {listing(rows.split)}), treated as undirected and "
        f"unweighted. The attack ({_attack_names(study)}) {_changes_text(rows)} {stages}. {_NORMALISATION} "
        f"{_tuning_text(finished(rows))}Models see training and validation labels only. "
        "Those built into rgsla-bench, and plain modules, keep the step of best validation accuracy, "
        "with ties broken by validation loss; others keep their own rule. "
        f"We report test {METRICS[study.metric]} as {spread_text(with_most_splits)}; seeds change the "
        "initialisation and dropout but neither the split nor the attack. All runs used rgsla-bench "
        f"{study['versions']['rgsla-bench']} with PyTorch {study['versions']['torch']}."
    )


def _tuning_text(done: pd.DataFrame) -> str:
    text = ""
    sources = sorted(set(done.params_source) - {"default"})  # such as "tuned here (30 trials)"
    if sources:
        trials = listing(source.rpartition("(")[2].removesuffix(" trials)") for source in sources)
        shared = [source for source in sources if JOINTLY in source or ONE_SETTING in source]
        each = "a search" if shared else "a model, data set and rate"
        text += (
            f"Hyperparameters were tuned with Optuna's TPE ({trials} trials {each}) on validation "
            "accuracy alone, with other seeds than the final runs. "
        )
        if shared:
            models = listing(done.variant[done.params_source.isin(shared)])
            text += f"For {models}, one setting served several rates: {'; '.join(shared)}. "
    if untuned := listing(done.variant[done.params_source == "default"]):
        where = f" in all or some runs of {untuned}" if sources else ""
        text += f"Default hyperparameters were used{where}. "
    if (done.point != NO_POINT).any():
        text += "That holds for the hyperparameters that the study does not vary. "
    return text


def _attack_names(study: StudyResults) -> str:
    """Each attack once, although an audit aims it at every model under another name."""
    entries = (entry for run in study.runs for entry in run["attacks"])
    methods = {entry["attack"]: entry["about"]["name"] for entry in entries if entry["about"]}
    return listing(methods.get(attack, attack) for attack in study.rows.attack)


def _changes_text(rows: pd.DataFrame) -> str:
    def shares(own: pd.DataFrame) -> str:
        return listing(map(percent, sorted(set(own.rate))))

    is_targeted, on_features = rows.budget.notna(), rows.changes == FEATURES
    parts = []
    if len(on_labels := rows[rows.changes == LABELS]):
        parts.append(f"replaces {shares(on_labels)} of the training and validation labels")
    if len(on_edges := rows[~is_targeted & (rows.changes == EDGES)]):
        parts.append(f"flips {shares(on_edges)} of the edge count in node pairs")
    if is_targeted.any():
        budgets = listing(f"{budget:g}" for budget in sorted(set(rows.budget[is_targeted])))
        parts.append(f"flips {budgets} node pairs for each target, with only the targets scored,")
    if on_features.any():
        parts.append(f"changes as many feature entries as {shares(rows[on_features])} of the non-zero ones")
    return " or ".join(parts)


def _attack_row(entry: AttackRecord) -> tuple[str, ...] | None:
    """None for a user's file of an attacked graph, unless it names its victim."""
    if about := entry["about"]:
        stage = about["stage"]
        labels = "all labels, the test nodes' too" if about["knows_test_labels"] else "no test labels"
        knows = f"the graph; {labels}"
        if entry["target"]:
            knows = f"{_KNOWN_OF_VICTIM[stage]}; {knows}"
        return about["name"], _WHEN[stage].capitalize(), knows.capitalize(), about["summary"]
    if summary := PUBLISHED_ATTACKS.get(entry["attack"]):
        labels = "no test labels" if entry["attack"] == PUBLISHED else "the targets' labels"
        return entry["attack"], _WHEN[POISONING].capitalize(), f"The graph; {labels}", summary
    if entry["target"] and "file" in entry["provenance"] and entry["stage"] == (stage := made_for(entry)):
        knows = f"{_KNOWN_OF_VICTIM[stage]} ({entry['target']}); the graph; the file does not say which labels"
        return entry["attack"], _WHEN[stage].capitalize(), knows[0].upper() + knows[1:], file_text(entry)
    return None
