import json
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.core.errors import InputError
from bench.data.datasets.catalogue import load_graph
from bench.data.raw import ReadOptions
from bench.data.splits.choosing import find_split
from bench.data.splits.targets import on_targets
from tests.data import forms
from tests.data.forms import ARRAYS, FEATURES, LABELS, MASKS, PAIRS, PARTS, SIZE

EXPECTED = [nodes.tolist() for nodes in PARTS.values()]
STRAY = 4


def parts_of(split):
    return [split.train.tolist(), split.val.tolist(), split.test.tolist()]


def as_json(lists):
    Path("s.json").write_text(json.dumps({key: np.asarray(nodes).tolist() for key, nodes in lists.items()}))
    return "s.json"


def three(pattern, given="g"):
    write = (lambda nodes: nodes) if pattern.endswith(".npy") else (lambda nodes: forms.lines(nodes[:, None]))
    return forms.folder({pattern.format(part): write(nodes) for part, nodes in PARTS.items()}, given)


@pytest.fixture
def small():
    return load_graph(forms.npz(**ARRAYS))


@pytest.fixture
def whole():
    """The small graph behind a few nodes without edges, which cleaning drops."""
    return forms.npz(edges=PAIRS + STRAY, x=np.r_[FEATURES[:STRAY], FEATURES], y=np.r_[LABELS[:STRAY], LABELS])


@pytest.mark.parametrize(
    "write",
    [
        lambda: forms.npz(**MASKS),
        lambda: forms.npz(**{key: mask.astype(np.uint8) for key, mask in MASKS.items()}),
        lambda: forms.npz(**{f"{key}s": np.stack([mask, ~mask]) for key, mask in MASKS.items()}),
        lambda: forms.npz(**{f"{part}_idx": nodes for part, nodes in PARTS.items()}),
        lambda: forms.npz(**{part: nodes.astype(str) for part, nodes in PARTS.items()}),
        lambda: forms.pt({part: torch.tensor(nodes) for part, nodes in PARTS.items()}),
        lambda: forms.mat(**{part: nodes + 1.0 for part, nodes in PARTS.items()}),
        lambda: as_json(PARTS),
        lambda: as_json({part: nodes.astype(float) for part, nodes in PARTS.items()}),
        lambda: as_json(MASKS),
        lambda: forms.folder({f"{part}.csv": "".join(f"{n},\n" for n in nodes) for part, nodes in PARTS.items()}),
        lambda: three("{}.npy"),
        lambda: three("{}.csv.gz"),
        lambda: three("{}.txt"),
        lambda: three("cora_idx_{}.npy", "g/cora_idx_val.npy"),
    ],
)
def test_every_form_gives_the_same_split(small, write):
    assert parts_of(find_split(small, write())) == EXPECTED


def test_three_files_may_all_be_listed(cli):
    three("cora_idx_{}.npy")
    said = cli("data", forms.npz(**ARRAYS), "--split", ",".join(f"g/cora_idx_{part}.npy" for part in PARTS))
    assert said.count("Split cora: 3 training, 3 validation and 6 test nodes") == 1


@pytest.mark.parametrize(
    "write, message",
    [
        (lambda: forms.npz(**{key: mask[1:] for key, mask in MASKS.items()}), r"shape \(11,\), but there are 12"),
        (lambda: forms.npz(train=[0], test=[1]), "no list idx_val.*'train'.*'test'"),
        (lambda: forms.npz(train=[0.5], val=[1], test=[2]), "neither a mask nor a list of positions"),
        (lambda: forms.folder({"train.npy": PARTS["train"]}, "g/train.npy"), "no list idx_val.*three files"),
        (lambda: three("a_{}.npy") and three("b_{}.npy"), "2 sets of files"),
        (lambda: forms.folder({"s.npy": np.array([PARTS])}, "g/s.npy"), "pickled"),
    ],
)
def test_bad_split_files(small, write, message):
    with pytest.raises(InputError, match=message):
        find_split(small, write())


def test_a_class_without_a_training_node_is_warned_of_wherever_the_split_comes_from(small, cli):
    parts = {"train": [0, 1], "val": [3, 4], "test": [2, 5, 6]}
    warning = "has no training node of class '2', which no model can then predict. That affects 2 of the 5"
    assert warning in find_split(small, as_json(parts)).warnings[0]
    assert warning in find_split(small, bench.Split("mine", *parts.values())).warnings[0]
    assert warning in load_graph(forms.npz(**ARRAYS, **parts)).warnings[0]
    assert cli("run --dataset g.npz --model mlp --rate 0 --dry-run").count(warning) == 1


@pytest.mark.parametrize("text", ["id,\n7,\n9,\n", "7;\n9;\n", "sep=,\n7\n9\n"])
def test_one_column_of_targets_as_spreadsheets_save_it(small, text):
    Path("t.csv").write_text(text)
    assert on_targets(small, find_split(small, as_json(PARTS)), ["t.csv"]).test.tolist() == [7, 9]


def test_unused_lists_are_named(small):
    assert "'targets'" in find_split(small, as_json(PARTS | {"targets": [7]})).warnings[0]


@pytest.mark.parametrize(
    "lists, expected, warning",
    [
        (PARTS, EXPECTED, None),
        ({part: nodes + STRAY for part, nodes in PARTS.items()}, EXPECTED, "count all 16 nodes"),
        ({key: np.r_[[key == "test_mask"] * STRAY, mask] for key, mask in MASKS.items()}, EXPECTED, "Left out 4 nodes"),
        ({"train": [0], "val": [1], "test": [5]}, [[0], [1], [5]], "count the 12 nodes that cleaning kept"),
        ({"train": ["4", "5", "6"], "val": ["7"], "test": ["9"]}, [[0, 1, 2], [3], [5]], None),
    ],
)
def test_positions_of_the_whole_graph_are_told_from_those_of_the_cleaned_one(whole, lists, expected, warning):
    split = find_split(load_graph(whole), as_json(lists))
    assert parts_of(split) == expected
    assert warning in split.warnings[0] if warning else not split.warnings


def test_positions_that_avoid_every_dropped_node_count_the_whole_graph(graph):
    padded = bench.load_graph(np.pad(graph.adjacency.toarray(), (6, 0)), labels=np.r_[[0] * 6, graph.labels])
    split = find_split(padded, as_json({"train": range(6, 20), "val": range(20, 40), "test": range(40, 120)}))
    assert parts_of(split) == [list(range(14)), list(range(14, 34)), list(range(34, 114))]
    assert "count all 156 nodes" in split.warnings[0]


def test_positions_of_the_largest_component_are_refused_on_the_whole_graph(whole):
    graph = load_graph(whole, ReadOptions(keep_all_nodes=True))
    assert graph.n_nodes == SIZE + STRAY
    with pytest.raises(InputError, match="Leave --keep-all-nodes out"):
        find_split(graph, as_json(PARTS))


def test_geom_gcns_split_is_the_first_of_pygs(samples):
    split = find_split(load_graph(samples / "geom-gcn-texas"), samples / "texas_split_0.6_0.2_0.npz")
    assert split.digest == load_graph(samples / "texas_pyg.pt").split.digest
