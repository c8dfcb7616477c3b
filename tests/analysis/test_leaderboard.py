"""Made-up audits, so that the right answer is known."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from bench.analysis.comparisons import compare
from bench.analysis.leaderboard import leaderboard
from bench.analysis.self_checks import BEATEN, NARROWLY_BEATEN
from bench.core.terms import EVASION, OWN_NETWORK, PICKING_SEED, POISONING, SURROGATE
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel
from bench.report.sections.audit.attackers import find_attackers
from bench.report.sections.audit.break_even import break_even_cell, break_even_table, break_even_text
from bench.report.sections.audit.by_budget import causes_table
from bench.report.sections.audit.findings import most_robust_text, warning_texts
from bench.report.sections.audit.leaderboard import leaderboard_table, self_checks_text
from bench.store.outcomes import pack

RATES = (0, 0.05, 0.15)
NODES = 1000
EVADED = pack({"ignores_edges": False})


@cache
def nodes_right(count):
    is_right = np.arange(NODES) < count
    return pack({"test": is_right, "predictions": is_right})


def fit(variant, attack, stage, rate, seed, accuracy, threat_model=DEFAULT_THREAT_MODEL):
    return {
        "dataset": "g", "split": "0", "variant": variant, "attack": attack, "stage": stage, "rate": rate, "seed": seed,
        "score": accuracy, "test_accuracy": accuracy, "val_accuracy": accuracy, "metric": "accuracy", "status": "ok",
        "nodes": nodes_right(round(accuracy * NODES)), "diagnostics": EVADED, "inputs": f"{attack}{rate}", "key": "",
        "changes": "edges", "flips": 10, "allowed_flips": 10, "params": "{}", "params_source": "default", "point": "{}",
        "seconds": 1.0, "threat_model": str(threat_model), **vars(threat_model),
    }  # fmt: skip


def entry(attack, stage, victim=None, knows_test_labels=True):
    about = {"stage": stage, "differentiates": bool(victim), "knows_test_labels": bool(victim) and knows_test_labels}
    aim = {"target": victim, "aimed_at": [victim] if victim else []}
    return {"attack": attack, "stage": stage, "about": about, "warnings": [], **aim}


def attackers_of(fits, attacks, hiding=()):
    """An audit of these fits and of an MLP that scores 70%."""
    baseline = [fit("mlp", "standard", POISONING, rate, seed, 0.7) for rate in RATES for seed in range(2)]
    rows = pd.DataFrame(baseline + fits)
    variants = {
        label: {"model": label, "edge_free": label == "mlp", "access": None if label in hiding else OWN_NETWORK}
        for label in rows.variant
    }
    return find_attackers(rows, variants, attacks), rows


def audit(hiding=(), more_fits=(), more_attacks=(), **curves):
    """The attackers, from each model's accuracy at RATES under aimed poisoning, and then perhaps under evasion."""
    fits, attacks = list(more_fits), list(more_attacks)
    for label, curve in curves.items():
        fits += [fit(label, "standard", POISONING, 0, seed, curve[0]) for seed in range(2)]
        for stage, scores in ((POISONING, curve[1:3]), (EVASION, curve[3:] or curve[1:3])):
            attacks.append(entry(f"{stage}-{label}", stage, label))
            for rate, score in zip(RATES[1:], scores, strict=True):
                fits += [fit(label, f"{stage}-{label}", stage, rate, seed, score) for seed in range(2)]
    return attackers_of(fits, attacks, hiding)[0]


def row_of(*curve):
    return audit(a=curve)[0].board[1]


@pytest.mark.parametrize(
    "curve, rate, shown",
    [
        ([0.8, 0.8, 0.75], math.inf, "beyond 15%"),
        ([0.8, 0.8, 0.75, 0.75, 0.6], 0.05 + 0.1 / 3, "8.3% ["),  # evasion ends the lead
        ([0.8, 0.75, 0.6, 0.8, 0.75], 0.05 + 0.1 / 3, "8.3% ["),  # and so does poisoning
        ([0.8, 0.7, 0.75], 0.05, "5.0% ["),
        ([0.6, 0.8, 0.8], 0, "0.0% ["),
    ],
)
def test_a_lead_over_the_baseline_ends_where_either_stage_first_loses_it(curve, rate, shown):
    row = row_of(*curve)
    assert row.break_even.rate == pytest.approx(rate)
    assert str(break_even_cell(row)).startswith(shown)


def test_the_interval_of_a_break_even_budget_by_hand():
    """With 1,000 nodes, a lead of 10 points is uncertain by 1.96 · √(0.1 · 0.9 / 1000), and so is one of −10."""
    margin = 1.96 * math.sqrt(0.1 * 0.9 / NODES) / 0.2 * 0.1
    assert row_of(0.9, 0.8, 0.6).break_even.interval == pytest.approx((0.1 - margin, 0.1 + margin), abs=0.001)
    assert str(break_even_cell(row_of(0.9, 0.8, 0.701))).startswith("beyond 15% (clearly up to 14.9")


