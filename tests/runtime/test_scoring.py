"""Macro-F1, ROC-AUC, probabilities and cost."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from bench.runtime.scoring import macro_f1, roc_auc
from tests.helpers import ROOT, TINY, model_file, results


@given(st.integers(0, 1000), st.integers(2, 5))
def test_the_metrics_are_scikit_learns_with_ties_and_absent_classes(seed, classes):
    rng = np.random.default_rng(seed)
    labels, weights = np.arange(30) % classes, rng.integers(1, 4, (30, classes))
    probabilities, predictions = weights / weights.sum(axis=1, keepdims=True), rng.integers(1, classes + 2, 30)
    assert macro_f1(labels, predictions) == pytest.approx(f1_score(labels, predictions, average="macro"))
    expected = roc_auc_score(labels, probabilities[:, 1] if classes == 2 else probabilities, multi_class="ovr")
    assert roc_auc(labels, probabilities) == pytest.approx(expected)


@pytest.mark.parametrize("attack", ["dice", "prbcd"])
@pytest.mark.slow
def test_the_metrics_are_scikit_learns_on_the_exported_predictions(cli, attack):
    line = f"run --dataset {TINY} --model gcn --attack {attack} --rate 0.1 --seeds 1"
    cli(line)
    cli(line, "--export")  # the stored fit has no probabilities yet
    [path] = Path("reports/latest/predictions/custom").iterdir()
    test, row = pd.read_csv(path).query("split == 'test'"), results().iloc[0]
    assert row.macro_f1 == pytest.approx(f1_score(test.label, test.prediction, average="macro"), abs=1e-12)
    assert row.roc_auc == pytest.approx(roc_auc_score(test.label, test.filter(like="p_"), multi_class="ovr"), abs=1e-12)


@pytest.mark.slow
def test_one_option_makes_the_report_use_another_metric(cli):
    printed = cli(f"run --dataset {TINY} --model gcn,mlp --rate 0 --seeds 2 --metric Macro_F1")
    assert "Test macro-F1" in printed and f"{100 * results().macro_f1[1::2].mean():.1f} ±" in printed
    cli(f"sensitivity --dataset {TINY} --model gcn --param hidden --rate 0 --seeds 1")
    cli("report --metric auc")
    page = Path("reports/latest/index.html").read_text()
    assert "Test ROC-AUC against hidden" in page and "Test accuracy" not in page
    assert "Unknown metric" in cli(f"run --dataset {TINY} --metric mcc", status=2)


def test_bare_classes_have_no_roc_auc(cli):
    model = model_file("return Fit(np.zeros(task.n_nodes))")
    assert "have no ROC-AUC" in cli(
        f"run --dataset {TINY} --model gcn,{model} --rate 0 --seeds 1 --metric auc --export"
    )
    assert results().roc_auc.isna().tolist() == [False, True] and results().macro_f1.notna().all()


def test_results_from_before_the_metrics_have_empty_cells(cli):
    shutil.copytree(ROOT / "tests/store/format1", "out", ignore=shutil.ignore_patterns("*.csv"))
    cli("report --out out --metric macro-f1")
    assert results("out")[["budget", "macro_f1", "roc_auc"]].isna().all(axis=None)
    assert "have no macro-F1" in Path("out/index.html").read_text()


@pytest.mark.slow
def test_the_cost_table_sees_what_a_model_allocates(cli):
    model = model_file("held = np.ones(25_000_000)\nreturn super().fit(task)")
    cli(f"run --dataset {TINY} --model gcn,{model} --rate 0 --seeds 1 --jobs 1")
    peaks = pd.read_csv("reports/latest/tables/custom-cost.csv").set_index("Model")["Peak memory (MB)"]
    assert peaks["gcn"] < 100 and 195 < peaks["Mine"] < 300
