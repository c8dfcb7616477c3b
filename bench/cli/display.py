"""Results in the terminal. Users' text is never read as markup."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.core.graph import Attacked, Graph, Split
from bench.data.attacked.files import count_flips
from bench.report.blocks import Table as Block
from bench.report.cells import BEST, TIED, mark_of
from bench.report.shortfall import shortfall_text, with_flips_made
from bench.report.wording import amount_text

if TYPE_CHECKING:
    from bench.workflow import Summary

_STYLES = {BEST: "bold", TIED: "underline"}


def table(header: Iterable[Any], rows: Iterable[Iterable[Any]], title: str = "") -> None:
    """No cell is cut short: in a narrow terminal it wraps."""
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 160)
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for name in header:
        grid.add_column(Text(str(name)), overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    console.print(Text(f"\n{title}" if title else "", "bold"), soft_wrap=True)
    console.print(grid)


def _close(summary: "Summary", line: str) -> int:
    print(f"\n{line}")
    if summary.failures:
        print(
            f"{len(summary.failures)} jobs failed. The rest are kept; the same command tries these again.",
            file=sys.stderr,
        )
    return int(bool(summary.failures))


def studies(summary: "Summary", names: Sequence[str], is_all: bool = False) -> int:
    if summary.estimate:
        print(summary.estimate)
        return 0
    if summary.report is None:
        return _close(summary, "No model of this study applies to these graphs.")
    sections = [summary.report.sections[name] for name in names if name in summary.report.sections]
    for part in (part for section in sections[: 1 if is_all else None] for part in section.walk()):
        for block in part.headline:
            _report_table(block)
        if lines := [*part.findings * (not part.parts), *(f"Warning: {warning}" for warning in part.warnings)]:
            print("", *lines, sep="\n")
    return _close(summary, f"Trained {summary.fits_trained:,} fits. Report: {summary.report.page}")


def _report_table(block: Block) -> None:
    rows = ([Text(str(cell), _STYLES.get(mark_of(cell), "")) for cell in row] for row in block.rows)
    first_sentence = block.caption.partition(". ")[0].rstrip(".")
    table(block.header, rows, first_sentence)
    if block.legend:
        print(block.legend.strip())
    for note in block.notes:
        print(note)


def tuned(summary: "Summary") -> int:
    if summary.estimate:
        print(summary.estimate)
        return 0
    if summary.table.empty:
        return _close(summary, "Nothing was tuned.")
    rows = [
        (
            row["model"],
            row["dataset"],
            row["split"],
            row["attack"] if row["rate"] else "none",
            f"{100 * row['rate']:g}%",
            f"{100 * (row['default_val_accuracy'] or np.nan):.1f}",
            f"{100 * row['val_accuracy']:.1f}",
            " ".join(f"{name}={value}" for name, value in row["params"].items()),
        )
        for row in summary.table.to_dict("records")
    ]
    table(
        ["Model", "Data set", "Split", "Attack", "Rate", "Default", "Tuned", "Values"],
        rows,
        "Validation accuracy (%) on fresh seeds",
    )
    if summary.attacks and (shortfall := shortfall_text(pd.DataFrame(summary.attacks))):
        print(f"Warning: {shortfall}")
    if "joint" in summary.table:
        last = summary.table.dropna(subset="joint").iloc[-1]
        option = shlex.quote(f"tuned:{last.dataset}@{100 * last.rate:g}%")
        print(f"\nTo use a joint setting on other graphs too, give --params {option}.")
    return _close(
        summary,
        f"Saved to {summary.out / 'tuned.json'}; `run` with this --out uses them. Trials: {summary.out / 'optuna.db'}",
    )


def attacks(summary: "Summary") -> int:
    if summary.estimate:
        print(summary.estimate)
        return 0
    columns = {"flips": "Flips", "added": "Added", "at_train": "At training nodes", "file": "File"}
    rows = []
    for graph in summary.table.to_dict("records"):
        amount = amount_text(graph["rate"], graph["budget"], graph["changes"])
        rows.append([with_flips_made(amount, pd.DataFrame([graph])), *map(graph.get, columns)])
    table(["Budget", *columns.values()], rows)
    return _close(summary, f"Wrote {len(summary.table)} attacked graphs, each with its split.")


def graph(graph: Graph, splits: Sequence[Split], published: Sequence[Attacked]) -> None:
    features = f"{graph.n_features:,} features" if graph.n_features else "no features"
    print(
        f"{graph.name}: {graph.n_nodes:,} nodes, {graph.n_edges:,} edges, {features}, {len(graph.class_names)} classes"
    )
    sizes = [f"{name} ({(graph.labels == label).sum():,})" for label, name in enumerate(graph.class_names[:30])]
    lines = [*graph.notes, f"Classes: {', '.join(sizes)}."]
    lines += [
        f"Split {s.name}: {len(s.train):,} training, {len(s.val):,} validation and {len(s.test):,} test nodes."
        for s in splits
    ]
    if published:
        flips = (f"{count_flips(graph, each.adjacency):,} flips at {each.rate:.0%}" for each in published)
        lines.append(f"Published attacks: {', '.join(flips)}.")
    print(*(f"  {line}" for line in lines), f"  Content hash: {graph.digest}", sep="\n")
