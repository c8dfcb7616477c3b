"""The files of attacked graphs that this package writes."""

import dataclasses
from pathlib import Path

import pytest
import scipy.sparse as sp

import bench
from bench.core.errors import InputError
from bench.data.attacked.files import read_attacked, save_attacked
from bench.data.datasets.catalogue import load_graph
from bench.data.splits.choosing import find_split


def test_an_attacked_file_carries_its_split_and_refuses_another(graph):
    attacked = bench.attack(graph, "10%", "dice", split=3)
    save_attacked(path := Path("a.npz"), graph, attacked)
    assert (sp.load_npz(path) != attacked.adjacency).nnz == 0
    read = read_attacked(path, graph)
    assert (read.digest, read.rate, read.split.name) == (attacked.digest, 0.1, "3")
    with pytest.raises(InputError, match="aimed at another split"):
        read_attacked(path, graph, find_split(graph, 0))
    with pytest.raises(InputError, match="whose edges are not"):
        read_attacked(path, load_graph(f"{graph.name}:seed=1"))


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_matrix, sp.coo_matrix])
def test_a_foreign_attack_needs_its_split_and_gets_its_rate_from_its_flips(graph, form):
    attacked = bench.attack(graph, 0.15, "random")
    sp.save_npz(path := Path("theirs_15.npz"), form(attacked.adjacency))
    with pytest.raises(InputError, match="which split"):
        read_attacked(path, graph)
    read = read_attacked(path, graph, attacked.split)
    assert (read.attack, read.rate, read.digest) == ("theirs (file)", 0.15, attacked.digest)


def test_a_published_attack_is_refused_on_another_split(paper_data, cli):
    assert "published split" in cli(
        "run --dataset cora --split 1 --attack", paper_data / "cora_meta_adj_0.05.npz", status=2
    )
    assert "published splits" in cli("run --dataset cora --split 1 --attack metattack-published", status=2)


def test_a_file_is_overwritten_only_by_one_that_holds_all_of_it(graph):
    attacked = bench.attack(graph, 0.1, "dice")
    for more, files in [({}, 1), ({"note": 1}, 1), ({"note": 2}, 2)]:
        save_attacked(Path("o/a.npz"), graph, dataclasses.replace(attacked, provenance=attacked.provenance | more))
        assert len(list(Path("o").iterdir())) == files
    save_attacked(Path("o/a.npz"), graph, dataclasses.replace(attacked, adjacency=graph.adjacency))
    assert len(list(Path("o").iterdir())) == 3
