"""From fits to a figure of means and intervals."""

import math
from dataclasses import astuple
from typing import Any

import pandas as pd

from bench.analysis.intervals import Effect, interval
from bench.analysis.tuning import is_ordered
from bench.report.blocks import Figure
from bench.report.render import plots
from bench.report.render.canvas import Styles
from bench.report.wording import distinct_runs, value_text


def independent_runs(fits: pd.DataFrame) -> pd.DataFrame:
    """The mean `value` of each seed, or of each split in a panel that has several."""
    fits = distinct_runs(fits)
    is_pooled = fits.groupby("panel").split.transform("nunique") > 1
    runs = fits.assign(unit=fits.split.where(is_pooled, fits.seed.astype(str)))
    groups = runs.groupby(["panel", "variant", "x_label", "x", "unit"], sort=False, dropna=False)
    return groups.value.mean().reset_index()


def means(runs: pd.DataFrame) -> pd.DataFrame:
    """The points of a figure, in which each variant is one data series.

    `runs` has a row for each independent run, with the columns panel, variant, x_label, x and value.
    """
    groups = runs.groupby(["panel", "variant", "x_label", "x"], sort=False, dropna=False).value
    points = [(*key, *astuple(_with_band(values)), len(values)) for key, values in groups]  # type: ignore[misc]
    return pd.DataFrame(points, columns=["panel", "series", "x_label", "x", "value", "low", "high", "runs"])


def _with_band(values: pd.Series) -> Effect:
    """With fewer than three runs, the interval would swamp a figure."""
    return (len(values) > 2 and interval(values.to_frame())) or Effect(values.mean())


def axis_positions(values: list[Any], log: bool) -> dict[Any, float]:
    """Where each value stands on its axis. On a log axis, zero stands one step left of the rest."""
    if not is_ordered(values):
        return {value: float(place) for place, value in enumerate(values)}
    positive = sorted(value for value in values if value > 0)
    if not log or not positive or min(values) < 0:
        return {value: value for value in sorted(values)}
    step = math.log10(positive[-1] / positive[0]) / max(1, len(positive) - 1) or 1
    return {value: math.log10(value) if value else math.log10(positive[0]) - step for value in sorted(values)}


def axis_ticks(positions: dict[Any, float]) -> list[tuple[Any, float, str]]:
    """Each value with its position and its label. At most twelve are labelled."""
    step = math.ceil(len(positions) / 12)
    return [
        (value, position, "" if number % step else value_text(value))
        for number, (value, position) in enumerate(positions.items())
    ]


def curves_figure(
    name: str, caption: str, data: pd.DataFrame, value: str, styles: Styles, axes: dict[Any, list] | None = None
) -> Figure:
    axes = axes or {panel: [(x, x, f"{x:.3g}") for x in sorted(set(own.x))] for panel, own in data.groupby("panel")}
    return Figure(name, caption, plots.curves, data, value, {"styles": styles, "axes": axes})