def test_the_answer_names_its_ties_and_never_a_model_that_was_not_attacked():
    [attacker] = audit(a=[0.8, 0.75, 0.6], b=[0.8, 0.6, 0.6], secret=[0.9] * 3, hiding=["secret"])
    assert most_robust_text("g", attacker.board, 0.15, {"0": 0.3}).endswith(
        "the most robust model is mlp (70.0 ± 0.0%); it ignores the edges, and the best that uses them is "
        "a (60.0 ± 0.0%), with no clear lead over b. Not ranked, because no attack went through them directly: secret."
    )
    said = break_even_text("g", [attacker], users_models=["b", "secret"])
    assert "knows the model and the test labels" in said
    assert "a stays longest ahead of the edge-free baseline (mlp, 70.0%): its break-even budget is 8.3% of" in said
    assert "That of b is 2.5% of" in said and "secret is not ranked" in said and "beyond 15%" not in said
    assert "The others break even at 2.5% for b" in break_even_text("g", [attacker], users_models=())


def test_the_answer_says_when_validation_chose_a_weak_baseline():
    [attacker] = audit(a=[0.8, 0.75, 0.6])
    assert "chosen on validation" not in break_even_text("g", [attacker], ())
    baseline = attacker.board[0]
    attacker.board.append(
        replace(baseline, label="knn", is_baseline=False, standard=baseline.standard.assign(score=0.74))
    )
    assert "On test, knn scores 74.0% without edges" in break_even_text("g", [attacker], ())


def test_the_answer_calls_no_model_robust_that_a_constant_guess_matches():
    board = audit(a=[0.8, 0.75, 0.6])[0].board
    said = most_robust_text("g", board, 0.15, {"0": 0.695})
    assert "no ranked model is a point above always guessing the majority class (69.5% accuracy)" in said
    assert "most robust" not in said and "most robust" in most_robust_text("g", board, 0.15, {})


@pytest.mark.parametrize("stage", [POISONING, EVASION])
def test_every_loss_to_a_transferred_attack_is_named(stage):
    def borrowed(*scores):
        pairs = zip(RATES[1:], scores, strict=True)
        fits = [fit("a", "borrowed", stage, rate, seed, score) for rate, score in pairs for seed in range(2)]
        return audit(a=[0.9, 0.8, 0.6], more_fits=fits)[0].board

    assert not borrowed(0.8, 0.7)[1].warnings
    assert [(each.kind, each.rate) for each in borrowed(0.79, 0.5)[1].warnings] == [
        (NARROWLY_BEATEN, 0.05),
        (BEATEN, 0.15),
    ]
    [said] = warning_texts("g", [borrowed(0.5, 0.7)], 0.15)
    assert f"at 5%, {stage}-a leaves 80.0% and borrowed leaves 50.0%" in said
    assert f"at 15%, {stage}-a leaves 60.0% and borrowed at 5% leaves 50.0%" in said


def test_each_attacker_has_its_own_break_even_budget_and_the_strongest_may_use_any_attack():
    limits = ThreatModel(0.5, knows_test_labels=False)
    curve = ((0.05, 0.74), (0.15, 0.66))
    fits = [fit("a", "limited", EVASION, rate, seed, score, limits) for rate, score in curve for seed in range(2)]
    attackers = audit(a=[0.8, 0.78, 0.5], more_fits=fits, more_attacks=[entry("limited", EVASION, "a", False)])
    table = break_even_table("t", attackers, "")
    cells = dict(zip(table.header, *table.rows, strict=True))
    assert cells["Break-even, strongest attacker"].value == pytest.approx(5 + 10 * 4 / 24)
    assert cells["Break-even, restricted attacker"].value == pytest.approx(10)
    assert cells["Attack that ends its lead"] == "poisoning-a"
    assert attackers[0].knew(attackers[0].board[1].worst_at(0.05)) == "this model but no test label"
    powers = "knows the model but no test label, and flips node pairs at test time (evasion), at each node at most 50%"
    of_strongest, said = break_even_text("g", attackers, ()).splitlines()
    assert "knows the model and the test labels" in of_strongest
    assert powers in table.legend and powers in said and "Poisoning, which can do more harm, was not tried" in said
    of_strongest, said = break_even_text("g", attackers, (), are_known=True).splitlines()
    assert of_strongest.startswith("On g, against the strongest attacker, a stays ahead")
    assert said.startswith("Against the restricted attacker, a stays ahead")


