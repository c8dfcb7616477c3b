"""How long to tune: the expected score after k trials or so many seconds, and the models at an equal budget."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.random_search import expected_best_band
from bench.core.terms import NO_POINT
from bench.report.blocks import Figure, Table
from bench.report.cells import Number
from bench.report.render.canvas import Styles
from bench.report.sections.common.curves import curves_figure
from bench.report.sections.common.score_tables import score_cell
from bench.report.sections.tuning.trials import A_POINT, Trials, tuning_rows
from bench.report.wording import counted, finished, listing, metric_of, points, seeds_text, setting_text
from bench.store.results import StudyResults


def is_worth_tuning(trials: Trials) -> bool:
    return trials.validation_curve[-1] - trials.validation_curve[0] >= A_POINT


def enough_trials(trials: Trials) -> int:
    """The fewest after which less than a point of validation accuracy remains."""
    is_close = trials.validation_curve > trials.validation_curve[-1] - A_POINT
    return int(trials.budgets[is_close.argmax()])


def finding(tables: list[Trials]) -> str:
    """`tables` are one model's."""
    sentences = []
    if gaining := [each for each in tables if each.curve[-1] - each.curve[0] >= A_POINT]:
        enough, longest = max(map(enough_trials, gaining)), max(each.budgets[-1] for each in gaining)
        gains = listing(f"{points(each.curve[-1] - each.curve[0])} points on {each.where}" for each in gaining)
        left = max(0, *(each.curve[-1] - each.curve[:enough][-1] for each in gaining))
        sentences.append(
            f"Against one setting of {tables[0].label} drawn at random, the best of {longest} gains {gains}, on test."
        )
        if enough < longest:
            sentences.append(
                f"After {counted(enough, 'trial')}, going on to {longest} adds less than a point on validation, and up "
                f"to {points(left)} on test."
            )
        if enough > longest / 2:
            sentences.append("Since it is still gaining late, a longer search may gain more.")
    return " ".join([*sentences, *(_futile(each) for each in tables if each not in gaining)])


def _futile(trials: Trials) -> str:
    apparent, real = (100 * (curve[-1] - curve[0]) for curve in (trials.validation_curve, trials.curve))
    verdict = "only picks noise" if real < apparent / 2 and round(apparent, 1) else "gains little"
    return (
        f"On {trials.where}, tuning {trials.label} {verdict}: {counted(trials.budgets[-1], 'trial')} change validation "
        f"accuracy by {apparent:+z.1f} points, and the test score by {real:+z.1f}."
    )


def comparisons(tables: list[Trials]) -> list[str]:
    """The models at an equal budget, and then what each one's defaults are worth."""
    by_panel = _by(tables, lambda trials: trials.where)
    equal = [_at_equal_budget(rivals) for rivals in by_panel.values() if len(rivals) > 1]
    head_starts = [_head_start(own) for own in _by(tables, lambda trials: trials.label).values()]
    return [" ".join(equal), *head_starts]


def _by(tables: list[Trials], key: Callable[[Trials], str]) -> dict[str, list[Trials]]:
    return {name: [each for each in tables if key(each) == name] for name in map(key, tables)}


def _at_equal_budget(rivals: list[Trials]) -> str:
    trials = min(each.budgets[-1] for each in rivals)
    seconds = min(each.budgets[-1] * each.seconds for each in rivals)
    by_trials = listing(f"{each.label} scores {points(each.curve[trials - 1])}%" for each in rivals)
    text = f"With {counted(trials, 'random trial')} each on {rivals[0].where}, {by_trials} on test"
    if not all(0 < each.seconds <= seconds for each in rivals):  # not even one trial of the slowest would fit
        return f"{text}."
    by_time = [f"{points(each.curve[_trials_within(each, seconds) - 1])}%" for each in rivals]
    return (
        f"{text}; with {_seconds_text(seconds)} seconds each, they score {', '.join(by_time[:-1])} and {by_time[-1]}."
    )


def _trials_within(trials: Trials, seconds: float) -> int:
    return min(trials.budgets[-1], int(seconds / trials.seconds + 1e-9))


