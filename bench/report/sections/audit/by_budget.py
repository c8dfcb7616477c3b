"""The worst case at every budget, in figures and tables."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow
from bench.analysis.robustness import EITHER_STAGE
from bench.core.terms import PICKING_SEED
from bench.report.blocks import Figure, Table
from bench.report.cells import Number, percent_cell, points_cell
from bench.report.render import plots
from bench.report.render.canvas import Styles
from bench.report.sections.audit.attackers import Attacker
from bench.report.sections.audit.findings import warnings_at
from bench.report.sections.audit.leaderboard import lower_with_picking_seed, signs_legend, worst_cell
from bench.report.sections.common.curves import curves_figure, means
from bench.report.wording import RATE_AXIS, listing, metric_of, percent


def worst_case_curves(
    name: str, attackers: Sequence[Attacker], rows: pd.DataFrame, over: str, styles: Styles
) -> Figure:
    strongest, *others = attackers
    dataset, standard, board = rows.dataset.iloc[0], rows.attack.iloc[0], strongest.board
    curves = [("worst case", strongest, EITHER_STAGE)]
    curves += [(attacker.name, attacker, EITHER_STAGE) for attacker in others]
    if len(strongest.stages) > 1:
        curves += [(f"worst {stage}", strongest, stage) for stage in strongest.stages]
    panels = [
        row.worst[stage].assign(panel=f"{dataset}, {title}")
        for title, attacker, stage in curves
        for row in attacker.board
    ]
    panels += [row.standard.assign(panel=f"{dataset}, {standard}") for row in board]
    unit = "split" if rows.split.nunique() > 1 else "seed"
    runs = pd.concat(panels).groupby(["panel", "variant", "rate", unit], sort=False).score.mean().reset_index()
    caption = (
        f"Test {metric_of(rows)} in the worst case at each budget, and under {standard}; {over}. "
        f"{_powers_text(attackers)} Bands are 95% intervals for the mean over {unit}s, if there are three or more."
        f"{_bounds_text(board)}"
    )
    data = means(runs.assign(x_label=RATE_AXIS, x=100 * runs.rate, value=100 * runs.score))
    return curves_figure(name, caption, data, f"Test {metric_of(rows)} (%)", styles)


def trade_off(name: str, dataset: str, board: list[LeaderboardRow], over: str, styles: Styles) -> Figure:
    worst = pd.concat(row.worst[EITHER_STAGE] for row in board)
    metric = metric_of(worst)
    drawn = []
    for rate in sorted(set(worst.rate) - {0}):
        for row in board:
            clean, attacked = 100 * row.standard_at(0).score.mean(), 100 * row.worst_at(rate).score.mean()
            if not pd.isna(attacked):
                drawn.append((f"{dataset} at {percent(rate)}", row.label, f"Clean {metric} (%)", clean, attacked))
    caption = (
        f"Test {metric} on the clean graph against that in the worst case, as means over {over}. The best "
        f"place is the top right.{_bounds_text(board)}"
    )
    data = pd.DataFrame(drawn, columns=["panel", "series", "x_label", "x", "value"])
    return Figure(name, caption, plots.scatters, data, "Worst case (%)", {"styles": styles, "size": 5.5})


def _powers_text(attackers: Sequence[Attacker]) -> str:
    return " ".join(f"The {attacker.name} {attacker.powers}." for attacker in attackers)


def _bounds_text(board: list[LeaderboardRow]) -> str:
    if unranked := listing(row.label for row in board if not all(map(row.was_attacked_directly, row.worst))):
        return f" The worst cases of {unranked} are upper bounds, wherever the tables mark them so."
    return ""


def worst_table(
    name: str, attackers: Sequence[Attacker], rows: pd.DataFrame, keep_clean_graph: Collection[str]
) -> Table:
    """A row for each model and stage, and a column for each budget."""
    reference = attackers[0].board[0]
    columns = list(map(percent, sorted({rate for *_, budgets in _curves(attackers) for rate in budgets})))
    records = []
    for names, attacker, row, stage, budgets in _curves(attackers):
        clean_loss = reference.standard_at(0).score.mean() - row.standard_at(0).score.mean()
        record: dict[str, Any] = names | {"Clean price": points_cell(clean_loss)} | dict.fromkeys(columns, Number())
        for rate in budgets:
            score = worst_cell(row, rate, stage, keep_clean_graph)
            record[percent(rate)] = replace(score, link=attacker.anchor(row, rate, stage))
        records.append(record)
    caption = (
        f"The worst test {metric_of(rows)} (%) on {rows.dataset.iloc[0]} at each budget. {_powers_text(attackers)} "
        f"The clean price is the points lost against {reference.label} on the clean graph."
    )
    return _folded_table(name, caption, records)


def causes_table(
    name: str, attackers: Sequence[Attacker], rows: pd.DataFrame, keep_clean_graph: Collection[str]
) -> Table:
    """A row for each model, stage and budget."""
    records, anchors = [], []
    for names, attacker, row, stage, budgets in _curves(attackers, with_mixed_stages=True):
        for rate in budgets:
            worst = row.worst_at(rate, stage)
            cells = {
                "Budget": percent_cell(rate),
                "Worst": worst_cell(row, rate, stage, keep_clean_graph),
                "Its attack": attacker.cause(worst),
                "That attack knew": attacker.knew(worst),
                "Warnings": warnings_at(row, stage, rate),
                "Picking seed": lower_with_picking_seed(worst),
            }
            records.append(names | cells)
            anchors.append(attacker.anchor(row, rate, stage))
    caption = (
        f"The attack behind each worst test {metric_of(rows)} (%) on {rows.dataset.iloc[0]}, what it knew, and the "
        f"self-checks that failed. The last column shows where results.csv has a lower score with the picking seed, "
        f"{PICKING_SEED}."
    )
    return replace(_folded_table(name, caption, records), anchors=anchors)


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


def _folded_table(name: str, caption: str, records: list[dict[str, Any]]) -> Table:
    if not records:
        return Table(name, caption, ["Model"], [], folded=True)
    legend = signs_legend([cell for record in records for cell in record.values()])
    return Table.of_records(name, caption + legend, records, folded=True, legend=legend, grouped_by=1)
