"""Which of a table's values is the best, which cannot be told from it, and which were not tuned as the others."""

import dataclasses
from collections.abc import Collection, Sequence

import pandas as pd

from bench.analysis.comparisons import leader, tied_with_leader
from bench.report.cells import BEST, TIED, Cell, Number, mark_of
from bench.report.wording import finished, paired_text

DEFAULTS, STALE_TUNING, CLEAN_COPY = "†", "‡", "*"
_LEGEND = {
    DEFAULTS: "has default parameters where others are tuned, and is not ranked.",
    STALE_TUNING: "was tuned on an earlier version of its code.",
    CLEAN_COPY: "keeps a copy of the clean graph, which evasion cannot change.",
}


def contenders(rows: pd.DataFrame) -> pd.DataFrame:
    """The finished rows that may be ranked. A model that trains on the validation labels has more than the others."""
    return finished(rows[~rows.trains_on_validation] if "trains_on_validation" in rows else rows)


def lacks_tuning(rows: pd.DataFrame, among: pd.DataFrame) -> bool:
    """Whether these fits have defaults that could have been tuned, while some of the others are tuned."""
    is_untuned = "is_untuned" in rows and rows.is_untuned.any()
    return bool(is_untuned and (finished(among).params_source != "default").any())


def is_also_tuned(rows: pd.DataFrame, among: pd.DataFrame) -> bool:
    """Whether these are the defaults of a model that competes with its tuned values."""
    return lacks_tuning(rows, among) and lacks_tuning(rows, among[among.model.isin(rows.model)])


def ranked(groups: Sequence[pd.DataFrame]) -> dict[int, str]:
    """BEST or TIED by position, for the groups of result rows that earn a mark."""
    done = {place: own for place, group in enumerate(groups) if len(own := contenders(group))}
    everyone = pd.concat(done.values()) if done else pd.DataFrame()
    done = {place: own for place, own in done.items() if not is_also_tuned(own, everyone)}
    alike = {place: own for place, own in done.items() if not lacks_tuning(own, everyone)}
    if not alike or leader(done) not in alike or (tied := tied_with_leader(alike)) is None:
        return {}
    return dict.fromkeys(tied, TIED) | {leader(alike): BEST}


def with_marks(scores: Sequence[Number], groups: Sequence[pd.DataFrame]) -> list[Number]:
    """The scores of these groups of result rows, with the best and its equals marked."""
    marks = ranked(groups)
    return [dataclasses.replace(score, mark=marks.get(place, "")) for place, score in enumerate(scores)]


def tuning_signs(rows: pd.DataFrame, among: pd.DataFrame) -> str:
    is_stale = rows.params_source.str.startswith("tuned on other code").any()
    return DEFAULTS * lacks_tuning(rows, among) + STALE_TUNING * int(is_stale)


def legend_of(body: Collection[Sequence[Cell]], rows: pd.DataFrame) -> str:
    """To follow a caption. It explains the marks and signs that these cells have, which mean the same everywhere."""
    numbers = [cell for row in body for cell in row if isinstance(cell, Number) and not cell.is_missing]
    texts = [f"Bold is the best; underlined is tied with it, by {paired_text(rows)}."] * any(map(mark_of, numbers))
    if any(number.is_upper_bound for number in numbers):
        texts.append("≤ did not meet the full attack through its own network: it may fall further, and is not ranked.")
    texts += [f"{sign} {text}" for sign, text in _LEGEND.items() if any(sign in number.signs for number in numbers)]
    return "".join(f" {text}" for text in texts)
