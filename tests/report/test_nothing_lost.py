"""Commands that share a folder: each result stays in the report, or is named as set aside."""

import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bench
from tests.helpers import ROOT, TINY, model_file, query, results

OUT = Path("reports/latest")
CHEAP = "--attack dice --rate 0,0.1 --seeds 1"
RUN = f"run --dataset {TINY} {CHEAP}"
FIELDS = "x: float = param(0.5, low=0.0, high=1.0)"


def guesser(name="Mine", guess=0, fields=FIELDS):
    body = f"return Fit(np.where(np.arange(task.n_nodes) < 150 * self.x, task.labels.clip(0), {guess}))"
    return model_file(body, name, f"{name.lower()}.py", "Model", fields)


def graph_file(path, seed):
    graph = bench.load_graph(f"{TINY}:seed={seed}")
    Path(path).parent.mkdir(exist_ok=True)
    edges = np.transpose(graph.adjacency.nonzero())
    np.savez(path, edges=edges, node_features=3 * graph.features.toarray(), node_labels=graph.labels)
    return path


def shown(*columns):
    return sorted(map(tuple, results()[list(columns)].drop_duplicates().to_numpy()))


def page():
    return (OUT / "index.html").read_text("utf-8")


@pytest.mark.slow
def test_an_audit_of_other_models_keeps_the_earlier_one(cli):
    cli(f"{RUN} --study audit --model {guesser('A')}")
    output = cli(f"run --dataset {TINY}:seed=1 {CHEAP} --study audit --model {guesser('B')}")
    assert "shown as “audit (run 1)”" in output and "attacks (run 1)</h2>" in page()
    assert {("audit (run 1)", "A"), ("audit", "B")} <= set(shown("study", "model"))


@pytest.mark.slow
def test_a_full_run_replaces_a_quick_one_and_says_so_but_never_the_reverse(cli):
    sweep = f"sensitivity --dataset {TINY} --rate 0 --param x --model {guesser()}"
    cli(f"{sweep} --quick --values 0.01,0.02")
    assert "Set aside in sensitivity-Mine-x: 4 fits of Mine" in cli(sweep)
    assert results().study.value_counts().tolist() == [35]
    assert "Set aside" not in cli(f"{sweep} --quick")
    assert results().study.value_counts().tolist() == [35, 6]


@pytest.mark.parametrize("second", ["b/g.npz", "a/g.npz --scale-features"])
def test_two_graphs_of_one_name_are_both_kept(cli, second):
    graph_file("a/g.npz", 0), graph_file("b/g.npz", 1)
    cli(f"run --dataset a/g.npz {CHEAP} --model {guesser()}")
    first = results()
    assert "The earlier is shown as “g (run 1)”" in cli(f"run --dataset {second} {CHEAP} --model {guesser()}")
    assert_frame_equal(results()[:2], first.assign(dataset="g (run 1)"))
    assert results().dataset[2:].tolist() == ["g", "g"]


def test_an_attacked_graph_is_never_overwritten_by_another(cli):
    for path in (graph_file("a/g.npz", 0), "a/g.npz"):
        assert "held something else" not in cli(f"attack --dataset {path} --attack dice --rate 0.1")
    first = (OUT / "attacks/g_dice_0.1.npz").read_bytes()
    assert "held something else" in cli(f"attack --dataset {graph_file('b/g.npz', 1)} --attack dice --rate 0.1")
    assert [path.read_bytes() for path in OUT.glob("attacks/g_dice_0.1_earlier-*")] == [first]


def test_python_returns_only_the_graph_that_it_was_given(graph):
    for labels in (graph.labels, graph.labels[::-1]):
        mine = bench.load_graph(graph.adjacency, labels=labels)
        table = bench.run(datasets=mine, models=guesser(), rates=0, seeds=1, jobs=0)
    assert table.dataset.tolist() == ["graph"] and len(results()) == 2


def test_two_splits_of_one_name_are_both_kept(cli):
    for nodes in (list(range(150)), list(range(150))[::-1]):
        Path("s.json").write_text(json.dumps({"train": nodes[:20], "val": nodes[20:40], "test": nodes[40:]}))
        cli(f"{RUN} --split s.json --model {guesser()}")
    assert shown("split") == [("s",), ("s (run 1)",)]


def test_attacks_on_other_settings_of_a_model_are_kept_apart(cli):
    for threshold, rate in ((0.01, 0.02), (0.1, 0.04)):
        cli(
            f"run --dataset {TINY} --attack adaptive --model jaccard --seeds 1 --rate {rate} "
            f"--set epochs=2,threshold={threshold}"
        )
    assert shown("rate", "attack") == [(0.02, "adaptive-jaccard (run 1)"), (0.04, "adaptive-jaccard")]


