"""Accuracy against one parameter, as curves, or two, as heat maps."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.comparisons import compare
from bench.analysis.sweeps import best_points, chosen, value_of
from bench.analysis.tuning import is_ordered
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import Cell, count_cell, effect_cell, parameter_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.curves import axis_positions, axis_ticks, independent_runs, means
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
    paired_text,
    params_text,
    point_text,
    replicates_text,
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
    held = f"The rest keep their {params_text(rows[dimensions > 0])}, unless a name says otherwise."
    setting = " ".join([*moved_together(variants.values()), held, *differences, setting_text(rows, with_rate=True)])
    if len(finished(rows[dimensions == 1])):
        section.blocks.append(_curves(study, finished(rows[dimensions <= 1]), palette, setting))
    if len(finished(rows[dimensions == 2])):
        section.blocks.append(_heat_maps(study, rows[dimensions == 2], setting))
    groups = list(rows[dimensions > 0].groupby(["panel", "variant"], sort=False))
    tables, summary = [], []
    for (panel, label), group in groups:
        varied, done = variants[label]["varied"], finished(group)
        where = f"{panel} at {with_flips_made(amounts(group).iloc[0], group)} ({label})"
        notes = [*usual_values(study, group).sentences(varied), *moved_together([variants[label]])]
        table = _table(f"{study.name}-{panel}-{label}", where, group, varied)
        caption = " ".join([table.caption, *notes])
        tables.append(replace(table, caption=caption, folded=len(groups) > 1))
        summary += [(panel, label, *_choice(done, varied))] if len(done) else []
    if len(groups) > 1 and summary:
        caption = (
            f"What validation chooses, its test {metric_of(rows)} (%), and the largest loss against it in points, "
            f"with {paired_text(rows)}."
        )
        header = ["Data set", "Model", "Chosen", "Test", "Worst value", "Its loss"]
        tables.insert(0, Table(f"{study.name}-choices", caption, header, summary, folded=True))
    section.headline, section.blocks = tables[:1], section.blocks + tables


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
            positions = axis_positions(list(dict.fromkeys(values)), log)
            axes[title] = axis_ticks(positions)
            marks[title] = _marks(study, curves, positions, log)
    fits = pd.concat(frames)
    data = means(independent_runs(fits.assign(value=100 * fits.score)))
    sentences = [f"Test {metric_of(done)} against {listing(is_log)}.", bands_text(done)]
    if any(marks.values()):
        sentences.append("A dotted line marks the value that is otherwise used.")
    options = {"styles": palette.of(study), "axes": axes, "marks": marks}
    caption = " ".join([*sentences, setting])
    return Figure(study.name, caption, plots.curves, data, f"Test {metric_of(done)} (%)", options)


def _marks(
    study: StudyResults, curves: pd.DataFrame, positions: dict[Any, float], log: bool
) -> list[tuple[float, str]]:
    """Where on this axis the tuned or default values stand, each with its word. Those beyond the axis are left out."""
    marks = []
    for _, rows in curves.groupby("variant", sort=False):
        usual = usual_values(study, rows)
        for value in (value for values in usual.values.values() for value in values):
            position = _between(positions, value, log) if is_ordered([value, *positions]) else positions.get(value)
            if position is not None:
                marks.append((position, usual.word))
    return list(dict.fromkeys(marks))


def _between(positions: dict[Any, float], value: float, log: bool) -> float | None:
    """The position of a number that need not be one of the swept values."""
    if value in positions:
        return positions[value]
    is_log_axis = log and min(positions) >= 0
    swept = [each for each in positions if each > 0 or not is_log_axis]
    if not swept or not min(swept) <= value <= max(swept):
        return None
    return math.log10(value) if is_log_axis else value


def _heat_maps(study: StudyResults, rows: pd.DataFrame, setting: str) -> Figure:
    drawn = []
    for (panel, label), group in rows.groupby(["panel", "variant"], sort=False):
        row_label, column_label = (spec["symbol"] for spec in study.merged("variants")[label]["varied"].values())
        best = set(best_points(finished(group)))
        for point, mean in group.groupby("point", sort=False).score.mean().items():
            row, column = map(value_text, json.loads(str(point)).values())
            drawn.append((f"{panel}, {label}", row_label, row, column_label, column, 100 * mean, point in best))
    data = pd.DataFrame(drawn, columns=["panel", "row_label", "row", "column_label", "column", "value", "best"])
    height, width = data.groupby("panel")[["row", "column"]].nunique().max()
    caption = (
        f"Mean test {metric_of(rows)} over {replicates_text(rows)} on a "
        f"{height} × {width} grid; a frame marks a cell that is the best on a split's validation nodes. {setting}"
    )
    return Figure(f"{study.name}-map", caption, plots.heat_maps, data, f"Test {metric_of(rows)} (%)")


def _table(name: str, where: str, rows: pd.DataFrame, varied: dict[str, Any]) -> Table:
    best, choices = chosen(finished(rows)), best_points(finished(rows))
    records = [
        {varied[key]["symbol"]: parameter_cell(value) for key, value in json.loads(str(point)).items()}
        | {
            "Validation": score_cell(group, "val_accuracy"),
            "Splits that choose it": count_cell((choices == point).sum()),
            "Test": score_cell(group),
            "Against the chosen": effect_cell(compare(finished(group), best)),
        }
        for point, group in rows.groupby("point", sort=False)
    ]
    caption = (
        f"Validation accuracy and test {metric_of(rows)} (%) on {where}: {spread_text(rows)}. Each split chooses on "
        f"its own validation nodes. The last column is in points on test, with {paired_text(rows)}."
    )
    return Table.of_records(name, caption, records)


def _choice(done: pd.DataFrame, varied: dict[str, Any]) -> tuple[Cell, ...]:
    best = chosen(done)
    losses = {str(point): loss for point, rows in done.groupby("point") if (loss := compare(best, rows))}
    worst = max(losses, key=lambda point: losses[point].value)
    return _choices_text(best, varied), score_cell(best), point_text(worst, varied), effect_cell(losses[worst])


def _choices_text(best: pd.DataFrame, varied: dict[str, Any]) -> str:
    """Such as "τ = 0.5, 1 or 2"."""
    values = pd.DataFrame(map(json.loads, best.point), dtype=object)
    return "; ".join(f"{varied[name]['symbol']} = {listing(map(value_text, values[name]), 'or')}" for name in values)