def _seconds_text(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 10 else f"{seconds:.2g}"


def _head_start(tables: list[Trials]) -> str:
    if not (known := [each for each in tables if len(each.defaults)]):
        return ""
    label, note = known[0].label, known[0].variant["note"]
    text = f"The defaults of {label} score {listing(map(_worth_of_defaults, known))}."
    if note:
        text = (
            f"{label} has a head start. {note}. {text} The tune command starts from the defaults too, so the fair "
            "comparison is that of the random searches."
        )
    return text


def _worth_of_defaults(trials: Trials) -> str:
    score = trials.defaults.score.mean()
    matching = trials.budgets[trials.curve >= score]
    if not len(matching):
        worth = f"above the best of {counted(trials.budgets[-1], 'random trial')}"
    elif matching[0] == 1:
        worth = "no more than a setting drawn at random"
    else:
        worth = f"as the best of {matching[0]} random trials does"
    return f"{points(score)}% on {trials.where} ({worth})"


def blocks(study: StudyResults, tables: list[Trials], styles: Styles) -> list[Figure | Table]:
    done = finished(tuning_rows(study))
    data = pd.concat(map(_curve, tables), ignore_index=True)
    unvaried = done[(done.point == NO_POINT) & done.panel.isin(data.panel)]
    means = unvaried.groupby(["panel", "variant"], sort=False).score.mean().reset_index()
    levels = pd.DataFrame({"panel": means.panel, "series": means.variant, "x": np.nan, "value": 100 * means.score})
    metric, random = metric_of(done), done[done.point != NO_POINT]
    method = (
        f"The expected test {metric} of the setting that is best on validation among so many random ones, from "
        f"{listing(len(each.table) for each in tables)} settings with {seeds_text(random)} each. Bands are 95% "
        "intervals from a bootstrap over the settings."
    )
    caption = f"Tuning curves. {method} Level lines are the defaults. {setting_text(done)}"
    by_trials = _figure(f"{study.name}-trials", caption, data.drop(columns="seconds"), levels, "Trials", metric, styles)
    caption = (
        "The same curves against the time that so many trials take on one thread, as measured beside whatever else "
        f"ran. {setting_text(done)}"
    )
    timed = data.assign(x=data.seconds).drop(columns="seconds")
    by_seconds = _figure(f"{study.name}-seconds", caption, timed, levels, "Seconds of training", metric, styles)
    return [by_trials, by_seconds, _table(study.name, tables, data, f"{method} {setting_text(done)}")]


def _curve(trials: Trials) -> pd.DataFrame:
    """At 1, 2, 4, … trials, and at the most."""
    budgets = trials.budgets
    shown = budgets[(budgets & (budgets - 1) == 0) | (budgets == budgets[-1])]
    low, high = 100 * expected_best_band(trials.table.val.to_numpy(), trials.table.test.to_numpy(), shown).clip(0, 1)
    seconds = [float(f"{each:.3g}") for each in shown * max(trials.seconds, 1e-6)]
    curve = {"x": shown.astype(float), "value": 100 * trials.curve[shown - 1], "low": low, "high": high}
    return pd.DataFrame({"panel": trials.where, "series": trials.label, **curve, "seconds": seconds})


def _figure(
    name: str, caption: str, curves: pd.DataFrame, levels: pd.DataFrame, x_label: str, metric: str, styles: Styles
) -> Figure:
    data = pd.concat([curves, levels], ignore_index=True)
    data.insert(2, "x_label", f"{x_label} (log scale)")
    axes = {panel: _log_axis(own.x) for panel, own in curves.groupby("panel")}
    return curves_figure(name, caption, data, f"Test {metric} (%)", styles, axes)


def _log_axis(values: pd.Series) -> list[tuple[float, float, str]]:
    """The values, and labelled ticks at the powers of 2 among them, or of 10 if they span many."""
    base = 2 if values.max() / values.min() <= 128 and values.min() >= 0.25 else 10
    powers = range(math.floor(math.log(values.min(), base)), math.ceil(math.log(values.max(), base) - 1e-9) + 1)
    ticks = {float(base**power): f"{base**power:g}" for power in powers}
    return [(x, math.log10(x), ticks.get(x, "")) for x in sorted({*values, *ticks})]


def _table(name: str, tables: list[Trials], data: pd.DataFrame, method: str) -> Table:
    records = []
    for trials in tables:
        record: dict[str, Any] = {"Model": trials.label, "Graph": trials.where}
        record |= {"Seconds a trial": Number(trials.seconds, ".2f"), "Defaults": score_cell(trials.defaults)}
        curve = data[(data.panel == trials.where) & (data.series == trials.label)]
        for x, value, low, high in curve[["x", "value", "low", "high"]].to_numpy():
            record[f"Best of {x:g}"] = Number(value, interval=(low, high))
        records.append(record)
    caption = f"The tuning curves as numbers (%). {method} The defaults have ± their standard deviation over seeds."
    return Table.of_records(f"{name}-curves", caption, records, headline=True, folded=True, grouped_by=1)
