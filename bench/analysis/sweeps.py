"""What a sweep says. Each split chooses on its own validation nodes, since another split's are its test nodes."""

import json
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.intervals import SPLITS, Effect, interval, unit_of


def value_of(point: str) -> Any:
    """The value at a point of a one-parameter sweep."""
    return next(iter(json.loads(point).values()))


def best_points(rows: pd.DataFrame, by: str = SPLITS, worst: bool = False) -> pd.Series:
    """For each split, or each seed, the point with the highest mean validation accuracy, or with the lowest."""
    means = rows.groupby([by, "point"], sort=False).val_accuracy.mean().round(9).reset_index()
    ordered = means.sort_values("val_accuracy", ascending=worst, kind="stable")
    return ordered.drop_duplicates(by).sort_index().set_index(by).point


def chosen(rows: pd.DataFrame, by: str = SPLITS, worst: bool = False) -> pd.DataFrame:
    """Each split's rows at its own best point."""
    return rows[rows.point == rows[by].map(best_points(rows, by, worst))]


def best_values(rows: pd.DataFrame) -> pd.DataFrame:
    """[replicates, rates]: the value of the swept number that is best on validation."""
    unit = unit_of(rows)
    return pd.DataFrame({rate: best_points(own, unit).map(value_of) for rate, own in rows.groupby("rate")}, dtype=float)


def optimum_trend(rows: pd.DataFrame) -> Effect | None:
    """How far a replicate's least-squares line through its best values rises from the lowest rate to the highest."""
    best = best_values(rows).dropna()
    if len(best.columns) < 3 or not len(best):
        return None
    rates = best.columns.to_numpy(float)
    rises = np.polyfit(rates, best.to_numpy().T, deg=1)[0] * np.ptp(rates)
    return interval(pd.DataFrame(rises, best.index))
