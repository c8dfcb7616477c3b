"""The worst case over attacks, and what is derived from it."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from bench.core.terms import PICKING_SEED

RAUC_BUDGET = 0.15
EITHER_STAGE = "case"  # the "worst case" is the lower of the "worst poisoning" and the "worst evasion"


def picks(rows: pd.DataFrame) -> pd.DataFrame:
    """For each variant, threat model, stage and `budget`, the graph within it that hurt most with the picking seed."""
    place = ["dataset", "split", "variant", "threat_model", "stage"]
    is_tried = (rows.seed == PICKING_SEED) & rows.test_accuracy.notna()
    tried = rows.loc[is_tried, [*place, "attack", "rate", "test_accuracy"]]
    options = tried.merge(pd.DataFrame({"budget": tried.rate.unique()}), how="cross").query("rate <= budget")
    # Ties go by rate and name, so that the shipped audit and a user's, whose rows differ in order, pick alike.
    return options.sort_values(["test_accuracy", "rate", "attack"]).drop_duplicates([*place, "budget"])


def worst_case(rows: pd.DataFrame, stage: str = EITHER_STAGE, edge_free: Collection[str] = ()) -> pd.DataFrame:
    """For each variant, split and budget, the fresh seeds' rows on the graph within it that has their lowest mean.

    An attacker may use less than its budget, so the mean never rises with the budget. `rate` becomes the budget, and
    `cause_rate` is the graph's own rate. The picking seed counts in no mean.
    """
    is_at_stage = (rows.stage == stage) | (stage == EITHER_STAGE)
    parts = [rows[:0].assign(cause_rate=0.0)]
    counted = rows[is_at_stage | (rows.rate == 0) | rows.variant.isin(edge_free)]
    for (variant, _), own in counted.groupby(["variant", "split"], sort=False):
        fresh = own[own.seed != PICKING_SEED]
        # Rounded and in the order of their rates, so that of two equal means the smaller attack is named.
        means = fresh.sort_values("rate", kind="stable").groupby(["rate", "attack"], sort=False).score.mean().round(9)
        for budget in sorted(set(rows.rate if variant in edge_free else own.rate)):
            within_budget = means[means.index.get_level_values("rate") <= budget]
            if len(within_budget):
                rate, attack = within_budget.idxmin()
                worst = fresh[(fresh.rate == rate) & (fresh.attack == attack)]
                parts.append(worst.assign(rate=budget, cause_rate=rate))
    return pd.concat(parts)


def best_edge_free(rows: pd.DataFrame, edge_free: Collection[str]) -> str | None:
    """The edge-free baseline with the highest mean test score, a choice that can only count against a defense."""
    means = rows[rows.variant.isin(edge_free)].groupby("variant", sort=False).score.mean().dropna()
    return str(means.idxmax()) if len(means) else None


def rauc(accuracy: pd.Series, baseline: float) -> float:
    """∫₀ᵇ max(0, acc(r) − baseline) dr / (b (1 − baseline)), with accuracy by rate joined by straight lines."""
    accuracy = accuracy.sort_index()
    if accuracy.index[0] > 0 or accuracy.index[-1] < RAUC_BUDGET or not baseline < 1:
        return np.nan
    rates = np.linspace(0, RAUC_BUDGET, 1501)
    gain = np.maximum(0, np.interp(rates, accuracy.index, accuracy) - baseline)
    return float(np.trapezoid(gain, rates) / (RAUC_BUDGET * (1 - baseline)))


def variance_components(rows: pd.DataFrame) -> tuple[float, float]:
    """Standard deviations of the score between splits, with the seeds' share taken out, and between seeds."""
    by_split = rows.groupby("split").score
    seeds = by_split.var().mean()
    return np.sqrt(np.maximum(0, by_split.mean().var() - (seeds / by_split.count()).mean())), np.sqrt(seeds)
