"""The table with one row for each model of an audit at its highest rate, the most robust first."""

import dataclasses
from collections.abc import Collection

import numpy as np
import pandas as pd

from bench.analysis.leaderboard import BY_SEARCH, BY_TRANSFER, LeaderboardRow
from bench.analysis.robustness import EITHER_STAGE
from bench.analysis.self_checks import BEATEN, NARROWLY_BEATEN
from bench.core.terms import EVASION, PICKING_SEED
from bench.report.blocks import Table
from bench.report.cells import Number, mark_of, points_cell
from bench.report.sections.audit.attackers import Attacker
from bench.report.sections.common.marks import marks_text, with_marks
from bench.report.sections.common.score_tables import score_cell
from bench.report.shortfall import flips_note
from bench.report.wording import amounts, listing, metric_of, params_text, percent

BOUND_TEXT = (
    "≤ marks a model that no attack went through with a working gradient: it may fall further, and is not ranked."
)
UNAIMED_TEXT = (
    "† marks a figure that rests on a low rate at which, to save time, no poisoning was aimed at the model. It met the "
    "graphs found against other models there, so the figure may be too high; --rate with that rate aims one."
)
CLEAN_GRAPH_TEXT = (
    "* marks the evasion of a model that keeps a copy of the clean graph, which the attack cannot change."
)


def leaderboard_table(
    name: str,
    attacker: Attacker,
    rows: pd.DataFrame,
    over: str,
    on_features: pd.DataFrame,
    keep_clean_graph: Collection[str],
) -> Table:
    """`over` says what the means are taken over."""
    budget = rows.rate.max()
    board = sorted(attacker.board, key=lambda row: np.nan_to_num(row.worst_at(budget).score.mean()), reverse=True)
    board.sort(key=lambda row: not row.is_ranked())  # those that are not ranked go last
    columns: dict[str, list] = {
        "Model": [row.label for row in board],
        "Clean": _standard_column(board, 0),
        "Standard": _standard_column(board, budget),
        "Worst case": _worst_column(attacker, board, budget, EITHER_STAGE, keep_clean_graph),
        "Its attack": [attacker.cause(row.worst_at(budget)) for row in board],
        "That attack knew": [attacker.knew(row.worst_at(budget)) for row in board],
    }
    for stage in attacker.stages:
        columns[f"Worst {stage}"] = _worst_column(attacker, board, budget, stage, keep_clean_graph)
    if len(on_features):
        columns["Features"] = [mean_cell(on_features[on_features.variant == row.label]) for row in board]
    columns["Fit (s)"] = [Number(row.standard.seconds.median(), ".2f") for row in board]
    columns["Attacked"] = [_how_attacked(row) + ("" if row.complete else "; incomplete") for row in board]
    columns["Self-checks"] = [self_checks_text(row) for row in board]
    caption = _caption(attacker, rows, over, on_features)
    if any(mark_of(cell) for column in columns.values() for cell in column):
        caption += f" {marks_text(rows)}"
    legend = signs_legend([cell for column in columns.values() for cell in column])
    worst_cases = (row.worst_at(budget, stage) for row in board for stage in row.worst)
    if any(not lower_with_picking_seed(worst).is_missing for worst in worst_cases):
        legend += (
            f" results.csv holds lower scores than some of these, with seed {PICKING_SEED}. That seed only picks the "
            "graphs that the other seeds score, so it counts in no worst case."
        )
    body = list(zip(*columns.values(), strict=True))
    return Table(name, caption + legend, list(columns), body, headline=True, legend=legend)


def as_bound(number: Number, row: LeaderboardRow, stage: str = EITHER_STAGE) -> Number:
    """A model that no attack went through directly may fall further, so its figures are only upper bounds."""
    return dataclasses.replace(number, is_upper_bound=not row.was_attacked_directly(stage))


def worst_cell(row: LeaderboardRow, budget: float, stage: str, keep_clean_graph: Collection[str]) -> Number:
    worst = row.worst_at(budget, stage)
    is_evasion = stage == EVASION or set(worst.stage[worst.cause_rate > 0]) == {EVASION}
    signs = "*" if is_evasion and row.label in keep_clean_graph else ""
    if stage != EVASION and budget in row.unaimed_rates:
        signs += "†"
    return as_bound(dataclasses.replace(score_cell(worst), signs=signs), row, stage)


def signs_legend(cells: Collection[object]) -> str:
    """To follow a caption. It explains the signs that these cells have."""
    numbers = [cell for cell in cells if isinstance(cell, Number) and not cell.is_missing]
    texts = [BOUND_TEXT] if any(number.is_upper_bound for number in numbers) else []
    for sign, text in (("*", CLEAN_GRAPH_TEXT), ("†", UNAIMED_TEXT)):
        if any(sign in number.signs for number in numbers):
            texts.append(text)
    return "".join(f" {text}" for text in texts)


def lower_with_picking_seed(worst: pd.DataFrame) -> Number:
    """The picking seed's lowest score within the budget, if that is below this worst case."""
    lowest = worst.picking_low.min()
    return points_cell(lowest) if round(lowest - worst.score.mean(), 9) < 0 else Number()


def mean_cell(rows: pd.DataFrame) -> Number:
    return dataclasses.replace(points_cell(rows.score.mean()), notes=flips_note(rows))


def _standard_column(board: list[LeaderboardRow], rate: float) -> list[Number]:
    groups = [row.standard_at(rate) for row in board]
    return with_marks([mean_cell(rows) for rows in groups], groups)


def _worst_column(
    attacker: Attacker, board: list[LeaderboardRow], budget: float, stage: str, keep_clean_graph: Collection[str]
) -> list[Number]:
    scores, compared = [], []
    for row in board:
        worst = row.worst_at(budget, stage)
        score = worst_cell(row, budget, stage, keep_clean_graph)
        scores.append(dataclasses.replace(score, link=attacker.anchor(row, budget, stage)))
        compared.append(worst if row.is_ranked(stage) else worst[:0])
    return with_marks(scores, compared)


def _how_attacked(row: LeaderboardRow) -> str:
    if row.edge_free:
        return "uses no edges"
    if len(ways := set(row.attacked.values())) == 1:
        return "transfer attacks only" if BY_TRANSFER in ways else ways.pop()
    return "; ".join(f"{stage} {way}" for stage, way in row.attacked.items())


def self_checks_text(row: LeaderboardRow) -> str:
    if row.warnings:
        kinds = [warning.kind for warning in row.warnings]
        return listing(kind for kind in kinds if not (kind == NARROWLY_BEATEN and BEATEN in kinds))
    return "passed" if row.was_attacked_directly() and not row.edge_free else "–"


def _caption(attacker: Attacker, rows: pd.DataFrame, over: str, on_features: pd.DataFrame) -> str:
    caption = (
        f"Mean test {metric_of(rows)} (%) on {rows.dataset.iloc[0]} with {percent(rows.rate.max())} of the edges "
        f"attacked, over {over}. The standard attack is {rows.attack.iloc[0]}. The worst case is against an attacker "
        f"who {attacker.powers}. Models have {params_text(rows)}, the same at every rate."
    )
    if any(BY_SEARCH in row.attacked.values() for row in attacker.board):
        caption += " A model without a working gradient is evaded by a search that needs only its predictions."
    if len(on_features):
        caption += (
            f" The Features column is after a change to {amounts(on_features).iloc[0]}, and is no part of the worst "
            "case."
        )
    if shipped := listing(rows.variant[rows.key.str.startswith("shipped-")]):
        caption += f" Results and times of {shipped} came with the package; --no-shipped makes them anew."
    return caption
