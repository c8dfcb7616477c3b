"""The audits that come with the package."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.data.catalogue import PAPER_GRAPHS
from bench.experiments.overrides import Overrides, apply_overrides
from bench.experiments.plan import make_plan
from bench.experiments.session import Setup, open_session
from bench.experiments.study import find_study
from tests.helpers import model_file, results


@pytest.mark.parametrize("dataset", PAPER_GRAPHS)
def test_the_shipped_results_are_those_of_todays_code(paper_data, dataset):
    [study] = apply_overrides([find_study("audit")], Overrides(datasets=[dataset], models=["mlp"]))
    with open_session(Setup(dry_run=True), [study]) as session:
        plan = make_plan(session, study)
    assert not plan.attacks and {"gcn", "gat", "rgsla", "feature-first"} <= {fit.series.label for fit in plan.fits}
    stale = {fit.series.label for fit in plan.fits if not fit.job.shipped}
    assert not stale, "run scripts/ship_audits.py"


def test_a_new_defense_meets_the_shipped_graphs_and_nothing_else_is_trained(paper_data, cli):
    model = model_file("return Fit(np.zeros(task.n_nodes))")
    printed = cli(f"run --study audit --dataset cora --rate 0,5% --seeds 1 --model {model}")
    table = results()
    is_own = table.model == "Mine"
    [protocol] = re.findall(r"We evaluate [^<]*", Path("reports/latest/index.html").read_text("utf-8"))
    assert "meta-pgd" in protocol and "meta-pgd-" not in protocol
    assert "the most robust model is" in printed and "for want of a direct attack: Mine" in printed
    with closing(sqlite3.connect("reports/latest/results.db")) as store:
        assert store.execute("SELECT count(*) FROM attacks").fetchone() == (1,)  # that on its features
    assert (table.key.str.startswith("shipped-") != is_own).all()
    assert {"meta-pgd-gcn", "meta-pgd-rgsla", "prbcd-gat as poisoning"} <= set(table.attack[is_own])

    graph, shipped = bench.load_graph("cora"), table.query("model == 'gcn' and attack == 'meta-pgd-gcn' and seed == 0")
    attacked = bench.attack(graph, 0.05, "reports/latest/attacks/cora_meta-pgd-gcn_0.05.npz")
    again = np.mean((bench.fit("gcn", graph, attacked).scores.argmax(1) == graph.labels)[graph.split.test])
    assert again == pytest.approx(shipped.test_accuracy.item(), abs=0.03)  # processors round differently
