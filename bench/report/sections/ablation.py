"""Each variant against the first, which is the whole model."""

import json
from typing import Any

import pandas as pd

from bench.analysis.comparisons import compare
from bench.analysis.intervals import Effect
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import effect_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.conditions import conditions_text
from bench.report.sections.common.marks import TuningSigns
from bench.report.sections.common.pooling import pools
from bench.report.sections.common.score_tables import score_cell
from bench.report.wording import (
    finished,
    listing,
    metric_of,
    paired_text,
    params_text,
    points,
    replicates_text,
    setting_text,
    spread_text,
    value_text,
    with_panels,
)
from bench.store.results import StudyResults


def ablation(section: Section, study: StudyResults, palette: Palette) -> None:
    rows = with_panels(study.scored.assign(pool=pools(study)), by_rate=True)
    whole = next(iter(study["variants"]))
    signs = TuningSigns(rows)
    body, drawn = [], []
    for panel, group in rows.groupby("panel", sort=False):
        reference = group[group.variant == whole]
        effects = {}
        for label, own in group.groupby("variant", sort=False):
            effect = None if label == whole else compare(finished(own), finished(reference))
            body.append((panel, label, _differences(reference, own), score_cell(own, signs=signs), effect_cell(effect)))
            if effect:
                effects[label] = effect
                drawn.append((panel, label, 100 * effect.value, 100 * effect.low, 100 * effect.high))
        if effects:
            section.findings.append(_finding(group, whole, effects))
    if drawn:
        data = pd.DataFrame(drawn, columns=["panel", "name", "value", "low", "high"])
        section.blocks.append(_figure(study, rows, whole, data, palette))
    caption = (
        f"Test {metric_of(rows)} (%) of each variant: {spread_text(rows)}, and the "
        f"change in points with {paired_text(rows)}.{signs.legend}"
    )
    header = ["Data set", "Variant", "What differs", "Test", "Change"]
    table = Table(study.name, caption, header, body, headline=True, folded=bool(drawn), legend=signs.legend)
    section.blocks.append(table)


def _finding(rows: pd.DataFrame, whole: str, effects: dict[Any, Effect]) -> str:
    changes = [
        f"{'rises' if effect.value > 0 else 'falls'} by {points(abs(effect.value))} points with “{label}”"
        for label, effect in effects.items()
        if effect.is_clear
    ]
    score = f"the test {metric_of(rows)} of {whole} over {replicates_text(rows)}"
    if not any(effect.has_interval for effect in effects.values()):
        return f"{conditions_text(rows)}, {score} supports no verdict on its variants."
    if not changes:
        return f"{conditions_text(rows)}, no variant clearly changes {score}."
    text = f"{conditions_text(rows)}, {score} {listing(changes)}."
    return text if len(changes) == len(effects) else f"{text} No other variant clearly changes it."


def _figure(study: StudyResults, rows: pd.DataFrame, whole: str, data: pd.DataFrame, palette: Palette) -> Figure:
    params = params_text(rows)
    if given := study["variants"][whole]["set"]:
        params += " but for " + listing(f"{name} = {value_text(value)}" for name, value in given.items())
    caption = (
        f"Change in test {metric_of(rows)} against {whole}, with {paired_text(rows)}. "
        f"{whole} has its {params}, and no variant is tuned again. {setting_text(rows, with_rate=True)}"
    )
    options = {"colour": palette.of(study)[whole]["color"]}
    return Figure(study.name, caption, plots.effects, data, "Change (points)", options)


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
