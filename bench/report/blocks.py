"""What a report is made of. All text here is plain; each output format escapes it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

BEST, TIED = "best", "tied"


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    frame: pd.DataFrame
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # BEST or TIED, by row and column
    headline: bool = False  # the terminal shows it too
    folded: bool = False
    legend: str = ""  # the part of its caption that explains signs in the cells

    @property
    def rows(self) -> list[list[tuple[str, str]]]:
        """Each cell's text and mark."""
        return [
            [(str(value), self.marks.get((row, column), "")) for column, value in enumerate(values)]
            for row, values in enumerate(self.frame.itertuples(index=False))
        ]

    @property
    def numeric(self) -> list[bool]:
        """Which columns align to the right."""
        columns = (self.frame.iloc[:, place].astype(str) for place in range(self.frame.shape[1]))
        return [
            bool(place and text.str.match(r"n/a$|(≤ )?[+-]?\d[\d.,%]*($|[†‡§¶]|[ e][±\[(+-])").any())
            for place, text in enumerate(columns)
        ]


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    plot: Callable[..., Any]  # a function of `plots`, called only if its input has changed
    data: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)  # that remake it, if not all of its section's


@dataclass
class Section:
    name: str
    title: str
    text: str = ""
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blocks: list[Table | Figure] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    coarse: bool = False
    suffix: str = ""  # tells it from a later section of the same study
