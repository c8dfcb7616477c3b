"""Models that do no better than always guessing the majority class."""

from typing import Any

import pandas as pd

from bench.analysis.claims import MINIMUM_EFFECT


def is_near_majority(accuracy: Any, majority_share: Any) -> Any:
    """Whether an accuracy is less than a point above that of the guess. It takes numbers or columns."""
    return accuracy - majority_share < MINIMUM_EFFECT


def no_better_than_majority(rows: pd.DataFrame, shares: dict[str, float]) -> pd.DataFrame:
    """Each `variant` and `amount` among one graph's finished rows that is near the guess under some attack.

    `shares` is the share of the largest class among each split's test nodes. The mean over the splits counts,
    and a sweep counts with its best point.
    """
    place = ["variant", "attack", "amount"]
    rows = rows.assign(guess=rows.split.map(shares).astype(float))
    means = rows.groupby([*place, "point"], sort=False)[["test_accuracy", "guess"]].mean()
    best = means.groupby(place, sort=False).max().reset_index()
    return best.loc[is_near_majority(best.test_accuracy, best.guess), ["variant", "amount"]].drop_duplicates()
