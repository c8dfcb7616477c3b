"""Names as a paper writes them: GCN and Cora, for what is typed gcn and cora."""

import dataclasses
import re
from collections.abc import Sequence

from bench.core.terms import PUBLISHED, PUBLISHED_NETTACK
from bench.report.blocks import Table
from bench.report.cells import Cell, Number
from bench.store.records import GraphRecord, MethodRecord, VariantRecord
from bench.store.results import StudyResults

# A run records each method's name with the capitals of its class. These cannot be written that way.
_TITLES = {
    "knn-gcn": "kNN-GCN",
    "metattack": "Metattack",
    "nettack": "Nettack",
    PUBLISHED: "Metattack (published)",
    PUBLISHED_NETTACK: "Nettack (published)",
}
_THREAT_MODEL = re.compile(r"\[((?:local budget|no test labels|inductive)[^]]*)\]")  # brackets are for intervals


class ProperNames:
    def __init__(self, studies: Sequence[StudyResults]) -> None:
        named: list[tuple[str, GraphRecord | VariantRecord | MethodRecord]] = []
        for run in (run for study in studies for run in study.runs):
            named += run["graphs"].items()
            named += [(variant["model"], variant) for variant in run["variants"].values()]
            # An attack such as “random” or “features” is a plain word of the captions too, and is left as it is.
            attacks = filter(None, (entry["about"] for entry in run["attacks"]))
            named += [(each["name"], each) for each in attacks if each["title"] != each["name"].capitalize()]
        self.titles = {name: about["title"] for name, about in named if about["title"] != name} | _TITLES
        names = "|".join(map(re.escape, self.titles))
        # An option with its value is matched whole, so that it stays as it must be typed.
        self._pattern = re.compile(rf"--[a-z-]+ \S+|(?<![\w./=:-])({names})(?![\w/=-]|[.:]\w)")

    def __call__(self, text: str) -> str:
        text = _THREAT_MODEL.sub(r"(\1)", text)
        return self._pattern.sub(lambda match: self.titles.get(match[0], match[0]), text)

    def in_table(self, table: Table) -> Table:
        table = dataclasses.replace(table, caption=table.caption + table.legend)
        if table.literal:
            return table
        header = [self(name) for name in table.header]
        rows = [[self._in_cell(cell) for cell in row] for row in table.rows]
        return dataclasses.replace(table, caption=self(table.caption), header=header, rows=rows)

    def _in_cell(self, cell: Cell) -> Cell:
        if isinstance(cell, Number):
            return dataclasses.replace(cell, notes=tuple(map(self, cell.notes)))
        return self(cell)
