"""Accuracy against the perturbation rate."""

import dataclasses
from typing import Any

import pandas as pd

from bench.analysis.intervals import difference
from bench.execution.results import StudyResults
from bench.report import plots
from bench.report.blocks import Figure, Section, Table
from bench.report.marks import TuningSigns, marks_text, ranked
from bench.report.styles import Palette
from bench.report.wording import (
    PAIRED,
    accuracy_text,
    bands_text,
    finished,
    listing,
    params_text,
    percent,
    points,
    seeds_text,
    setting_text,
    with_panels,
)

_REFERENCE_STYLES = ({"linestyle": "--", "marker": "x"}, {"linestyle": ":", "marker": "+"})


def comparison(section: Section, study: StudyResults, palette: Palette) -> None:
    cells, lines, styles = with_panels(study.cells), study.merged("lines"), palette.of(study)
    compared_with_nothing = len(lines) == 1 and not study["published"]
    if compared_with_nothing and cells.groupby("dataset").attack.nunique().max() > 1:  # then the attacks are compared
        (line,) = lines.values()
        series = cells.series + " under " + cells.attack
        cells = cells.assign(series=series, panel=with_panels(cells.assign(attack="")).panel)
        lines = {label: line | {"model": label} for label in series.unique()}
        styles = {label: palette.style(line["model"], variant) for variant, label in enumerate(lines)}
    done = finished(cells)
    floors = [label for label in dict.fromkeys(cells.series) if lines[label]["floor"]]
    floor_note = f"Floors, which use no edges: {listing(floors)}. " if floors else ""
    if len(done):
        data = done.assign(x=100 * done.rate, y=100 * done.test_accuracy)[["panel", "series", "x", "y"]]
        data = pd.concat([data, *_published(study, done, styles)], ignore_index=True)
        caption = (
            f"Test accuracy against the share of edges flipped, with {params_text(cells)}. "
            f"{bands_text(cells)} {floor_note}{setting_text(cells)}"
        )
        section.blocks.append(rate_figure(study.name, caption, data, styles))
    joined: set[str] = set()  # the panels that an attack × model table sums up
    for place, group in cells.groupby(with_panels(cells.assign(attack="")).panel, sort=False):
        if group.panel.nunique() > 1:
            joined |= set(group.panel)
            caption = (
                f"Test accuracy (%) on {place} under each attack: mean ± standard deviation over {seeds_text(group)}. "
                f"{marks_text(group)}"
            )
            table = attack_table(f"{study.name}-{place}-attacks", caption, group, with_marks=True)
            section.blocks.append(dataclasses.replace(table, headline=True))
    for panel, group in cells.groupby("panel", sort=False):
        table = _accuracy_table(f"{study.name}-{panel}", str(panel), group)
        section.blocks.append(dataclasses.replace(table, headline=panel not in joined, folded=panel in joined))
        if len(finished(group)) and not study["published"]:
            section.findings.append(_finding(str(panel), finished(group), lines))
    if gains := _gains(study.name, done, floors):
        section.blocks.append(gains)


def rate_figure(name: str, caption: str, data: pd.DataFrame, styles: plots.Styles, share_y: bool = False) -> Figure:
    ticks = {panel: [(x, f"{x:.3g}") for x in sorted(set(group.x))] for panel, group in data.groupby("panel")}
    options = {
        "styles": styles,
        "x_labels": dict.fromkeys(ticks, "Perturbation rate (%)"),
        "ticks": ticks,
        "share_y": share_y,
    }
    return Figure(name, caption, plots.curves, data, options)


def _published(study: StudyResults, done: pd.DataFrame, styles: plots.Styles) -> list[pd.DataFrame]:
    """Other people's figures, on the panels that use the same graphs. Adds their styles."""
    frames, sources = [], list(dict.fromkeys(entry["source"] for entry in study["published"]))
    for entry in study["published"]:
        same = done[
            (done.dataset == entry["dataset"])
            & (done.stored_series == entry["model"])
            & (done.attack == "metattack-published")
        ]
        known = {float(rate): value for rate, value in entry["accuracy"].items() if float(rate) in set(same.rate)}
        if known:
            label = f"{entry['model']}, {entry['source']}"
            styles[label] = styles[same.series.iloc[0]] | _REFERENCE_STYLES[sources.index(entry["source"]) % 2]
            frames.append(
                pd.DataFrame(
                    {"panel": same.panel.iloc[0], "series": label, "x": [100 * r for r in known], "y": known.values()}
                )
            )
    return frames


