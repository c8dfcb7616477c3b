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
from tests.helpers import TINY, model_file, results

pytestmark = pytest.mark.slow
GRAPH = "csbm:nodes=600:features=60:classes=3"
FIELDS = "idle: int = param(1, choices=(1, 2)); x: float = param(0.0, low=0.0, high=0.9)"


def planted(accuracy):
    """A model that knows each label with this probability."""
    labels = bench.load_graph(GRAPH).labels.tolist()
    body = f"""
        rng = np.random.default_rng([task.seed, self.idle, int(self.x * 1e4)])
        labels = np.array(list("{"".join(map(str, labels))}"), int)
        return Fit((labels + (rng.random(task.n_nodes) > {accuracy})) % 3)
    """
    return model_file(body, base="Model", fields=FIELDS)


def study(model, out="o", **options):
    Path("t.toml").write_text(
        'kind = "tuning"\nseeds = 5\nshipped_splits = 5\nmodels = [{ model = "gcn", random = 3 }]'
    )
    rows = bench.run("t.toml", **{"datasets": GRAPH, "rates": 0} | options, models=model, jobs=0, out=out)
    return rows, pd.read_csv(f"{out}/tables/t-Mine.csv", index_col=0)


def commands(out):
    page = Path(out, "index.html").read_text("utf-8")
    return [shlex.split(html.unescape(each)) for each in re.findall("<code>python -m bench (tune .*?)</code>", page)]


def test_the_advice_finds_a_planted_effect_and_can_be_typed():
    rows, table = study(planted("0.9 - abs(self.x - 0.3) / 2"), splits=[0, 1, 2, 3, 4])
    assert table.index.tolist() == ["x", "idle"]
    assert table["Safe range"].tolist() == ["0 to 0.6", "1 to 2"]
    assert table["A bad value costs"]["x"] == pytest.approx(15, abs=3)
    assert table["Tuning it gains"]["x"] == pytest.approx(15, abs=4)
    assert rows.groupby("split").seed.unique().map(list).tolist() == [[0], [1], [2], [3], [4]]
    assert rows[rows.series == "Mine"].point.nunique() == 5 * 3
    [command] = commands("o")
    typed = [word.replace("YOUR_GRAPH", GRAPH).replace("YOUR_FILE", "mine") for word in command]
    assert main([*typed, "--jobs", "0"]) == 0


def test_the_command_needs_no_test_label():
    graph = bench.load_graph(GRAPH)
    split, labels = find_split(graph, 0), graph.labels.copy()
    labels[split.test] = np.random.default_rng(0).permutation(labels[split.test])
    for out, each in (("a", graph), ("b", dataclasses.replace(graph, labels=labels))):
        study(planted("0.9 - self.x / 2"), out, datasets=each, splits=split)
    assert len(commands("a")) == 1
    assert commands("a") == commands("b")


def test_on_pure_noise_nothing_matters_and_a_value_that_fails_is_not_safe():
    _, table = study(planted("0.8 if self.x < 0.8 else 1 / 0"))
    assert "0.9" not in table["Safe range"]["x"]
    assert "nothing matters in Mine" in Path("o/index.html").read_text("utf-8")


def test_a_quick_run_gives_no_advice():
    _, table = study(planted("0.9 - self.x"), quick=True)
    assert "Safe range" not in table
    assert not commands("o")


def test_the_importance_study_and_its_keys_are_the_tuning_studys(cli):
    Path("s.toml").write_text('kind = "importance"\nmodels = [{ model = "gcn", vary = ["lr"], design = 4 }]')
    where = f"--dataset {TINY} --rate 0 --seeds 1 --set epochs=1 --jobs 0"
    cli(f"run --study s.toml {where}")
    assert results().groupby("series", sort=False).size().tolist() == [4, 1, 4]
    assert cli(f"run --study importance --model gcn --dry-run {where}") == cli(
        f"run --study tuning --model gcn --dry-run {where}"
    )
