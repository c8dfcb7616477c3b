"""The audit's headline: up to which attack each model is better than ignoring the edges."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow, baseline_of
from bench.analysis.robustness import RAUC_BUDGET
from bench.core.terms import EVASION, POISONING
from bench.report.blocks import Table
from bench.report.cells import Cell, Number
from bench.report.sections.audit.attackers import Attacker
from bench.report.sections.audit.leaderboard import as_bound, mean_cell, signs_legend
from bench.report.sections.common.glossary import WORST_CASE
from bench.report.wording import listing, metric_of, paired_text, percent, points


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
    low, high = found.interval or (math.inf, math.inf)
    if math.isinf(found.rate):
        text = f"beyond {percent(found.tried[-1])}"
        if not math.isinf(low):
            text += f" (clearly up to {points(low)}%)"
        return Number(why_missing=text if row.is_ranked() else f"{text}, not ranked")
    if not found.rate and found.tried[0]:
        return Number(why_missing=f"below {percent(found.tried[0])}")
    is_unaimed = found.rate and not set(found.neighbours).isdisjoint(row.unaimed_rates)
    number = as_bound(Number(100 * found.rate, is_percent=True, signs="†" if is_unaimed else ""), row)
    if not found.interval:
        return number
    if math.isinf(high):
        return dataclasses.replace(number, notes=(f"from {points(low)}% to beyond {percent(found.tried[-1])}",))
    return dataclasses.replace(number, interval=(100 * low, 100 * high))


def break_even_table(name: str, attackers: Sequence[Attacker], over: str) -> Table:
    """In the order of the first attacker's budgets. `over` says what the means are taken over."""
    strongest, *others = attackers
    records = []
    for row in by_break_even(strongest.board):
        assert row.break_even is not None
        record: dict[str, Cell] = {"Model": row.label, "Clean": mean_cell(row.standard_at(0))}
        record[_heading(strongest, attackers)] = _linked_cell(strongest, row)
        worst = row.worst_at(row.break_even.neighbours[-1])
        ending = worst[:0] if math.isinf(row.break_even.rate) else worst
        record |= {"Attack that ends its lead": strongest.cause(ending), "That attack knew": strongest.knew(ending)}
        for attacker in others:
            record |= {
                _heading(attacker, attackers): _linked_cell(attacker, each)
                for each in attacker.board
                if each.label == row.label
            }
        if POISONING in strongest.stages:
            record["RAUC"] = as_bound(Number(row.rauc, ".2f"), row, POISONING)
        records.append(record)
    legend = "".join(f" The {attacker.name} {attacker.powers}." for attacker in attackers)
    legend += f" Worst case: {WORST_CASE[0].lower()}{WORST_CASE[1:]}"
    legend += signs_legend([cell for record in records for cell in record.values()])
    return Table.of_records(name, _caption(attackers, over) + legend, records, headline=True, legend=legend)


def _linked_cell(attacker: Attacker, row: LeaderboardRow) -> Number:
    """It links to the first worst case past the break-even budget, or to the last one if there is none."""
    link = attacker.anchor(row, row.break_even.neighbours[-1]) if row.break_even else ""
    return dataclasses.replace(break_even_cell(row), link=link)


def _heading(attacker: Attacker, attackers: Sequence[Attacker]) -> str:
    return f"Break-even, {attacker.name}" if len(attackers) > 1 else "Break-even budget"


def _caption(attackers: Sequence[Attacker], over: str) -> str:
    baseline = baseline_of(attackers[0].board)
    assert baseline is not None
    rows = baseline.standard

    def rates_text(attacker: Attacker) -> str:
        rates = {rate for row in attacker.board if row.break_even for rate in row.break_even.tried}
        return listing(map(percent, sorted(rates))) + (f" for the {attacker.name}" if len(attackers) > 1 else "")

    caption = (
        f"Break-even budgets on {rows.dataset.iloc[0]}: the rate at which each model's worst case falls to the "
        f"{points(rows.score.mean())}% of {baseline.label}. That is the edge-free baseline, the best on validation of "
        f"the models that use no edges. A budget is read from straight lines between the rates that were measured: "
        f"{'; '.join(map(rates_text, attackers))}. In brackets are the rates at which model and baseline cannot be "
        f"told apart, by {paired_text(rows)}; below those, the model clearly beats the baseline. "
        f"Scores are mean test {metric_of(rows)} (%) over {over}."
    )
    if POISONING in attackers[0].stages:
        caption += f" RAUC sums the lead over the baseline up to {percent(RAUC_BUDGET)}."
    return caption


