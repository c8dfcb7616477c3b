"""Every model meets its own attack, and values and attacks follow their cause."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.data.splits.choosing import find_split
from bench.models.built_ins import MODELS
from bench.store.database import Store
from tests.helpers import ROOT, TINY, model_file, query, results, studies

SHORT = "--set prbcd.iterations=3,prbcd.swap_rounds=0,prbcd.block=300,prbcd.samples=1"
PRBCD = f"--dataset {TINY} --attack prbcd --rate 10% {SHORT}"
MODULE = """
import torch

class Net(torch.nn.Module):
    def __init__(self, nfeat, nclass):
        super().__init__()
        self.linear = torch.nn.Linear(nfeat, nclass)

    def forward(self, x, adj):
        return adj @ self.linear(x)
"""


def tuned_entries():
    return json.loads(Path("reports/latest/tuned.json").read_text())["entries"]


def test_each_point_of_a_sweep_scores_what_it_scores_alone_and_is_chosen_as_tune_would(cli):
    cli(f"sensitivity {PRBCD} --model gcn --set epochs=10 --param hidden --values 15,16 --seeds 1 --out sweep")
    cli(f"run {PRBCD} --model gcn --set epochs=10,hidden=15 --seeds 1 --out alone")
    swept, alone = results("sweep").iloc[0], results("alone").iloc[0]
    assert (swept.key, swept.test_accuracy) == (alone.key, alone.test_accuracy)
    assert query("sweep/results.db", "SELECT count(DISTINCT inputs), count(DISTINCT val_key) FROM cells") == [(2, 2)]
    # The attack on the validation nodes gives a graph in which they are also the test nodes.
    chosen_by = "SELECT val_accuracy, test_accuracy FROM cells JOIN fits ON fits.key = val_key ORDER BY cells.rowid"
    assert query("sweep/results.db", chosen_by)[0] == pytest.approx((swept.val_accuracy,) * 2)
    assert swept.val_accuracy < alone.val_accuracy
    assert [trial.value for trial in studies("sweep")[0].trials] == pytest.approx(list(results("sweep").val_accuracy))


def test_a_sweep_cannot_choose_on_a_saved_evasion(cli):
    cli(f"attack {PRBCD} --model gcn --set epochs=2")
    [path] = Path("reports/latest/attacks").iterdir()
    cli(f"sensitivity --dataset {TINY} --model gcn --param hidden --attack", path, status=2)


def test_no_test_node_reaches_an_inductive_choice_under_attack(graph):
    split = find_split(graph, "inductive-0")
    is_test = np.isin(np.arange(graph.n_nodes), split.test)
    other = graph.snapshot()
    other.features.data[np.repeat(is_test, np.diff(other.features.indptr))] = 0
    settings = {"epochs": 5, "iterations": 2, "swap_rounds": 0, "block": 300}
    common = {"models": "gcn", "splits": split, "rates": 0.2, "inductive": True, "set": settings, "jobs": 0}
    tables = [bench.tune(datasets=each, trials=1, out=f"o{n}", **common) for n, each in enumerate([graph, other])]
    assert tables[0].attack.tolist() == ["prbcd [inductive]"]
    assert tables[0].val_accuracy.tolist() == tables[1].val_accuracy.tolist()
    clean_and_attacked = [query(f"o{n}/results.db", "SELECT val_accuracy FROM fits ORDER BY 1") for n in range(2)]
    assert clean_and_attacked[0] == clean_and_attacked[1] and len(clean_and_attacked[0]) > 1


def test_the_main_table_has_each_model_under_its_own_attack(cli):
    cli(f"run {PRBCD} --model gcn,appnp,mlp --set epochs=10 --seeds 1")
    fits = results().assign(victim=lambda rows: rows.attack.str.extract(r"prbcd-(\w+)")[0])
    own = fits[(fits.model == fits.victim) | (fits.model == "mlp")].drop_duplicates("model")
    [row] = pd.read_csv("reports/latest/tables/custom-paper.csv").to_dict("records")
    assert {label: row[label] for label in own.series} == pytest.approx(
        dict(zip(own.series, 100 * own.test_accuracy, strict=True)), abs=0.06
    )
    [transfers] = Path("reports/latest/tables").glob("*transfers*.csv")
    assert len(fits) == 6 and len(pd.read_csv(transfers)) == 2


def test_values_from_another_version_say_so(cli, monkeypatch):
    line = f"--dataset {TINY} --model gcn --set epochs=2 --rate 0"
    cli(f"tune {line} --trials 1")
    monkeypatch.setattr(MODELS["gcn"], "version", 99)
    cli(f"run {line} --seeds 1")
    assert results().params_source.tolist() == ["tuned on other code (1 trials)"]


def test_another_files_model_of_the_same_name_neither_gets_nor_replaces_tuned_values(cli):
    fields = "x: float = param(0.1, low=0.0, high=1.0)"
    first, second = (
        model_file(f"return Fit(np.full(150, {n}))", "Net", f"{n}.py", "Model", fields) for n in range(2)
    )  # fmt: skip
    line = f"--dataset {TINY} --rate 0 --model"
    cli(f"tune {line} {first} --trials 2")
    cli(f"run {line} {second} --seeds 1 --out reports/latest")
    assert results().params_source.tolist() == ["default"]
    cli(f"tune {line} {second} --trials 1")
    assert sorted(entry["trials"] for entry in tuned_entries()) == [1, 2]


def test_a_split_file_that_was_replaced_inherits_no_values(cli, graph):
    def save(seed):
        split = find_split(graph, seed)
        parts = {f"idx_{part}": getattr(split, part).tolist() for part in ("train", "val", "test")}
        Path("mine.json").write_text(json.dumps(parts))

    line = f"--dataset {TINY} --model gcn --set epochs=2 --rate 0 --split mine.json"
    save(1)
    cli(f"tune {line} --trials 1")
    cli(f"run {line} --seeds 1 --params tuned:{TINY}@0%")
    save(2)
    cli(f"run {line} --seeds 1 --params tuned:{TINY}@0%", status=2)


def test_a_joint_search_gives_one_setting_for_every_rate_and_attack(cli):
    line = f"--dataset {TINY} --model gcn --set epochs=2"
    cli(f"tune {line} --attack dice --rate 0,20% --joint mean --trials 2")
    cli(f"run {line} --attack random --rate 5%,10% --split 0,1 --seeds 1")
    sources = results().groupby("split").params_source.agg(set).to_dict()
    assert sources == {"0": {"tuned here, jointly for the mean (2 trials)"}, "1": {"default"}}


def test_a_saved_evasion_is_not_aimed_at_a_model_that_was_edited_since(cli):
    def victims(out):
        cli(f"run --dataset {TINY} --rate 10% --seeds 1 {model} --out {out} --attack", path)
        return Store(Path(out, "results.db")).runs()[-1]["attacks"][0]["aimed_at"]

    Path("net.py").write_text(MODULE)
    model = "--model net.py:Net --set epochs=3"
    cli(f"attack {PRBCD} {model}")
    [path] = Path("reports/latest/attacks").iterdir()
    assert victims("same") == ["Net (epochs=3)"]
    Path("net.py").write_text(MODULE.replace("return adj @", "return 2 * adj @"))
    assert victims("edited") == []


def test_trials_that_failed_on_a_passing_error_are_tried_again(cli, tmp_path):
    body = f"assert self.x == 0.1 or not os.path.lexists({str(tmp_path / 'full')!r}); return Fit(np.zeros(150))"
    model = model_file(body, base="Model", fields="x: float = param(0.1, low=0.0, high=1.0)")
    line = f"tune --dataset {TINY} --rate 0 --model {model} --trials 6"
    Path("full").touch()
    cli(line, status=1)
    assert tuned_entries() == []
    Path("full").unlink()
    cli(line)
    cli(f"{line} --out undisturbed")
    assert [entry["trials"] for entry in tuned_entries()] == [6]
    assert [[trial.params for trial in studies(out)[0].trials] for out in ("reports/latest", "undisturbed")] == [
        [trial.params for trial in studies("undisturbed")[0].trials]
    ] * 2


def test_running_again_clears_the_stale_rows_of_a_format_1_folder(cli):
    shutil.copytree(ROOT / "tests/store/format1", "out", ignore=shutil.ignore_patterns("results.csv"))
    printed = cli("run --dataset csbm:nodes=60:features=50:classes=2 --rate 0.1 --model gcn --seeds 2 --out out")
    custom = results("out").query("study == 'custom'")
    assert "Stale" not in printed and len(custom) == 2
    assert set(custom.key).isdisjoint(results(ROOT / "tests/store/format1").key)


def test_the_folder_alone_says_how_to_repeat_a_users_study(cli, monkeypatch, tmp_path):
    Path("main.toml").write_text(f'datasets = ["{TINY}"]\nmodels = ["gcn"]\nattacks = ["dice"]\nrates = [0.1]')
    cli("run --study main.toml --seeds 2 --set epochs=3,dice.seed=4 --out", tmp_path / "out")
    Path("main.toml").unlink()
    captions = re.findall("<figcaption.*", Path("out/index.html").read_text("utf-8"))
    [command] = {unescape(each) for text in captions for each in re.findall("<code>(.*?)</code>", text)}
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli("run", *shlex.split(command)[4:])
    pd.testing.assert_frame_equal(results(), results(tmp_path / "out"))


def test_every_upsert_names_its_conflict_as_sqlite_needs_before_3_35(cli, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*args, **options):
        (db := connect(*args, **options)).set_trace_callback(statements.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    cli(f"run --dataset {TINY} --model gcn --set epochs=1 --rate 0 --seeds 1")
    upserts = [text for text in statements if "ON CONFLICT" in text]
    assert upserts and all("ON CONFLICT (" in text for text in upserts)


@pytest.mark.slow
def test_sqlite_3_26_upgrades_a_store_and_adds_to_it():
    if not (library := os.environ.get("BENCH_OLD_SQLITE")):
        pytest.skip("needs an old SQLite: set BENCH_OLD_SQLITE to its libsqlite3.so")
    shutil.copytree(ROOT / "tests/store/format1", "out", ignore=shutil.ignore_patterns("results.csv"))
    line = f"--dataset {TINY} --model gcn --set epochs=2 --rate 0 --jobs 0 --out out"
    script = f"""
import os, sys
sys.setdlopenflags(os.RTLD_LAZY)  # Python's module names newer functions, which are never called
import sqlite3
from bench.cli.main import main
assert sqlite3.sqlite_version_info < (3, 27)
assert not main("tune --trials 2 {line}".split()) and not main("run --seeds 1 {line}".split())
"""
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"LD_PRELOAD": library}, check=True)
    assert results("out").query("dataset == @TINY").status.tolist() == ["ok"]


@pytest.mark.parametrize("options", ["--model gnc", "--attack dcie", "--study adit", "--dataset croa", "--rate 25"])
def test_a_mistyped_name_is_reported_before_torch_is_imported(options):
    script = "import sys, bench.cli.main as cli; sys.exit(cli.main() + ('torch' in sys.modules))"
    assert subprocess.run([sys.executable, "-c", script, "run", *options.split()], capture_output=True).returncode == 2
