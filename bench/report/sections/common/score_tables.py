"""Test scores as cells, and as tables by model and budget or by attack and model."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bench.core.terms import EDGES
from bench.report.blocks import Table
from bench.report.cells import Cell, Number, percent_cell
from bench.report.sections.common.marks import legend_of, tuning_signs, with_marks
from bench.report.shortfall import flips_note
from bench.report.wording import (
    amounts,
    axis_of,
    counted,
    distinct_runs,
    finished,
    is_targeted,
    levels,
    listing,
    metric_of,
    params_text,
    percent,
    setting_text,
    spread_text,
)
from bench.store.outcomes import FAILED, NOT_APPLICABLE

_MOST_COLUMNS = 7


def score_cell(rows: pd.DataFrame, column: str = "score", splits: int = 1, among: pd.DataFrame | None = None) -> Number:
    """Mean ± standard deviation in percent, with a note if fits are lacking or the attack fell short.

    `splits` is the number of splits in its table. With several, the spread is across the splits' means. `among` are
    the rows that it is compared with.
    """
    done = finished(rows := distinct_runs(rows))
    if not len(done):
        reasons = (status for status in (FAILED, NOT_APPLICABLE, "missing") if (rows.status == status).any())
        return Number(why_missing=next(reasons, ""))
    is_pooled = max(splits, rows.split.nunique()) > 1
    values = done.groupby("split")[column].mean() if is_pooled else done[column]
    notes = []
    if len(values) < splits:
        notes.append(f"{len(values)} of {splits} splits")
    elif len(done) < len(rows):
        notes.append(f"{len(done)} of {len(rows)}")
    sd = 100 * values.std() if len(values) > 1 else None
    return Number(
        100 * values.mean(),
        sd=sd,
        notes=(*notes, *flips_note(done)),
        signs="" if among is None else tuning_signs(done, among),
    )


def amount_cell(rows: pd.DataFrame) -> Cell:
    """How much the attack of these rows may change."""
    if is_targeted(rows) or (rows.changes != EDGES).any():
        return amounts(rows).iloc[0]
    return percent_cell(rows.rate.iloc[0])


def budget_table(name: str, panel: str, rows: pd.DataFrame) -> Table:
    """A row for each variant, and a column for each budget."""
    labels, header, columns = list(dict.fromkeys(rows.variant)), ["Model"], []
    for level, at_level in rows.groupby(levels(rows)):
        header.append(counted(level, "flip") if is_targeted(rows) else percent(at_level.rate.iloc[0]))
        columns.append(_scores(at_level, labels, rows.split.nunique(), are_marked=True))
    where = f"on {'the targets of ' * is_targeted(rows)}{panel} by {axis_of(rows).lower().removesuffix(' (%)')}"
    caption = f"Test {metric_of(rows)} (%) {where}: {spread_text(rows)}. {setting_text(rows)} With {params_text(rows)}."
    body = list(zip(labels, *columns, strict=True))
    return Table(name, caption, header, body, legend=legend_of(body, rows))


def attack_table(name: str, caption: str, rows: pd.DataFrame, are_marked: bool = False) -> Table:
    """A row for each attack and budget, and a column for each variant."""
    clean = rows[rows.rate == 0].drop_duplicates(["split", "variant", "seed"]).assign(attack="none")
    ordered = pd.concat([clean, rows[rows.rate > 0]])
    groups = {attack: (own, rows.split.nunique()) for attack, own in ordered.groupby("attack", sort=False)}
    return _by_variant(name, caption, "Attack", rows, groups, are_marked)


def paper_table(name: str, rows: pd.DataFrame) -> Table | None:
    """The table that papers print: a row for each graph and budget, and a column for each variant. Or, if that would be
    too wide for a page, a row for each graph and variant."""
    if rows.variant.nunique() < 2:
        return None
    groups = {panel: (own, own.split.nunique()) for panel, own in rows.groupby("panel", sort=False)}
    splits_of_panel = rows.panel.map({panel: listing(own.split) for panel, (own, _) in groups.items()})
    spreads = listing(spread_text(own) for _, own in rows.groupby(splits_of_panel.to_numpy(), sort=False))
    caption = f"Test {metric_of(rows)} (%) of every model: {spreads}. {setting_text(rows)} With {params_text(rows)}."
    table = _by_variant(name, caption, "Data set", rows, groups, are_marked=True)
    if rows.variant.nunique() > _MOST_COLUMNS:
        parts = {panel: budget_table("", "", own) for panel, (own, _) in groups.items()}
        records = [
            {"Data set": panel, **dict(zip(t.header, row, strict=True))} for panel, t in parts.items() for row in t.rows
        ]
        table = Table.of_records(name, caption, records, legend=table.legend, grouped_by=1)
    return dataclasses.replace(table, folded=True)


def _by_variant(
    name: str, caption: str, first: str, rows: pd.DataFrame, groups: dict[Any, tuple[Any, int]], are_marked: bool
) -> Table:
    """For each value of the `first` column, `groups` has its result rows and the number of splits that they need."""
    labels = list(dict.fromkeys(rows.variant))
    body = [
        [title, amount_cell(at_level), *_scores(at_level, labels, splits, are_marked)]
        for title, (own, splits) in groups.items()
        for _, at_level in own.groupby(levels(own))
    ]
    header = [first, "Budget" if is_targeted(rows) else "Rate", *labels]
    return Table(name, caption, header, body, legend=legend_of(body, rows), grouped_by=1)


def _scores(rows: pd.DataFrame, labels: Sequence[str], splits: int, are_marked: bool) -> list[Number]:
    groups = [rows[rows.variant == label] for label in labels]
    scores = [score_cell(group, splits=splits, among=rows) for group in groups]
    return with_marks(scores, groups) if are_marked else scores