def _accuracy_table(name: str, panel: str, cells: pd.DataFrame) -> Table:
    labels = list(dict.fromkeys(cells.series))
    columns, signs = {"Model": labels}, TuningSigns(cells)
    marks: dict[tuple[int, int], str] = {}
    for place, (rate, at_rate) in enumerate(cells.groupby("rate"), 1):
        groups = [at_rate[at_rate.series == label] for label in labels]
        columns[percent(rate)] = [accuracy_text(group) + signs.of(group) for group in groups]
        marks |= {(row, place): mark for row, mark in ranked(groups).items()}
    caption = (
        f"Test accuracy (%) on {panel} by perturbation rate: mean ± standard deviation over {seeds_text(cells)}. "
        f"{setting_text(cells)}"
    )
    if marks:
        caption += f" {marks_text(cells)}"
    return Table(name, caption + signs.legend, pd.DataFrame(columns), marks, legend=signs.legend)


def attack_table(name: str, caption: str, cells: pd.DataFrame, with_marks: bool = False) -> Table:
    """A row for each attack and rate, and a column for each series."""
    labels = list(dict.fromkeys(cells.series))
    signs = TuningSigns(cells)
    rows: list[list[str]] = []
    marks: dict[tuple[int, int], str] = {}
    clean = cells[cells.rate == 0].drop_duplicates(["split", "series", "seed"]).assign(attack="none")
    for attack, under in pd.concat([clean, cells[cells.rate > 0]]).groupby("attack", sort=False):
        for rate, group in under.groupby("rate"):
            groups = [group[group.series == label] for label in labels]
            marks |= {(len(rows), 2 + place): mark for place, mark in ranked(groups if with_marks else []).items()}
            rows.append([attack, percent(rate), *(accuracy_text(each) + signs.of(each) for each in groups)])
    frame = pd.DataFrame(rows, columns=["Attack", "Rate", *labels])
    return Table(name, caption + signs.legend, frame, marks, legend=signs.legend)


def _finding(panel: str, cells: pd.DataFrame, lines: dict[str, Any]) -> str:
    top = cells[cells.rate == cells.rate.max()]
    means = top.groupby("series", sort=False).test_accuracy.mean()
    # One series speaks for each model, so that no variant is picked for its test accuracy.
    means = means[~means.index.map(lambda label: lines[label]["model"]).duplicated()]
    leader = means.idxmax()
    text = f"On {panel} at {percent(top.rate.iloc[0])}, {leader} scores {points(means[leader])}%"
    others = means.drop(leader)
    if len(others):
        text += ", against " + listing(
            f"{points(mean)}% for {label}" for label, mean in others.sort_values(ascending=False).items()
        )
    return text + "."


def _gains(name: str, done: pd.DataFrame, floors: list[str]) -> Table | None:
    rows, signs = [], TuningSigns(done[done.rate == done.groupby("panel").rate.transform("max")])
    for panel, group in done.groupby("panel", sort=False):
        top = group[group.rate == group.rate.max()]
        for label, own in top[~top.series.isin(floors)].groupby("series", sort=False):
            effects = {floor: difference(own, top[top.series == floor]) for floor in floors}
            if any(effects.values()):
                row = {"Data set": panel, "Rate": percent(top.rate.iloc[0]), "Model": f"{label}{signs.of(own)}"}
                for floor, effect in effects.items():
                    row[f"Over {floor}"] = effect.text() + signs.of(top[top.series == floor]) if effect else "n/a"
                rows.append(row)
    caption = (
        "What the edges are still worth at the highest rate: points of test accuracy over the floors, which use no "
        f"edges, with {PAIRED}.{signs.legend}"
    )
    return Table(f"{name}-gains", caption, pd.DataFrame(rows)) if rows else None