def test_no_table_takes_the_file_of_another(cli):
    cli(f"run --dataset {graph_file('cost.npz', 0)} {CHEAP} --model {guesser()},mlp --set epochs=2")
    first, second = (pd.read_csv(OUT / f"tables/custom-{name}.csv") for name in ("cost", "cost-2"))
    assert "10%" in first and "Seconds" in second


@pytest.mark.slow
def test_results_and_tuned_values_of_an_edited_model_are_marked(cli):
    cli(f"tune --dataset {TINY} --rate 0 --trials 2 --model {guesser()}")
    cli(sweep := f"sensitivity --dataset {TINY} --rate 0 --seeds 1 --param x --model {guesser()}")
    output = cli(f"{RUN} --model {guesser(guess=1)}")
    assert "sensitivity-Mine-x: Stale: results of Mine" in output and "has changed since it was tuned" in output
    stale = [path.name for path in OUT.glob("tables/*.tex") if "Stale" in path.read_text()]
    assert len(stale) == 1 and stale[0].startswith("sensitivity")
    assert ("custom", "tuned on other code (2 trials)") in shown("study", "params_source")
    parameters = (OUT / "tables/parameters.csv").read_text()
    assert len(shown("code")) == 2 and all(code[:12] in parameters for (code,) in shown("code"))
    guesser()  # back to the first version, which is then the latest
    assert "custom: Stale" in cli(sweep)


@pytest.mark.parametrize("name, fields", [("Better", FIELDS), ("Mine", f"name = 'ours'; {FIELDS}  # renamed")])
def test_a_renamed_model_keeps_its_tuning(cli, name, fields):
    cli(f"tune --dataset {TINY} --rate 0 --trials 2 --model {guesser()}")
    cli(f"run --dataset {TINY} --rate 0 --seeds 1 --model {guesser(name, fields=fields)},{guesser('Other', 1)}")
    assert results().params_source.tolist() == ["tuned here (2 trials)", "default"]


@pytest.mark.slow
def test_an_untuned_model_gets_no_verdict_beside_a_tuned_one_until_the_printed_command_has_run(cli):
    def notes():
        return pd.read_csv(next(OUT.glob("tables/custom-csbm*.csv")), index_col=0)["10% note"].fillna("")

    cli(f"tune --dataset {TINY} --attack dice --rate 0,0.1 --trials 2 --model {guesser()}")
    line = f"run --dataset {TINY} --attack dice --rate 0,0.1 --seeds 2 --model {guesser()},{guesser('Other', 1)}"
    [command] = re.findall("python -m bench (tune .*)", cli(line))
    assert notes()["Other"] == "†" and "†" not in notes()["Mine"]
    cli(command)
    assert "python -m bench tune" not in cli(line) and "†" not in notes()["Other"]


@pytest.mark.slow
def test_a_tuned_model_does_not_compete_with_its_own_defaults(cli):
    options = f"--dataset {TINY} --attack dice --rate 0.1 --model {guesser()},{guesser('Other', 1)}"
    cli(f"run {options} --seeds 2 --params default")
    cli(f"tune {options} --trials 2")
    cli(f"run {options} --seeds 2")
    [row] = pd.read_csv(OUT / "tables/custom-winners.csv").itertuples()
    assert {row.First, row.Second} == {"Mine", "Other"}


def test_a_model_no_better_than_the_majority_class_is_named(cli, graph):
    labels = (np.arange(150) % 10 == 0).astype(int)
    np.savez("g.npz", edges=np.transpose(graph.adjacency.nonzero()), node_labels=labels)
    right = model_file("return Fit((np.arange(150) % 10 == 0) * 1)", "Right")
    constant = model_file("return Fit(np.zeros(150))", "Constant", "constant.py")
    output = cli(f"run --dataset g.npz --rate 0 --seeds 1 --model {constant},{right}")
    share = 100 * results().test_accuracy[0]
    assert share > 85 and f"majority class scores {share:.1f}%. These models beat that by less" in output
    assert "or not at all: Constant at 0%." in output
    assert "Constant at 0%." in page()


def test_the_cosine_is_said(cli):
    for dataset, is_said in ((TINY, False), (graph_file("g.npz", 0), True)):
        output = cli(f"run --dataset {dataset} --rate 0 --seeds 1 --model jaccard --set epochs=1")
        assert ("by the cosine" in output) == ("by the cosine" in page()) == is_said


