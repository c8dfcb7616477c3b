"""Splits from a seed or a file. The model's seed never reaches this module."""

from pathlib import Path

import numpy as np

from bench.data.graph import UNLABELLED, Graph, Split
from bench.data.split_files import read_split
from bench.data.split_rules import KEYS, SMALLEST_CLASS, checked_split
from bench.errors import InputError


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
    return checked_split(str(seed), [nodes[place == 0], nodes[place == 1], nodes[place > 1]], graph.labels)


def find_split(graph: Graph, given: Split | str | int | Path | None) -> Split:
    """A Split, a seed, a file or the name of the graph's own; by default the graph's own, else seed 0."""
    if isinstance(given, Split):
        return checked_split(given.name, [np.asarray(p) for p in (given.train, given.val, given.test)], graph.labels)
    if given is None:
        return graph.split or stratified_split(graph, 0)
    text = str(given).strip()
    if text.isdecimal():
        return stratified_split(graph, int(text))
    if graph.split and text.lower() in ("own", graph.split.name):
        return graph.split
    if not text or not Path(text).expanduser().exists():
        raise InputError(f"Split {text!r} is neither a seed (0, 1, …) nor a file of {', '.join(KEYS)}.")
    split = read_split(Path(text).expanduser(), graph)
    return graph.split if graph.split and graph.split.digest == split.digest else split
