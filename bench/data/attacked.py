"""Attacked graphs as files: SciPy's sparse format, with the split and the provenance beside the matrix."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pooch
import scipy.sparse as sp

from bench.data.catalogue import PAPER_GRAPHS, has_published_attack
from bench.data.downloads import sources
from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import undirected
from bench.data.readers.npz import Archive, open_npz
from bench.data.splits import KEYS, checked_split, find_split
from bench.errors import InputError
from bench.files import write
from bench.hashing import digest

FORMAT = 1


def budget(graph: Graph, rate: float) -> int:
    """The undirected pairs that an attack at this rate flips."""
    return int(rate * graph.n_edges)


def count_flips(graph: Graph, adjacency: sp.csr_array) -> int:
    return (graph.adjacency != adjacency).nnz // 2


def save_attacked(path: Path, graph: Graph, attacked: Attacked) -> None:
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
    with open_npz(path) as archive:
        adjacency = _adjacency(archive, graph)
        provenance = json.loads(str(archive["provenance"])) if "provenance" in archive.keys else {}
        if provenance.get("format", FORMAT) > FORMAT:
            raise InputError("a newer rgsla-bench wrote it. Upgrade to read it.")
        if provenance.get("clean_edges", digest(graph.adjacency)) != digest(graph.adjacency):
            raise InputError(f"it is an attack on {provenance.get('dataset')}, whose edges are not {graph.name}'s.")
        checksum = pooch.file_hash(str(path))
        if KEYS[0] in archive.keys:
            carried = checked_split(provenance.get("split", path.stem), [archive[key] for key in KEYS], graph.labels)
            if split is not None and split.digest != carried.digest:
                raise InputError(f"it was aimed at another split than {split.name}. Leave --split out to use its own.")
            split = split or carried
        elif split is None and graph.split is None:
            raise InputError("it does not say which split it was aimed at. Give that split with --split FILE.")
        split = split or find_split(graph, None)
        is_published = any(source.sha256 == checksum for source in sources().values())
        if (
            is_published
            and graph.name in PAPER_GRAPHS
            and graph.split
            and graph.split.name == "published"
            and not has_published_attack(graph, split)
        ):
            raise InputError(f"it was aimed at the published split, not at {split.name}. Leave --split out.")
    # Files that differ only in a closing number, as in mine_0.05 and mine_0.1, make one curve.
    name = provenance.get("attack") or re.sub(r"[_-]?[\d.]+%?$", "", path.stem) or "attack"
    rate = _rate(graph, count_flips(graph, adjacency))
    return Attacked(f"{name} (file)", rate, adjacency, split, {"file": path.name, "sha256": checksum})


def _adjacency(archive: Archive, graph: Graph) -> sp.csr_array:
    size = graph.n_nodes
    shape = tuple(archive["adj_shape" if "adj_shape" in archive.keys else "shape"].ravel().tolist())
    if shape != (size, size):
        raise InputError(
            f"its matrix has shape {shape}, but {graph.name} has {size:,} nodes after cleaning. "
            "If it is an attack on the whole graph, add --keep-all-nodes."
        )
    if "row" in archive.keys:
        matrix = sp.coo_array((archive["data"], (archive["row"], archive["col"])), shape)
    else:
        matrix = sp.coo_array(archive.csr("adj_", ""))  # a CSC matrix reads as its transpose, which is as good
    if not np.isin(matrix.data, (0, 1)).all():
        raise InputError("its matrix holds values other than 0 and 1, so flips cannot be counted.")
    first, second = matrix.nonzero()
    return undirected(first, second, size)


def _rate(graph: Graph, flips: int) -> float:
    """The shortest decimal whose budget is this many flips."""
    exact = flips / graph.n_edges
    candidates = (round(exact + shift / graph.n_edges, digits) for digits in range(2, 9) for shift in (0, 0.5))
    return next((rate for rate in candidates if budget(graph, rate) == flips), exact)
