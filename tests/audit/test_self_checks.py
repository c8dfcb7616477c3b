"""Each of the audit's self-checks, on a model built to trip it."""

import re
from pathlib import Path

import pandas as pd
import pytest

from bench.analysis.self_checks import RISES, sanity_warnings
from bench.cli.main import main
from tests.helpers import TINY, model_file

MODELS = '''
import torch


class Net(torch.nn.Linear):
    """A linear GCN of one layer, which trains quickly."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, x, edge_index, edge_weight):
        h, (source, target) = super().forward(x), edge_index
        degrees = torch.ones(len(h)).index_add(0, target, edge_weight)
        return h.index_add(0, target, edge_weight[:, None] * h[source]) / degrees[:, None]


class Detached(Net):
    def forward(self, x, edge_index, edge_weight):
        return super().forward(x, edge_index, edge_weight.detach())


class Rooted(Net):
    """The root's slope at a weight of 0 is infinite."""

    def forward(self, x, edge_index, edge_weight):
        return super().forward(x, edge_index, edge_weight.sqrt())


class Memorising(Net):
    def forward(self, x, edge_index, edge_weight):
        return super().forward(x, *vars(self).setdefault("first_graph", (edge_index, edge_weight.detach())))


class Blind(Net):
    def forward(self, x, edge_index, edge_weight):
        return super().forward(x, edge_index, 0 * edge_weight)


class Misleading(Net):
    """The same values with the opposite gradient, so that an attack on it helps it."""

    def forward(self, x, edge_index, edge_weight):
        return super().forward(x, edge_index, 2 * edge_weight.detach() - edge_weight)


class Unweighted(torch.nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, x, edge_index):
        h = super().forward(x)
        return h.index_add(0, edge_index[0], h[edge_index[1]])
'''
STUDY = """
kind = "audit"
datasets = ["csbm:nodes=150:features=60:classes=3:signal=0.4:homophily=0.85"]
rates = [0, 0.25]
seeds = 2
params = "default"
attacks = [
    "dice",
    { attack = "meta-pgd", set = { iterations = 10, warm_up = 0, samples = 1, epochs = 6, block = 500 } },
    { attack = "prbcd", set = { iterations = 5, warm_up = 0, samples = 1, block = 500, swap_rounds = 0 } },
]
"""


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "tricks.py").write_text(MODELS)
    classes = ("Detached", "Rooted", "Memorising", "Blind", "Misleading", "Unweighted")
    names = ["gcn", *(f"{folder}/tricks.py:{name}" for name in classes)]
    (folder / "tricky.toml").write_text(f"{STUDY}models = {names}")
    assert main(f"run --study {folder}/tricky.toml --set lr=0.05,epochs=15 --jobs 0 --out {folder}/out".split()) == 0
    [path] = Path(folder, "out/tables").glob("*summary*.csv")
    table = pd.read_csv(path)
    return table.set_index(table.Model.str.split().str[0])


@pytest.mark.parametrize(
    "model, check",
    [
        ("Detached", "no gradient"),
        ("Rooted", "no gradient"),
        ("Memorising", "no gradient"),  # a new instance of it does see the attacked edges
        ("Blind", "ignores edges"),
        ("Misleading", "beaten by transfer"),
    ],
)
@pytest.mark.slow
def test_a_self_check_fires_beside_its_model(summary, model, check):
    assert check in summary["Self-checks"][model]


@pytest.mark.parametrize("accuracy, rises", [(0.5, []), (0.61, []), (0.65, [(RISES, 0.25, 0.05)])])
def test_an_aimed_attack_that_does_clearly_less_harm_with_more_flips_is_named(accuracy, rises):
    rows = pd.DataFrame({"rate": [0, 0.05, 0.25], "test_accuracy": [0.8, 0.6, accuracy], "flips": [0, 5, 25]})
    rows = rows.assign(attack="mine", stage="poisoning", changes="edges", split="0", seed=0, params="{}")
    rows = rows.assign(inputs=rows.flips, diagnostics=None)
    found = sanity_warnings(rows, [{"attack": "mine", "stage": "poisoning", "warnings": []}])
    assert [(each.kind, each.rate, each.other_rate) for each in found] == rises


@pytest.mark.slow
def test_an_honest_model_passes(cli):
    """Alone, since an attack as short as this one may lose to another model's by chance."""
    Path("honest.toml").write_text(f"{STUDY}models = ['gcn']")
    cli("run --study honest.toml --set lr=0.05,epochs=15")
    [path] = Path("reports/latest/tables").glob("*summary*.csv")
    assert pd.read_csv(path)["Self-checks"].item() == "passed"


@pytest.mark.slow
def test_a_model_that_was_not_attacked_directly_is_not_ranked(summary):
    bounded = set(summary.index[summary["Worst poisoning note"] == "at most"])
    assert {"Detached", "Rooted", "Unweighted"} <= bounded and "gcn" not in bounded
    assert summary.Attacked["Unweighted"] == "poisoning by transfer only; evasion by a search on its predictions"
    assert summary.Attacked["Detached"] == "poisoning through a surrogate; evasion by a search on its predictions"
    assert summary.Attacked["gcn"] == "directly"
    assert summary["Worst evasion note"]["Memorising"] == "at most"
    assert set(summary.index[-len(bounded) :]) == bounded


def test_any_run_names_a_class_that_ignores_the_edges_without_saying_so(cli):
    guess = "return Fit(task.labels.clip(0))"
    silent = model_file(guess, "Silent", "silent.py", base="Model")
    declared = model_file(guess, "Declared", "declared.py", base="Model", fields="uses_edges = False")
    line = f"run --dataset {TINY} --attack dice --rate 0,0.25 --seeds 1 --set gcn.epochs=5"
    printed = cli(f"{line} --model gcn,{silent},{declared}")
    for text in (printed, Path("reports/latest/index.html").read_text("utf-8")):
        assert text.count("predicts the same class for every node") == 1 and "Silent predicts the same class" in text


@pytest.mark.slow
def test_any_run_says_whom_evasion_cannot_reach_or_flatters(cli):
    frozen = model_file("return super().fit(task)\n", fields="def predict_on(self, fit, task): return fit.scores")
    cheap = "--rate 0.1 --seeds 1 --set epochs=3,encoder_epochs=1,width=8,iterations=1,samples=1,swap_rounds=0"
    line = f"--dataset {TINY} --attack prbcd --model stable,{frozen} {cheap}"
    printed = cli(f"run {line}")
    assert printed.count("gives the same output") == 1 and "Mine (epochs=3) gives the same output" in printed
    assert re.search(r"evasion flatters stable \([^)]*\):", printed)
    assert all("evasion flatters" in path.read_text() for path in Path("reports/latest/tables").glob("custom-*.tex"))

    Path("audit.toml").write_text('kind = "audit"\nmodels = ["gcn"]')
    assert "* keeps a copy" in cli(f"run --study audit.toml {line}")
    [path] = Path("reports/latest/tables").glob("*summary*.csv")
    table = pd.read_csv(path).fillna("")
    assert [label.split()[0] for label in table.Model[table["Worst evasion note"].str.endswith("*")]] == ["stable"]
