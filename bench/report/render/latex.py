"""Tables as booktabs LaTeX that fits a plain article and needs no other package.

Long text wraps. A table that is still too wide is cut into parts, and one that is too long goes on in another float.
Every row of every part carries its labels, so that it can be read wherever a cut falls.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.report.blocks import Table
from bench.report.cells import BEST, TIED, mark_of
from bench.report.render.tex_text import escape, unbreakable_width, width

_PAGE, _COLUMN, _GAP = 345, 230, 4  # in points: an article's text, one of two columns, and between cells
_WRAPPED = 62  # the least width of a column of text
_LINES = 54  # on a page, at \footnotesize
_BOLD = 1.17
_STYLE = r"\centering\footnotesize\setlength{\tabcolsep}{2pt}\sloppy\emergencystretch=\hsize"
_GROUP_GAP = "\\addlinespace\n"
_MARKS = {BEST: r"\textbf{%s}", TIED: r"\underline{%s}", "": "%s"}


@dataclass(frozen=True)
class _Column:
    cells: list[tuple[str, str]]  # text and mark; the header first
    numeric: bool

    @cached_property
    def natural(self) -> float:
        """Its width if no cell wraps but the header."""
        body = (width(text) * (_BOLD if mark == BEST else 1) for text, mark in self.cells[1:])
        return max(20, unbreakable_width(self.cells[0][0]), *body)

    @cached_property
    def least(self) -> float:
        """Its width if its text wraps as much as it may."""
        if self.numeric and self.natural < 2 * _WRAPPED:
            return self.natural
        return min(self.natural, max(_WRAPPED, *(unbreakable_width(text) for text, _ in self.cells)))


def latex_table(table: Table, label: str, as_math: bool = False) -> str:
    rows = [table.header, *table.rows]
    columns = [
        _Column([(str(row[place]), mark_of(row[place])) for row in rows], numeric)
        for place, numeric in enumerate(table.numeric)
    ]
    parts = _side_by_side(columns, table.grouped_by)
    openers = _group_openers(table)
    room = _LINES - math.ceil(len(table.caption) / 52)  # a caption is set larger
    floats: list[list[str]] = [[]]
    used = 0
    for part in parts:
        for tabular, lines in _tabulars(part, openers, room, as_math):
            if floats[-1] and used + lines > room:
                floats.append([])
                used = 0
            floats[-1].append(tabular)
            used += lines
    kind = "table" if len(parts) == 1 and _total(_widths(parts[0])) <= _COLUMN else "table*"
    captions = [rf"\caption{{{escape(table.caption, as_math)}}}\label{{tab:{label}}}"]
    captions += [rf"\par Table~\ref{{tab:{label}}}, continued.\par"] * (len(floats) - 1)
    written = [
        "\n".join([
            rf"\begin{{{kind}}}[tp]", _STYLE, caption, r"\smallskip",
            "\n\\par\\medskip\n".join(tabulars), rf"\end{{{kind}}}",
        ])
        for caption, tabulars in zip(captions, floats, strict=True)
    ]  # fmt: skip
    # LaTeX can hold back only so many floats.
    return "% Needs \\usepackage{booktabs}.\n" + ("\n\\clearpage\n" if len(floats) > 3 else "\n").join(written) + "\n"


def _group_openers(table: Table) -> set[int]:
    """The rows that open a new group, counted from 1."""
    groups = [list(row[: table.grouped_by]) for row in table.rows]
    return {place + 1 for place in range(1, len(groups)) if groups[place] != groups[place - 1]}


def _total(widths: Sequence[float]) -> float:
    return sum(widths) + _GAP * (len(widths) - 1)


def _fits(columns: list[_Column]) -> bool:
    return _total([column.least for column in columns]) <= _PAGE


def _side_by_side(columns: list[_Column], grouped_by: int) -> list[list[_Column]]:
    """As few parts as fit, of about equal length. Each starts with the columns that tell the rows apart."""
    if len(columns) == 1 or _fits(columns):
        return [columns]
    labels, rest = _labels_and_rest(columns, grouped_by)
    for count in range(1, len(rest) + 1):
        size = math.ceil(len(rest) / count)
        parts = [labels + rest[start : start + size] for start in range(0, len(rest), size)]
        if all(map(_fits, parts)):
            break
    return parts


def _labels_and_rest(columns: list[_Column], grouped_by: int) -> tuple[list[_Column], list[_Column]]:
    """The fewest leading columns that tell the rows apart. If those leave no room for another, rows are numbered."""
    for count in range(grouped_by + 1, len(columns)):
        labels, rest = columns[:count], columns[count:]
        rows = list(zip(*([text for text, _ in column.cells[1:]] for column in labels), strict=True))
        if len(set(rows)) == len(rows) and all(_fits([*labels, column]) for column in rest):
            return labels, rest
    numbers = [(str(number), "") for number in range(1, len(columns[0].cells))]
    return [_Column([("Row", ""), *numbers], numeric=True)], columns


def _widths(columns: list[_Column]) -> list[float]:
    """The room to spare goes to the columns that wrap, the shortest first."""
    widths = [column.least for column in columns]
    wrapping = sorted((p for p, c in enumerate(columns) if c.natural > c.least), key=lambda p: columns[p].natural)
    for done, place in enumerate(wrapping):
        share = (_PAGE - _total(widths)) / (len(wrapping) - done)
        widths[place] = min(columns[place].natural, widths[place] + share)
    return widths


def _tabulars(columns: list[_Column], openers: set[int], room: int, as_math: bool) -> Iterator[tuple[str, int]]:
    """As many tabulars as it takes for each to fit in `room` lines, each with its height."""
    widths = _widths(columns)
    rows: list[tuple[str, int]] = []
    for cells in zip(*(column.cells for column in columns), strict=True):
        texts, lines = [], 1
        for (text, mark), column, points in zip(cells, columns, widths, strict=True):
            written = _MARKS[mark] % escape(text, as_math)
            if width(text) > points:
                side = "raggedleft" if column.numeric else "raggedright"
                written = rf"\parbox[{'t' if rows else 'b'}]{{{math.floor(points)}pt}}{{\{side}\strut {written}\strut}}"
                lines = max(lines, math.ceil(1.25 * width(text) / points))
            texts.append(written)
        opens_group = len(rows) in openers
        rows.append((_GROUP_GAP * opens_group + " & ".join(texts) + r" \\", lines + opens_group))
    (header, header_lines), *body = rows
    alignment = "".join("r" if column.numeric else "l" for column in columns)
    is_wide = _total(widths) > _COLUMN
    kind, filling = ("tabular*", r"{\linewidth}{@{\extracolsep{\fill}}") if is_wide else ("tabular", "{@{}")
    pages: list[list[tuple[str, int]]] = [[]]
    for row in body:
        if pages[-1] and header_lines + 2 + sum(lines for _, lines in [*pages[-1], row]) > room:
            pages.append([])
        pages[-1].append(row)
    for page in pages:
        top = [rf"\begin{{{kind}}}{filling}{alignment}@{{}}}}", r"\toprule", header, r"\midrule"]
        written = "\n".join(row for row, _ in page).removeprefix(_GROUP_GAP)
        text = "\n".join([*top, written, r"\bottomrule", rf"\end{{{kind}}}"])
        yield text, header_lines + 2 + sum(lines for _, lines in page)
