"""The models, attacks, parameters and terms that the page uses."""

import re
from collections.abc import Iterator, Sequence

from bench.analysis.leaderboard import made_for
from bench.core.terms import POISONING, PUBLISHED, PUBLISHED_NETTACK
from bench.report.blocks import Section, Table
from bench.store.records import AttackRecord
from bench.store.results import StudyResults

PUBLISHED_ATTACKS = {
    PUBLISHED: "The graphs that Jin et al. (KDD 2020) made with Metattack, which poisons a linear surrogate of a GCN.",
    PUBLISHED_NETTACK: "The graphs that Jin et al. (KDD 2020) made with Nettack, which flips edges at chosen nodes.",
}
_TERMS = {
    "rate": "The node pairs that an attack may flip between edge and no edge, as a share of the graph's edges.",
    "point": "A percentage point. From 80% to 78% is a fall of 2 points.",
    "tied": "Too close to tell apart: the 95% interval of the difference includes zero.",
    "edge-free baseline": "A model that uses no edges, so that no attack on them can touch it.",
    "poisoning": "The graph is attacked before the model is trained on it.",
    "evasion": "The model is trained on the clean graph, and meets the attacked one at test time.",
    "local budget": "A limit on the flips at each node, as a share of that node's edges.",
    "inductive": "The validation and test nodes are absent in training.",
    "worst case": "A model's lowest mean score under any attack tried within a rate. A stronger attack may exist.",
    "RAUC": "How far the worst poisoning stays above the best edge-free baseline, averaged over the rates up to 15%: "
    "0 if never, 1 for a perfect score throughout (Mujkanovic et al., NeurIPS 2022).",
}


def glossary_section(studies: Sequence[StudyResults], sections: Sequence[Section]) -> Section:
    parts = [part for section in sections for part in section.walk()]
    text = " ".join(text for part in parts for text in (*part.findings, *(block.caption for block in part.blocks)))
    terms = {name: meaning for name, meaning in _TERMS.items() if re.search(rf"\b{name}s?\b", text, re.IGNORECASE)}
    for study in studies:
        terms |= dict(_names_in(study))
    table = Table(
        "terms", "Terms, models, parameters and attacks.", ["Name", "Meaning"], list(terms.items()), folded=True
    )
    return Section("terms", "Terms", blocks=[table])


def _names_in(study: StudyResults) -> Iterator[tuple[str, str]]:
    for label, variant in study.merged("variants").items():
        if variant["note"] and study["kind"] == "comparison":
            yield label, f"{variant['note']}."
        yield variant["model"], variant["summary"].replace("`", "") or "A model of your own."
        for spec in variant["varied"].values():
            if spec["help"]:
                yield f"{spec['symbol']} of {variant['model']}", f"{spec['help'][0].upper()}{spec['help'][1:]}."
    for entry in (entry for run in study.runs for entry in run["attacks"]):
        if about := entry["about"]:
            aimed = f" {about['name']}-MODEL is aimed at that model." if entry["target"] else ""
            yield about["name"], (about["summary"] or "An attack of your own.") + aimed
        elif entry["attack"] in PUBLISHED_ATTACKS:
            yield entry["attack"], PUBLISHED_ATTACKS[entry["attack"]]
        elif entry["stage"] == made_for(entry) and entry["provenance"].get("file"):
            yield entry["attack"], file_text(entry)


def file_text(entry: AttackRecord) -> str:
    """What is known of the attack behind a file of the user's."""
    provenance = entry["provenance"]
    text = f"Attacked graphs from a file, such as {provenance['file']}."
    if not entry["target"]:
        return text if made_for(entry) == POISONING else f"{text} They were made for evasion."
    trained = "" if made_for(entry) == POISONING else f" as trained with seed {provenance.get('target_seed', 0)}"
    return f"{text} That one is {made_for(entry)} aimed at {entry['target']}{trained}."
