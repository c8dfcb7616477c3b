"""Writing and reading the file of an attacked graph."""

import io
import json
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pooch
import scipy.sparse as sp

from bench.core.errors import InputError, reading
from bench.core.files import write
from bench.core.graph import Attacked, Graph, Split
from bench.core.matrices import canonical
from bench.core.output import write_keeping
from bench.core.terms import EDGES, FEATURES, LABELS
from bench.data.attacked.checks import check_aim, check_labels, check_overlap, check_targets
from bench.data.attacked.edges import attacked_edges, open_pairs
from bench.data.attacked.features import attacked_features, features_key
from bench.data.attacked.names import curve_name
from bench.data.attacked.node_order import graph_in_order, node_order, renumbered
from bench.data.attacked.provenance import (
    check_clean_graph,
    clean_digests,
    format_of,
    has_edges_of,
    read_provenance,
    record_of,
    stage_and_victim,
    threat_model_of,
)
from bench.data.datasets.published import split_if_published
from bench.data.io.files import ARRAY_SUFFIXES, open_arrays, refuse_pickle
from bench.data.io.mat import make_zero_based
from bench.data.io.named_arrays import NamedArrays
from bench.data.io.stored_splits import own_splits
from bench.data.notes import Notes, listed
from bench.data.splits.checks import split_of
from bench.data.splits.files import split_beside, with_named_targets
from bench.data.splits.targets import on_targets, targeted_rate

_NOISY_LABELS = "noisy_labels"


def budget(graph: Graph, rate: float, changes: str = EDGES, split: Split | None = None) -> int:
    """The undirected pairs that an attack at this rate flips, or the entries or labels that it changes."""
    if changes == LABELS and split:
        return int(rate * (len(split.train) + len(split.val)))
    return int(rate * (graph.n_feature_entries if changes == FEATURES else graph.n_edges))


def count_flips(graph: Graph, adjacency: sp.csr_array) -> int:
    return (graph.adjacency != adjacency).nnz // 2


def save_attacked(path: Path, graph: Graph, attacked: Attacked) -> None:
    """In SciPy's sparse format, with the split and the provenance beside the matrix. No file is lost."""
    matrix, split = attacked.adjacency, attacked.split
    provenance = attacked.provenance | clean_digests(graph)
    provenance |= {
        "format": format_of(attacked),
        "dataset": graph.name,
        "attack": attacked.attack,
        "rate": attacked.rate,
        "flips": count_flips(graph, matrix),
        "split": split.name,
    }
    if attacked.threat_model.changes:
        provenance["threat_model"] = attacked.threat_model.changes
    more: dict[str, Any] = {}
    if attacked.budget is not None:
        provenance["budget"] = attacked.budget
        more["attacked_test_nodes"] = split.test
    if attacked.features is not None:
        more |= {
            f"features_{part}": getattr(attacked.features, part) for part in ("data", "indices", "indptr", "shape")
        }
    if attacked.labels is not None:
        more[_NOISY_LABELS] = attacked.labels
    content = io.BytesIO()
    np.savez_compressed(
        content, format=b"csr", shape=matrix.shape, data=matrix.data, indices=matrix.indices,
        indptr=matrix.indptr, idx_train=split.train, idx_val=split.val, idx_test=split.test,
        node_ids=graph.node_ids, provenance=json.dumps(provenance), **more,
    )  # fmt: skip
    (write if _is_contained(path, content, json.dumps(provenance)) else write_keeping)(path, content.getvalue())


def _is_contained(path: Path, content: io.BytesIO, record: str) -> bool:
    """Whether the file holds nothing that the new content lacks, as when an earlier version recorded less."""
    try:
        with reading(path), zipfile.ZipFile(path) as old, zipfile.ZipFile(content) as new:
            arrays = [name for name in old.namelist() if name != "provenance.npy"]
            is_same = old.namelist() == new.namelist() and all(old.read(name) == new.read(name) for name in arrays)
            return is_same and read_provenance(open_arrays(path)).items() <= json.loads(record).items()
    except InputError:
        return False


