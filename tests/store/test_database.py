import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from bench.runtime import jobs
from bench.store.folder import open_folder
from bench.store.schema import FORMAT
from tests.helpers import TINY, model_file, query, results

RUN = f"run --dataset {TINY} --attack dice --rate 0,0.1 --seeds 2"
GCN = f"{RUN} --model gcn --set epochs=5"


@pytest.mark.slow
def test_a_finished_job_is_never_redone(cli):
    assert "4 fits and 1 attacks to do" in cli(f"{GCN} --dry-run") and not Path("reports").exists()
    assert "Trained 4 fits" in cli(GCN)
    first = Path("reports/latest/results.csv").read_bytes()
    assert "0 fits to do, 4 fits already done" in cli(f"{GCN} --dry-run")
    assert "Trained 0 fits" in cli(GCN)
    assert Path("reports/latest/results.csv").read_bytes() == first
    assert "Trained 2 fits" in cli(f"{GCN} --seeds 3")


def test_jobs_run_seed_by_seed(cli):
    model = model_file("""
        assert task.n_nodes == 150  # and so not in its trial
        open(Path(__file__).with_name("order"), "a").write(str(task.seed))
        return Fit(np.zeros(150))
    """)
    cli(RUN, "--model", model)
    assert Path("order").read_text() == "0011"


def test_the_seed_touches_neither_split_nor_attack(cli):
    cli(
        RUN,
        "--rate",
        "0.2",
        "--model",
        model_file(
            "assert task.n_nodes == 150\nlog = open(Path(__file__).with_name('seen'), 'a')\n"
            "print(task.train.tolist(), task.edges.tolist(), file=log, flush=True)\nreturn Fit(np.zeros(150))"
        ),
    )
    seen = Path("seen").read_text().splitlines()
    assert len(seen) == 6 and seen[:3] == seen[3:]


@pytest.mark.slow
def test_commands_add_to_one_report(cli):
    cli(GCN)
    cli(f"{RUN} --model mlp --set epochs=5")
    cli(f"{RUN} --model gcn --set epochs=6")
    assert results().series.value_counts().to_dict() == {"gcn (epochs=5)": 4, "mlp (epochs=5)": 4, "gcn (epochs=6)": 4}


@pytest.mark.slow
def test_editing_a_model_invalidates_its_results_alone_and_keeps_the_old(cli):
    both = f"{RUN} --set gcn.epochs=5 --model gcn,"
    cli(both + model_file("return Fit(np.zeros(150))"))
    assert "Trained 2 fits" in cli(both + model_file("return Fit(np.ones(150))"), "--seeds", 1)
    assert results().model.value_counts().to_dict() == {"gcn": 4, "Mine": 2}
    assert "Trained 1 fits" in cli(both + model_file("return Fit(np.zeros(150))"))  # the checking fit


@pytest.mark.slow
def test_results_of_other_code_or_data_never_share_a_table(cli, monkeypatch):
    for seed, model in enumerate(["gcn", "mlp"]):
        Path("g").mkdir(exist_ok=True)
        Path("g/nodes.csv").write_text("id,label,x\n" + "".join(f"{i},{i % 2},{i % 7 + seed}\n" for i in range(30)))
        Path("g/edges.csv").write_text("".join(f"{i + 1},{i}\n" for i in range(29)))
        cli(f"run --dataset g --model {model} --rate 0 --seeds 1 --set epochs=2")
    both = [["g (run 1)", "gcn"], ["g", "mlp"]]
    assert results()[["dataset", "model"]].values.tolist() == both
    monkeypatch.setattr(jobs, "FIT_HARNESS_VERSION", jobs.FIT_HARNESS_VERSION + 1)
    assert "Trained 1 fits" in cli("run --dataset g --model mlp --rate 0 --seeds 1 --set epochs=2")
    assert results()[["dataset", "model"]].values.tolist() == both
    assert query("reports/latest/results.db", "SELECT count(*) FROM fits") == [(3,)]


