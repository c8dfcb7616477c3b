"""`run --study tuning`."""

import dataclasses
import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.cli.main import main
from bench.data.splits.choosing import find_split
from bench.study.definition import find_study
from bench.study.variants import resolve_variants
from tests.helpers import TINY, model_file, results

pytestmark = pytest.mark.slow
GRAPH = "csbm:nodes=600:features=60:classes=3"
MODULE = """
import torch
from pathlib import Path

class Plain(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, adj):
        if x.shape[0] == 150 and Path("stop").exists():  # a fit, and not the trial call before any work
            Path("stop").write_text(Path("stop").read_text() + ".")
            if len(Path("stop").read_text()) > 60:
                raise KeyboardInterrupt
        return adj @ self.linear(x)
"""


def study_file(settings):
    Path("t.toml").write_text(f'kind = "tuning"\nseeds = 1\nmodels = [{{ model = "gcn", random = {settings} }}]')
    return "t.toml"


def findings(out):
    opening = Path(out, "index.html").read_text("utf-8").partition('<section id="findings">')[2].partition("</ul>")[0]
    texts = re.findall("<li>(.*?) <a ", opening, re.DOTALL)
    return [html.unescape(re.sub("</?code>", "", text)) for text in texts]


def test_the_importance_study_asks_for_no_fit_that_the_tuning_study_lacks():
    importance, tuning = (find_study(name) for name in ("importance", "tuning"))
    assert set(importance.rates) <= set(tuning.rates)
    for ours, theirs in zip(resolve_variants(importance), resolve_variants(tuning), strict=False):
        assert (ours.model, ours.points, ours.seeds, ours.uses_tuned) == (
            theirs.model,
            theirs.points,
            theirs.seeds,
            False,
        )


def test_the_advice_finds_what_matters_needs_no_test_label_and_can_be_typed(capsys):
    graph = bench.load_graph(GRAPH)
    split, labels = find_split(graph, 0), graph.labels.copy()
    labels[split.test] = np.random.default_rng(0).permutation(labels[split.test])
    body = f"""
        best = 0.6 if task.adjacency.nnz == {graph.adjacency.nnz} else 0.8
        scores, share = task.labels.clip(0), 1 - abs(self.x - best)
        is_wrong = np.random.default_rng(0).permutation(len(task.val)) >= share * len(task.val)
        scores[task.val[is_wrong]] += 1
        return Fit(scores % 3)
    """
    fields = "idle: int = param(1, choices=(1, 2)); x: float = param(0.2, low=0.0, high=1.0)"
    model = model_file(body, base="Model", fields=fields)
    for out, each in (("a", graph), ("b", dataclasses.replace(graph, labels=labels))):
        where = {"datasets": each, "splits": split, "attacks": "random", "rates": [0, 0.2], "out": out}
        bench.run(study_file(24), models=model, jobs=0, **where)
    recipe, parameters, *_ = findings("a")
    assert [recipe, parameters] == findings("b")[:2]
    for name in ("t-Mine-ranges", "t-front"):
        first, second = (pd.read_csv(f"{out}/tables/{name}.csv").filter(regex="^(?!Test)") for out in "ab")
        assert first.equals(second) and len(first) > 1
    assert "It pays to tune x:" in parameters and "idle made no difference" in parameters
    assert float(re.findall(r"at 0.2 costs ([\d.]+) points", parameters)[0]) == pytest.approx(60, abs=5)
    assert list(map(float, re.findall(r"x=([\d.]+):([\d.]+)", recipe)[0])) == pytest.approx([0.6, 0.8], abs=0.11)
    command = recipe.partition("python -m bench ")[2].replace("YOUR_GRAPH", TINY).replace("YOUR_FILE", "mine")
    assert main([*shlex.split(command), "--attack", "dice", "--jobs", "0"]) == 0


def test_a_parameter_that_matters_is_in_the_advice_even_if_its_range_cannot_be_narrowed():
    body = f"""
        best = 0.0 if task.adjacency.nnz == {bench.load_graph(GRAPH).adjacency.nnz} else 1.0
        scores, share = task.labels.clip(0), 1 - abs(self.x - best)
        scores[task.val[np.arange(len(task.val)) >= share * len(task.val)]] += 1
        return Fit(scores % 3)
    """
    model = model_file(body, base="Model", fields="x: float = param(0.5, low=0.0, high=1.0)")
    where = {"datasets": GRAPH, "attacks": "random", "rates": [0, 0.2], "jobs": 0, "out": "a"}
    bench.run(study_file(24), models=model, **where)
    assert "Search the whole range of x." in findings("a")[0]
    bench.run(models="mlp", seeds=1, **where)
    summary = "In Mine, x matters most: .* Search the whole range of x. This advice comes from random settings"
    assert re.search(summary, Path("a/index.html").read_text("utf-8"))


def test_it_says_where_tuning_only_picks_noise_and_what_failed(cli):
    body = """
        assert self.x < 0.9
        return Fit(np.random.default_rng([task.seed, int(self.x * 1e4)]).integers(3, size=task.n_nodes))
    """
    model = model_file(body, base="Model", fields="x: float = param(0.2, low=0.0, high=1.0)")
    constant = model_file("return Fit(np.zeros(task.n_nodes))", "Constant", "constant.py", "Model")
    output = cli(f"run --study {study_file(32)} --dataset {GRAPH} --rate 0 --model {model},{constant}", status=1)
    assert "tuning Mine only picks noise" in output and "pays to tune" not in output
    assert "of the 32 settings of Mine failed" in output and "nothing to tune in Constant" in output


def test_a_plain_module_gets_the_whole_study_and_an_interrupted_one_resumes(cli):
    Path("plain.py").write_text(MODULE)
    line = f"run --study tuning --quick --dataset {TINY} --attack dice --model plain.py:Plain --set epochs=5"
    line += " --space lr=0.001:1:log --rate 0,25%"
    cli(f"{line} --out calm")
    Path("stop").touch()
    cli(f"{line} --out resumed", status=130)
    assert 0 < len(results("resumed")) < len(results("calm"))
    Path("stop").unlink()
    cli(f"{line} --out resumed")
    assert "hyperparameters that the study does not vary" in Path("calm/index.html").read_text()
    assert results("resumed").equals(results("calm")) and findings("resumed") == findings("calm")
    drawn = {path.stem.removeprefix("tuning-").rpartition("-")[2] for path in Path("calm/figures").glob("*.csv")}
    assert drawn >= {"trials", "seconds", "transfer", "off"} and "Plain" in findings("calm")[0]


def test_the_map_of_transfer_keeps_the_order_of_the_graphs_when_a_model_has_only_the_first():
    Path("t.toml").write_text(f"""
        kind = "tuning"
        datasets = ["{TINY}", "{GRAPH}"]
        models = [
            {{ model = "gcn", label = "both", random = 3, set = {{ epochs = 2 }} }},
            {{ model = "mlp", random = 3, set = {{ epochs = 2 }}, first_dataset_only = true }},
        ]
    """)
    table = bench.run("t.toml", attacks="dice", rates=[0], seeds=1, jobs=0, out="a")
    columns = pd.read_csv("a/figures/t-both-transfer.csv").column.unique()
    assert list(columns) == [f"clean {name}" for name in table.dataset.unique()]
