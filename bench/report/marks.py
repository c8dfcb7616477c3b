"""Which of a table's values is the best, and which cannot be told from it."""

from collections.abc import Sequence

import pandas as pd

from bench.analysis.intervals import difference
from bench.report.blocks import BEST, TIED
from bench.report.wording import PAIRED, finished


def ranked(groups: Sequence[pd.DataFrame]) -> dict[int, str]:
    """Marks by position. Splits share test nodes and cannot be pooled, so a lead must hold on each."""
    done = {place: finished(group) for place, group in enumerate(groups) if len(finished(group))}
    if len(done) < 2:
        return {}
    best = max(done, key=lambda place: done[place].test_accuracy.mean())

    def is_tied(cells: pd.DataFrame) -> bool:
        effects = (difference(own, cells[cells.split == split]) for split, own in done[best].groupby("split"))
        return any(effect and effect.low <= 0 for effect in effects)

    return {place: BEST if place == best else TIED for place, cells in done.items() if is_tied(cells)}


def marks_text(cells: pd.DataFrame) -> str:
    where = " on at least one split" if cells.split.nunique() > 1 else ""
    return f"Bold is the best; underlined is not distinguishable from it{where}, by {PAIRED}."
