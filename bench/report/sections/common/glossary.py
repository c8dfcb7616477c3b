"""Each model, attack and term, defined in the first section that has it."""

import re
from collections.abc import Iterator, Sequence

from bench.analysis.leaderboard import made_for
from bench.core.terms import PICKING_SEED, POISONING, PUBLISHED, PUBLISHED_NETTACK
from bench.report.blocks import Section, Table
from bench.store.records import AttackRecord
from bench.store.results import StudyResults

PUBLISHED_ATTACKS = {
    PUBLISHED: "The graphs that Jin et al. (KDD 2020) made with Metattack, which poisons a linear surrogate of a GCN.",
    PUBLISHED_NETTACK: "The graphs that Jin et al. (KDD 2020) made with Nettack, which flips edges at chosen nodes.",
}
WORST_CASE = (
    "A model's lowest mean score under any attack that was tried, by poisoning or by evasion, with at most the given "
    "rate. A stronger attack may exist."
)
_TERMS = {
    "accuracy": "The share of nodes whose class is predicted rightly.",
    "macro-F1": "The mean over the classes of the harmonic mean of precision and recall.",
    "ROC-AUC": "The chance that a node of a class gets a higher score for it than another node, averaged over classes.",
    "rate": "The node pairs that an attack may flip between edge and no edge, as a share of the graph's edges.",
    "edge-free baseline": "A model that uses no edges, so that no attack on them can touch it.",
    "budget": "How much an attack may change: a rate, or a number of flips for each target.",
    "flip": "Adding an edge between two nodes, or removing one.",
    "target": "A test node that an attack is aimed at.",
    "threat model": "What the attacker may change, and what it knows.",
    "local budget": "A limit on the flips at each node, as a share of that node's edges.",
    "inductive": "The validation and test nodes are absent in training.",
    "clean": "Not attacked.",
    "point": "A percentage point. From 80% to 78% is a fall of 2 points.",
    "tuned": "With parameters that a search chose for their accuracy on the validation nodes.",
    "default parameters": "The values that a model has without tuning, the same on every graph.",
    "split": "A division of the nodes into those for training, for validation and for the test.",
    "validation": "The nodes on which settings are chosen. The test nodes play no part in any choice.",
    "seed": "Fixes a training's random start and dropout. Each seed gives one trained model.",
    "fit": "One training of one model, with one seed on one graph.",
    "variant": "A model with particular settings.",
    "tied": "Too close to tell apart: the 95% interval of their difference includes zero.",
    "surrogate": "A simpler model that an attacker trains and attacks in place of the real one.",
    "same-label ratio": "The share of a node's neighbours that have its label.",
    "α": "In rgsla, the weight of the learned graph: 0 uses only the given graph, and 1 only the learned one.",
    "τ": "In rgsla, how slowly a learned edge's weight falls with the distance between its nodes' features.",
    "θ1": "In rgsla, the weight of smoothness, a penalty on learned edges between nodes with unlike features.",
    "θ2": "In rgsla, the weight of sparsity, a penalty that drops features from the learned distance.",
    "θ3": "In rgsla, the weight of alignment, a penalty on the size of the features once the graph has mixed them.",
    "γ1": "In rgsla, scales the smoothness and sparsity penalties, θ1 and θ2, together.",
    "γ2": "In rgsla, the paper's other name for θ3, the weight of the alignment penalty.",
    "regulariser": "A penalty that is added to the training loss.",
    "poisoning": "The graph is attacked before the model is trained on it.",
    "evasion": "The model is trained on the clean graph, and meets the attacked one at test time.",
    "worst case": WORST_CASE,
    "break-even budget": "The rate at which a model's worst case falls to the score of the best edge-free baseline. "
    "Under a larger attack it is better to ignore the edges.",
    "picking seed": f"Seed {PICKING_SEED}, with which a model tries the attacked graphs. Other seeds then score the "
    "most harmful one, because choosing and scoring with one seed would report an unlucky seed as a strong attack.",
    "RAUC": "How far the worst poisoning stays above the best edge-free baseline, averaged over the rates up to 15%: "
    "0 if never, 1 for a perfect score throughout (Mujkanovic et al., NeurIPS 2022).",
}


def define_terms(openings: Sequence[Section], sections: Sequence[tuple[Section, StudyResults]]) -> None:
    """`openings` come before the studies' sections, and may mention any of their terms."""
    methods = [_models(study) | dict(_attacks(study)) for _, study in sections]
    everything = {name: text for each in methods for name, text in each.items()} | _TERMS
    for section, _ in sections:
        for part in section.walk():
            everything |= part.definitions
    # An attack that is aimed at a model goes by a longer name, such as meta-pgd-gcn.
    entries = (entry for _, study in sections for run in study.runs for entry in run["attacks"])
    aliases = {entry["attack"]: entry["about"]["name"] for entry in entries if entry["about"]}
    places: list[tuple[Section, dict[str, str]]] = [(opening, {}) for opening in openings]
    places += [(section, own) for (section, _), own in zip(sections, methods, strict=True)]
    known, plain_words = set[str](), _attacks_in_no_finding(sections)
    for section, own in places:
        text = _text_of(section)
        unknown = [name for name in everything if name not in known]
        mentioned = {name for name in unknown if name not in plain_words and _occurs(name, text)}
        mentioned |= {name for alias, name in aliases.items() if alias != name and _occurs(alias, text)}
        new = [name for name in unknown if name in own or name in mentioned]
        section.terms = {name: everything[name] for name in new}
        known.update(new)


def _attacks_in_no_finding(sections: Sequence[tuple[Section, StudyResults]]) -> set[str]:
    """Where another section says "random" or "features", it means the word and not the attack of that name."""
    attacks, named = set(), set()
    for section, study in sections:
        findings = " ".join(finding for part in section.walk() for finding in part.findings)
        own = dict(_attacks(study))
        attacks |= set(own)
        named |= {name for name in own if _occurs(name, findings)}
    return attacks - named


def _models(study: StudyResults) -> dict[str, str]:
    summaries = {variant["model"]: variant["summary"].replace("`", "") for variant in study.merged("variants").values()}
    return {model: summary or "A model of the user's own." for model, summary in summaries.items()}


def _attacks(study: StudyResults) -> Iterator[tuple[str, str]]:
    for entry in (entry for run in study.runs for entry in run["attacks"]):
        if about := entry["about"]:
            text = about["summary"] or "An attack of the user's own."
            if entry["target"]:
                text += f" {about['name']}-MODEL is aimed at that model."
            yield about["name"], text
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


def _text_of(section: Section) -> str:
    texts = []
    for part in section.walk():
        texts += [part.title, part.text, *part.findings, *part.warnings]
        for block in part.blocks:
            texts.append(block.caption)
            if isinstance(block, Table):
                texts += [*block.header, *(cell for row in block.rows for cell in row if isinstance(cell, str))]
    return " ".join(dict.fromkeys(texts))


def _occurs(name: str, text: str) -> bool:
    """As a whole word, perhaps in the plural or with the capital that opens a sentence."""
    forms = "|".join(map(re.escape, [name, name[:1].upper() + name[1:] if name.isascii() else name]))
    return bool(re.search(rf"(?<![\w-])({forms})s?(?![\w-])", text))
