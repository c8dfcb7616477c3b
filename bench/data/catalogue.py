"""Graphs by name or path, and the published attacks on the paper's three."""

import dataclasses
from pathlib import Path

import scipy.sparse as sp

from bench.data import csbm
from bench.data.cleaning import ReadOptions, clean
from bench.data.downloads import fetch, sources
from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import canonical
from bench.data.readers import read_graph
from bench.data.readers.npz import read_npz
from bench.data.splits import read_split
from bench.errors import InputError, unknown

PAPER_GRAPHS = {
    "cora": "Citations among machine-learning papers (McCallum et al., 2000)",
    "citeseer": "Citations among computer-science papers (Sen et al., 2008)",
    "polblogs": "Links among political blogs, without features (Adamic and Glance, 2005)",
}
GRAPHS = PAPER_GRAPHS | {csbm.NAME: csbm.DESCRIPTION}
PUBLISHED = "metattack-published"
PUBLISHED_RATES = (0.05, 0.1, 0.15, 0.2, 0.25)
_PUBLISHED_SPLIT = "published"


def load_graph(source: str | Path, options: ReadOptions | None = None) -> Graph:
    options = options or ReadOptions()
    name = source.strip().lower() if isinstance(source, str) else ""
    if name in PAPER_GRAPHS:
        graph = clean(name, read_npz(fetch(sources()[f"{name}.npz"])), options)
        if options.keep_all_nodes:  # the published split and attacks index the largest component
            return graph
        path = fetch(sources()[f"{name}_prognn_splits.json"])
        return dataclasses.replace(graph, split=read_split(path, graph, _PUBLISHED_SPLIT))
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
