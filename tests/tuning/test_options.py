"""Joint searches, one setting everywhere, other spaces, attacked trials, and searches that fail or are repeated."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.data.splits.choosing import find_split
from bench.methods.params import Param
from bench.tuning.optuna_db import finished_trial
from bench.tuning.proposals import propose
from tests.helpers import TINY, model_file, query, results, studies

WHERE = f"--dataset {TINY} --attack dice"
CHEAP_PRBCD = {"epochs": 10, "iterations": 2, "samples": 1, "block": 100, "swap_rounds": 0}


def toy(share="self.x", fields="x: float = param(0.5, low=0.0, high=1.0)"):
    """A model that gets this share of the validation nodes right. `edges` lets it tell attacked graphs apart."""
    body = f"""
        edges, scores = task.adjacency.nnz, task.labels.clip(0)
        wrong = task.val[round(({share}) * len(task.val)) :]
        scores[wrong] = (scores[wrong] + 1) % 3
        return Fit(scores)
    """
    return model_file(body, base="Model", fields=fields)


def entries(out="reports/latest"):
    return json.loads(Path(out, "tuned.json").read_text())["entries"]


@pytest.mark.parametrize("joint, chosen", [("mean", "lopsided"), ("worst", "even")])
@pytest.mark.slow
def test_a_joint_search_chooses_one_setting_by_its_mean_or_its_worst(cli, graph, joint, chosen):
    shares = "dict(clean=(1, 0), attacked=(0, 1), lopsided=(1, 0.4), even=(0.6, 0.6))"
    fields = "x: str = param('clean', choices=('clean', 'attacked', 'lopsided', 'even'))"
    model = toy(f"{shares}[self.x][edges != {graph.adjacency.nnz}]", fields)
    line = f"--dataset {TINY} --attack random --rate 0,0.25 --model {model}"
    assert f"--params tuned:{TINY}@25%" in cli(f"tune {line} --trials 8 --joint {joint}")
    assert [(each["rate"], each["params"]["x"]) for each in entries()] == [(0, chosen), (0.25, chosen)]
    [study] = studies("reports/latest")
    assert study.best_params == {"x": chosen} and {each.params["x"] for each in study.trials} >= {"lopsided", "even"}
    cli(f"run {line} --seeds 1")
    assert set(results().params_source) == {f"tuned here, jointly for the {joint} (8 trials)"}
    page = Path("reports/latest/index.html").read_text()
    assert "one setting served several rates" in page and f"by the {joint} of clean and random at 25%" in page


@pytest.mark.slow
def test_one_tuned_setting_serves_every_graph_rate_and_attack_but_no_other_split(cli):
    model = toy()
    cli(f"tune {WHERE} --rate 0.1 --model {model} --trials 4 --space x=0.7:0.9")
    [entry] = entries()
    run = f"run --model {model} --seeds 1 --params tuned:{TINY}@10%"
    cli(f"{run} --dataset {TINY},{TINY}:seed=1 --attack dice,random --rate 0,0.2")
    assert len(results()) == 8 and set(results().params) == {json.dumps(entry["params"])}
    assert set(results().params_source) == {f"tuned here, as for {TINY} at 10%, split 0 (4 trials)"}
    assert "Mine,x,0.7 to 0.9" in Path("reports/latest/tables/search-spaces.csv").read_text()
    assert (
        f",4,{100 * entry['default_val_accuracy']:.1f}"
        in Path("reports/latest/tables/tuned-values-Mine.csv").read_text()
    )
    assert "may be test nodes of split 1" in cli(f"{run} {WHERE} --split 1", status=2)
    assert f"choose from {TINY}@10%" in cli(f"{run.replace('10%', '20%')} {WHERE}", status=2)
    cli(f"tune --dataset {TINY} --attack random --rate 0.1 --model {model} --trials 1")
    assert f"as in tuned:{TINY}@10%:dice" in cli(f"{run} {WHERE}", status=2)
    cli(f"{run}:random {WHERE} --rate 0")
    assert '{"x": 0.5}' in set(results().params)


def test_a_given_space_is_listed_and_never_left(cli):
    options = f"--model {toy('1 - self.x', 'x: float = param(0.1, low=0.0, high=1.0); k: int = 3; y: int = 0')}"
    options += " --space x=0.5:0.8:log,k=5,7 --set y=2"
    assert all(text in cli(f"list {options}") for text in ("0.5 to 0.8, log", "5, 7", "set to 2"))
    cli(f"tune {WHERE} --rate 0 --trials 6 {options}")
    [study] = studies("reports/latest")
    assert all(0.5 <= trial.params["x"] <= 0.8 and trial.params["k"] in (5, 7) for trial in study.trials)
    assert entries()[0]["params"] == {"x": 0.5, "k": 5, "y": 2}
    assert "nothing here searches" in cli(f"run {WHERE} {options}", status=2)


def test_optuna_shows_defaults_that_lie_outside_the_space(cli):
    fields = "x: float = param(0.0, low=0.5, high=1.0, log=True); k: int = param(1, choices=(2, 3), sweep=(8, 9))"
    cli(f"tune {WHERE} --rate 0 --trials 3 --model {toy('1 - self.x', fields)}")
    [study] = studies("reports/latest")
    assert study.best_params == entries()[0]["params"] == {"x": 0, "k": 1}
    assert {trial.params["k"] for trial in study.trials[1:]} <= {2, 3}


@pytest.mark.slow
def test_a_shorter_search_keeps_the_longer_ones_result_and_optuna_follows_the_choice(cli):
    tune = f"tune {WHERE} --rate 0 --model {toy()} --trials"
    cli(f"{tune} 1")
    cli("report --merge reports/latest --out merged")
    cli(f"{tune} 6")
    longer = entries()
    assert "already has 6 trials" in cli(f"{tune} 2") and entries() == longer
    cli("report --merge reports/latest --out merged")
    assert studies("merged")[0].best_params == studies("reports/latest")[0].best_params == longer[0]["params"]
    Path("reports/latest/optuna.db").unlink()
    assert "stay those of the longer search" in cli(f"{tune} 2") and entries() == longer
    assert "replace those of a different search of 6 trials" in cli(f"{tune} 2 --space x=0:0.1")


@pytest.mark.slow
def test_failed_trials_are_recorded_and_their_region_is_left(cli):
    model = toy("np.random.default_rng(int(self.x * 1e4)).random() if self.x <= 0.5 else np.nan")
    cli(f"tune {WHERE} --rate 0 --model {model}", status=1)
    [study] = studies("reports/latest")
    failed = [trial for trial in study.trials if trial.state.name == "FAIL"]
    assert len(study.trials) == 30 and 0 < len(failed) <= 10 and all(trial.params["x"] > 0.5 for trial in failed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fails, most", [(lambda x: x < 0.5, 10), (lambda x: 0.25 < x < 0.75, 12)], ids=["end", "middle"]
)
def test_a_failing_half_gets_few_trials_among_other_parameters_too(fails, most):
    space, rng = dict.fromkeys("xy", Param(0.9, 0.0, 1.0)), np.random.default_rng(0)
    history = [finished_trial({"x": 0.9, "y": 0.9}, {}, 0.5)]
    for number in range(1, 30):
        setting = propose(space, history[: number - number % 4], number)
        history.append(finished_trial(setting, {}, None if fails(setting["x"]) else rng.random()))
    assert sum(trial.value is None for trial in history) <= most


SPY = """
from dataclasses import dataclass
import json, pathlib, bench, numpy as np

