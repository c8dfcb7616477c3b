"""Where a study across splits takes the shipped ones."""

import pytest

from bench.study import designs
from bench.study.definition import find_study
from bench.study.overrides import Overrides, apply_overrides
from tests.helpers import TINY, results


def names(graph, **options):
    [study] = apply_overrides([find_study("tau")], Overrides(**options))
    return [split.name for split in designs.splits_of(study, graph)]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, ["0", "1", "2", "3", "4"]),
        ({"attacks": ["metattack"], "rates": [0.07]}, ["0", "1", "2", "3", "4"]),
        ({"splits": [7]}, ["7"]),
        ({"quick": True}, []),
        ({"attacks": ["prbcd"]}, []),
        ({"rates": [0.3]}, []),
        ({"local_budget": 0.5}, []),
        ({"flips_per_step": 4}, []),
        ({"set": {"metattack.flips_per_step": 4}}, []),
        ({"shipped": False}, []),
    ],
)
def test_shipped_splits_are_taken_only_where_they_cost_no_attack(graph, monkeypatch, options, expected):
    monkeypatch.setattr(designs, "shipped_splits", lambda _: {"train_0": []})
    assert names(graph, **options) == expected


def test_another_graph_keeps_its_own_split(graph):
    assert names(graph) == []


def test_the_comparison_across_splits_waits_to_be_given_splits(cli):
    line = f"run --study across-splits --dataset {TINY} --model gcn --rate 0 --set epochs=1 --jobs 0"
    assert "--split 0,1" in cli(line)
    cli(f"{line} --split 2,5 --seeds 2")
    assert results().query("model == 'gcn'").groupby("split").seed.agg(list).to_dict() == {"2": [2, 3], "5": [5, 6]}
