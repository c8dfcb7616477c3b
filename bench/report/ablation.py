"""Each series against the first."""

import pandas as pd

from bench.analysis.comparisons import compare
from bench.execution.results import StudyResults
from bench.report import plots
from bench.report.blocks import Figure, Section, Table
from bench.report.marks import TuningSigns
from bench.report.styles import Palette
from bench.report.wording import (
    finished,
    listing,
    metric_of,
    paired_text,
    params_text,
    score_text,
    seeds_text,
    setting_text,
    with_panels,
)


def ablation(section: Section, study: StudyResults, palette: Palette) -> None:
    cells, whole = with_panels(study.scored, by_rate=True), next(iter(study["lines"]))
    rows, drawn, signs = [], [], TuningSigns(cells)
    for panel, group in cells.groupby("panel", sort=False):
        reference, clear = finished(group[group.series == whole]), []
        for label, own in group.groupby("series", sort=False):
            effect = None if label == whole else compare(finished(own), reference)
            rows.append(
                {
                    "Data set": panel,
                    "Variant": label,
                    "Test": score_text(own) + signs.of(own),
                    "Change": effect.text() if effect else "–",
                }
            )
            if effect:
                drawn.append((panel, label, 100 * effect.value, 100 * effect.low, 100 * effect.high))
                clear += [] if effect.includes_zero else [f"{label} ({100 * effect.value:+.1f})"]
        if drawn and drawn[-1][0] == panel:
            section.findings.append(
                f"On {panel}, the variants that differ from {whole} beyond noise are: {listing(clear) or 'none'}."
            )
    setting = (
        f"{whole} has its {params_text(cells)}, and no variant is tuned again. {setting_text(cells, with_rate=True)}"
    )
    if drawn:
        caption = (
            f"Change in test {metric_of(cells)} against {whole} over {seeds_text(cells)}, with {paired_text(cells)}. "
            f"{setting}"
        )
        data = pd.DataFrame(drawn, columns=["panel", "name", "value", "low", "high"])
        options = {"colour": palette.of(study)[whole]["color"], "x_label": "Change (points)"}
        section.blocks.append(Figure(study.name, caption, plots.effects, data, options))
    caption = (
        f"Test {metric_of(cells)} (%), mean ± standard deviation over {seeds_text(cells)}, and the change in points "
        f"with {paired_text(cells)}.{signs.legend}"
    )
    table = Table(study.name, caption, pd.DataFrame(rows), headline=True, folded=bool(drawn), legend=signs.legend)
    section.blocks.append(table)
