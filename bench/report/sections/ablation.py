"""Each variant against the first, which is the whole model."""

import json

import pandas as pd

from bench.analysis.comparisons import compare
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import effect_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.marks import legend_of, with_marks
from bench.report.sections.common.pooling import pools
from bench.report.sections.common.score_tables import score_cell
from bench.report.shortfall import shortfall_text
from bench.report.wording import (
    amounts,
    finished,
    metric_of,
    paired_text,
    params_text,
    setting_text,
    spread_text,
    value_text,
    with_panels,
)
from bench.store.results import StudyResults


def ablation(section: Section, study: StudyResults, palette: Palette) -> None:
    rows = with_panels(study.scored.assign(pool=pools(study)), by_rate=True)
    whole, labels = next(iter(study["variants"])), list(rows.variant.unique())
    header, columns, changes, drawn = ["Variant"], [], [], []
    for panel, group in rows.groupby("panel", sort=False):
        groups, amount = {label: group[group.variant == label] for label in labels}, amounts(group).iloc[0]
        header.append(str(panel) if amount in str(panel) else f"{panel}, {amount}")
        columns.append(with_marks([score_cell(own, among=group) for own in groups.values()], list(groups.values())))
        for label, own in groups.items():
            if label != whole and (effect := compare(finished(own), finished(group[group.variant == whole]))):
                changes.append((panel, label, _differences(groups[whole], own), effect_cell(effect)))
                drawn.append((panel, label, 100 * effect.value, 100 * effect.low, 100 * effect.high))
    metric, body = metric_of(rows), list(zip(labels, *columns, strict=True))
    caption = f"Test {metric} (%) of each variant: {spread_text(rows)}. {setting_text(rows)}"
    section.headline = [Table(study.name, caption, header, body, folded=bool(drawn), legend=legend_of(body, rows))]
    section.blocks += section.headline
    if drawn:
        caption = (
            f"Change in test {metric} against {whole}, with {paired_text(rows)}. {whole} has {params_text(rows)}, and "
            f"no variant is tuned again. {setting_text(rows, with_rate=True)}"
        )
        data = pd.DataFrame(drawn, columns=["panel", "name", "value", "low", "high"])
        section.blocks.insert(0, Figure(study.name, caption, plots.effects, data, "Change (points)"))
        header = ["Data set", "Variant", "What differs", "Change"]
        caption = f"{caption} {shortfall_text(rows)}".strip()
        section.blocks.append(Table(f"{study.name}-changes", caption, header, changes, folded=True, grouped_by=1))


def _differences(whole: pd.DataFrame, variant: pd.DataFrame) -> str:
    """The parameters that differ, with both values. They show if a removed part had almost no weight anyway."""
    if not len(whole) or whole.model.iloc[0] != variant.model.iloc[0]:
        return "the model"
    # Each split may have its own tuned values.
    before, after = (pd.DataFrame(map(json.loads, rows.params.unique()), dtype=object) for rows in (whole, variant))
    texts = {name: (_values_text(before[name]), _values_text(after[name])) for name in before if name in after}
    return ", ".join(f"{name} {old} → {new}" for name, (old, new) in texts.items() if old != new) or "–"


def _values_text(values: pd.Series) -> str:
    first, *others = dict.fromkeys(map(value_text, values))
    return "tuned" if others else first
