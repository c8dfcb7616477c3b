"""What an audit found, and what it doubts, in sentences."""

from collections.abc import Sequence

import pandas as pd

from bench.analysis.audit import Standing, mean_at
from bench.analysis.robustness import lost_leads
from bench.analysis.self_checks import BEATEN, GRADIENT, RISES, Doubt
from bench.report.wording import listing, percent, points
from bench.terms import EVASION, POISONING


def finding(where: str, table: Sequence[Standing], budget: float) -> str:
    cases = {"under the standard attack": {s.label: mean_at(s.standard, budget) for s in table}}
    for stage in table[0].worst:
        if any(s.ranked[stage] and not s.floor for s in table):
            cases[f"under the worst {stage}"] = {
                s.label: mean_at(s.worst[stage], budget) for s in table if s.ranked[stage]
            }
    means = {case: pd.Series(values).dropna() for case, values in cases.items()}
    leaders = listing(f"{m.idxmax()} {case} ({points(m.max())}%)" for case, m in means.items() if len(m))
    text = f"On {where}, the highest mean is that of {leaders}." if leaders else f"On {where}, no fit is finished."
    if unranked := listing(s.label for s in table if not s.ranked[POISONING]):
        text += f" Not ranked in the worst case, for want of a direct poisoning attack: {unranked}."
    return text


def warnings(dataset: str, table: Sequence[Standing], budget: float) -> list[str]:
    found = [f"On {dataset}, {s.label}: {_doubt_text(doubt)}" for s in table for doubt in s.doubts]
    usual = pd.Series({s.label: mean_at(s.standard, budget) for s in table}).dropna()
    lowest = pd.Series({s.label: mean_at(s.worst[POISONING], budget) for s in table}).dropna()
    unranked = {s.label for s in table if not s.ranked[POISONING]}
    for label, rivals in lost_leads(usual, lowest).items():
        if overtaking := listing(rival for rival in rivals if rival not in unranked):
            found.append(
                f"On {dataset}, the lead of {label} over {overtaking} disappears in the worst case: it falls from "
                f"{points(usual[label])}% to {points(lowest[label])}%."
            )
    return found


def _doubt_text(doubt: Doubt) -> str:
    leaves = f"{doubt.attack} at {percent(doubt.rate)} leaves {points(doubt.accuracy)}%"
    lower = points(doubt.other_accuracy)
    if doubt.kind == GRADIENT:
        return f"in {doubt.attack}, {doubt.other}. It hides its gradient, or does not use the edges' weights."
    if doubt.kind == BEATEN:
        return f"{leaves}, but {doubt.other}, which is not aimed at it, {lower}%. A stronger attack may exist."
    if doubt.kind == RISES:
        return f"{leaves}, more than the {lower}% at {percent(doubt.other_rate)}. The attack is badly set for it."
    return f"its predictions ignore the edges given at test time, so {EVASION} says nothing of it. Read its poisoning."
