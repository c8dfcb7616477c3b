"""Graphs by name or path, and the published attacks on the paper's three."""

import dataclasses
from functools import cache
from pathlib import Path

import scipy.sparse as sp

from bench.data import csbm
from bench.data.downloads import fetch, sources
from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import canonical
from bench.data.raw import ReadOptions
from bench.data.readers import read_graph
from bench.data.split_files import read_split
from bench.errors import InputError, unknown
from bench.hashing import digest
from bench.terms import PUBLISHED

PAPER_GRAPHS = {
    "cora": "Citations among machine-learning papers (McCallum et al., 2000)",
    "citeseer": "Citations among computer-science papers (Sen et al., 2008)",
    "polblogs": "Links among political blogs, without features (Adamic and Glance, 2005)",
}
GRAPHS = PAPER_GRAPHS | {csbm.NAME: csbm.DESCRIPTION}
PUBLISHED_RATES = (0.05, 0.1, 0.15, 0.2, 0.25)
_PUBLISHED_SPLIT = "published"


def load_graph(source: str | Path, options: ReadOptions | None = None) -> Graph:
    options = options or ReadOptions()
    name = source.strip().lower() if isinstance(source, str) else ""
    if name in PAPER_GRAPHS:
        cleaning = ReadOptions(keep_all_nodes=options.keep_all_nodes, scale_features=options.scale_features)
        # What cleaning does to these is the field's convention, so it is noted but not warned of.
        graph = dataclasses.replace(read_graph(fetch(sources()[f"{name}.npz"]), cleaning), warnings=())
        if options.keep_all_nodes:  # the published split and attacks index the largest component
            return graph
        return dataclasses.replace(graph, split=_published_split(name, graph))
    if name.split(":")[0] == csbm.NAME:
        return csbm.from_name(name)
    path = Path(source).expanduser()
    if not path.exists():
        raise unknown("data set", str(source), GRAPHS, ", or a path that exists")
    return read_graph(path, options)


def has_published_attack(graph: Graph, split: Split) -> bool:
    own = graph.split
    return graph.name in PAPER_GRAPHS and own is not None and (own.name, own.digest) == (_PUBLISHED_SPLIT, split.digest)


def published_attack(graph: Graph, split: Split, rate: float) -> Attacked:
    if not has_published_attack(graph, split):
        raise InputError(
            f"{PUBLISHED} exists only for the published splits of {', '.join(PAPER_GRAPHS)}, not for split "
            f"{split.name} of {graph.name}. Use --attack metattack."
        )
    if rate not in PUBLISHED_RATES:
        rates = ", ".join(f"{known:.0%}" for known in PUBLISHED_RATES)
        raise InputError(f"{PUBLISHED} exists at {rates}, not at {100 * rate:g}%. Use --attack metattack.")
    source = sources()[f"{graph.name}_meta_adj_{rate:g}.npz"]
    provenance = {"file": source.name, "sha256": source.sha256}
    return Attacked(PUBLISHED, rate, canonical(sp.load_npz(fetch(source))), split, provenance)


def published_attacks(graph: Graph) -> list[Attacked]:
    """At every rate; none if the graph has none."""
    split = graph.split
    return (
        [published_attack(graph, split, rate) for rate in PUBLISHED_RATES]
        if split and has_published_attack(graph, split)
        else []
    )


def split_if_published(graph: Graph, adjacency: sp.csr_array, given: Split | None) -> Split | None:
    """The split that a published attack was aimed at, whatever its file and the graph's are called. Else None."""
    name = _fingerprints().get(("attack", digest(adjacency)))
    if name is None:
        return None
    if _fingerprints().get(("graph", digest(graph.adjacency))) != name:
        raise InputError(f"it is a published attack on {name}, and {graph.name} has other edges. Use --dataset {name}.")
    if given is None:
        return _published_split(name, graph)
    if _fingerprints().get(("split", given.digest)) != name:
        raise InputError(f"it was aimed at the published split of {name}, not at {given.name}. Leave --split out.")
    return given


def _published_split(name: str, graph: Graph) -> Split:
    return read_split(fetch(sources()[f"{name}_prognn_splits.json"]), graph, _PUBLISHED_SPLIT)


@cache
def _fingerprints() -> dict[tuple[str, str], str]:
    """The graph to which published edges and splits belong, by their kind and their digest."""
    lines = (line.split() for line in Path(__file__).with_name("fingerprints.txt").read_text().splitlines())
    return {(kind, fingerprint): name for name, kind, fingerprint in lines}
