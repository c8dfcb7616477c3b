"""Tables on the page. One that needs more width than it has is stacked, with a block of labelled values for each row.

The width that it needs is estimated here and compared by the style sheet, so that this holds on paper too.
"""

import math
import re

from bench.analysis.claims import INCONCLUSIVE, NOT_SUPPORTED, SUPPORTED
from bench.report.blocks import Table
from bench.report.cells import Cell, Number, mark_of
from bench.report.render.tex_text import width

_LONG_TEXT = 40  # characters, above which a cell is prose, and may break anywhere
_EM = 0.148  # of a point of `width`, in DejaVu Sans, the widest font that systems commonly have
_BOLD = 1.12
_PADDING, _PROSE = 0.8, 10  # in em, as in style.css
_PHRASE = 4  # in em; shorter text should not need a second line
_VERDICTS = {SUPPORTED: "yes", NOT_SUPPORTED: "no", INCONCLUSIVE: "open"}
_STEP = 2  # in em; tables of about one width share their style rules


def cell_text(cell: Cell) -> str:
    """With no-break spaces within a mean and its spread, and within an interval."""
    return re.sub(r"(?<=≤) | (?=±)|(?<=±) |(?<=\d,) (?=[+-]?[\d.]+\])", "\xa0", str(cell))


def cell_classes(cell: Cell, in_numeric_column: bool) -> str:
    classes = []
    if in_numeric_column:
        classes.append("number")
    elif len(str(cell)) > _LONG_TEXT:
        classes.append("long")
    if cell in _VERDICTS:
        classes.append(_VERDICTS[str(cell)])
    if isinstance(cell, Number):
        classes.append("gap" if cell.why_missing in ("failed", "missing") else cell.mark)
    return " ".join(filter(None, classes))


def least_width(table: Table) -> int:
    """In em, with its text wrapped as far as it stays easy to read."""
    total = 0.0
    for name, cells, is_numeric in zip(table.header, table.columns, table.numeric, strict=True):
        widths = [_cell_width(cell, is_numeric) for cell in set(cells)]
        total += _PADDING + max([_BOLD * _longest_word(name), *widths])
    return _STEP * math.ceil(total / _STEP)


def _cell_width(cell: Cell, in_numeric_column: bool) -> float:
    if "long" in cell_classes(cell, in_numeric_column):
        return _PROSE
    text = cell_text(cell)
    return max(_longest_word(text) * (_BOLD if mark_of(cell) else 1), min(_PHRASE, _width(text)))


def _longest_word(text: str) -> float:
    """A browser breaks a line at a space, and after a hyphen between letters."""
    return max(map(_width, re.split(r" |(?<=[A-Za-z]-)(?=[A-Za-z])", text)))


def _width(text: str) -> float:
    return _EM * sum(map(width, text.replace("\xa0", " ")))
