"""The graphs and their splits, and what reading and cleaning did to them."""

from collections.abc import Sequence
from typing import Any

from bench.report.blocks import Section, Table
from bench.report.cells import count_cell, points_cell
from bench.store.results import StudyResults

_MOST_CLASSES = 30  # whose sizes are listed


def data_section(studies: Sequence[StudyResults]) -> Section:
    graphs: dict[str, dict[str, Any]] = {}
    for study in studies:
        for name, graph in study.merged("graphs").items():
            earlier_splits = graphs[name]["splits"] if name in graphs else {}
            graphs[name] = graph | {"splits": earlier_splits | graph["splits"]}
    return Section("data", "Data", blocks=[_sizes_table(graphs), _notes_table(graphs)])


def _sizes_table(graphs: dict[str, dict[str, Any]]) -> Table:
    records = [
        {
            "Data set": name,
            "Nodes": count_cell(graph["nodes"]),
            "Edges": count_cell(graph["edges"]),
            "Features": count_cell(graph["features"]),
            "Classes": count_cell(len(graph["classes"])),
            "Same-class edges (%)": points_cell(graph["homophily"]),
            "Split": split,
            "Train / val / test": " / ".join(f"{size:,}" for size in about["sizes"]),
        }
        for name, graph in graphs.items()
        for split, about in graph["splits"].items()
    ]
    return Table.of_records("data", "The graphs after cleaning.", records, folded=True)


def _notes_table(graphs: dict[str, dict[str, Any]]) -> Table:
    body = []
    for name, graph in graphs.items():
        classes = list(graph["classes"].items())[:_MOST_CLASSES]
        body.append((name, " ".join(graph["notes"]), ", ".join(f"{label}: {size:,}" for label, size in classes)))
    header = ["Data set", "Reading and cleaning", "Class sizes"]
    return Table("data-notes", "What was read, and what cleaning did.", header, body, folded=True, literal=True)
