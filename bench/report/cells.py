"""A table's cell is text or a `Number`. It stays a value until HTML, LaTeX, the terminal or CSV writes it."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.analysis.intervals import Effect

BEST, TIED = "best", "tied"


@dataclass(frozen=True)
class Number:
    """A value and what is known about it. `Number()` is a cell without a value, and is shown as a dash."""

    value: float = math.nan
    digits: str = ".1f"  # a format specification, which holds for `sd` and `interval` too
    sd: float | None = None
    interval: tuple[float, float] | None = None
    is_percent: bool = False  # whether a percent sign follows it
    is_signed: bool = False  # whether a positive value has a plus sign
    has_separators: bool = False  # between thousands
    is_upper_bound: bool = False
    notes: tuple[str, ...] = ()  # shown in brackets after it
    signs: str = ""  # such as †, which the table's legend explains
    mark: str = ""  # BEST or TIED
    why_missing: str = ""  # shown in place of the dash, such as "failed"
    link: str = ""  # on the page, the anchor of the row that explains it

    @property
    def is_missing(self) -> bool:
        return math.isnan(self.value)

    @property
    def annotation(self) -> str:
        """What follows the figures: the notes, then the signs."""
        return (f" ({'; '.join(self.notes)})" if self.notes else "") + self.signs

    def __str__(self) -> str:
        """For people to read: ≤ 77.9 ± 0.9 (2 of 3)†."""
        if self.is_missing:
            return self.why_missing or "–"
        text = self._formatted(self.value)
        if self.is_upper_bound:
            text = f"≤ {text}"
        if self.is_percent:
            text += "%"
        if self.sd is not None:
            text += f" ± {self._formatted(self.sd)}"
        if self.interval is not None:
            low, high = map(self._formatted, self.interval)
            text += f" [{low}, {high}]"
        return text + self.annotation

    def _formatted(self, value: float) -> str:
        sign = "+" if self.is_signed else ""
        separator = "," if self.has_separators else ""
        if math.isinf(value):
            return "∞"
        return format(value, sign + separator + self.digits)


Cell = Number | str


def mark_of(cell: Cell) -> str:
    return cell.mark if isinstance(cell, Number) else ""


def count_cell(count: float) -> Number:
    return Number(count, ".0f", has_separators=True)


def points_cell(share: float) -> Number:
    """A share from 0 to 1, in percentage points."""
    return Number(100 * share)


def percent_cell(rate: Any) -> Number:
    return Number(100 * rate, ".4g", is_percent=True)


def effect_cell(effect: Effect | None, in_points: bool = True) -> Number:
    """A difference with its interval: of two shares, in points, or else of a parameter's values."""
    if effect is None:
        return Number()
    scale, digits = (100, "z.1f") if in_points else (1, "z.2f")  # z writes -0.0 as 0.0
    interval = (scale * effect.low, scale * effect.high) if effect.has_interval else None
    return Number(scale * effect.value, digits, interval=interval, is_signed=True)


def parameter_cell(value: Any) -> Cell:
    if isinstance(value, bool) or not pd.api.types.is_number(value):
        return str(value)
    return Number(value, "g" if isinstance(value, float) else ".0f")
