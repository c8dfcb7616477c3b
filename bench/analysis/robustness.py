"""The worst case over attacks, and what is derived from it."""

import numpy as np
import pandas as pd

RAUC_BUDGET = 0.15


def worst_case(cells: pd.DataFrame) -> pd.DataFrame:
    """For each series, split and budget, the cells of the most harmful attack of at most that budget."""
    parts = []
    for _, group in cells.groupby(["series", "split"], sort=False):
        means = group.groupby(["rate", "attack"], sort=False).test_accuracy.mean().round(9)
        for budget in sorted(set(group.rate)):
            rate, attack = means[means.index.get_level_values("rate") <= budget].idxmin()
            parts.append(group[(group.rate == rate) & (group.attack == attack)].assign(rate=budget, cause_rate=rate))
    return pd.concat(parts)


def rauc(accuracy: pd.Series, baseline: float) -> float:
    """∫₀ᵇ max(0, acc(r) − baseline) dr / (b (1 − baseline)), with accuracy by rate joined by straight lines."""
    accuracy = accuracy.sort_index()
    if accuracy.index[0] > 0 or accuracy.index[-1] < RAUC_BUDGET or not baseline < 1:
        return np.nan
    rates = np.linspace(0, RAUC_BUDGET, 1501)
    gain = np.maximum(0, np.interp(rates, accuracy.index, accuracy) - baseline)
    return float(np.trapezoid(gain, rates) / (RAUC_BUDGET * (1 - baseline)))


def variance_components(cells: pd.DataFrame) -> tuple[float, float]:
    """Standard deviations of test accuracy between splits, with the seeds' share taken out, and between seeds."""
    by_split = cells.groupby("split").test_accuracy
    seeds = by_split.var().mean()
    return np.sqrt(np.maximum(0, by_split.mean().var() - (seeds / by_split.count()).mean())), np.sqrt(seeds)


def lost_leads(transfer: pd.Series, worst: pd.Series, lead: float = 0.01) -> dict[str, list[str]]:
    """For each series, those that it leads under the transfer attack but not in the worst case."""
    names = [name for name in transfer.index if name in worst.index]
    rivals = {a: [b for b in names if transfer[a] - transfer[b] >= lead and worst[a] <= worst[b]] for a in names}
    return {name: lost for name, lost in rivals.items() if lost}
