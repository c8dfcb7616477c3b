"""Accuracy against one parameter, as curves, or two, as heat maps."""

import dataclasses
import json
import math
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.comparisons import mean_score
from bench.analysis.sweeps import as_good_as_best, best_point, value_of
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import BEST, TIED, parameter_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.render.tuning_plots import marked_curves
from bench.report.sections.common.conditions import place_text
from bench.report.sections.common.curves import independent_runs, means, pooling_text
from bench.report.sections.common.held_parameters import held_differently, moved_together, usual_values
from bench.report.sections.common.pooling import pools
from bench.report.sections.common.score_tables import score_cell
from bench.report.shortfall import with_flips_made
from bench.report.wording import (
    amounts,
    bands_text,
    finished,
    listing,
    metric_of,
    params_text,
    point_text,
    points,
    seeds_text,
    setting_text,
    spread_text,
    value_text,
    with_panels,
)
from bench.store.results import StudyResults


def sweep(section: Section, study: StudyResults, palette: Palette) -> None:
    rows = with_panels(study.scored.assign(pool=pools(study)), by_rate=True)
    variants = study.merged("variants")
    dimensions = rows.variant.map(lambda label: len(variants[label]["varied"]))
    differences = held_differently(rows[dimensions > 0])
    section.warnings += differences
    held = f"The rest are held at the {params_text(rows)}, unless a name says otherwise."
    setting = " ".join([*moved_together(variants.values()), held, *differences, setting_text(rows, with_rate=True)])
    if len(finished(rows[dimensions == 1])):
        section.blocks.append(_curves(study, finished(rows[dimensions <= 1]), palette, setting))
    if len(finished(rows[dimensions == 2])):
        section.blocks.append(_heat_maps(study, rows[dimensions == 2], setting))
    groups = list(rows[dimensions > 0].groupby(["panel", "variant"], sort=False))
    for (panel, label), group in groups:
        varied, done = variants[label]["varied"], finished(group)
        good = as_good_as_best(done) if len(done) else []
        where = f"{panel} at {with_flips_made(amounts(group).iloc[0], group)} ({label})"
        name = f"{study.name}-{panel}-{label}"
        usual = usual_values(study, group)
        notes = [*usual.sentences(varied), *moved_together([variants[label]])]
        table = _table(name, where, group, varied, good, folded=len(groups) > 1)
        section.blocks.append(dataclasses.replace(table, caption=" ".join([table.caption, *notes])))
        if group.split.nunique() > 1:
            section.blocks += _tables_by_split(name, where, group, varied)
        if len(done):
            finding = _finding(done, varied, good, list(dict.fromkeys(group.point)))
            section.findings.append(" ".join([finding, *notes]))


def _tables_by_split(name: str, where: str, rows: pd.DataFrame, varied: dict[str, Any]) -> list[Table]:
    tables = []
    for split, own in rows.groupby("split", sort=False):
        good = as_good_as_best(finished(own)) if len(finished(own)) else []
        table = _table(f"{name}-split-{split}", f"{where}, split {split}", own, varied, good, folded=True)
        tables.append(dataclasses.replace(table, headline=False))
    return tables


def _is_choice(value: Any) -> bool:
    return isinstance(value, bool) or not isinstance(value, int | float)


def _positions(values: list[Any], log: bool) -> dict[Any, float]:
    """Where each value stands on its axis. On a log axis, zero stands one step left of the rest."""
    if any(map(_is_choice, values)):
        return {value: float(place) for place, value in enumerate(values)}
    positive = sorted(value for value in values if value > 0)
    if not log or not positive or min(values) < 0:
        return {value: value for value in sorted(values)}
    step = math.log10(positive[-1] / positive[0]) / max(1, len(positive) - 1) or 1
    return {value: math.log10(value) if value else math.log10(positive[0]) - step for value in sorted(values)}


def _ticks(positions: dict[Any, float]) -> list[tuple[Any, float, str]]:
    """Each value with its position and its label. At most twelve are labelled."""
    step = math.ceil(len(positions) / 12)
    return [
        (value, position, "" if number % step else value_text(value))
        for number, (value, position) in enumerate(positions.items())
    ]


def _curves(study: StudyResults, done: pd.DataFrame, palette: Palette, setting: str) -> Figure:
    """A panel for each graph and swept parameter. A variant that sweeps nothing is a level line in each."""
    variants = study.merged("variants")
    swept = {label: spec for label in dict.fromkeys(done.variant) for spec in variants[label]["varied"].values()}
    is_log = {spec["symbol"]: spec["log"] for spec in swept.values()}
    frames, axes, marks = [], {}, {}
    for symbol, log in is_log.items():
        labels = [label for label, spec in swept.items() if spec["symbol"] == symbol]
        x_label = f"{symbol} (log scale)" if log else symbol
        for panel, group in done.groupby("panel", sort=False):
            curves, level_lines = group[group.variant.isin(labels)], group[~group.variant.isin(swept)]
            if not len(curves):
                continue
            title = str(panel) if len(is_log) == 1 else f"{panel}, {symbol}"
            values = [value_of(point) for point in curves.point]
            frames.append(curves.assign(panel=title, x_label=x_label, x=values))
            if len(level_lines):
                frames.append(level_lines.assign(panel=title, x_label=x_label, x=np.nan))
            positions = _positions(list(dict.fromkeys(values)), log)
            axes[title] = _ticks(positions)
            marks[title] = _marks(study, curves, positions, log)
    fits = pd.concat(frames)
    data = means(independent_runs(fits.assign(value=100 * fits.score)))
    sentences = [f"Test {metric_of(done)} against {listing(is_log)}.", bands_text(done), *pooling_text(done)]
    if any(marks.values()):
        sentences.append("A dotted vertical line marks the tuned value, or the default where there is none.")
    options = {"styles": palette.of(study), "axes": axes, "marks": marks}
    caption = " ".join([*sentences, setting])
    return Figure(study.name, caption, marked_curves, data, f"Test {metric_of(done)} (%)", options)


