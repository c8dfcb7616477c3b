"""The HTML page, from the templates beside this file."""

import itertools
import re
from functools import cache
from typing import Any

import jinja2

from bench.report.blocks import Figure, Pairs
from bench.report.cells import effect_cell
from bench.report.render.names import ProperNames
from bench.report.render.screen import cell_classes, cell_text, least_width


def render_page(names: ProperNames, **content: Any) -> str:
    counters = {"next_figure": itertools.count(1).__next__, "next_table": itertools.count(1).__next__}
    return _environment().get_template("index.html").render(**content, **counters, proper=names, table_widths=[])


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.tests["figure"] = lambda block: isinstance(block, Figure)
    environment.tests["pairs"] = lambda block: isinstance(block, Pairs)
    for function in (cell_classes, cell_text, least_width, _heading, _records):
        environment.filters[function.__name__.lstrip("_")] = function
    environment.globals["effect_cell"] = effect_cell
    return environment


def _heading(caption: str) -> str:
    """Its first clause, which says what a folded table holds."""
    return re.split(r"[.:](?: |$)", caption)[0] + "."


def _records(pairs: Pairs, proper: ProperNames) -> list[list[Any]]:
    """For script.js: panel, case, first model, second model, and the first's lead with its interval or null."""
    rows = pairs.data.round(6).astype(object).where(pairs.data.notna(), None).itertuples(index=False)
    return [[proper(each) if isinstance(each, str) else each for each in row] for row in rows]
