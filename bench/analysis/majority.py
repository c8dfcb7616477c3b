"""Models that a constant guess would match."""

import pandas as pd

from bench.analysis.claims import MINIMUM_EFFECT


def no_better_than_majority(cells: pd.DataFrame, shares: dict[str, float]) -> pd.DataFrame:
    """The `series` and `amount` of one graph's finished cells where that holds on some attack and split.

    `shares` is the share of the largest class among each split's test nodes. A sweep counts with its best point.
    """
    lead = cells.test_accuracy - cells.split.map(shares).astype(float)
    place = ["series", "attack", "split", "amount"]
    means = cells.assign(lead=lead).groupby([*place, "point"], sort=False).lead.mean()
    best = means.groupby(place, sort=False).max().reset_index()
    return best[best.lead < MINIMUM_EFFECT][["series", "amount"]].drop_duplicates()
