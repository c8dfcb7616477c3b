"""Made-up audits, so that the right answer is known."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest

from bench.analysis.comparisons import compare
from bench.analysis.leaderboard import leaderboard
from bench.analysis.self_checks import BEATEN
from bench.core.terms import EVASION, OWN_NETWORK, PICKING_SEED, POISONING, SURROGATE
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel
from bench.report.cells import BEST, TIED
from bench.report.sections.audit.attackers import find_attackers
from bench.report.sections.audit.break_even import break_even_cell, break_even_figure, break_even_table
from bench.report.sections.audit.by_budget import causes_table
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


def attackers_of(fits, attacks, hiding=(), keepers=()):
    """An audit of these fits and of an MLP that scores 70%."""
    baseline = [fit("mlp", "standard", POISONING, rate, seed, 0.7) for rate in RATES for seed in range(2)]
    rows = pd.DataFrame(baseline + fits)
    variants = {
        label: {"model": label, "edge_free": label == "mlp", "access": None if label in hiding else OWN_NETWORK}
        for label in rows.variant
    }
    return find_attackers(rows, variants, attacks, keepers=keepers), rows


def audit(hiding=(), more_fits=(), more_attacks=(), keepers=(), **curves):
    """The attackers and the rows, from each model's accuracy at RATES under aimed poisoning, then under evasion."""
    fits, attacks = list(more_fits), list(more_attacks)
    for label, curve in curves.items():
        fits += [fit(label, "standard", POISONING, 0, seed, curve[0]) for seed in range(2)]
        for stage, scores in ((POISONING, curve[1:3]), (EVASION, curve[3:] or curve[1:3])):
            attacks.append(entry(f"{stage}-{label}", stage, label))
            for rate, score in zip(RATES[1:], scores, strict=True):
                fits += [fit(label, f"{stage}-{label}", stage, rate, seed, score) for seed in range(2)]
    return attackers_of(fits, attacks, hiding, keepers)


def row_of(*curve):
    return audit(a=curve)[0][0].board[1]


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
    assert str(break_even_cell(row_of(0.9, 0.8, 0.701))).startswith("at least 14.9")


def cells_of(table):
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


def test_the_leaderboard_marks_its_ties_and_ranks_no_model_that_was_not_attacked():
    curves = {"secret": [0.9] * 3, "a": [0.9, 0.8, 0.75], "b": [0.9, 0.8, 0.749], "c": [0.8, 0.6, 0.6]}
    attackers, rows = audit(hiding=["secret"], **curves)
    worst = {name: row["Worst at 15%"] for name, row in cells_of(break_even_table("t", attackers, rows, "")).items()}
    assert list(worst) == ["a", "b", "c", "secret", "mlp"]
    assert [cell.mark for cell in worst.values()] == [BEST, TIED, "", "", ""] and worst["secret"].is_upper_bound
    drawn = break_even_figure("f", attackers).data
    assert drawn.marker.tolist() == [">", ">", "o"] and drawn.value.tolist() == pytest.approx([15, 15, 2.5])


@pytest.mark.parametrize("stage", [POISONING, EVASION])
def test_every_loss_to_a_transferred_attack_is_named_however_its_seeds_differ(stage):
    def warnings(*scores):
        pairs = zip(RATES[1:], scores, strict=True)
        fits = [fit("a", "borrowed", stage, rate, seed, each) for rate, own in pairs for seed, each in enumerate(own)]
        return [(each.kind, each.rate) for each in audit(a=[0.9, 0.8, 0.6], more_fits=fits)[0][0].board[1].warnings]

    assert not warnings([0.79, 0.79], [0.7, 0.7])
    assert warnings([0.79, 0.79], [0.3, 0.65]) == [(BEATEN, 0.15)]
    assert warnings([0.5, 0.5], [0.7, 0.7]) == [(BEATEN, 0.05), (BEATEN, 0.15)]


def restricted_audit(stages, keepers=()):
    limits, curve = ThreatModel(0.5, knows_test_labels=False), ((0.05, 0.74), (0.15, 0.66))
    fits = [
        fit("a", f"limited {stage}", stage, rate, seed, score, limits)
        for stage in stages
        for rate, score in curve
        for seed in range(2)
    ]
    attacks = [entry(f"limited {stage}", stage, "a", False) for stage in stages]
    return audit(a=[0.8, 0.78, 0.5], more_fits=fits, more_attacks=attacks, keepers=keepers)


def test_each_attacker_has_its_own_ranking_and_the_strongest_may_use_any_attack():
    attackers, rows = restricted_audit([POISONING, EVASION])
    cells = cells_of(break_even_table("t", attackers, rows, ""))
    assert cells["a"]["Break-even, strongest attacker"].value == pytest.approx(5 + 10 * 4 / 24)
    assert cells["a"]["Break-even, restricted attacker"].value == pytest.approx(10)
    assert cells["a"]["Worst at 15%, restricted attacker"].value == pytest.approx(66)
    assert cells["mlp"]["Worst at 15%, restricted attacker"].mark == BEST
    assert "the model and the test labels" in attackers[0].powers and "no test label" in attackers[1].powers


@pytest.mark.parametrize("stages, is_ranked", [([EVASION], False), ([POISONING, EVASION], True)])
def test_a_model_that_remembers_its_clean_graph_gets_no_rank_from_evasion_alone(stages, is_ranked):
    (_, restricted), _ = restricted_audit(stages, keepers=["a"])
    assert restricted.board[1].is_ranked() == is_ranked and not restricted.board[1].is_ranked(EVASION)


def test_a_model_is_not_ranked_if_no_poisoning_was_aimed_at_it_at_some_rate():
    fits = [fit("a", "evasion-a", EVASION, 0.01, seed, 0.78) for seed in range(2)]
    fits += [fit("a", "borrowed", POISONING, 0.01, seed, 0.79) for seed in range(2)]
    assert not audit(a=[0.8, 0.6, 0.5], more_fits=fits)[0][0].board[1].is_ranked()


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
    for _, stage, budget, worst, attack, _ in causes_table("t", [attacker], rows).rows:
        within = f"rate <= {budget.value / 100} and (stage == '{stage}' or rate == 0)"
        lowest[stage, budget.value] = means.query(within).score.min()
        assert worst.value == pytest.approx(100 * lowest[stage, budget.value])
        name, _, rate = attack.partition(" at ")
        cause = means[(means.attack == name) & (100 * means.rate == float(rate[:-1] or budget.value))]
        assert 100 * cause.score.item() == pytest.approx(worst.value)
    assert all(lowest[stage, 15] <= lowest[stage, 5] for stage in (POISONING, EVASION))

    table = leaderboard_table("t", attacker, rows[rows.seed != PICKING_SEED], "")
    assert cells_of(table)["a"]["Worst case"].value == pytest.approx(100 * min(lowest.values()))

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