@pytest.mark.slow
def test_drop_and_relabel_last_delete_nothing_and_can_be_undone(cli):
    cli(line := f"{RUN} --model {guesser('A')},{guesser('B')} --set A.x=1")
    before, rows = results(), query(OUT / "results.db", "SELECT * FROM fits")
    assert "2 fits of B" in cli("report --drop B --relabel", "A (x=1.0)=Ours, <b>=1")
    cli("report")
    assert shown("series") == [("Ours, <b>=1",)] and "<b>=" not in page()
    assert query(OUT / "results.db", "SELECT * FROM fits") == rows
    cli("report --restore B --restore", "Ours, <b>=1")
    assert_frame_equal(results(), before)
    cli("report --drop B")
    assert "Trained 2 fits" in cli(line) and len(shown("model")) == 2  # it was asked for again, and checked


def test_bad_edits_change_nothing(cli):
    cli(f"{RUN} --model {guesser('A')},{guesser('B')}")
    for options, message in {
        "--drop A,C": "Unknown model or run 'C'. Valid: A, B, run 1",
        "--drop A,B": "would leave nothing",
        "--drop A --relabel A=B": "already called 'B'",
        "--relabel A": "takes OLD=NEW",
        "--relabel C=D": "Unknown label 'C'",
        "--restore A": "Unknown dropped or relabelled name",
        "--merge nowhere": "no results in nowhere",
    }.items():
        assert message in cli(f"report {options}", status=2)
    assert not query(OUT / "results.db", "SELECT * FROM edits")


@pytest.mark.slow
def test_merged_folders_equal_one_that_ran_everything(cli):
    lines = {
        "a": [f"{RUN} --model {guesser('A')}"],
        "b": [f"tune --dataset {TINY} --rate 0 --trials 2 --model {guesser('B')}", f"{RUN} --model {guesser('B')}"],
    }
    for folder, commands in lines.items():
        for command in commands:
            cli(f"{command} --out {folder}"), cli(f"{command} --out whole")
    assert "Merged b: 1 new runs" in cli("report --merge a,b")
    assert "Merged b: 0 new runs" in cli("report --merge b")
    assert_frame_equal(results(), results("whole"))
    assert "Trained 1 fits" in cli(lines["b"][1])  # the checking fit


def test_merging_leaves_a_folder_of_an_older_format_as_it_is(cli):
    old = Path(shutil.copytree(ROOT / "tests/store/format1", "old"))
    before = (old / "results.db").read_bytes()
    cli("report --merge old")
    assert_frame_equal(results()[results(old).columns], results(old))
    assert (old / "results.db").read_bytes() == before


def random_command(rng):
    models = [guesser(name, rng.choice([0, 0, 1])) for name in rng.sample(["A", "B", "C"], rng.randint(1, 2))]
    where = f"--dataset {rng.choice(['a/g.npz', 'a/g.npz', 'b/g.npz', 'a/g.npz --scale-features', 'gains.npz'])}"
    where += f" --attack {rng.choice(['dice', 'random'])} --rate {rng.choice(['0,0.1', '0.1', '0.2'])}"
    run = f"{where} --seeds {rng.randint(1, 2)} {rng.choice(['', '', '--set x=0.9', '--quick', '--params default'])}"
    return rng.choice(
        [
            f"run {run} --model {','.join(models)}",
            f"run {run} --model {','.join(models)} --study s.toml",
            f"sensitivity {run} --model {models[0]} --param x --values {rng.choice(['0,1', '0,0.5,1'])}",
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_every_result_asked_for_is_shown_or_named_as_set_aside(cli, seed):
    """Each command also runs alone in an empty folder, which tells what it asks for."""
    rng, asked, labels, dropped = random.Random(seed), set(), {}, False
    for place, path in enumerate(["a/g.npz", "b/g.npz", "gains.npz"]):
        graph_file(path, place)
    Path("s.toml").write_text('models = ["gcn"]')
    for step in range(9):
        cli(f"{(command := random_command(rng))} --out alone{step}")
        new = set(map(tuple, results(f"alone{step}")[["study", "series", "key", "test_accuracy"]].to_numpy()))
        asked |= new
        cli(f"report --merge alone{step}" if rng.random() < 0.2 else command)
        if len(models := sorted(set(results().model))) > 1 and (dropped := rng.random() < 0.3):
            cli(f"report --drop {rng.choice(models)}")
        if "A" in set(results().series) and rng.random() < 0.3:
            cli("report --relabel A=Ours")
            labels["A"] = "Ours"

        def labelled(rows):
            return {(study, labels.get(series, series), *rest) for study, series, *rest in rows}

        present = {(s.partition(" (run")[0], *rest) for s, *rest in shown("study", "series", "key", "test_accuracy")}
        assert present <= labelled(asked) and (dropped or labelled(new) <= present), command
        lacking = pd.DataFrame(labelled(asked) - present, columns=range(4)).groupby([0, 1]).size()
        if len(lacking):
            named = pd.read_csv(OUT / "tables/set-aside.csv").groupby(["Study", "Model"]).Fits.sum()
            assert (named.reindex(lacking.index) >= lacking).all() and 'href="#set-aside"' in page(), command
