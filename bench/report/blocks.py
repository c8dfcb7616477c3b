"""What a report is made of. All text here is plain; each output format escapes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bench.report.cells import Cell, Number


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False
    is_on_page: bool = True  # or else only in tables/
    legend: str = ""  # follows its caption, and explains the signs in the cells
    grouped_by: int = 0  # LaTeX sets a gap where one of this many leading columns changes
    literal: bool = False  # it holds commands, paths or hashes, which must stay as they are
    notes: Sequence[str] = ()  # sentences that stand below it
    anchors: Sequence[str] = ()  # one for each row, if numbers elsewhere link to the rows

    @classmethod
    def of_records(cls, name: str, caption: str, records: Sequence[dict[str, Any]], **options: Any) -> "Table":
        """From one dictionary for each row. Where a row lacks a column, it has a cell without a value."""
        header = list(dict.fromkeys(column for record in records for column in record))
        rows = [[record.get(column, Number()) for column in header] for record in records]
        return cls(name, caption, header, rows, **options)

    @property
    def columns(self) -> list[list[Cell]]:
        return [[row[place] for row in self.rows] for place in range(len(self.header))]

    @property
    def numeric(self) -> list[bool]:
        """Which columns align to the right. The first names the rows, and never does."""
        has_numbers = [any(isinstance(cell, Number) for cell in column) for column in self.columns]
        return [False, *has_numbers[1:]]


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    caption: str
    plot: Callable[..., Any]  # a function of `plots`, called only if its input has changed
    data: pd.DataFrame  # every drawn number, one point a row
    value: str  # what its column `value` measures
    options: dict[str, Any] = field(default_factory=dict)
    folded: bool = False


@dataclass(frozen=True)
class Pairs:
    """The paired difference between every two models. On the page, the reader chooses which two to see."""

    name: str
    caption: str
    data: pd.DataFrame  # columns: panel, case, first, second, and first's lead in points as value, low and high
    folded: bool = True


Block = Table | Figure | Pairs


@dataclass
class Section:
    name: str
    title: str
    text: str = ""
    box: str = ""
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    parts: dict[str, "Section"] = field(default_factory=dict)  # by data set, where each has its own heading
    headline: list[Table] = field(default_factory=list)  # what the terminal shows
    commands: list[str] = field(default_factory=list)  # the commands that remake its figures
    provisional: list[str] = field(default_factory=list)  # what an unfinished audit can say of the user's models
    quick: bool = False

    def walk(self) -> Iterator["Section"]:
        yield self
        yield from self.parts.values()
