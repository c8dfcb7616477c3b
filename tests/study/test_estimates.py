from unittest.mock import patch

import pytest

from bench.study import estimates, machine_speed
from bench.study.definition import make_study
from bench.study.session import Setup
from bench.workflow import run_studies
from tests.helpers import TINY


def estimated_seconds(seeds):
    study = make_study({"name": "s", "datasets": [TINY], "models": ["gcn"], "rates": [0], "seeds": seeds})
    return run_studies([study], Setup(jobs=0, dry_run=True)).estimate.seconds


def test_a_long_estimate_follows_the_machines_speed_and_a_short_one_does_not_measure_it(monkeypatch):
    usual_long, usual_short = estimated_seconds(500), estimated_seconds(1)
    monkeypatch.setattr(estimates, "machine_slowness", lambda: 3.0)
    assert estimated_seconds(500) == pytest.approx(3 * usual_long)
    assert estimated_seconds(1) == usual_short


def test_the_machines_slowness_is_proportional_to_the_time_of_its_fit():
    def slowness(seconds):
        with patch.object(machine_speed, "time") as clock:
            clock.perf_counter.side_effect = [10, 10 + seconds]
            return machine_speed.machine_slowness.__wrapped__()

    assert 0.5 < (usual := slowness(0.3)) < 2 and slowness(0.9) == pytest.approx(3 * usual)


@pytest.mark.parametrize("model", ["gcn", "gat", "rgsla", "mlp", "appnp", "stable", "soft-median"])
def test_a_network_that_cannot_fit_is_refused(cli, model):
    line = f"run --dataset {TINY} --model {model} --rate 0 --set hidden=1000000000 --dry-run"
    assert " GB, and this machine" in cli(line, status=2)


@pytest.mark.parametrize(
    "model, values",
    [
        ("gcn", {"epochs": 10**9}),
        ("gat", {"epochs": 10**9, "patience": 10**9}),
        ("appnp", {"epochs": 10**9, "patience": 10**9}),
        ("rgsla", {"gcn_steps": 10**9}),
        ("rgsla", {"metric_steps": 10**9}),
    ],
)
def test_a_billion_steps_are_estimated_at_more_than_a_day(model, values):
    fields = {"name": "s", "datasets": [TINY], "models": [{"model": model, "set": values}], "rates": [0], "seeds": 1}
    assert run_studies([make_study(fields)], Setup(jobs=0, dry_run=True)).estimate.seconds > 24 * 3600
