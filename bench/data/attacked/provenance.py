"""What an attacked graph records about itself: the clean graph that it was made for, its stage and its victim."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.core.graph import Attacked, Graph
from bench.core.hashing import digest
from bench.core.terms import EVASION, POISONING
from bench.core.threat_model import ThreatModel, parse_local_budget
from bench.data.io.named_arrays import NamedArrays
from bench.data.notes import Notes

FORMAT = 5
_VICTIM_KEYS = ("target", "target_params", "target_seed", "target_code", "method", "code")
_OF_ONE_FILE = (
    "format", "dataset", "split", "rate", "flips", "budget", "per_target", "seed", "target_seed", "target_params",
    "target_code", "start", "device", "stage", "file", "sha256", "clean_edges", "clean_features", "clean_labels",
)  # fmt: skip
# Files from before format 3 name their attack, but not its stage.
_STAGES_OF_OLD_FILES = {"prbcd": EVASION} | dict.fromkeys(
    ["metattack", "adaptive", "meta-pgd", "nettack", "features", "dice", "random"], POISONING
)


def format_of(attacked: Attacked) -> int:
    """The oldest format whose readers understand this graph. Older readers refuse it, and so cannot misread it."""
    if attacked.labels is not None:
        return 5
    if attacked.threat_model.inductive:
        return 4
    if attacked.stage == EVASION:
        return 3
    if attacked.budget is not None or attacked.features is not None:
        return 2
    return 1


def read_provenance(arrays: NamedArrays) -> dict[str, Any]:
    """Empty for a file that another program wrote."""
    key = arrays.named("provenance")
    provenance = json.loads(str(arrays.take(key))) if key else {}
    if not isinstance(provenance, dict):
        return {}
    if provenance.get("format", FORMAT) > FORMAT:
        raise InputError("a newer rgsla-bench wrote it. Upgrade to read it.")
    return provenance


def stage_and_victim(provenance: Mapping[str, Any], notes: Notes) -> dict[str, Any]:
    """The entries of a file's provenance that decide how it is scored."""
    stage = provenance.get("stage") or _STAGES_OF_OLD_FILES.get(provenance.get("method", ""))
    if stage is None and provenance.get("target_seed"):  # only evasion is aimed at any seed but 0
        stage = EVASION
    if stage is None and {"method", "clean_edges"} <= provenance.keys():
        notes.warn(
            f"It does not record the stage of {provenance['method']}, and is run as poisoning. If that is an evasion "
            "attack, write the file again with `python -m bench attack`."
        )
    victim = {key: provenance[key] for key in _VICTIM_KEYS if key in provenance and "target" in provenance}
    return victim | ({"stage": stage} if stage else {})


def record_of(provenance: Mapping[str, Any]) -> dict[str, str]:
    """A hash of which attack made the file, with which code and parameters. All its rates and seeds share it."""
    record = {key: value for key, value in provenance.items() if key not in _OF_ONE_FILE}
    return {"record": digest(record)} if record else {}


def threat_model_of(provenance: Mapping[str, Any]) -> ThreatModel:
    recorded = provenance.get("threat_model", {})
    if not isinstance(recorded, dict):
        raise InputError(f"its threat_model must be a table such as {{'local_budget': 0.5}}, not {recorded!r}.")
    local_budget = parse_local_budget(recorded.get("local_budget"))
    return ThreatModel(local_budget, recorded.get("knows_test_labels") is not False, recorded.get("inductive") is True)


def clean_digests(graph: Graph) -> dict[str, str]:
    """The entries of a provenance that identify the graph that was attacked."""
    return {
        "clean_edges": digest(graph.adjacency),
        "clean_features": graph.features_digest,
        "clean_labels": digest(graph.labels),
    }


def has_edges_of(provenance: Mapping[str, Any], graph: Graph) -> bool:
    return provenance.get("clean_edges") == digest(graph.adjacency)


def made_for(graph: Graph, attacked: Attacked) -> Attacked:
    return replace(attacked, provenance=attacked.provenance | {"dataset": graph.name} | clean_digests(graph))


def check_clean_graph(provenance: Mapping[str, Any], graph: Graph, changes_features: bool, notes: Notes) -> None:
    """Refuse an attack whose changes were made to another graph.

    Flipped edges are still aimed at these classes if only the features differ, so that case gets a warning.
    """
    differing = [key for key, value in clean_digests(graph).items() if provenance.get(key, value) != value]
    for part in (key.removeprefix("clean_") for key in differing):
        if part != "features" or changes_features:
            raise InputError(
                f"it is an attack on {provenance.get('dataset', 'a graph')}, whose {part} are not those of "
                f"{graph.name} as given here. Give the graph that was attacked, or attack this one."
            )
        notes.warn(f"It was made for these edges with other {part}, so it may be weaker than an attack on this graph.")
