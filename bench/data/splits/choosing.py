"""Splits from a seed or a file. The model's seed never reaches this module."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from bench.core.errors import InputError
from bench.core.graph import UNLABELLED, Graph, Split
from bench.core.paths import SPLITS
from bench.data.splits.checks import KEYS, SMALLEST_CLASS, split_of
from bench.data.splits.files import read_split, read_splits

_INDUCTIVE, _LABELS_A_CLASS = "inductive-", 20


def stratified_split(graph: Graph, seed: int) -> Split:
    """10% of each class for training and 10% for validation, rounded so that the totals hold too."""
    rng = np.random.default_rng(seed)
    nodes = rng.permutation(np.flatnonzero(graph.labels != UNLABELLED))
    classes = graph.labels[nodes]
    strata = np.where(np.bincount(classes)[classes] < SMALLEST_CLASS, -1, classes)
    nodes = nodes[np.argsort(strata, kind="stable")]
    if len(nodes) < 3:
        raise InputError(f"{graph.name} has {len(nodes)} labelled nodes, too few to split.")
    place = np.arange(len(nodes)) % 10
    return split_of(graph, str(seed), [nodes[place == 0], nodes[place == 1], nodes[place > 1]])


def shipped_splits(graph: Graph) -> dict[str, np.ndarray]:
    """The arrays that come with the package for this graph: `train_0`, `val_0` and so on, and Metattack's flips."""
    return _shipped_arrays(SPLITS, graph.digest)


@cache
def _shipped_arrays(folder: Path, graph_digest: str) -> dict[str, np.ndarray]:
    for path in folder.glob(f"*-{graph_digest[:8]}.npz"):
        with np.load(path) as arrays:
            return {name: arrays[name].astype(np.int64) for name in arrays}
    return {}


def _numbered_split(graph: Graph, seed: int) -> Split:
    """A shipped split is read and not drawn, since NumPy does not promise the same draws in later versions."""
    if f"train_{seed}" not in (arrays := shipped_splits(graph)):
        return stratified_split(graph, seed)
    train, val = arrays[f"train_{seed}"], arrays[f"val_{seed}"]
    return split_of(graph, str(seed), [train, val, np.setdiff1d(np.arange(graph.n_nodes), [*train, *val])])


def inductive_split(graph: Graph, seed: int) -> Split:
    """As in Gosch et al. (NeurIPS 2023): 20 training and 20 validation nodes of each class, and 10% for testing.

    The other nodes are in none of the three, so they stay in the training graph without their labels. A class of
    fewer than 80 nodes gives a quarter of them to training and a quarter to validation.
    """
    rng = np.random.default_rng(seed)
    train, val, test = [], [], []
    for label in range(len(graph.class_names)):
        nodes = rng.permutation(np.flatnonzero(graph.labels == label))
        count = min(_LABELS_A_CLASS, max(1, len(nodes) // 4))
        train.append(nodes[:count])
        val.append(nodes[count : 2 * count])
        test.append(nodes[2 * count :][: round(len(nodes) / 10)])
    return split_of(graph, f"{_INDUCTIVE}{seed}", [np.concatenate(part) for part in (train, val, test)])


def find_split(graph: Graph, given: Split | str | int | Path | None) -> Split:
    """The split that a Split, a seed, a file or a name stands for.

    The default is the graph's own split, or that of seed 0 if it has none.
    """
    if isinstance(given, Split):
        parts = [np.asarray(part) for part in (given.train, given.val, given.test)]
        return split_of(graph, given.name, parts).with_targets(given.targets)
    if given is None and graph.split_fault:
        raise InputError(
            f"The split of {graph.name} cannot be used: {graph.split_fault}. Correct it, or draw one with --split 0."
        )
    if given is None:
        return graph.split or stratified_split(graph, 0)
    text = str(given).strip()
    if text.isdecimal():
        return _numbered_split(graph, int(text))
    if text.lower().startswith(_INDUCTIVE) and (seed := text[len(_INDUCTIVE) :]).isdecimal():
        return inductive_split(graph, int(seed))
    if graph.split and text.lower() in ("own", graph.split.name):
        return graph.split
    for split in graph.more_splits:
        if text.lower() == split.name:
            return split
    if not text or not Path(text).expanduser().exists():
        raise InputError(f"Split {text!r} is neither a seed (0, 1, …) nor a file of {', '.join(KEYS)}.")
    split = read_split(Path(text).expanduser(), graph)
    if graph.split and graph.split.digest == split.digest:  # under the graph's name for it, results are comparable
        return graph.split.with_targets(split.targets)
    return split


def find_splits(graph: Graph, given: Iterable[Split | str | int | Path]) -> list[Split]:
    """Besides what `find_split` takes: `all` of the graph's own splits, and FILE:all."""
    found = []
    for entry in given:
        text = entry.strip() if isinstance(entry, str) else ""
        file, _, word = text.rpartition(":")
        if word.lower() != "all" or Path(str(entry)).exists():
            found.append(find_split(graph, entry))
        elif file:
            found += read_splits(Path(file).expanduser(), graph)
        elif graph.split:
            found += [graph.split, *graph.more_splits]
        else:
            raise InputError(f"{graph.name} has no splits of its own for --split all. Give seeds, such as 0,1,2.")
    return found
