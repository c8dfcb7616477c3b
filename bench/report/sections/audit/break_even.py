"""The audit's headline: up to which attack each model is better than ignoring the edges."""

import dataclasses
import math
from collections.abc import Sequence

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow, baseline_of
from bench.report.blocks import Figure, Table
from bench.report.cells import Number
from bench.report.render import plots
from bench.report.sections.audit.attackers import Attacker
from bench.report.sections.audit.leaderboard import as_bound, mean_cell, self_checks_text, worst_column
from bench.report.sections.common.marks import legend_of
from bench.report.wording import RATE_AXIS, metric_of, percent, points


def by_break_even(board: list[LeaderboardRow]) -> list[LeaderboardRow]:
    """The models that have one, the highest first, and those that are not ranked last."""

    def rank(row: LeaderboardRow) -> tuple[bool, float, float]:
        assert row.break_even is not None
        at_the_end = row.worst_at(row.break_even.tried[-1]).score.mean()
        return row.is_ranked(), row.break_even.rate, at_the_end

    return sorted((row for row in board if row.break_even), key=rank, reverse=True)


def break_even_cell(row: LeaderboardRow) -> Number:
    if not (found := row.break_even):
        return Number()
    low, high = found.interval or (math.nan, math.nan)
    if math.isinf(found.rate):
        text = f"at least {points(low)}%" if math.isfinite(low) else f"beyond {percent(found.tried[-1])}"
        return Number(why_missing=text if row.is_ranked() else "not ranked")
    if not found.rate and found.tried[0]:
        return Number(why_missing=f"below {percent(found.tried[0])}")
    interval = (100 * low, 100 * high) if found.interval else None
    return as_bound(Number(100 * found.rate, is_percent=True, interval=interval), row)


def break_even_figure(name: str, attackers: Sequence[Attacker]) -> Figure | None:
    drawn = []
    for attacker in attackers:
        for row in by_break_even(attacker.board):
            assert row.break_even is not None
            if math.isinf(row.break_even.rate) and not row.is_ranked():  # it is bounded on neither side
                continue
            rates = (row.break_even.rate, *(row.break_even.interval or (math.nan, math.nan)))
            shown = [100 * min(rate, row.break_even.tried[-1]) for rate in rates]
            marker = "<" if not row.is_ranked() else ">" if math.isinf(row.break_even.rate) else "o"
            drawn.append((attacker.name.capitalize(), row.label, *shown, marker))
    data = pd.DataFrame(drawn, columns=["panel", "name", "value", "low", "high", "marker"])
    baseline = baseline_of(attackers[0].board)
    assert baseline is not None
    caption = (
        f"Break-even budgets with 95% intervals: beyond this rate, a model's worst case is below the "
        f"{points(baseline.standard.score.mean())}% of {baseline.label}, the best edge-free baseline."
    )
    for marker, meaning in (("<", " ◀ is an upper bound."), (">", " ▶ lasts beyond the highest rate tried.")):
        caption += meaning * (marker in set(data.marker))
    label = f"Break-even {RATE_AXIS.lower()}"
    return Figure(name, caption, plots.effects, data, label, {"shares_x": False}) if drawn else None


def break_even_table(name: str, attackers: Sequence[Attacker], rows: pd.DataFrame, setting: str) -> Table:
    """In the order of the first attacker's budgets, and then the baseline."""
    board, baseline, budget = by_break_even(attackers[0].board), baseline_of(attackers[0].board), rows.rate.max()
    assert baseline is not None
    board.append(baseline)
    columns: dict[str, list] = {"Model": [row.label for row in board]}
    columns["Clean"] = [mean_cell(row.standard_at(0)) for row in board]
    for attacker in attackers:
        own, of = {row.label: row for row in attacker.board}, f", {attacker.name}" * (len(attackers) > 1)
        met = [own[row.label] for row in board if row.label in own]
        cells = {
            f"Break-even{of}": [_linked_cell(attacker, row) for row in met],
            f"Worst at {percent(budget)}{of}": worst_column(attacker, met, budget),
        }
        for title, found in cells.items():
            columns[title] = [found.pop(0) if row.label in own else Number() for row in board]
    columns["Self-checks"] = [self_checks_text(row) for row in board]
    body = list(zip(*columns.values(), strict=True))
    caption = f"Break-even budgets and test {metric_of(rows)} (%) on {rows.dataset.iloc[0]}. {setting}"
    return Table(name, caption, list(columns), body, legend=legend_of(body, rows))


def _linked_cell(attacker: Attacker, row: LeaderboardRow) -> Number:
    """It links to the first worst case past the break-even budget, or to the last one if there is none."""
    link = attacker.anchor(row, row.break_even.neighbours[-1]) if row.break_even else ""
    return dataclasses.replace(break_even_cell(row), link=link)
