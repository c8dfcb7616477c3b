import json
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.analysis.sweeps import optimum_trend
from tests.helpers import TINY, model_file, results, studies

SWEEP = f"sensitivity --dataset {TINY} --attack dice --seeds 1 --set rounds=2"


def column(name, of="params"):
    return [json.loads(text)[name] for text in results()[of]]


@pytest.mark.slow
def test_a_sweep_is_an_optuna_study_with_one_trial_a_point(cli):
    for _ in range(2):
        output = cli(f"{SWEEP} --param theta1")
    assert "Trained 0 fits" in output
    [study] = studies("reports/latest")
    assert [trial.params["theta1"] for trial in study.trials] == column("theta1") == [0, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1]
    assert [trial.value for trial in study.trials] == pytest.approx(results().val_accuracy.tolist())


@pytest.mark.slow
def test_a_sweep_reuses_the_fits_of_other_studies(cli):
    cli(f"run --study tau --dataset {TINY} --attack dice --seeds 1 --set rounds=2")
    assert "Trained 0 fits" in cli(f"{SWEEP} --param TAU --values 0.4,2")


@pytest.mark.slow
def test_gamma1_moves_two_thetas_with_the_others_at_zero(cli):
    cli(f"{SWEEP} --param gamma1 --others zero --values 0.1,0")
    caption = Path("reports/latest/index.html").read_text("utf-8").partition("<figcaption")[2].partition("</fig")[0]
    assert "θ1 and θ2" in caption
    assert (column("theta1"), column("theta2"), column("theta3")) == ([0, 0.1], [0, 0.01], [0, 0])


@pytest.mark.figures
@pytest.mark.slow
def test_two_names_give_a_heat_map_over_the_users_values(cli):
    cli(f"{SWEEP} --param tau,prune --range tau=0.1:10 --points 3 --values prune=knn,none")
    assert list(zip(column("tau"), column("prune"), strict=True)) == [
        (t, p) for t in (0.1, 1, 10) for p in ("knn", "none")
    ]
    assert Path("reports/latest/figures/sensitivity-rgsla-tau-prune-map.png").exists()


@pytest.mark.slow
def test_a_parameter_on_a_log_scale_gets_its_true_share(cli):
    body = """
        share = (self.alpha + np.log10(self.theta) / 5 + 1) / 2
        scores = task.labels.clip(0)
        wrong = task.val[round(share * len(task.val)) :]
        scores[wrong] = (scores[wrong] + 1) % 3
        return Fit(scores)
    """
    fields = "alpha: float = param(0.5, low=0.0, high=1.0); theta: float = param(0.1, low=1e-5, high=1.0, log=True)"
    model = model_file(body, base="Model", fields=fields)
    cli(f"sensitivity --dataset {TINY} --rate 0 --param all --points 64 --seeds 1 --model {model}")
    shares = pd.read_csv("reports/latest/tables/sensitivity-Mine-all-Mine.csv")["Importance (%)"]
    assert shares.tolist() == pytest.approx([50, 50], abs=10)


def test_a_users_study_finds_files_beside_it(cli):
    Path("work").mkdir()
    model_file("return Fit(np.zeros(150))", path="work/mine.py")
    Path("work/s.toml").write_text(
        f'datasets = ["{TINY}"]\nrates = ["0%"]\nseeds = 1\nmodels = ["mine.py:Mine"]', encoding="utf-8-sig"
    )
    cli("run --study work/s.toml")
    assert results()[["study", "model"]].values.tolist() == [["s", "Mine"]]


@pytest.mark.parametrize(
    "text, message",
    [
        ('models = ["gcn"]\nseed = 3', "Did you mean 'seeds'"),
        ('models = [{ model = "gcn", vary = ["lr"] }]', "can vary 0 parameters"),
        ('models = ["gcn"]\nrates = [25]', "Did you mean 25%"),
        ('models = ["gcn"]\nkind = "sweep"', "needs `vary`"),
        ("models = [", "s.toml: cannot be read"),
        ("seeds = 3", "models: field required"),
    ],
)
def test_a_bad_study_is_refused(cli, text, message):
    Path("s.toml").write_text(text)
    assert message in cli(f"run --study s.toml --dataset {TINY}", status=2)


def follower():
    """Its accuracy is x, whatever y is."""
    body = """
        scores, share = task.labels.clip(0), self.x
        scores[task.val[round(share * len(task.val)) :]] += 1
        return Fit(scores % 3)
    """
    fields = "x: float = param(0.5, low=0.0, high=1.0); y: float = param(0.0, low=0.0, high=1.0)"
    return model_file(body, base="Model", fields=fields)


@pytest.mark.slow
def test_a_sweep_over_rates_says_what_else_differs_and_marks_the_tuned_value(cli):
    where = f"--dataset {TINY} --attack dice --model {follower()}"
    for rate, space in ((0, "x=0.6:0.7,y=0.1:0.2"), (0.1, "x=0.8:0.9,y=0.3:0.4")):
        cli(f"tune {where} --rate {rate} --trials 1 --space {space}")
    sweep = f"sensitivity {where} --param x --values 0,1 --rate 0,0.1 --seeds 1"
    output = cli(sweep)
    assert "has other values of y at each rate" in output and f"--params tuned:{TINY}@10%" in output
    page = Path("reports/latest/index.html").read_text()
    assert "The tuned x is 0.6." in page and "The tuned x is 0.8." in page and "dotted line" in page
    assert "has other values" not in cli(f"{sweep} --params tuned:{TINY}@10%") and set(column("y")) == {0.3}


@pytest.mark.slow
def test_a_sweep_is_pooled_over_splits_and_python_gets_its_rows():
    options = {"datasets": TINY, "models": follower(), "rates": 0, "splits": [0, 1, 2], "seeds": 2, "jobs": 0}
    table = bench.sensitivity("x", range=(0, 1), points=3, out="o", **options)
    assert table.groupby("x").val_accuracy.mean().to_dict() == pytest.approx({0: 0, 0.5: 0.5, 1: 1}, abs=0.04)
    drawn = pd.read_csv("o/figures/sensitivity-Mine-x.csv")
    assert drawn.runs.tolist() == [3, 3, 3] and len(list(Path("o/tables").glob("sensitivity*.csv"))) == 1
    assert drawn["Test accuracy (%)"].tolist() == pytest.approx(100 * table.groupby("x").test_accuracy.mean().values)
    [path] = Path("o/tables").glob("sensitivity*.csv")
    assert pd.read_csv(path)["Splits that choose it"].tolist() == [0, 0, 3]


def test_the_trend_of_the_best_value_is_the_rise_of_a_fitted_line(cli, graph):
    body = f"""
        best = {{0: 0.2, 1: 1, 2: 0, 3: 0.6}}[round((task.adjacency.nnz / {graph.adjacency.nnz} - 1) * 10)]
        return Fit((task.labels + (self.x != best)) % 3)
    """
    model = model_file(body, base="Model", fields="x: float = param(0.0, sweep=(0.0, 0.2, 0.6, 1.0))")
    Path("s.toml").write_text(f'kind = "optimum"\nmodels = [{{ model = "{model}", vary = ["x"] }}]')
    cli(f"run --study s.toml --dataset {TINY} --attack random --rate 0,0.1,0.2,0.3 --seeds 1")
    [path] = Path("reports/latest/tables").glob("s-*.csv")
    assert pd.read_csv(path)["Best x"].tolist() == [0.2, 1, 0, 0.6]
    assert optimum_trend(results()).value == pytest.approx(0.06)