def _marks(
    study: StudyResults, curves: pd.DataFrame, positions: dict[Any, float], log: bool
) -> list[tuple[float, str]]:
    """Where on this axis the tuned or default values stand, each with its word. Those beyond the axis are left out."""
    marks = []
    for _, rows in curves.groupby("variant", sort=False):
        usual = usual_values(study, rows)
        for value in (value for values in usual.values.values() for value in values):
            position = positions.get(value) if _is_choice(value) else _between(positions, value, log)
            if position is not None:
                marks.append((position, usual.word))
    return list(dict.fromkeys(marks))


def _between(positions: dict[Any, float], value: float, log: bool) -> float | None:
    """The position of a number that need not be one of the swept values."""
    if value in positions or any(map(_is_choice, positions)):
        return positions.get(value)
    is_log_axis = log and min(positions) >= 0
    swept = [each for each in positions if each > 0 or not is_log_axis]
    if not swept or not min(swept) <= value <= max(swept):
        return None
    return math.log10(value) if is_log_axis else value


def _heat_maps(study: StudyResults, rows: pd.DataFrame, setting: str) -> Figure:
    drawn = []
    for (panel, label), group in rows.groupby(["panel", "variant"], sort=False):
        row_label, column_label = (spec["symbol"] for spec in study.merged("variants")[label]["varied"].values())
        best = best_point(finished(group)) if len(finished(group)) else None
        for point, mean in group.groupby("point", sort=False).score.mean().items():
            row, column = map(value_text, json.loads(str(point)).values())
            drawn.append((f"{panel}, {label}", row_label, row, column_label, column, 100 * mean, point == best))
    data = pd.DataFrame(drawn, columns=["panel", "row_label", "row", "column_label", "column", "value", "best"])
    height, width = data.groupby("panel")[["row", "column"]].nunique().max()
    caption = (
        f"Mean test {metric_of(rows)} over {seeds_text(rows)} on a {height} × {width} grid; the frame marks the best "
        f"cell on validation. {setting}"
    )
    return Figure(f"{study.name}-map", caption, plots.heat_maps, data, f"Test {metric_of(rows)} (%)")


def _table(name: str, where: str, rows: pd.DataFrame, varied: dict[str, Any], good: list[str], folded: bool) -> Table:
    """`good` are the points that are as good as the best."""
    marks = dict.fromkeys(good, TIED)
    if good:
        marks[best_point(finished(rows))] = BEST
    records = []
    for point, group in rows.groupby("point", sort=False):
        mark = marks.get(str(point), "")
        record = {varied[key]["symbol"]: parameter_cell(value) for key, value in json.loads(str(point)).items()}
        record["Validation"] = dataclasses.replace(score_cell(group, "val_accuracy"), mark=mark)
        record["Test"] = score_cell(group)
        record["On validation"] = {BEST: "best", TIED: "as good"}.get(mark, "")
        records.append(record)
    what = "Accuracy" if metric_of(rows) == "accuracy" else f"Validation accuracy and test {metric_of(rows)}"
    over = "across the splits" if rows.split.nunique() > 1 else "over validation nodes and seeds"
    caption = (
        f"{what} (%) on {where}: {spread_text(rows)}. As good: the paired 95% interval against the best, {over}, "
        "includes zero."
    )
    if rows.split.nunique() > 1:
        caption += " One split's validation nodes are another's test nodes, so the best value's test score may flatter."
    return Table.of_records(name, caption, records, headline=True, folded=folded)


def _finding(done: pd.DataFrame, varied: dict[str, Any], good: list[str], order: list[str]) -> str:
    best, label = best_point(done), done.variant.iloc[0]
    score = f"{points(mean_score(done[done.point == best]))}%"
    if metric_of(done) != "accuracy":
        score += f" {metric_of(done)}"
    is_named_after_model = label.partition(" (")[0] == done.model.iloc[0]
    subject = label if is_named_after_model else f"the variant “{label}”"
    text = f"On {place_text(done)}, {subject} is best on validation at {point_text(best, varied)}"
    text += f", where it scores {score} on test"
    if (splits := done.split.nunique()) > 1:
        text += f", over {splits} splits"
    return f"{text}; {_as_good_text(best, good, order)}. For the rest it has {params_text(done)}."


def _as_good_text(best: str, good: list[str], order: list[str]) -> str:
    others = [point for point in good if point != best]
    if not others:
        return "no other value is as good"
    if len(json.loads(best)) > 1:
        return f"within noise, {len(others)} of the other {len(order) - 1} settings {_are(others)} as good"
    are_neighbours = order.index(good[-1]) - order.index(good[0]) == len(good) - 1
    if are_neighbours and len(good) > 2 and not isinstance(value_of(best), str):
        first, last = (value_text(value_of(point)) for point in (good[0], good[-1]))
        return f"within noise, all values from {first} to {last} are as good"
    return f"within noise, {listing(value_text(value_of(point)) for point in others)} {_are(others)} as good"


def _are(subjects: list[str]) -> str:
    return "is" if len(subjects) == 1 else "are"