@pytest.mark.parametrize("at_five_percent, signs", [(0.6, "†"), (0.75, "")])
def test_a_budget_that_rests_on_a_rate_without_aimed_poisoning_is_marked(at_five_percent, signs):
    fits = [fit("a", "evasion-a", EVASION, 0.01, seed, 0.78) for seed in range(2)]
    row = audit(a=[0.8, at_five_percent, 0.5], more_fits=fits)[0].board[1]
    assert row.is_ranked() and break_even_cell(row).signs == signs


def random_audit(rng):
    """The picking seed meets every graph, and fresh seeds the aimed ones and some of the others."""
    attacks = [entry(f"{stage}-{victim}", stage, victim) for stage in (POISONING, EVASION) for victim in ("a", None)]
    fits = [fit("a", "standard", POISONING, 0, seed, 0.8) for seed in range(2)]
    for attack in attacks:
        for rate in RATES[1:]:
            level = rng.integers(670, 740)
            for seed in [PICKING_SEED, 0, 1] if attack["target"] or rng.random() < 0.7 else [PICKING_SEED]:
                fits.append(fit("a", attack["attack"], attack["stage"], rate, seed, (level + rng.integers(30)) / NODES))
    return attackers_of(fits, attacks)


@pytest.mark.parametrize("seed", range(5))
def test_the_worst_case_has_one_meaning(seed):
    [attacker], rows = random_audit(np.random.default_rng(seed))
    row, own = attacker.board[1], rows[rows.variant == "a"]
    means = own[own.seed != PICKING_SEED].groupby(["stage", "attack", "rate"]).score.mean().reset_index()
    lowest = {}
    for _, stage, budget, worst, attack, knew, _, picking in causes_table("t", [attacker], rows, ()).rows:
        within = f"rate <= {budget.value / 100} and (stage == '{stage}' or rate == 0)"
        lowest[stage, budget.value] = means.query(within).score.min()
        assert worst.value == pytest.approx(100 * lowest[stage, budget.value])
        name, _, rate = attack.partition(" at ")
        cause = means[(means.attack == name) & (100 * means.rate == float(rate[:-1] or budget.value))]
        assert 100 * cause.score.item() == pytest.approx(worst.value)
        assert knew == ("this model and the test labels" if name.endswith("-a") else "no model and no test label")
        picked = 100 * own[own.seed == PICKING_SEED].query(within).score.min()
        assert picking.value == pytest.approx(picked) if picked < worst.value - 1e-6 else picking.is_missing
    assert all(lowest[stage, 15] <= lowest[stage, 5] for stage in (POISONING, EVASION))

    table = leaderboard_table("t", attacker, rows[rows.seed != PICKING_SEED], "", rows[:0], ())
    [cells] = [dict(zip(table.header, each, strict=True)) for each in table.rows if each[0] == "a"]
    assert cells["Worst case"].value == pytest.approx(100 * min(lowest.values()))
    assert f"a ({cells['Worst case']}%)" in most_robust_text("g", attacker.board, 0.15, {})
    if 100 * own.score[own.seed == PICKING_SEED].min() < cells["Worst case"].value - 1e-6:
        assert "results.csv holds lower scores" in table.legend

    for rate in RATES:
        beats_clearly = compare(row.worst_at(rate), attacker.board[0].standard_at(rate)).low > 0
        assert beats_clearly == (rate < row.break_even.interval[0] - 1e-9)


def test_a_model_that_an_attack_did_not_go_through_is_neither_ranked_nor_said_to_pass():
    curves = {label: [0.9, 0.85, 0.8] for label in ("direct", "wrapped", "saved", "peeking")}
    fits, attacks = [], []
    for label, curve in curves.items():
        fits += [fit(label, "standard", POISONING, 0, seed, curve[0]) for seed in range(2)]
        for stage in (POISONING, EVASION):
            attacks.append(entry(f"{stage}-{label}", stage, label))
            absent = {"score": math.nan, "test_accuracy": math.nan, "status": "n/a"}
            for rate, score in zip(RATES[1:], curve[1:], strict=True):
                scored = [fit(label, f"{stage}-{label}", stage, rate, seed, score) for seed in range(2)]
                fits += [each | absent for each in scored] if (label, stage) == ("saved", POISONING) else scored
    rows = pd.DataFrame(fits).assign(trains_on_validation=lambda rows: rows.variant == "peeking")
    variants = {
        label: {"edge_free": False, "access": SURROGATE if label == "wrapped" else OWN_NETWORK} for label in curves
    }
    board = leaderboard(rows, variants, attacks)
    assert [row.label for row in board if row.is_ranked()] == ["direct"]
    assert [row.label for row in board if self_checks_text(row) == "passed"] == ["direct", "peeking"]
