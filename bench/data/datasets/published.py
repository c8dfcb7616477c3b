"""The splits and attacked graphs that Jin et al. published with Pro-GNN."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import scipy.sparse as sp

from bench.core.errors import InputError
from bench.core.graph import Attacked, Graph, Split
from bench.core.hashing import digest
from bench.core.matrices import canonical
from bench.core.terms import PUBLISHED, PUBLISHED_NETTACK
from bench.data.datasets.downloads import fetch, sources
from bench.data.splits.files import read_split
from bench.data.splits.targets import on_targets, targeted_rate

PUBLISHED_RATES = (0.05, 0.1, 0.15, 0.2, 0.25)
PUBLISHED_BUDGETS = (1, 2, 3, 4, 5)
WITH_NETTACK = ("cora", "citeseer", "polblogs")
WITH_METATTACK = (*WITH_NETTACK, "pubmed")
_SPLIT = "published"


def published_split(name: str, graph: Graph) -> Split:
    return read_split(fetch(sources()[f"{name}_prognn_splits.json"]), graph, _SPLIT)


def has_published_attack(graph: Graph, split: Split) -> bool:
    own = graph.split
    return graph.name in WITH_METATTACK and own is not None and (own.name, own.digest) == (_SPLIT, split.digest)


def covers_metattack(graph: Graph, splits: Sequence[Split], rates: Sequence[float]) -> bool:
    return all(has_published_attack(graph, split) for split in splits) and set(rates) <= {0, *PUBLISHED_RATES}


def covers_nettack(graph: Graph, splits: Sequence[Split], budgets: Sequence[int]) -> bool:
    return all(has_published_nettack(graph, split) for split in splits) and set(budgets) <= {0, *PUBLISHED_BUDGETS}


def published_attack(graph: Graph, split: Split, rate: float) -> Attacked:
    if not rate:
        return Attacked(PUBLISHED, 0.0, graph.adjacency, split)
    if not has_published_attack(graph, split):
        raise InputError(
            f"{PUBLISHED} exists only for the published splits of {', '.join(WITH_METATTACK)}, not for split "
            f"{split.name} of {graph.name}. Use --attack metattack."
        )
    if rate not in PUBLISHED_RATES:
        rates = ", ".join(f"{known:.0%}" for known in PUBLISHED_RATES)
        raise InputError(f"{PUBLISHED} exists at {rates}, not at {100 * rate:g}%. Use --attack metattack.")
    return _fetched(PUBLISHED, f"{graph.name}_meta_adj_{rate:g}.npz", rate, split)


def published_attacks(graph: Graph) -> list[Attacked]:
    """The published Metattack graphs at every rate, or an empty list."""
    split = graph.split
    if split is None or not has_published_attack(graph, split):
        return []
    return [published_attack(graph, split, rate) for rate in PUBLISHED_RATES]


def has_published_nettack(graph: Graph, targeted: Split) -> bool:
    """Whether this is the published split with the default targets, for which Nettack graphs were published."""
    own = graph.split
    if graph.name not in WITH_NETTACK or own is None or own.name != _SPLIT:
        return False
    return on_targets(graph, own).digest == targeted.digest


def published_nettack(graph: Graph, targeted: Split, budget: int) -> Attacked:
    if not has_published_nettack(graph, targeted):
        raise InputError(
            f"{PUBLISHED_NETTACK} exists only for the published splits and targets of {', '.join(WITH_NETTACK)}, not "
            f"for split {targeted.name} of {graph.name}. Use --attack nettack."
        )
    if not budget:
        return Attacked(PUBLISHED_NETTACK, 0.0, graph.adjacency, targeted, budget=0)
    if budget not in PUBLISHED_BUDGETS:
        raise InputError(f"{PUBLISHED_NETTACK} exists for 1 to 5 flips a target, not {budget}. Use --attack nettack.")
    file = f"{graph.name}_nettack_adj_{budget}.0.npz"
    return _fetched(PUBLISHED_NETTACK, file, targeted_rate(graph, targeted, budget), targeted, budget)


def _fetched(attack: str, file: str, rate: float, split: Split, budget: int | None = None) -> Attacked:
    source = sources()[file]
    provenance = {"file": source.name, "sha256": source.sha256}
    return Attacked(attack, rate, canonical(sp.load_npz(fetch(source))), split, provenance, budget=budget)


def split_if_published(graph: Graph, adjacency: sp.csr_array, given: Split | None) -> Split | None:
    """If these edges are a published attack, under any file name, the split that it was aimed at."""
    edges = digest(adjacency)
    targeted = _fingerprints().get(("nettack", edges))
    name = targeted or _fingerprints().get(("attack", edges))
    if name is None:
        return None
    if _fingerprints().get(("graph", digest(graph.adjacency))) != name:
        raise InputError(f"it is a published attack on {name}, and {graph.name} has other edges. Use --dataset {name}.")
    if given and _fingerprints().get(("split", given.digest)) != name:
        raise InputError(f"it was aimed at the published split of {name}, not at {given.name}. Leave --split out.")
    split = given or published_split(name, graph)
    return split.with_targets(on_targets(graph, split).test if targeted else None)


@cache
def _fingerprints() -> dict[tuple[str, str], str]:
    """The graph to which published edges and splits belong, by their kind and their digest."""
    lines = (line.split() for line in Path(__file__).with_name("fingerprints.txt").read_text().splitlines())
    return {(kind, fingerprint): name for name, kind, fingerprint in lines}