@dataclass(frozen=True)
class Spy(bench.Attack):
    stage, needs_target, knows_test_labels = "evasion", True, True

    def perturb(self, task):
        known = np.flatnonzero(task.labels >= 0).tolist()
        with open(pathlib.Path(__file__).with_name("seen.jsonl"), "a") as file:
            print(json.dumps([task.target.lr, task.target_seed, task.budget, task.test.tolist(), known]), file=file)
        return [(task.train[0], node) for node in task.test[: task.budget]]
"""


@pytest.mark.slow
def test_each_trials_own_model_is_attacked_at_the_validation_nodes_and_later_runs_attack_the_tuned_one(cli, graph):
    def seen():
        return [json.loads(line) for line in Path("seen.jsonl").read_text().splitlines()]

    Path("spy.py").write_text(SPY)
    line, split = f"--dataset {TINY} --model gcn --set epochs=3 --attack spy.py:Spy --rate 0.1", find_split(graph, 0)
    cli(f"tune {line} --trials 2 --space lr=0.1:0.2")
    rates = [trial.params["lr"] for trial in studies("reports/latest")[0].trials]
    assert {(lr, seed) for lr, seed, *_ in seen()} == {(lr, seed) for lr in rates for seed in range(1000, 1004)}
    budget = round(int(0.1 * graph.n_edges) * len(split.val) / len(split.test))
    assert all(rest == [budget, split.val.tolist(), sorted([*split.train, *split.val])] for _, _, *rest in seen())
    cli(f"run {line} --seeds 1")
    assert seen()[-1][0] == entries()[0]["params"]["lr"] == json.loads(results().params[0])["lr"]
    # Without values for this attack, evasion goes through the model that was tuned on the clean graph.
    cli(f"tune {line} --rate 0 --trials 1 --space lr=0.3:0.4".replace(" --rate 0.1", ""))
    cli(f"run {line} --seeds 1".replace("--rate 0.1", "--rate 0.2"))
    assert seen()[-1][0] == 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"attacks": "random", "rates": [0, 0.1], "joint": "mean", "space": {"lr": (0.01, 0.3, "log")}},
        {"attacks": ["random", "prbcd"], "rates": 0.1, "joint": "worst", "set": CHEAP_PRBCD},
        {
            "attacks": "meta-pgd",
            "rates": 0.1,
            "set": {"epochs": 5, "meta-pgd.epochs": 2, "iterations": 1, "samples": 1},
        },
    ],
    ids=["mean", "worst with prbcd", "meta-pgd"],
)
def test_permuting_the_test_labels_changes_nothing_in_any_mode(graph, options):
    split, labels = find_split(graph, 0), graph.labels.copy()
    labels[split.test] = np.random.default_rng(0).permutation(labels[split.test])
    found = []
    for out, each in (("a", graph), ("b", dataclasses.replace(graph, labels=labels))):
        common = {"datasets": each, "splits": split, "models": "gcn", "set": {"epochs": 10}, "jobs": 0, "out": out}
        table = bench.tune(trials=2, **common | options)
        assert table.params.tolist() == [entry["params"] for entry in entries(out)] != []
        found.append((entries(out), query(f"{out}/optuna.db", "SELECT value FROM trial_values")))
    assert found[0] == found[1]


@pytest.mark.slow
def test_values_tuned_under_an_attack_belong_to_its_threat_model():
    common = {"datasets": TINY, "models": "gcn", "attacks": "prbcd", "rates": 0.1, "set": CHEAP_PRBCD, "jobs": 0}
    assert bench.tune(trials=1, local_budget=0.5, **common).attack.tolist() == ["prbcd [local budget 0.5]"]
    assert bench.run(seeds=1, local_budget=0.5, **common).params_source.tolist() == ["tuned here (1 trials)"]
    both = bench.run(seeds=1, **common)
    assert both[~both.attack.str.contains("local budget")].params_source.tolist() == ["default"]


def test_the_python_functions_refuse_what_they_do_not_take():
    with pytest.raises(bench.InputError, match="Did you mean 'datasets'"):
        bench.tune(dataset=TINY)
    with pytest.raises(bench.InputError, match="mean, worst"):
        bench.tune(datasets=TINY, joint="median")
    with pytest.raises(bench.InputError, match="takes a list"):
        bench.sensitivity("tau", values=0.5)
