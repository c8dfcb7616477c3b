"""The worst case at every budget, and the attack behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow
from bench.analysis.robustness import EITHER_STAGE
from bench.core.terms import PICKING_SEED
from bench.report.blocks import Table
from bench.report.cells import Number, percent_cell
from bench.report.sections.audit.attackers import Attacker
from bench.report.sections.audit.leaderboard import warning_text, worst_cell
from bench.report.sections.common.marks import legend_of
from bench.report.wording import metric_of, percent


def worst_table(name: str, attackers: Sequence[Attacker], rows: pd.DataFrame) -> Table:
    """A row for each model and stage, and a column for each budget."""
    columns = list(map(percent, sorted({rate for *_, budgets in _curves(attackers) for rate in budgets})))
    records = []
    for names, attacker, row, stage, budgets in _curves(attackers):
        records.append(names | dict.fromkeys(columns, Number()))
        for rate in budgets:
            records[-1][percent(rate)] = replace(worst_cell(row, rate, stage), link=attacker.anchor(row, rate, stage))
    return _table(
        name, f"The worst test {metric_of(rows)} (%) on {rows.dataset.iloc[0]} at each budget.", records, rows
    )


def causes_table(name: str, attackers: Sequence[Attacker], rows: pd.DataFrame) -> Table:
    """A row for each model, stage and budget."""
    records, anchors = [], []
    for names, attacker, row, stage, budgets in _curves(attackers, with_mixed_stages=True):
        for rate in budgets:
            failed = (each for each in row.warnings if stage in (each.stage, EITHER_STAGE) and each.rate in (0, rate))
            cells = {"Budget": percent_cell(rate), "Worst": worst_cell(row, rate, stage)}
            cause = {"Its attack": attacker.cause(row.worst_at(rate, stage))}
            records.append(names | cells | cause | {"Failed self-checks": "; ".join(map(warning_text, failed))})
            anchors.append(attacker.anchor(row, rate, stage))
    caption = (
        f"The attack behind each worst case on {rows.dataset.iloc[0]}. results.csv may hold a lower score with seed "
        f"{PICKING_SEED}, which only picks the graphs that the other seeds score."
    )
    return replace(_table(name, caption, records, rows), anchors=anchors)


def _curves(
    attackers: Sequence[Attacker], with_mixed_stages: bool = False
) -> Iterator[tuple[dict, Attacker, LeaderboardRow, str, list[float]]]:
    """Each model that uses edges, with each attacker and stage, the cells that name these, and the budgets tried.

    A worst case has mixed stages if poisoning gave it on one split and evasion on another. It is lower than either.
    """
    order = [row.label for row in attackers[0].board]
    pairs = [(attacker, row) for attacker in attackers for row in attacker.board if not row.edge_free]
    for attacker, row in sorted(pairs, key=lambda pair: order.index(pair[1].label)):
        budgets_at = {stage: sorted(set(row.worst[stage].rate) - {0}) for stage in attacker.stages}
        if with_mixed_stages:
            by_budget = row.worst[EITHER_STAGE].groupby("rate")
            budgets_at[EITHER_STAGE] = [rate for rate, worst in by_budget if attacker.stage_of(worst) == EITHER_STAGE]
        for stage, budgets in budgets_at.items():
            title = "the worse on each split" if stage == EITHER_STAGE else stage
            names = {"Model": row.label, "Stage": title if attacker is attackers[0] else f"{title}, {attacker.name}"}
            if budgets:
                yield names, attacker, row, stage, budgets


def _table(name: str, caption: str, records: list[dict[str, Any]], rows: pd.DataFrame) -> Table:
    if not records:
        return Table(name, caption, ["Model"], [])
    return Table.of_records(
        name, caption, records, legend=legend_of([[*r.values()] for r in records], rows), grouped_by=1
    )