@pytest.mark.parametrize(
    "body, message",
    [
        ("return 1 / 0", 'mine.py", line 11'),
        ("return Fit(np.zeros((3, 3)))", "has shape (3, 3)"),
        ("return Fit(np.full((150, 3), np.nan))", "NaN"),
        ("return Fit(np.full(150, 3))", "classes from 0 to 2"),
        ("return np.zeros(150)", "must return bench.Fit"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
@pytest.mark.slow
def test_a_failed_job_neither_stops_the_rest_nor_counts_as_done(cli, body, message):
    line = f"{RUN} --seeds 1 --set gcn.epochs=5 --model {model_file(body)},gcn"
    assert message in cli(line, status=1)
    assert results().groupby("model").status.agg(set).to_dict() == {"Mine": {"failed"}, "gcn": {"ok"}}
    assert "Traceback" in Path("reports/latest/index.html").read_text()
    assert "Trained 2 fits" in cli(line, status=1)


def test_a_failed_attack_fails_only_the_fits_that_needed_it(cli):
    model = model_file("return Fit(np.zeros(150))", fields="def defended(self, task): raise KeyError('no graph')")
    assert "no graph" in cli(f"run --dataset {TINY} --attack adaptive --rate 0,0.1 --seeds 1 --model {model}", status=1)
    assert results()[["rate", "status"]].values.tolist() == [[0, "ok"], [0.1, "failed"]]


def test_a_second_command_on_one_folder_is_told_why_not(cli):
    with open_folder(Path("reports/latest")):
        assert "Another command is using reports/latest" in cli(GCN, status=2)


def test_someone_elses_results_are_not_overwritten(cli):
    Path("results.csv").write_text("my,own")
    cli(f"{GCN} --out .")
    assert Path("results_generated.csv").read_text().startswith("study,")
    assert Path("results.csv").read_text() == "my,own"


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    "name, damage, message",
    [
        ("results.db", truncate, "is damaged"),
        ("results.db", lambda path: path.write_text("notes" * 99), "is damaged"),
        ("results.db", lambda path: query(path, f"PRAGMA user_version = {FORMAT + 1}"), "Upgrade"),
        ("results.db", lambda path: query(path, "PRAGMA application_id = 7"), "another program"),
        ("results.db", lambda path: query(path, "ALTER TABLE fits RENAME nodes TO nodez"), "is damaged"),
        ("optuna.db", truncate, "is damaged"),
        ("tuned.json", truncate, "is truncated"),
        ("tuned.json", lambda path: path.write_text(json.dumps({"format": 3})), "newer"),
    ],
)
def test_a_damaged_or_newer_store_is_refused_and_untouched(cli, name, damage, message):
    tune = f"tune --dataset {TINY} --rate 0 --model gcn --set epochs=1 --trials 1 --out o"
    cli(tune)
    damage(path := Path("o", name))
    before = path.read_bytes()
    assert message in cli(tune, status=2)
    assert path.read_bytes() == before


@pytest.mark.slow
def test_export_writes_predictions_and_learned_graphs(cli, graph):
    line = f"run --dataset {TINY} --rate 0 --seeds 1 --model gcn,rgsla"
    cli(line)
    assert "Trained 2 fits" in cli(f"{line} --export")  # probabilities and learned graphs were not kept
    assert "Trained 0 fits" in cli(f"{line} --export")
    [path] = Path("reports/latest/predictions/custom").glob("*_gcn_seed0.csv")
    test = pd.read_csv(path).query("split == 'test'")
    assert (test.label == test.prediction).mean() == pytest.approx(results().test_accuracy[0])
    [path] = Path("reports/latest/graphs/custom").iterdir()
    assert sp.load_npz(path).nnz > graph.adjacency.nnz and np.load(path)["feature_weights"].shape == (60,)


def test_a_model_may_use_the_python_interface_itself(cli):
    model = model_file("return fit(GCN(epochs=2), load_graph(task.adjacency, labels=task.labels, keep_all_nodes=True))")
    cli(f"run --dataset {TINY} --rate 0 --seeds 1 --model {model}")
    assert results().status.tolist() == ["ok"]
