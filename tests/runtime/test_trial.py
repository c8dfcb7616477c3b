"""What would make a user's figures false is found before the work, and reaches the terminal, the page and the CSV."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench.core.terms import IGNORES_SEED, TRAINS_ON_VALIDATION
from bench.models.registry import find_model
from bench.runtime.trial import trial_jobs, trial_remarks
from bench.store.database import Store
from bench.store.results import current_results
from tests.helpers import TINY, model_file, results

RUN = f"run --dataset {TINY} --rate 0 --seeds 3 --set epochs=40"


@dataclasses.dataclass(frozen=True)
class BestOfManyGuesses(bench.Model):
    """It only chooses on the validation nodes, which is allowed, but does so among very many candidates."""

    def fit(self, task):
        guesses = np.random.randint(task.n_classes, size=(2000, task.n_nodes // 4)).repeat(4, axis=1)
        return bench.Fit(guesses[(guesses == task.labels)[:, task.val].sum(axis=1).argmax()])


@dataclasses.dataclass(frozen=True)
class OnAllLabels(bench.GCN):
    def fit(self, task):
        return super().fit(dataclasses.replace(task, train=np.flatnonzero(task.labels >= 0)))


@pytest.mark.parametrize("classes, has_features", [(2, True), (7, True), (2, False)])
@pytest.mark.parametrize(
    "model, kinds",
    [(bench.GCN(epochs=40), []), (BestOfManyGuesses(), []), (OnAllLabels(epochs=40), [TRAINS_ON_VALIDATION])],
)
def test_only_training_on_the_validation_labels_is_named(model, kinds, classes, has_features, graph):
    like = dataclasses.replace(graph, class_names=("a",) * classes, features=graph.features if has_features else None)
    jobs = trial_jobs(dataclasses.replace(find_model("gcn"), instance=model), like, "cpu")
    fits = [function(*arguments) for function, *arguments in (job.call() for job in jobs)]
    assert [fit.status for fit in fits] == ["ok", "ok"]
    assert list(trial_remarks(jobs[0], *fits)) == kinds


def scored():
    store = Store(Path("reports/latest/results.db"), as_copy=True)
    rows = current_results(store).studies[0].scored
    store.close()
    return rows


@pytest.mark.parametrize("first", ["pass", "assert task.n_nodes == 150"], ids=["in the trial", "only on its own graph"])
def test_identical_runs_count_as_one(first, cli):
    model = model_file(f"{first}\nimport dataclasses\nreturn super().fit(dataclasses.replace(task, seed=12345))")
    printed = cli(f"{RUN} --model gcn,{model}")
    assert results().remarks.fillna("").tolist() == ["", IGNORES_SEED] * 3
    assert scored().query("not is_repeat").groupby("variant").size().tolist() == [1, 3]
    assert pd.read_csv("reports/latest/tables/custom-pairs.csv").low.notna().all()
    assert "± 0.0" not in printed


def test_a_model_that_trains_on_the_validation_labels_is_named_everywhere(cli):
    model = model_file(
        "import dataclasses\nreturn super().fit(dataclasses.replace(task, train=np.flatnonzero(task.labels >= 0)))"
    )
    printed = cli(f"{RUN} --model gcn,{model}")
    assert results().remarks.fillna("").tolist() == ["", TRAINS_ON_VALIDATION] * 3
    for text in (printed, Path("reports/latest/index.html").read_text()):
        assert "trains on the validation labels" in text
