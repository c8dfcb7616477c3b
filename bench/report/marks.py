"""Which of a table's values is the best, which cannot be told from it, and which were tuned otherwise."""

from collections.abc import Sequence

import pandas as pd

from bench.analysis.intervals import difference
from bench.report.blocks import BEST, TIED
from bench.report.wording import PAIRED, finished

_SIGNS = "†‡§¶"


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


class TuningSigns:
    """A sign for each source of parameters in a table but the commonest."""

    def __init__(self, cells: pd.DataFrame) -> None:
        counts = finished(cells).params_source.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        self._sources: list[str] = list(counts.index)
        self._signs = {
            source: _SIGNS[place % len(_SIGNS)] * (1 + place // len(_SIGNS))
            for place, source in enumerate(self._sources[1:])
        }

    def of(self, cells: pd.DataFrame) -> str:
        used = set(finished(cells).params_source)
        return ",".join(sign for source, sign in self._signs.items() if source in used)

    @property
    def legend(self) -> str:
        """To follow a caption; empty if all were tuned alike."""
        if not self._signs:
            return ""
        signed = "; ".join(f"{sign} {source}" for source, sign in self._signs.items())
        return f" Parameters: {self._sources[0]}, except {signed}."
