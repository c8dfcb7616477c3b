"""Attacks made elsewhere: their forms, and those that belong to another graph or split."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import bench
from bench.core.errors import InputError
from bench.core.matrices import canonical, pairs_of, undirected
from bench.data.attacked.files import count_flips, read_attacked, save_attacked
from bench.data.attacked.names import curve_name, told_apart
from bench.data.attacked.node_order import graph_in_order
from bench.data.datasets.catalogue import PAPER_GRAPHS, load_graph
from bench.data.datasets.published import published_attacks
from bench.data.splits.choosing import find_split
from tests.data import forms


@pytest.fixture
def own(graph):
    return dataclasses.replace(graph, split=find_split(graph, 0))


@pytest.fixture
def flips(own):
    """At the training nodes, as Metattack's are: one deletion each, and one addition."""
    rows = own.adjacency[own.split.train].toarray()
    rows[:, own.split.train] = 0.5
    ends = np.r_[rows.argmax(axis=1), rows.argmin(axis=1)]
    return pairs_of(undirected(np.tile(own.split.train, 2), ends, own.n_nodes))


@pytest.fixture
def matrix(own, flips):
    return canonical(own.adjacency != undirected(*flips.T, own.n_nodes))


def saved(name, content):
    forms.folder({name: content})
    return Path("g", name)


def edge_index(matrix):
    return np.array(matrix.nonzero())


