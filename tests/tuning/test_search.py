import dataclasses
import json
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import numpy as np
import pytest

from bench import workflow
from bench.data.splits.choosing import find_split
from bench.study.overrides import Overrides, apply_overrides, custom_study
from bench.study.session import Setup
from tests.helpers import TINY, model_file, results, studies

TUNE = f"tune --dataset {TINY} --model gcn --set epochs=8 --rate 0"


def trials(out):
    [study] = studies(out)
    return [(trial.state.name, trial.params, trial.value) for trial in study.trials]


@pytest.mark.slow
def test_a_search_is_the_same_however_it_is_split_up_or_spread(cli):
    cli(f"{TUNE} --trials 24 --out whole")
    for count, jobs in ((12, 0), (14, 0), (24, 2)):
        cli(f"{TUNE} --trials {count} --jobs {jobs} --out parts")
    assert trials("parts") == trials("whole")
    assert [state for state, _, _ in trials("whole")] == ["COMPLETE"] * 24
    assert len({str(params) for _, params, _ in trials("whole")}) == 24
    assert trials("whole")[0][1] == {"hidden": 16, "dropout": 0.5, "lr": 0.01, "weight_decay": 5e-4}
    assert Path("parts/tuned.json").read_bytes() == Path("whole/tuned.json").read_bytes()


@pytest.mark.slow
def test_pruning_spares_fits_keeps_the_best_setting_and_ignores_workers_and_interruptions(cli):
    model = model_file(
        "return Fit(np.where(np.arange(150) < 150 * self.x, task.labels, task.labels + 1) % 3)",
        base="Model",
        fields="x: float = param(0.1, low=0.0, high=1.0)",
    )
    line = f"tune --dataset {TINY} --model {model} --attack dice --rate 0,0.1,0.2 --joint mean"
    cli(f"{line} --trials 16 --out whole")
    for count, jobs in ((6, 0), (10, 0), (16, 2)):
        cli(f"{line} --trials {count} --jobs {jobs} --out parts")
    assert trials("parts") == trials("whole")
    [study] = studies("whole")
    pruned = [trial for trial in study.trials if trial.state.name == "PRUNED"]
    assert len(pruned) >= 3 and all(len(trial.intermediate_values) < 3 for trial in pruned)
    assert max(trial.intermediate_values[1] for trial in pruned) < study.best_value


@pytest.mark.slow
def test_permuting_the_test_labels_changes_no_parameter(graph):
    split, labels = find_split(graph, 0), graph.labels.copy()
    labels[split.test] = np.random.default_rng(0).permutation(labels[split.test])
    for out, each in (("a", graph), ("b", dataclasses.replace(graph, labels=labels))):
        choices = Overrides([each], ["gcn"], splits=[split], rates=[0.02], set={"epochs": 8})
        workflow.tune_models(apply_overrides([custom_study(choices)], choices)[0], 10, Setup(Path(out), jobs=0))
    assert Path("a/tuned.json").read_bytes() == Path("b/tuned.json").read_bytes()


def test_a_lucky_trial_is_not_chosen_and_final_seeds_are_not_used(cli):
    model = model_file(
        """
        assert task.seed >= 1000
        lucky = self.x > 0.5 and task.seed == 1000
        right = np.arange(150) < (150 if lucky else 0 if self.x > 0.5 else 100)
        return Fit(np.where(right, task.labels, task.labels + 1) % 3)
        """,
        base="Model",
        fields="x: float = param(0.1, low=0.0, high=1.0)",
    )
    cli(f"tune --dataset {TINY} --rate 0 --trials 8 --model {model} --out o")
    [study] = studies("o")
    assert max(study.trials, key=lambda trial: trial.value).params["x"] > 0.5
    assert json.loads(Path("o/tuned.json").read_text())["entries"][0]["params"] == {"x": 0.1} == study.best_params
    assert all(trial.duration.total_seconds() > 0 for trial in study.trials)


@pytest.mark.slow
def test_tuned_values_belong_to_their_split_and_attack(cli):
    run = f"run --dataset {TINY} --model gcn --seeds 1 --rate 0.1"
    assert "defaults stand in for tuned values" in cli(f"{run} --attack dice")
    assert not Path("reports/latest/optuna.db").exists()
    cli(f"tune --dataset {TINY} --model gcn --set epochs=8 --rate 0.1 --attack dice --trials 3")
    cli(f"{run} --attack dice,random --split 0,1")
    cli(f"{run} --attack dice --params default")
    tuned = results()[results().params_source != "default"]
    assert len(results()) == 5 and tuned[["attack", "split", "series"]].values.tolist() == [["dice", "0", "gcn"]]
    [entry] = json.loads(Path("reports/latest/tuned.json").read_text())["entries"]
    assert json.loads(tuned.params.iloc[0]) == entry["params"] | {"adversarial_rate": 0}
    assert "tuned here (3 trials)" in Path("reports/latest/tables/parameters.csv").read_text()


def test_optuna_dashboard_serves_the_studies(cli):
    dashboard = pytest.importorskip("optuna_dashboard")
    cli(f"{TUNE} --trials 3 --out a?b%20c")
    Path("a?b%20c").rename("o")
    request = {"PATH_INFO": "/api/studies/1"}
    setup_testing_defaults(request)
    body = b"".join(dashboard.wsgi("sqlite:///o/optuna.db")(request, lambda *_: None))
    assert len(json.loads(body)["trials"]) == 3
