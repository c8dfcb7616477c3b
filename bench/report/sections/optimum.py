"""The best value of one parameter against the perturbation rate."""

import numpy as np
import pandas as pd

from bench.analysis.sweeps import best_point, optimum_trend, resampled_optima, value_of
from bench.core.terms import NO_POINT
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import effect_cell, parameter_cell, percent_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.conditions import place_text
from bench.report.sections.common.marks import TuningSigns
from bench.report.sections.common.score_tables import score_cell
from bench.report.wording import (
    RATE_AXIS,
    finished,
    metric_of,
    params_text,
    percent,
    seeds_text,
    setting_text,
    value_text,
    with_panels,
)
from bench.store.results import StudyResults


def optimum(section: Section, study: StudyResults, palette: Palette) -> None:
    done = finished(with_panels(study.scored))
    is_swept_number = [point != NO_POINT and not isinstance(value_of(point), str) for point in done.point]
    done = done[is_swept_number]
    signs = TuningSigns(done)
    drawn, body = [], []
    for (panel, label), group in done.groupby(["panel", "variant"], sort=False):
        (swept,) = study.merged("variants")[label]["varied"].values()
        symbol = swept["symbol"]
        for _, rows in group.groupby("rate"):
            rate, point = rows.rate.iloc[0], best_point(rows)
            low, high = np.quantile(resampled_optima(rows), [0.025, 0.975], method="nearest")
            drawn.append((panel, label, RATE_AXIS, 100 * rate, value_of(point), low, high))
            test = score_cell(rows[rows.point == point], signs=signs)
            body.append((panel, label, percent_cell(rate), parameter_cell(value_of(point)), test))
        if trend := optimum_trend(group):
            change = effect_cell(trend, in_points=False)
            first, last = (_best_at(group, rate) for rate in (group.rate.min(), group.rate.max()))
            section.findings.append(
                f"On {place_text(group)}, the best {symbol} of {label} is {first} and {last}, with "
                f"{params_text(group)} for the rest. A straight line that is fitted through the best values of all "
                f"rates changes by {change} between these two."
            )
    if not drawn:
        return
    data = pd.DataFrame(drawn, columns=["panel", "series", "x_label", "x", "value", "low", "high"])
    caption = (
        f"The {symbol} with the best validation accuracy among {done.point.nunique()} values, over "
        f"{seeds_text(done)}. Bands hold the best value in 95% of resamples of validation nodes and seeds. "
        f"{setting_text(done)}"
    )
    options = {"styles": palette.of(study)}
    section.blocks.append(Figure(study.name, caption, plots.optima, data, f"Best {symbol} on validation", options))
    caption = (
        f"The best {symbol} on validation, and its test {metric_of(done)} (%): mean ± standard deviation over "
        f"{seeds_text(done)}.{signs.legend}"
    )
    header = ["Data set", "Model", "Rate", f"Best {symbol}", "Test"]
    section.blocks.append(Table(study.name, caption, header, body, headline=True, folded=True, legend=signs.legend))


def _best_at(rows: pd.DataFrame, rate: float) -> str:
    return f"{value_text(value_of(best_point(rows[rows.rate == rate])))} at {percent(rate)}"
