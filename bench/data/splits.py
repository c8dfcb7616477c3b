"""Splits from a seed or a file. The model's seed never reaches this module."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.data.graph import UNLABELLED, Graph, Split
from bench.errors import InputError, reading

SMALLEST_CLASS = 10  # a smaller class cannot give a tenth to training and a tenth to validation
KEYS = ("idx_train", "idx_val", "idx_test")


def checked_split(name: str, parts: Sequence[np.ndarray], labels: np.ndarray) -> Split:
    owner: dict[int, str] = {}
    for key, part in zip(KEYS, parts, strict=True):
        if not len(part):
            raise InputError(f"{key} is empty; a split needs training, validation and test nodes.")
        for node in part.tolist():
            if not 0 <= node < len(labels):
                raise InputError(
                    f"{key} holds {node}, but the cleaned graph's nodes run from 0 to {len(labels) - 1}. "
                    "Give node ids in quotes, or --keep-all-nodes."
                )
            if node in owner:
                raise InputError(f"node {node} is in {owner[node]} and again in {key}; splits must not overlap.")
            if labels[node] == UNLABELLED:
                raise InputError(f"node {node} of {key} has no label. Label it or leave it out.")
            owner[node] = key
    return Split(name, *(np.sort(part).astype(np.int64) for part in parts))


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


def read_split(path: Path, graph: Graph, name: str | None = None) -> Split:
    """JSON lists of positions in the cleaned graph or, in quotes, of node ids."""
    with reading(path):
        content = json.loads(path.read_bytes())
        lists = {str(key).lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
        position = {node: place for place, node in enumerate(graph.node_ids.tolist())}
        parts = []
        for key in KEYS:
            if not isinstance(nodes := lists.get(key), list):
                raise InputError(f"there is no list {key}; a split file needs {', '.join(KEYS)}.")
            for node in nodes:
                if type(node) is not int and not (isinstance(node, str) and node in position):
                    raise InputError(f"{key} holds {node!r}, neither a position nor a node id of {graph.name}.")
            parts.append(np.array([position.get(node, node) for node in nodes]))
        return checked_split(name or path.stem, parts, graph.labels)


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
    if not Path(text).expanduser().is_file():
        raise InputError(f"Split {text!r} is neither a seed (0, 1, …) nor a JSON file of {', '.join(KEYS)}.")
    split = read_split(Path(text).expanduser(), graph)
    return graph.split if graph.split and graph.split.digest == split.digest else split