def break_even_text(
    dataset: str, attackers: Sequence[Attacker], users_models: Collection[str], are_known: bool = False
) -> str:
    """A line for each attacker, with the break-even budgets. The highest and the user's have their intervals.

    If the attackers `are_known` from the finding before this one, they are only named.
    """
    if not (baseline := baseline_of(attackers[0].board)):
        return ""
    rival = f"the edge-free baseline ({baseline.label}, {points(baseline.standard.score.mean())}%)"
    lines: list[str] = []
    for attacker in attackers:
        if not (board := by_break_even(attacker.board)) or not board[0].is_ranked():
            continue
        if lines:
            against, rival = "Against", "that baseline"
        else:
            against = f"On {dataset}, against"
        who = _attacker_text(attacker, are_known, is_alone=len(attackers) == 1)
        sentences = [f"{against} {who}, {_leader_text(board, rival)}."]
        for row in (row for row in board[1:] if row.label in users_models):
            sentences.append(
                f"That of {row.label} is {_budget_text(row)}." if row.is_ranked() else f"{row.label} is not ranked."
            )
        if others := _others_text([row for row in board if row.is_ranked()], users_models):
            sentences.append(others)
        if not lines and (caveat := _better_baseline_text(attacker.board, baseline)):
            sentences.append(caveat)
        if not are_known and attacker.stages == [EVASION] and POISONING in attackers[0].stages:
            sentences.append("Poisoning, which can do more harm, was not tried under these limits.")
        lines.append(" ".join(sentences))
    return "\n".join(lines)


def _attacker_text(attacker: Attacker, is_known: bool, is_alone: bool) -> str:
    if is_alone:
        return "the same attacker" if is_known else f"an attacker who {attacker.powers}"
    return f"the {attacker.name}" if is_known else f"the {attacker.name}, who {attacker.powers}"


def _better_baseline_text(board: Sequence[LeaderboardRow], baseline: LeaderboardRow) -> str:
    """The baseline is chosen on validation, and may be a weak one on test."""
    scores = pd.Series({row.label: row.standard.score.mean() for row in board if row.edge_free})
    if scores.max() < scores[baseline.label] + 0.01:
        return ""
    return (
        f"The baseline was chosen on validation. On test, {scores.idxmax()} scores {points(scores.max())}% without "
        "edges, and against it the budgets would be smaller."
    )


def _leader_text(board: Sequence[LeaderboardRow], rival: str) -> str:
    best = board[0]
    assert best.break_even is not None
    if not best.break_even.rate:
        lowest = best.break_even.tried[0]
        where = f"at {percent(lowest)}" if lowest else "on the clean graph"
        return f"no ranked model beats {rival} even {where}, so none has a break-even budget above that"
    lasting = [row.label for row in board if row.is_ranked() and row.break_even and math.isinf(row.break_even.rate)]
    if len(lasting) > 1:
        highest = percent(best.break_even.tried[-1])
        return f"{listing(lasting)} stay ahead of {rival}: their break-even budgets are beyond {highest}"
    ahead = "stays longest ahead of" if len(board) > 1 else "stays ahead of"
    return f"{best.label} {ahead} {rival}: its break-even budget is {_budget_text(best)}"


def _others_text(ranked: Sequence[LeaderboardRow], users_models: Collection[str]) -> str:
    """The budgets of the built-in models that `_leader_text` has not covered."""
    (_, best), *others = [(row.label, row.break_even) for row in ranked if row.break_even]
    labels_by_budget = defaultdict(list)
    for label, found in others:
        if best.rate and not math.isinf(found.rate) and label not in users_models:
            is_below_all = not found.rate and found.tried[0]
            budget = f"below {percent(found.tried[0])}" if is_below_all else f"{points(found.rate)}%"
            labels_by_budget[budget].append(label)
    budgets = "; ".join(f"{budget} for {listing(labels)}" for budget, labels in labels_by_budget.items())
    return budgets and f"The others break even at {budgets}."


def _budget_text(row: LeaderboardRow) -> str:
    cell = break_even_cell(row)
    if cell.is_missing:
        return str(cell)
    text = f"{'at most ' if cell.is_upper_bound else ''}{cell.value:.1f}% of the edges"
    notes = [f"95% interval: {note}" for note in cell.notes]
    if cell.interval:
        notes.append(f"95% interval: {cell.interval[0]:.1f} to {cell.interval[1]:.1f}%")
    if cell.signs:
        notes.append(f"at {listing(map(percent, row.unaimed_rates))}, no poisoning was aimed at it")
    return f"{text} ({'; '.join(notes)})" if notes else text
