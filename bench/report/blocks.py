"""What a report is made of. All text here is plain; each output format escapes it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

BEST, TIED = "best", "tied"
NO_NUMBER = ("", "–", "n/a", "failed", "missing")


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    frame: pd.DataFrame
    marks: dict[tuple[int, int], str] = field(default_factory=dict)  # BEST or TIED, by row and column
    headline: bool = False  # the terminal shows it too
    folded: bool = False
    legend: str = ""  # the part of its caption that explains signs in the cells
    grouped_by: int = 0  # so many leading columns are left empty where they repeat the row above
    literal: bool = False  # it holds commands, paths or hashes, which must stay as they are

    @property
    def rows(self) -> list[list[tuple[str, str]]]:
        """Each cell's text and mark."""
        return [
            [(str(value), self.marks.get((row, column), "")) for column, value in enumerate(values)]
            for row, values in enumerate(self.frame.itertuples(index=False))
        ]

    @property
    def shown_rows(self) -> list[list[tuple[str, str]]]:
        rows = self.rows
        return [
            [
                ("", "") if place < self.grouped_by and row[: place + 1] == above[: place + 1] else cell
                for place, cell in enumerate(row)
            ]
            for above, row in zip([[], *rows], rows, strict=False)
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
    data: pd.DataFrame  # every drawn number, one point a row
    value: str  # what its column `value` measures
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Section:
    name: str
    title: str
    text: str = ""
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blocks: list[Table | Figure] = field(default_factory=list)
    parts: dict[str, "Section"] = field(default_factory=dict)  # by data set, where each has its own heading
    terms: dict[str, str] = field(default_factory=dict)  # those that first appear here, each with its definition
    commands: list[str] = field(default_factory=list)  # that remake its figures
    coarse: bool = False
    suffix: str = ""  # tells it from a later section of the same study

    def walk(self) -> Iterator["Section"]:
        yield self
        yield from self.parts.values()
