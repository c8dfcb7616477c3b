"""Made-up results, so that the right verdict is known."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from bench.analysis.claims import INCONCLUSIVE, NOT_SUPPORTED, NOT_TESTED, SUPPORTED, check_claim, overall
from bench.analysis.sweeps import best_points
from bench.core.paths import CLAIMS
from bench.store.outcomes import pack

RATES = [0, 0.05, 0.1, 0.15, 0.2, 0.25]


def result_rows(variant, accuracy, rate=0.25, dataset="cora", val=None, nodes=2000, shift=0, diagnostics=None, **point):
    """Three seeds that get the first nodes right, or with `shift` some others."""
    val = accuracy if val is None else val
    right = {
        name: np.roll(np.arange(nodes) < round(share * nodes), shift)
        for name, share in (("test", accuracy), ("val", val))
    }
    row = {"dataset": dataset, "split": "0", "variant": variant, "rate": rate}
    row |= {"point": json.dumps(point), "val_accuracy": val, "score": accuracy, "metric": "accuracy"}
    return pd.DataFrame([row | {"seed": seed, "nodes": pack(right), "diagnostics": diagnostics} for seed in range(3)])


def verdict(start, *frames, quick=False):
    claim = next(
        claim for claim in tomllib.loads(CLAIMS.read_text("utf-8"))["claims"] if claim["text"].startswith(start)
    )
    return overall(check.verdict for check in check_claim(claim, pd.concat(frames), quick))


def curves(dataset, **accuracies):
    return [result_rows(variant, curve(rate), rate, dataset) for variant, curve in accuracies.items() for rate in RATES]


def falling(rate):
    return 0.8 - rate


@pytest.mark.parametrize(
    "start, dataset, rgsla, expected",
    [
        ("RGSLA wins on Cora", "cora", lambda rate: 0.8, SUPPORTED),
        ("RGSLA wins on Cora", "cora", lambda rate: 0.85 - rate, NOT_SUPPORTED),  # wins, but not most above 15%
        ("RGSLA wins on Cora", "csbm", lambda rate: 0.8, NOT_TESTED),
        ("On Citeseer", "citeseer", lambda rate: 0.77, SUPPORTED),
        ("On Citeseer", "citeseer", lambda rate: 0.81, NOT_SUPPORTED),
        ("On Citeseer", "citeseer", lambda rate: 0.77 - rate / 4, NOT_SUPPORTED),
        ("On Citeseer", "citeseer", lambda rate: 0.77 - rate * 0.12, INCONCLUSIVE),
        ("On Polblogs", "polblogs", lambda rate: 0.83, SUPPORTED),
        ("On Polblogs", "polblogs", lambda rate: 0.79, NOT_SUPPORTED),
    ],
)
def test_claims_on_the_comparison(start, dataset, rgsla, expected):
    assert verdict(start, *curves(dataset, rgsla=rgsla, gcn=falling, gat=falling)) == expected


@pytest.mark.parametrize(
    "without, options, expected",
    [
        (0.75, {}, SUPPORTED),
        (0.797, {}, NOT_SUPPORTED),
        (0.82, {}, NOT_SUPPORTED),
        (0.785, {"shift": 400}, INCONCLUSIVE),
    ],
)
def test_an_effect_must_be_a_point_wide_and_clear_of_the_noise_in_the_nodes(without, options, expected):
    others = [result_rows("rgsla", 0.8), result_rows("no smoothness", 0.7), result_rows("no sparsity", 0.7)]
    assert verdict("Every regulariser", *others, result_rows("no alignment", without, **options)) == expected
    assert verdict("Every regulariser", *others) == NOT_TESTED


@pytest.mark.parametrize("peak, expected", [(lambda rate: 4 * rate, SUPPORTED), (lambda rate: 0.6, NOT_SUPPORTED)])
def test_the_trend_in_alpha_is_taken_on_validation(peak, expected):
    grid = [(rate, step / 5) for rate in RATES for step in range(6)]
    frames = [
        result_rows("rgsla", 0.5 + rate * alpha, rate, val=0.8 - abs(alpha - peak(rate)) / 2, nodes=200, alpha=alpha)
        for rate, alpha in grid
    ]
    rows = pd.concat(frames)
    assert verdict("The best α rises", rows.assign(split=rows.seed.astype(str))) == expected


def sweep(variant, name, accuracies):
    return [result_rows(variant, accuracy, **{name: value}) for value, accuracy in accuracies.items()]


def test_claims_on_sweeps():
    assert verdict("α near 0.9", *sweep("rgsla", "alpha", {0.5: 0.7, 0.9: 0.75, 1.0: 0.752})) == SUPPORTED
    assert verdict("α near 0.9", *sweep("rgsla", "alpha", {0.5: 0.8, 0.9: 0.75})) == NOT_SUPPORTED
    assert verdict("Both extremes", *sweep("rgsla", "tau", {0.1: 0.6, 1: 0.75, 9: 0.6})) == SUPPORTED
    assert verdict("Both extremes", *sweep("rgsla", "tau", {0.1: 0.6, 1: 0.75, 9: 0.75})) == NOT_SUPPORTED
    wide, narrow = {0: 0.75, 1: 0.65}, {0: 0.75, 1: 0.73}
    assert verdict("γ1 matters", *sweep("γ1 alone", "g", wide), *sweep("γ2 alone", "g", narrow)) == SUPPORTED
    assert verdict("γ1 matters", *sweep("γ1 alone", "g", narrow), *sweep("γ2 alone", "g", wide)) == NOT_SUPPORTED


def test_no_value_is_compared_with_itself():
    assert verdict("α near 0.9", *sweep("rgsla", "alpha", {0.9: 0.75})) == NOT_TESTED


def test_a_quick_run_tests_the_main_claim_and_settles_no_sweep():
    few = [f for f in curves("cora", rgsla=lambda _: 0.8, gcn=falling, gat=falling) if f.rate[0] in (0, 0.1, 0.25)]
    assert verdict("RGSLA wins", *few) == NOT_TESTED and verdict("RGSLA wins", *few, quick=True) == SUPPORTED
    assert verdict("α near 0.9", *sweep("rgsla", "alpha", {0.5: 0.7, 0.9: 0.75}), quick=True) == INCONCLUSIVE


@pytest.mark.parametrize("gain, expected", [(0.05, SUPPORTED), (-0.05, NOT_SUPPORTED)])
def test_the_claim_on_neighbours(gain, expected):
    before = np.append(np.linspace(0.1, 0.9, 99), np.nan)
    diagnostics = pack({"same_label_attacked": before, "same_label_learned": before + 2 * gain * before})
    assert verdict("The learned graph", result_rows("rgsla", 0.7, diagnostics=diagnostics)) == expected


def test_each_split_chooses_on_its_own_validation_nodes():
    """Pooled, validation would choose 0.5 everywhere, which loses to 0.9. Each split's own choice beats 0.9."""
    frames = [
        result_rows("rgsla", test + split / 1000, val=val, alpha=alpha).assign(split=str(split))
        for split, own in enumerate([0.1, 0.2, 0.3])
        for alpha, test, val in [(own, 0.8, 0.8), (0.5, 0.5, 0.79), (0.9, 0.7, 0.6)]
        + [(other, 0.5, 0.5) for other in (0.1, 0.2, 0.3) if other != own]
    ]
    assert best_points(pd.concat(frames)).map(json.loads).tolist() == [{"alpha": a} for a in (0.1, 0.2, 0.3)]
    assert verdict("α near 0.9", *frames) == NOT_SUPPORTED


def test_one_seed_settles_no_claim():
    frames = [rows[:1] for rows in curves("cora", rgsla=lambda _: 0.8, gcn=falling, gat=falling)]
    assert verdict("RGSLA wins on Cora", *frames) == INCONCLUSIVE
