"""An audit's findings and warnings, in sentences."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from bench.analysis.comparisons import leader, tied_with_leader
from bench.analysis.leaderboard import LeaderboardRow
from bench.analysis.majority import is_near_majority
from bench.analysis.robustness import EITHER_STAGE, lost_leads
from bench.analysis.self_checks import BEATEN, GRADIENT, IGNORES_EDGES, RISES, SanityWarning
from bench.report.sections.common.score_tables import score_cell
from bench.report.wording import listing, percent, points


def most_robust_text(dataset: str, board: list[LeaderboardRow], budget: float, majority: Mapping[str, float]) -> str:
    """`majority` is the share of the largest class among each split's test nodes."""
    ranked = [row for row in board if row.is_ranked() and len(row.worst_at(budget))]
    worst = {row.label: row.worst_at(budget) for row in ranked}
    defenses = {row.label: worst[row.label] for row in ranked if not row.edge_free}
    where = f"On {dataset}, in the worst case with {percent(budget)} of the edges attacked,"
    if not defenses:
        return f"{where} no model that uses edges is ranked, because no attack went through any of them."
    guess = worst[leader(worst)].split.map(majority).astype(float).mean()
    if is_near_majority(max(rows.test_accuracy.mean() for rows in worst.values()), guess):
        text = (
            f"{where} no ranked model is a point above always guessing the majority class ({points(guess)}% accuracy). "
            f"The highest is {_leader_text(worst)}"
        )
    else:
        text = f"{where} the most robust model is {_leader_text(worst)}"
    if leader(worst) not in defenses:
        text += "; it ignores the edges, and the best that uses them is "
        text += _leader_text(defenses, "with no clear lead over")
    if unranked := listing(row.label for row in board if not row.was_attacked_directly()):
        text += f". Not ranked, because no attack went through them directly: {unranked}"
    if unranked := listing(row.label for row in board if row.trains_on_validation):
        text += f". Not ranked, because they train on the validation labels: {unranked}"
    return f"{text}."


def _leader_text(worst: dict[str, pd.DataFrame], tie: str = "tied with") -> str:
    """The leaderboard underlines those that are tied with the best of all, so no other tie is called one."""
    best = leader(worst)
    score = score_cell(worst[best])
    figures = f"{dataclasses.replace(score, notes=())}%"
    text = f"{best} ({'; '.join([figures, *score.notes])})"
    if (tied := tied_with_leader(worst)) is None and len(worst) > 1:
        return f"{text}, on too few independent runs for a verdict"
    return f"{text}, {tie} {listing(tied)}" if tied else text


def warning_texts(dataset: str, boards: Sequence[list[LeaderboardRow]], budget: float) -> list[str]:
    """`boards` has one for each attacker, the strongest first."""
    texts = (text for board in boards for row in board for text in _sanity_texts(row))
    found, board = [f"On {dataset}, {text}" for text in dict.fromkeys(texts)], boards[0]
    standard = pd.Series({row.label: row.standard_at(budget).score.mean() for row in board}).dropna()
    worst = pd.Series({row.label: row.worst_at(budget).score.mean() for row in board}).dropna()
    unranked = {row.label for row in board if not row.is_ranked()}
    for label, rivals in lost_leads(standard, worst).items():
        if overtaking := listing(rival for rival in rivals if rival not in unranked):
            found.append(
                f"On {dataset}, the lead of {label} over {overtaking} disappears in the worst case: it falls from "
                f"{points(standard[label])}% to {points(worst[label])}%."
            )
    return found


def warnings_at(row: LeaderboardRow, stage: str, budget: float) -> str:
    """For a table's cell: the failed self-checks at this stage and budget, and those that hold at every budget."""
    texts = []
    for warning in row.warnings:
        if stage in (warning.stage, EITHER_STAGE) and warning.rate in (0, budget):
            detail = _case_text(warning) if warning.rate else warning.other
            texts.append(f"{warning.kind}: {detail}" if detail else warning.kind)
    return "; ".join(texts) or "none"


def _sanity_texts(row: LeaderboardRow) -> list[str]:
    """One for each kind of warning and stage, with all its rates. Every kind of study says who ignores the edges."""
    alike = defaultdict(list)
    for warning in row.warnings:
        if warning.kind != IGNORES_EDGES:
            alike[warning.kind, warning.stage].append(warning)
    return [_sanity_text(row.label, warnings) for warnings in alike.values()]


def _sanity_text(label: str, warnings: list[SanityWarning]) -> str:
    first = warnings[0]
    if first.kind == GRADIENT:
        return f"{label}: in {first.attack}, {first.other}. It hides its gradient, or does not use the edges' weights."
    cases = "; ".join(map(_case_text, warnings))
    if first.kind == RISES:
        ending = "The attack's settings may not suit this model."
        return f"the {first.stage} aimed at {label} does less harm with more flips: {cases}. {ending}"
    ending = "A stronger attack may exist." if first.kind == BEATEN else "The seeds vary enough to explain that."
    return f"the {first.stage} aimed at {label} loses to a transferred attack: {cases}. {ending}"


def _case_text(warning: SanityWarning) -> str:
    other = warning.other
    if not warning.other_rate:
        other = "the clean graph"
    elif warning.other_rate != warning.rate:
        other += f" at {percent(warning.other_rate)}"
    return (
        f"at {percent(warning.rate)}, {warning.attack} leaves {points(warning.accuracy)}% and {other} leaves "
        f"{points(warning.other_accuracy)}%"
    )
