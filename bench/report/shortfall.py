"""Where an attack made fewer flips than its budget allowed, the report says so beside the budget."""

from typing import Any

import pandas as pd

from bench.core.terms import EDGES
from bench.report.wording import amounts, listing


def _falls_short(rows: pd.DataFrame) -> pd.Series:
    """By more than rounding a few probabilities leaves unspent."""
    return rows.flips < 0.95 * rows.allowed_flips


def flips_made(rows: pd.DataFrame) -> str:
    """Such as "2 of 60 flips", or "2 to 5 of 60 flips" over several graphs. Empty if none of them fell short."""
    texts = []
    for allowed in sorted(set(rows.allowed_flips[_falls_short(rows)])):
        same_budget = rows[rows.allowed_flips == allowed]
        least, most = same_budget.flips.min(), same_budget.flips.max()
        made = f"{least:,.0f}" if least == most else f"{least:,.0f} to {most:,.0f}"
        unit = "flips" if (same_budget.changes == EDGES).all() else "changes"
        texts.append(f"{made} of {allowed:,.0f} {unit}")
    return listing(texts)


def flips_note(rows: pd.DataFrame) -> tuple[str, ...]:
    """The same as the notes of a table's cell."""
    made = flips_made(rows)
    return (made,) if made else ()


def with_flips_made(text: Any, rows: pd.DataFrame) -> str:
    """Turns "25%" into "25% (2 of 60 flips)"."""
    made = flips_made(rows)
    return f"{text} ({made})" if made else str(text)


def shortfall_text(rows: pd.DataFrame) -> str:
    """A sentence that names each attack that fell short. Empty if there is none."""
    if not _falls_short(rows).any():
        return ""
    groups = rows.assign(amount=amounts(rows)).groupby(["dataset", "attack", "amount"], sort=False)
    cases = [
        f"{attack} at {amount} on {dataset} made {made}"
        for (dataset, attack, amount), group in groups
        if (made := flips_made(group))
    ]
    return f"Not all of the budget was used: {'; '.join(cases)}."
