"""Several splits, and several attacked graphs at one rate."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats

import bench
from bench.data.splits.choosing import find_split, find_splits
from tests.helpers import TINY, results


def table(name):
    [path] = Path("reports/latest/tables").glob(name)
    return pd.read_csv(path, index_col=0)


@pytest.mark.slow
def test_splits_make_one_table(cli, graph):
    np.savez("g.npz", edges=np.array(graph.adjacency.nonzero()), x=graph.features.toarray(), y=graph.labels)
    run = "run --dataset g.npz --attack dice --rate 0,0.1 --set epochs=20"
    printed = cli(f"{run} --model gcn,mlp --split 0,1,2 --seeds 2")
    means = results().query("rate == 0.1").groupby(["model", "split"]).test_accuracy.mean() * 100
    pooled = table("custom-g.csv").loc["gcn (epochs=20)", ["10%", "10% sd"]].tolist()
    assert pooled == pytest.approx([means["gcn"].mean(), means["gcn"].std()], abs=0.051)
    assert table("custom-g-splits.csv")["mlp (epochs=20)"][1] == pytest.approx(means["mlp", "1"], abs=0.051)
    lead = table("custom-pairs.csv").iloc[-1]
    assert (lead.low, lead.high) == pytest.approx(
        tuple(stats.ttest_rel(means["gcn"], means["mlp"]).confidence_interval()), abs=0.006
    )
    assert printed.count("on g by perturbation rate") == 1 and "across 3 splits" in printed

    cli(f"{run} --model gat --split 0 --seeds 1")
    assert "(1 of 3 splits)" in table("custom-g.csv")["10% note"]["gat (epochs=20)"]


def test_all_of_a_files_splits_can_be_used_but_unlike_ones_are_not_pooled(cli, graph):
    roles = np.random.default_rng(0).permuted(np.tile(np.arange(graph.n_nodes) % 3, (4, 1)), axis=1)
    masks = {f"{part}_masks": roles == number for number, part in enumerate(["train", "val", "test"])}
    np.savez("g.npz", edges=np.array(graph.adjacency.nonzero()), x=graph.features.toarray(), y=graph.labels, **masks)
    np.savez("masks.npz", **masks)
    own = bench.load_graph("g.npz")
    for given_ in ("all", "masks.npz:all"):
        assert [s.test.tolist() for s in find_splits(own, [given_])] == [np.flatnonzero(r == 2).tolist() for r in roles]
    assert find_split(own, "own-2").digest == find_splits(own, ["ALL"])[2].digest
    printed = cli("run --dataset g.npz --model mlp --rate 0 --split all,0 --seeds 1 --set epochs=2")
    assert "across 4 splits" in printed and len(list(Path("reports/latest/tables").glob("custom-g*split*0.csv"))) == 1
    assert "no splits of its own" in cli(f"run --dataset {TINY} --split all", status=2)


@pytest.mark.slow
def test_repeats_are_averaged_and_seeded_files_make_one_curve(cli, graph):
    names = {"mine_0.05_10": (0.05, 0), "mine_0.1_10": (0.1, 1), "mine_0.1_seed11": (0.1, 2)}
    for name, (rate, seed) in names.items():
        sp.save_npz(name, bench.attack(graph, rate, "dice", set={"dice.seed": seed}).adjacency)
    files = ",".join(f"{name}.npz" for name in names)
    cli(f"run --dataset {TINY} --model gcn --split 0 --seeds 2 --set epochs=10 --export --attack {files}")
    rows = results()
    assert set(rows.attack) == {"mine (file)"} and rows.groupby("rate").size().tolist() == [2, 2, 4]
    mean = 100 * rows.test_accuracy[rows.rate == 0.1].mean()
    assert table("custom-csbm*.csv")["10%"].item() == pytest.approx(mean, abs=0.051)
    assert len(list(Path("reports/latest/predictions/custom").iterdir())) == len(rows)

    cli(f"run --dataset {TINY} --model mlp --split 0 --seeds 1 --set epochs=2 --attack mine_0.1_10.npz")
    assert set(results().query("model == 'gcn'").attack) == {"mine (file) (run 1)"}  # it met other graphs
