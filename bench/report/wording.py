"""Numbers, names and caption phrases, written the same way everywhere."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from bench.execution.fit_result import FAILED, NOT_APPLICABLE, OK

PAIRED = "a 95% interval from a paired bootstrap over test nodes and seeds"


def percent(rate: Any) -> str:
    return f"{100 * rate:.4g}%"


def points(share: float, digits: int = 1) -> str:
    return "–" if pd.isna(share) else f"{100 * share:.{digits}f}"


def value_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def point_text(point: str, varied: dict[str, Any]) -> str:
    return ", ".join(f"{varied[name]['symbol']} = {value_text(value)}" for name, value in json.loads(point).items())


def listing(items: Iterable[Any]) -> str:
    *most, last = [str(item) for item in dict.fromkeys(items)] or [""]
    return f"{', '.join(most)} and {last}" if most else last


def finished(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells.status == OK]


def seeds_text(cells: pd.DataFrame) -> str:
    groups = ["dataset", "attack", "rate", "split", "series", "point"]
    counts = sorted(set(finished(cells).groupby(groups).size())) or [0]
    if len(counts) > 1:
        return f"{counts[0]} to {counts[-1]} seeds"
    return "1 seed" if counts == [1] else f"{counts[0]} seeds"


def bands_text(cells: pd.DataFrame) -> str:
    return f"Lines are means over {seeds_text(cells)}; bands, from three seeds on, are their 95% intervals."


def accuracy_text(cells: pd.DataFrame, column: str = "test_accuracy") -> str:
    """Mean ± standard deviation in percent, and what kept any fit from counting."""
    values = finished(cells)[column]
    if not len(values):
        return next((status for status in (FAILED, NOT_APPLICABLE, "missing") if (cells.status == status).any()), "–")
    text = points(values.mean()) + (f" ± {points(values.std())}" if len(values) > 1 else "")
    return text if len(values) == len(cells) else f"{text} ({len(values)} of {len(cells)})"


def with_panels(cells: pd.DataFrame, by_rate: bool = False) -> pd.DataFrame:
    """Adds `panel`: the data set's name, and whatever else tells its panels apart."""
    panel = cells.dataset
    details = {"attack": cells.attack, "split": "split " + cells.split}
    for text in [*details.values(), *([cells.rate.map(percent)] if by_rate else [])]:
        panel = panel.where(text.groupby(cells.dataset).transform("nunique") == 1, panel + ", " + text)
    return cells.assign(panel=panel)


def setting_text(cells: pd.DataFrame, with_rate: bool = False) -> str:
    rate = f" at {listing(cells.rate.map(percent))}" if with_rate else ""
    return f"Attack: {listing(cells.attack)}{rate}; split: {listing(cells.split)}."


def params_text(cells: pd.DataFrame) -> str:
    done = finished(cells)
    untuned = (done.params_source == "default").groupby(done.series, sort=False).mean()
    if (untuned == 1).all():
        return "default parameters"
    names = [f"“{label}”" + " in part" * int(share < 1) for label, share in untuned.items() if share]
    exceptions = [f"defaults for {listing(names)}"] if names else []
    tuned = done[done.params_source != "default"].groupby("params_source", sort=False).series
    if tuned.ngroups > 1:
        exceptions += [f"{source} for {listing(f'“{label}”' for label in labels)}" for source, labels in tuned]
    return "tuned parameters" + f" ({'; '.join(exceptions)})" * bool(exceptions)