WRITERS = {
    "SciPy": lambda matrix, flips: saved("a.npz", matrix),
    "upper triangle": lambda matrix, flips: saved("a.npz", sp.triu(matrix)),
    "CSR keys": lambda matrix, flips: forms.npz(**forms.csr("adj_", matrix)),
    "dense npy": lambda matrix, flips: saved("a.npy", matrix.toarray()),
    "mat": lambda matrix, flips: forms.mat(A=matrix),
    "dense tensor": lambda matrix, flips: forms.pt(torch.tensor(matrix.toarray())),
    "sparse tensor": lambda matrix, flips: forms.pt(torch.tensor(matrix.toarray()).to_sparse()),
    "edge_index tensor": lambda matrix, flips: forms.pt(torch.tensor(edge_index(matrix))),
    "edge_index key": lambda matrix, flips: forms.pt({"edge_index": torch.tensor(edge_index(matrix))}),
    "edges as text": lambda matrix, flips: saved("a.txt", forms.lines(pairs_of(matrix), " ")),
    "flips key": lambda matrix, flips: forms.npz(flips=flips.T),
    "bare flips": lambda matrix, flips: saved("a.npy", flips),
    "flips as text": lambda matrix, flips: saved("a.csv", forms.lines([("source", "target"), *flips])),
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_same_attack_or_when_truncated_one_line(own, matrix, flips, form):
    attacked = read_attacked(path := Path(WRITERS[form](matrix, flips)), own)
    assert attacked.digest == bench.Attacked("", 0, matrix, own.split).digest
    assert int(attacked.rate * own.n_edges) == len(flips)
    assert all("as flips" in warning for warning in attacked.warnings)
    if "text" not in form:
        path.write_bytes(path.read_bytes()[:-40])
        with pytest.raises(InputError, match="truncated"):
            read_attacked(path, own)


def one_way(graph):
    matrix = graph.adjacency.toarray()
    matrix[tuple(pairs_of(graph.adjacency)[:7].T)] = 0
    return matrix


def reordered(graph):
    order = np.random.default_rng(0).permutation(graph.n_nodes)
    return graph.adjacency[order][:, order].toarray()


@pytest.mark.parametrize(
    "make, message",
    [
        (reordered, "its nodes are in another order"),
        (lambda graph: edge_index(reordered(graph)), "its nodes are in another order"),
        (one_way, "not symmetric: 7 edges .* deleted in one direction only"),
        (lambda graph: edge_index(one_way(graph)), "not symmetric: 7 edges"),
        (lambda graph: np.pad(graph.adjacency.toarray(), (0, 10), constant_values=1), "it injects 10 nodes"),
        (lambda graph: np.r_[pairs_of(graph.adjacency), [[0, 150]]], "it injects 1 nodes"),
        (lambda graph: graph.features.toarray(), "unchanged features"),
        (lambda graph: graph.features.toarray()[:, 1:], "nor has it the shape of the features"),
        (lambda graph: np.ones((9, 9)), "Give the graph that was attacked"),
        (lambda graph: graph.adjacency.toarray() / 2, "values other than 0 and 1"),
        (lambda graph: np.array([[0, 150]]), "it names node 150"),
    ],
)
def test_an_attack_that_belongs_elsewhere_is_refused_with_the_cause(own, make, message):
    with pytest.raises(InputError, match=message) as error:
        read_attacked(saved("a.npy", make(own)), own)
    assert "--keep-all-nodes" not in str(error.value)


def test_an_attack_on_the_whole_graph_and_one_on_its_component_are_told_apart(own, matrix):
    def whole(matrix):
        return np.pad(matrix.toarray(), (5, 0))

    labels = np.r_[[0] * 5, own.labels]
    with pytest.raises(InputError, match="add --keep-all-nodes"):
        read_attacked(saved("a.npy", whole(matrix)), bench.load_graph(whole(own.adjacency), labels=labels))
    with pytest.raises(InputError, match="leave --keep-all-nodes out"):
        read_attacked(
            saved("a.npz", matrix), bench.load_graph(whole(own.adjacency), labels=labels, keep_all_nodes=True)
        )


def test_flips_may_count_the_whole_graphs_nodes(own, matrix, flips):
    graph = bench.load_graph(np.pad(own.adjacency.toarray(), (100, 0)), labels=np.r_[[0] * 100, own.labels])
    for path in (saved("flips.npy", flips + 100), saved("flips.csv", forms.lines(flips + 100))):
        assert (read_attacked(path, graph, own.split).adjacency != matrix).nnz == 0


def test_an_attack_that_misses_the_training_nodes_needs_its_split_named(own, matrix):
    path = saved("a.npz", matrix)
    assert not read_attacked(path, own).warnings
    [warning] = read_attacked(path, own, find_split(own, 1)).warnings
    assert "of its flips touch a training node of split 1" in warning
    with pytest.raises(InputError, match="Name its split with --split"):
        read_attacked(path, dataclasses.replace(own, split=find_split(own, 1)))


def test_an_attack_on_a_few_of_the_training_nodes_was_aimed_at_another_split(own):
    few = dataclasses.replace(own.split, name="few", train=own.split.train[:3])
    matrix = canonical(own.adjacency != undirected(few.train.repeat(10), own.split.test[:30], own.n_nodes))
    with pytest.raises(InputError, match="gather at 3 of the 15 training nodes"):
        read_attacked(path := saved("a.npz", matrix), own, own.split)
    assert read_attacked(path, own, few).split.digest == few.digest


def swapping(graph):
    order = np.arange(graph.n_nodes)
    order[40:60] = np.roll(order[40:60], 1)
    return order


@pytest.mark.parametrize("targeted", [False, True])
def test_a_file_is_put_in_the_order_of_its_node_ids(own, matrix, targeted):
    order = swapping(own)
    back, targets = np.argsort(order), own.split.test[35:45]
    arrays = {f"idx_{part}": back[getattr(own.split, part)] for part in ("train", "val", "test")}
    arrays |= {"adj": matrix[order][:, order].toarray(), "labels": own.labels[order] + 1}
    arrays |= {"attacked_test_nodes": back[targets]} if targeted else {}
    attacked = read_attacked(Path(forms.npz(**arrays, node_ids=order)), own)
    split = dataclasses.replace(own.split, test=targets) if targeted else own.split
    assert attacked.digest == bench.Attacked("", 0, matrix, split).digest


def test_a_saved_attack_fits_its_graph_in_any_order(own):
    order, path = swapping(own), Path("a.npz")
    save_attacked(path, own, attacked := bench.attack(own, 0.1, "dice"))
    read = read_attacked(path, graph_in_order(own, order))
    assert (read.adjacency != attacked.adjacency[order][:, order]).nnz == 0 and read.rate == 0.1
    assert sorted(order[read.split.train]) == own.split.train.tolist()


def test_other_nodes_or_labels_are_refused(own, matrix):
    order, dense = swapping(own), matrix.toarray()
    for arrays, message in [
        ({"adj": dense[order][:, order]}, "nodes have the neighbours of another node"),
        ({"adj": dense, "node_ids": order + 1}, "names node '150'"),
        ({"adj": dense, "labels": own.labels[order]}, "its labels, under 'labels', are not those"),
        ({"adj": dense, "x": np.vstack([np.ones(60), own.features[1:].toarray()])}, "both the edges and the features"),
    ]:
        with pytest.raises(InputError, match=message):
            read_attacked(Path(forms.npz(**arrays)), own)
    save_attacked(path := Path("a.npz"), own, bench.attack(own, 0.1, "dice"))
    with pytest.raises(InputError, match="whose labels are not those"):
        read_attacked(path, dataclasses.replace(own, labels=own.labels[order]))


@pytest.mark.parametrize(
    "file, name",
    [("a_0.05", "a"), ("a_0.1_seed7", "a"), ("a_v1", "a_v1"), ("a-V2.1_0.1", "a-V2.1"), ("dev5", "dev")],
)
def test_a_version_is_part_of_an_attacks_name_and_a_rate_or_seed_is_not(file, name):
    assert curve_name(f"{file}.npz") == name


@pytest.mark.parametrize(
    "rate, record, differ",
    [
        (0.1, {"seed": 1}, False), (0.2, {"target_params": {"hidden": 8}}, False),
        (0.1, {"target_params": {"hidden": 8}}, True), (0.1, {"code": "edited"}, True), (0.2, {"steps": 9}, True),
    ],
)  # fmt: skip
def test_files_whose_records_differ_are_different_attacks(own, rate, record, differ):
    for file, each_rate, more in [("attack_v1.npz", 0.1, {}), ("attack_v2.npz", rate, record)]:
        attacked = bench.attack(own, each_rate, "dice")
        provenance = attacked.provenance | {"target": "gcn"} | more
        save_attacked(Path(file), own, dataclasses.replace(attacked, provenance=provenance))
    names = [each.attack for each in told_apart([read_attacked(Path(f"attack_v{k}.npz"), own) for k in (1, 2)])]
    assert names == (["attack_v1: dice (file)", "attack_v2: dice (file)"] if differ else ["dice (file)"] * 2)


@pytest.mark.parametrize("name", ["a_0.1_idx_{}.npy", "a_0.1idx_{}.npy", "a_0.1-{}_idx.npy", "a_0.1.{}.txt"])
def test_a_split_beside_the_attack_is_its_own(own, matrix, name):
    split = find_split(own, 1)
    for part in ("train", "val", "test"):
        nodes = getattr(split, part)
        saved(name.format(part), nodes if name.endswith(".npy") else forms.lines(nodes[:, None]))
        saved(f"a_0.15idx_{part}.npy", getattr(own.split, part))  # of another attack
    path = saved("a_0.1.npz", matrix)
    assert read_attacked(path, own).split.digest == split.digest
    with pytest.raises(InputError, match="aimed at another split"):
        read_attacked(path, own, own.split)
    Path("g", name.format("val")).unlink()
    assert "a split needs a training, a validation and a test file" in read_attacked(path, own).warnings[0]


@pytest.mark.parametrize("name", PAPER_GRAPHS)
def test_published_attacks_are_known_by_content(paper_data, name):
    named, copy = load_graph(name), Path("mine.npz")
    assert not named.warnings and not named.split.warnings and "cut short" not in " ".join(named.notes)
    copy.write_bytes((paper_data / f"{name}.npz").read_bytes())
    graph = load_graph(copy)
    for published in published_attacks(named):
        path = saved("a.npy", edge_index(published.adjacency))
        assert read_attacked(path, graph).digest == read_attacked(path, graph, named.split).digest == published.digest
        with pytest.raises(InputError, match=f"aimed at the published split of {name}, not at 0"):
            read_attacked(path, graph, find_split(graph, 0))


@pytest.mark.parametrize(
    "name, rate, count", [("mettack_cora_0.05.pt", 0.05, 253), ("cora_meta_adj_0.25_20.npz", 0.25, 1267)]
)
def test_sample_attacks_give_their_rate_and_a_warning(paper_data, samples, name, rate, count):
    with pytest.raises(InputError, match="only 26% of its flips"):
        read_attacked(samples / name, cora := load_graph("cora"))
    attacked = read_attacked(samples / name, cora, cora.split)
    assert (attacked.rate, count_flips(cora, attacked.adjacency)) == (rate, count)
    assert "Only 26% of its flips" in attacked.warnings[0]
