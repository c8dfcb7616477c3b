"""Which of a table's values is the best, which cannot be told from it, and which were tuned otherwise."""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from bench.analysis.comparisons import leader, tied_with_leader
from bench.report.cells import BEST, TIED, Number
from bench.report.wording import finished, paired_text

_SIGNS = "†‡§¶"


def contenders(rows: pd.DataFrame) -> pd.DataFrame:
    """The finished rows that may be ranked. A model that trains on the validation labels has more than the others."""
    return finished(rows[~rows.trains_on_validation] if "trains_on_validation" in rows else rows)


def ranked(groups: Sequence[pd.DataFrame]) -> dict[int, str]:
    """BEST or TIED by position, for the groups of result rows that earn a mark."""
    done = {place: own for place, group in enumerate(groups) if len(own := contenders(group))}
    if not done or (tied := tied_with_leader(done)) is None:
        return {}
    return dict.fromkeys(tied, TIED) | {leader(done): BEST}


def with_marks(scores: Sequence[Number], groups: Sequence[pd.DataFrame]) -> list[Number]:
    """The scores of these groups of result rows, with the best and its equals marked."""
    marks = ranked(groups)
    return [dataclasses.replace(score, mark=marks.get(place, "")) for place, score in enumerate(scores)]


def marks_text(rows: pd.DataFrame) -> str:
    return f"Bold is the best; underlined is tied with it, by {paired_text(rows)}."


class TuningSigns:
    """Where a table's parameters come from several sources, each but the commonest gets a sign such as †."""

    def __init__(self, rows: pd.DataFrame) -> None:
        counts = finished(rows).params_source.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        self._sources: list[str] = list(counts.index)
        self._signs = {
            source: _SIGNS[place % len(_SIGNS)] * (1 + place // len(_SIGNS))
            for place, source in enumerate(self._sources[1:])
        }

    def of(self, rows: pd.DataFrame) -> str:
        used = set(finished(rows).params_source)
        return ",".join(sign for source, sign in self._signs.items() if source in used)

    @property
    def legend(self) -> str:
        """To follow a caption; empty if all were tuned alike."""
        if not self._signs:
            return ""
        signed = "; ".join(f"{sign} {source}" for source, sign in self._signs.items())
        return f" Parameters: {self._sources[0]}, except {signed}."
