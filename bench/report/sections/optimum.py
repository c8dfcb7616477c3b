"""The best value of one parameter against the perturbation rate."""

import pandas as pd

from bench.analysis.sweeps import best_values, chosen, value_of
from bench.core.terms import NO_POINT
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import Number, percent_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.curves import means
from bench.report.sections.common.pooling import pools
from bench.report.sections.common.score_tables import score_cell
from bench.report.wording import (
    RATE_AXIS,
    bands_text,
    finished,
    metric_of,
    setting_text,
    spread_text,
    with_panels,
)
from bench.store.results import StudyResults


def optimum(section: Section, study: StudyResults, palette: Palette) -> None:
    done = finished(with_panels(study.scored.assign(pool=pools(study))))
    done = done.loc[[point != NO_POINT and not isinstance(value_of(point), str) for point in done.point]]
    runs, body = [], []
    for (panel, label), group in done.groupby(["panel", "variant"], sort=False):
        (swept,) = study.merged("variants")[label]["varied"].values()
        symbol, best = swept["symbol"], best_values(group)
        for rate, rows in group.groupby("rate"):
            runs += [(panel, label, RATE_AXIS, 100 * rows.rate.iloc[0], value) for value in best[rate].dropna()]
            body.append((panel, label, percent_cell(rate), Number(best[rate].mean(), ".3g"), score_cell(chosen(rows))))
    if not runs:
        return
    data = means(pd.DataFrame(runs, columns=["panel", "variant", "x_label", "x", "value"]))
    swept_values = done.point.map(value_of)
    data[["low", "high"]] = data[["low", "high"]].clip(swept_values.min(), swept_values.max())
    caption = (
        f"The {symbol} with the best validation accuracy among {done.point.nunique()} values. {bands_text(done)} "
        f"{setting_text(done)}"
    )
    options = {"styles": palette.of(study)}
    section.blocks.append(Figure(study.name, caption, plots.optima, data, f"Best {symbol} on validation", options))
    caption = (
        f"The mean best {symbol} on validation, and test {metric_of(done)} (%) at each split's own best: "
        f"{spread_text(done)}."
    )
    header = ["Data set", "Model", "Rate", f"Best {symbol}", "Test"]
    section.headline = [Table(study.name, caption, header, body, folded=True)]
    section.blocks += section.headline