def read_attacked(path: Path, graph: Graph, split: Split | None = None, targets: Sequence[Any] = ()) -> Attacked:
    """Attacked edges or features of `graph`. They must have been aimed at `split`, as far as that can be known."""
    notes = Notes()
    with reading(path):
        arrays = _open(path, graph, notes)
        provenance = read_provenance(arrays)
        order = node_order(arrays, graph, has_edges_of(provenance, graph))
        as_stored, back = graph_in_order(graph, order), np.argsort(order)
        attacked_graph = as_stored if has_edges_of(provenance, as_stored) else graph
        check_clean_graph(provenance, attacked_graph, "features_*" in arrays.stored, notes)
        check_labels(arrays, as_stored)
        labels = arrays.take(_NOISY_LABELS)[back] if _NOISY_LABELS in arrays.stored else None
        adjacency, features = _edges_or_features(arrays, provenance, as_stored, notes)
        adjacency, features = canonical(adjacency[back][:, back]), features if features is None else features[back]
        carried = _carried_split(path, arrays, provenance, as_stored, notes)
        own_split = _own_split(carried and renumbered(carried, order), provenance, adjacency, graph, split)
        chosen = own_split or split or graph.split
        if chosen is None:
            raise InputError("it does not say which split it was aimed at. Give that split with --split FILE.")
        chosen = renumbered(with_named_targets(renumbered(chosen, back), arrays, as_stored), order)

        flips, per_target = count_flips(graph, adjacency), None
        if len(targets) and (features is not None or labels is not None):
            raise InputError("it changes features or labels, so all test nodes are scored. Leave --targets out.")
        if labels is not None:
            rate = _rate(_count_wrong_labels(labels, graph, chosen, flips), budget(graph, 1, LABELS, chosen))
        elif features is not None:
            rate = _rate((features != graph.features).nnz, graph.n_feature_entries)
        elif len(targets) or chosen.targets is not None:
            chosen = on_targets(graph, chosen, targets)
            check_targets(adjacency, graph, chosen, notes)
            per_target = provenance.get("budget")
            if per_target is None or len(targets):
                per_target = math.ceil(flips / len(chosen.test))
            rate = targeted_rate(graph, chosen, per_target)
        else:
            rate = _rate(flips, graph.n_edges)
            if own_split is None:
                check_aim(adjacency, graph, chosen, split is not None, notes)

        if unused := arrays.unused():
            notes.warn(f"Not used: {listed(map(repr, unused))}.")
        origin = {"file": path.name, "sha256": pooch.file_hash(str(path))} | stage_and_victim(provenance, notes)
        origin |= record_of(provenance)
        threat_model = threat_model_of(provenance)
    name = provenance.get("attack") or curve_name(path.name)
    warnings = tuple(f"{path.name}: {line}" for line in notes.warnings)
    return Attacked(
        f"{name} (file)",
        rate,
        adjacency,
        chosen,
        origin,
        warnings,
        per_target,
        features,
        threat_model=threat_model,
        labels=labels,
    )


def _count_wrong_labels(labels: np.ndarray, graph: Graph, split: Split, flips: int) -> int:
    wrong = np.flatnonzero(labels != graph.labels)
    are_classes = labels.dtype.kind == "i" and np.isin(labels[wrong], range(len(graph.class_names))).all()
    if flips or not (are_classes and np.isin(wrong, [*split.train, *split.val]).all()):
        raise InputError(f"with {_NOISY_LABELS!r}, only the classes of training and validation nodes may differ.")
    return len(wrong)


def _carried_split(
    path: Path, arrays: NamedArrays, provenance: dict[str, Any], graph: Graph, notes: Notes
) -> Split | None:
    if stored := own_splits(arrays, graph.n_nodes, notes):
        return split_of(graph, provenance.get("split", path.stem), stored[0])
    return split_beside(path, graph, notes)


def _own_split(
    carried: Split | None, provenance: dict[str, Any], adjacency: sp.csr_array, graph: Graph, given: Split | None
) -> Split | None:
    """The split that the attack is known to be aimed at. If the user gave one, it must be the same."""
    if carried is None:
        return split_if_published(graph, adjacency, given)
    if given and not Attacked("", 0, adjacency, carried, budget=provenance.get("budget")).matches(given):
        raise InputError(f"it was aimed at another split than {given.name}. Leave --split out to use its own.")
    return given or carried


def _edges_or_features(
    arrays: NamedArrays, provenance: dict[str, Any], graph: Graph, notes: Notes
) -> tuple[sp.csr_array, sp.csr_array | None]:
    """The attacked adjacency, and the attacked features or None.

    Scripts often save rescaled features beside attacked edges. Those are no attack, and are passed over.
    """
    key = features_key(arrays, graph)
    has_edges = not key or any(other != key for role in ("flips", "edges") for other in arrays.keys_for(role))
    adjacency = attacked_edges(arrays, graph, notes) if has_edges else graph.adjacency
    flips = count_flips(graph, adjacency)
    if "clean_edges" not in provenance or provenance.get("flips") != flips:
        check_overlap(adjacency, graph)
    features = None
    try:
        features = attacked_features(arrays.take(key), graph, notes) if key else None
    except InputError as error:
        if not has_edges:
            raise
        notes.warn(f"Ignored {key!r}: {error}")
    if features is None and not has_edges:
        raise InputError(f"it holds the unchanged features of {graph.name}. Give attacked edges or features.")
    if features is not None and flips:
        raise InputError(f"it changes both the edges and the features ({key!r}). Save each attack by itself.")
    if features is None and not flips and _NOISY_LABELS not in arrays.stored:
        notes.warn(f"It flips nothing: these are the clean edges of {graph.name}.")
    return adjacency, features


def _open(path: Path, graph: Graph, notes: Notes) -> NamedArrays:
    refuse_pickle(path)
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return open_pairs(path, graph, notes)
    if suffix not in ARRAY_SUFFIXES and not zipfile.is_zipfile(path):
        raise InputError(f"this format cannot be read. Give {', '.join(ARRAY_SUFFIXES)}, or pairs in a .csv or .txt.")
    arrays = open_arrays(path)
    if suffix == ".mat":
        make_zero_based(arrays, graph.n_nodes)
    return arrays


def _rate(flips: int, whole: int) -> float:
    """The shortest decimal whose budget is this many flips."""
    exact = flips / whole
    candidates = (round(exact + shift / whole, digits) for digits in range(2, 9) for shift in (0, 0.5))
    return next((rate for rate in candidates if int(rate * whole) == flips), exact)
