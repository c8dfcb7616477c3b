"""The advice on tuning, on objectives with a planted truth."""

import json

import numpy as np
import pandas as pd
import pytest

from bench.analysis.tuning import enough_trials, first_trials, gains, measure_changes, safe_values

SPLITS, VALUES = 5, [0, 1, 3, 4]  # the default is 2


def fits(rng, point, truth=0.0, noise=0.01):
    """Two rates on five splits, which differ far more than the settings do."""
    level = np.tile(0.8 + 0.03 * np.linspace(-1, 1, SPLITS), 2) + truth
    return {
        "point": [json.dumps(point)] * 2 * SPLITS,
        "condition": np.repeat(["clean", "attacked"], SPLITS),
        "split": np.tile(np.arange(SPLITS), 2),
        "score": level + rng.normal(0, noise, 2 * SPLITS),
        "val_accuracy": level + rng.normal(0, noise, 2 * SPLITS),
    }


def rows_of(*settings):
    return pd.DataFrame({key: np.concatenate([each[key] for each in settings]) for key in settings[0]}).assign(
        panel="g"
    )


def study(seed, parameters, planted=(0, 0, 0, 0), noise=0.01):
    """Only the values of the first parameter have an effect."""
    rng = np.random.default_rng(seed)
    sweeps = {
        f"p{number}": rows_of(
            *(
                fits(rng, {"p": value}, effect * (not number), noise)
                for value, effect in zip(VALUES, planted, strict=True)
            )
        )
        for number in range(parameters)
    }
    return rows_of(fits(rng, {}, noise=noise)), sweeps


def mattering(defaults, sweeps):
    return [name for name, own in measure_changes(defaults, sweeps).items() if any(each.matters for each in own)]


@pytest.mark.parametrize("parameters, noise", [(1, 0.03), (4, 0.01)])
def test_pure_noise_yields_nothing_nine_times_in_ten(parameters, noise):
    assert np.mean([not mattering(*study(seed, parameters, noise=noise)) for seed in range(40)]) >= 0.9


@pytest.mark.parametrize("effect", [-0.03, 0.03])
def test_three_points_at_one_value_are_found_nine_times_in_ten(effect):
    assert np.mean([mattering(*study(seed, 4, (0, 0, 0, effect))) == ["p0"] for seed in range(20)]) >= 0.9


def test_the_safe_range_ends_before_the_first_loss_and_a_gain_is_measured():
    defaults, sweeps = study(0, 2, (0, -0.2, 0.05, -0.05), noise=0.002)
    changes = measure_changes(defaults, sweeps)
    assert safe_values(2, VALUES, changes["p0"]) == [2, 3]
    assert safe_values(2, [*VALUES, 9], changes["p1"]) == [0, 1, 2, 3, 4]  # 9 has no result
    assert gains(defaults, sweeps["p0"])["g"].value == pytest.approx(0.05, abs=0.003)


def test_one_replicate_supports_no_change():
    defaults, sweeps = study(0, 1, (-0.3, 0, 0, 0))
    one = {"p0": sweeps["p0"].query("split == 0").assign(seed=0, metric="macro-F1")}
    assert measure_changes(defaults.query("split == 0").assign(seed=0, metric="macro-F1"), one) == {"p0": []}


def search(rng, truths, noise):
    settings = [fits(rng, {"p": trial}, truth, noise) for trial, truth in enumerate(truths, 1)]
    return rows_of(*settings).assign(trial=np.repeat(range(1, len(truths) + 1), 2 * SPLITS))


def test_a_search_of_pure_noise_gains_nothing_on_test():
    rng = np.random.default_rng(0)
    found = [gains(rows_of(fits(rng, {})), search(rng, [0] * 15, 0.01))["g"] for _ in range(40)]
    assert np.mean([gain.value for gain in found]) == pytest.approx(0, abs=0.002)
    assert np.mean([gain.low > 0 for gain in found]) <= 0.1


@pytest.mark.parametrize("lucky, expected", [(3, 8), (12, 16), (30, 32)])
def test_the_advised_trials_reach_the_good_setting(lucky, expected):
    rng = np.random.default_rng(0)
    defaults, random = rows_of(fits(rng, {}, noise=0)), search(rng, 0.03 * (np.arange(1, 32) == lucky), 0)
    assert enough_trials(defaults, random) == expected
    assert gains(defaults, first_trials(random, expected))["g"].value == pytest.approx(0.03)
