"""Attacked graphs as files, and whether one belongs to a graph and a split."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import scipy.sparse as sp

from bench.data.attacked_edges import attacked_edges, open_pairs, shared_edges
from bench.data.catalogue import split_if_published
from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import pairs_of
from bench.data.notes import Notes, listed
from bench.data.readers.container import Container
from bench.data.readers.files import ARRAY_SUFFIXES, open_arrays, refuse_pickle
from bench.data.readers.mat import count_from_zero
from bench.data.readers.parts import own_split
from bench.data.split_files import part_files, read_split
from bench.data.split_rules import checked_split
from bench.errors import InputError, reading
from bench.files import write
from bench.hashing import digest

FORMAT = 1
_ENOUGH_FLIPS = 10  # to tell where an attack was aimed


def budget(graph: Graph, rate: float) -> int:
    """The undirected pairs that an attack at this rate flips."""
    return int(rate * graph.n_edges)


def count_flips(graph: Graph, adjacency: sp.csr_array) -> int:
    return (graph.adjacency != adjacency).nnz // 2


def save_attacked(path: Path, graph: Graph, attacked: Attacked) -> None:
    """In SciPy's sparse format, with the split and the provenance beside the matrix."""
    matrix, split = attacked.adjacency, attacked.split
    provenance = attacked.provenance | {
        "format": FORMAT,
        "dataset": graph.name,
        "clean_edges": digest(graph.adjacency),
        "attack": attacked.attack,
        "rate": attacked.rate,
        "flips": count_flips(graph, matrix),
        "split": split.name,
    }
    content = io.BytesIO()
    np.savez_compressed(
        content, format=b"csr", shape=matrix.shape, data=matrix.data, indices=matrix.indices,
        indptr=matrix.indptr, idx_train=split.train, idx_val=split.val, idx_test=split.test,
        node_ids=graph.node_ids, provenance=json.dumps(provenance),
    )  # fmt: skip
    write(path, content.getvalue())


def read_attacked(path: Path, graph: Graph, split: Split | None = None) -> Attacked:
    """An attacked adjacency of `graph`. It must have been aimed at `split`, as far as that can be known."""
    notes = Notes()
    with reading(path):
        container = _open(path, graph, notes)
        provenance = _provenance(container)
        adjacency = attacked_edges(container, graph, notes)
        if "clean_edges" not in provenance:
            _check_overlap(adjacency, graph, notes)
        elif provenance["clean_edges"] != digest(graph.adjacency):
            raise InputError(f"it is an attack on {provenance.get('dataset')}, whose edges are not {graph.name}'s.")
        carried = _carried_split(path, container, provenance.get("split", path.stem), graph, notes)
        if carried and split and split.digest != carried.digest:
            raise InputError(f"it was aimed at another split than {split.name}. Leave --split out to use its own.")
        if known := carried or split_if_published(graph, adjacency, split):
            split = split or known
        elif split := split or graph.split:
            _check_aim(adjacency, graph, split, notes)
        else:
            raise InputError("it does not say which split it was aimed at. Give that split with --split FILE.")
        if unused := [key for key in container.unused() if key != "node_ids"]:
            notes.warn(f"Not used: {listed(map(repr, unused))}.")
        origin = {"file": path.name, "sha256": pooch.file_hash(str(path))}
    # Files that differ only in a closing number, as in mine_0.05 and mine_0.1, make one curve.
    name = provenance.get("attack") or re.sub(r"[_-]?[\d.]+%?$", "", path.stem) or "attack"
    rate = _rate(graph, count_flips(graph, adjacency))
    warnings = tuple(f"{path.name}: {line}" for line in notes.warnings)
    return Attacked(f"{name} (file)", rate, adjacency, split, origin, warnings)


def _open(path: Path, graph: Graph, notes: Notes) -> Container:
    refuse_pickle(path)
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return open_pairs(path, graph, notes)
    if suffix not in ARRAY_SUFFIXES and not zipfile.is_zipfile(path):
        raise InputError(f"not a form that can be read. Give {', '.join(ARRAY_SUFFIXES)}, or pairs in a .csv or .txt.")
    container = open_arrays(path)
    if suffix == ".mat":
        count_from_zero(container, graph.n_nodes)
    return container


def _provenance(container: Container) -> dict[str, Any]:
    key = container.named("provenance")
    provenance = json.loads(str(container.take(key))) if key else {}
    if not isinstance(provenance, dict):
        return {}
    if provenance.get("format", FORMAT) > FORMAT:
        raise InputError("a newer rgsla-bench wrote it. Upgrade to read it.")
    return provenance


def _carried_split(path: Path, container: Container, name: str, graph: Graph, notes: Notes) -> Split | None:
    """The split in the file, or beside it as in NAME_idx_train.npy."""
    if parts := own_split(container, graph.n_nodes, notes):
        return checked_split(name, parts, graph.labels)
    for pattern, files in part_files(path.parent).items():
        if re.fullmatch(rf"{re.escape(path.stem)}[_.-](idx_)?\*(_idx)?\.npy", pattern):
            return read_split(files[0], graph)
    return None


def _check_overlap(adjacency: sp.csr_array, graph: Graph, notes: Notes) -> None:
    shared, flips = shared_edges(adjacency, graph), count_flips(graph, adjacency)
    if shared < graph.n_edges / 2 and adjacency.nnz // 2 > 2 * shared:
        raise InputError(
            f"it keeps only {shared:,} of the {graph.n_edges:,} edges of {graph.name}, so its nodes are in another "
            "order, or it is another graph. Save it in the graph's order; a list of flips goes under the key flips."
        )
    if flips > graph.n_edges / 2:
        notes.warn(f"It flips {flips:,} pairs in a graph of {graph.n_edges:,} edges. Are its nodes in the same order?")
    if not flips:
        notes.warn(f"It flips nothing: these are the clean edges of {graph.name}.")


def _check_aim(adjacency: sp.csr_array, graph: Graph, split: Split, notes: Notes) -> None:
    """Poisoning concentrates on the training nodes, so its flips show whether these are the ones."""
    flips = pairs_of(sp.csr_array(adjacency != graph.adjacency))
    if len(flips) < _ENOUGH_FLIPS:
        return
    share = np.isin(flips, split.train).any(axis=1).mean()
    by_chance = 1 - (1 - len(split.train) / graph.n_nodes) ** 2
    if share < (by_chance + 1) / 2:
        notes.warn(
            f"Only {share:.0%} of its flips touch a training node of split {split.name} ({by_chance:.0%} would by "
            "chance), where nearly all of Metattack's do. If it was aimed at another split, it looks weaker than it "
            "is: give that one with --split."
        )


def _rate(graph: Graph, flips: int) -> float:
    """The shortest decimal whose budget is this many flips."""
    exact = flips / graph.n_edges
    candidates = (round(exact + shift / graph.n_edges, digits) for digits in range(2, 9) for shift in (0, 0.5))
    return next((rate for rate in candidates if budget(graph, rate) == flips), exact)
