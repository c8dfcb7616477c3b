"""The drawing. Each function puts a frame with one point in each row on a canvas.

Its argument `value` says what the column `value` measures. A `series` is one line or set of points, usually a variant.
"""

import itertools
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from bench.report.render.canvas import Canvas, Hover, Styles
from bench.report.render.styles import GRID, INK, PAPER
from bench.report.render.ticks import thinned, tick_angle, tick_texts

_BLUE = "#0072B2"
STYLE = {
    **sns.axes_style("whitegrid"),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    **dict.fromkeys(["grid.color", "axes.edgecolor"], GRID),
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], PAPER),
    "font.family": "DejaVu Sans",
    "font.size": 7.5,
    "text.hinting": "no_hinting",  # hinted text is measured narrower than a PDF or a browser sets it
    "axes.titlesize": 8,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.4,
    "figure.constrained_layout.w_pad": 0.07,  # a browser sets small text a little wider
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
}


def _reading(row: Any, digits: str = ".1f") -> str:
    has_interval = not pd.isna(getattr(row, "low", np.nan))
    return f"{row.value:{digits}}" + (f" [{row.low:{digits}}, {row.high:{digits}}]" if has_interval else "")


def _line(ax: Axes, x: pd.Series, data: pd.DataFrame, style: dict[str, Any]) -> None:
    if len(data) > 1:
        ax.fill_between(x, data.low, data.high, color=style["color"], alpha=0.15, linewidth=0)
    else:
        ax.vlines(x, data.low, data.high, color=style["color"])
    ax.plot(x, data.value, **style)


def _strips(canvas: Canvas, ax: Axes, panel: pd.DataFrame, positions: dict[Any, float], digits: str = ".1f") -> None:
    """Hovering over an x shows the value of every series there."""
    places = sorted(positions.values())
    bounds = [-np.inf, *((left + right) / 2 for left, right in itertools.pairwise(places)), np.inf]
    for x, position in positions.items():
        rows = panel[(panel.x == x) | panel.x.isna()].sort_values("value", ascending=False)
        lines = [f"{panel.x_label.iloc[0]}: {x:g}" if isinstance(x, float) else f"{panel.x_label.iloc[0]}: {x}"]
        lines += [f"{canvas.name(str(row.series))}: {_reading(row, digits)}" for row in rows.itertuples()]
        place = places.index(position)
        canvas.hovers.append(Hover(ax, "\n".join(lines), x=(bounds[place], bounds[place + 1])))


def _x_ticks(ax: Axes, positions: Sequence[float], texts: Sequence[str], across: float) -> None:
    ticks = thinned(positions, tick_texts(texts), across)
    positions, texts = list(ticks), list(ticks.values())
    angle = tick_angle(positions, texts, across)
    # A slanted label ends at its tick.
    slant: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor"} if angle == 45 else {}
    ax.set_xticks(positions, texts, rotation=angle, **slant)


def curves(
    canvas: Canvas,
    data: pd.DataFrame,
    value: str,
    styles: Styles,
    axes: dict[str, list],
    marks: dict[str, list] | None = None,
    small: bool = False,
) -> None:
    """Columns: panel, series, x_label, x, value, low, high. A row without x is a level line.

    `axes` holds each panel's (x, position, text); an empty text makes no tick. `marks` holds each panel's
    vertical lines as (position, word).
    """
    for ax, panel in canvas.panels(data, *((1.5, 4) if small else ()), sharey=True):
        positions = {x: position for x, position, _ in axes[panel.panel.iloc[0]]}
        for series, group in panel.groupby("series", sort=False):
            style = styles[str(series)]
            if group.x.isna().all():
                ax.axhline(group.value.iloc[0], **style).set(marker="")
            else:
                ordered = group.assign(position=group.x.map(positions)).sort_values("position")
                _line(ax, ordered.position, ordered, style)
        ticks, texts = zip(*((position, text) for _, position, text in axes[panel.panel.iloc[0]] if text), strict=True)
        _x_ticks(ax, ticks, texts, min(56, 0.9 * canvas.characters))
        canvas.label(ax, panel.x_label.iloc[0], value)
        _strips(canvas, ax, panel, positions)
        for number, (position, word) in enumerate(marks[panel.panel.iloc[0]] if marks else ()):
            ax.axvline(position, color=INK, linestyle=":", linewidth=0.8)
            if not number:  # several words would overlap
                ax.text(position, 0.02, word, transform=ax.get_xaxis_transform(), rotation=90, ha="right", va="bottom")
    low, high = ax.get_ylim()
    middle, half = (low + high) / 2, max(2, (high - low) / 2)  # a flat curve should look flat
    ax.set_ylim(max(0, middle - half), min(100, middle + half))
    levels = {name for name, group in data.groupby("series") if group.x.isna().all()}
    canvas.legend({name: s | ({"marker": ""} if name in levels else {}) for name, s in styles.items()}, [*data.series])


def optima(canvas: Canvas, data: pd.DataFrame, value: str, styles: Styles) -> None:
    """Columns: panel, series, x_label, x, value, low, high."""
    for ax, panel in canvas.panels(data, height=1.9, sharey=True):
        for series, group in panel.groupby("series", sort=False):
            _line(ax, group.x, group, styles[str(series)])
        ax.set_xticks(sorted(set(panel.x)))
        canvas.label(ax, panel.x_label.iloc[0], value)
        _strips(canvas, ax, panel, {x: x for x in panel.x}, "g")
    if data.series.nunique() > 1:
        canvas.legend(styles, [*data.series])


def heat_maps(canvas: Canvas, data: pd.DataFrame, value: str) -> None:
    """Columns: panel, row_label, row, column_label, column, value, best."""
    limits = {"vmin": data.value.min(), "vmax": data.value.max()}
    for ax, panel in canvas.panels(data):
        rows, columns = list(dict.fromkeys(panel.row))[::-1], list(dict.fromkeys(panel.column))
        grid = panel.pivot(index="row", columns="column", values="value").reindex(index=rows, columns=columns)
        ax.pcolormesh(grid, cmap="viridis", edgecolors=PAPER, linewidth=0.5, **limits)
        centres = [place + 0.5 for place in range(len(columns))]
        _x_ticks(ax, centres, columns, 0.65 * canvas.characters * (1 - 1 / len(columns)))
        ax.set_yticks(np.arange(len(rows)) + 0.5, tick_texts(rows))
        ax.set(xlabel=panel.column_label.iloc[0], ylabel=panel.row_label.iloc[0], ylim=(len(rows), 0))
        ax.grid(False)
        for cell in panel.dropna(subset="value").to_dict("records"):
            x, y, text = columns.index(cell["column"]), rows.index(cell["row"]), f"{cell['value']:.1f}"
            if 6 * len(columns) <= canvas.characters and len(rows) <= 9:
                # Not exactly INK or PAPER, because a dark page swaps those two.
                colour = "#010101" if cell["value"] > np.mean([*limits.values()]) else "#fefefe"
                ax.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour, size=7)
            if cell["best"]:
                ax.add_patch(Rectangle((x, y), 1, 1, fill=False, edgecolor="#D55E00", linewidth=2, clip_on=False))
            place = f"{cell['row_label']} = {cell['row']}, {cell['column_label']} = {cell['column']}"
            canvas.hovers.append(Hover(ax, f"{place}: {text}", (x, x + 1), (y, y + 1)))
    side = "right" if canvas.columns > 1 or data.panel.nunique() == 1 else "bottom"
    canvas.figure.colorbar(ax.collections[0], ax=canvas.figure.axes, label=value, pad=0.02, location=side)


def effects(canvas: Canvas, data: pd.DataFrame, value: str, shares_x: bool = True) -> None:
    """Columns: panel, name, value, low, high, and perhaps marker."""
    names = list(dict.fromkeys(data.name))
    for ax, panel in canvas.panels(data, height=0.7 + 0.16 * len(names), sharex=shares_x, sharey=True):
        places = panel.name.map(names.index)
        ax.axvline(0, color=INK, linewidth=0.7)
        ax.hlines(places, panel.low, panel.high, color=_BLUE, linewidth=1.6)
        for place, row in zip(places, panel.itertuples(), strict=True):
            ax.plot(row.value, place, getattr(row, "marker", "o"), color=_BLUE, markersize=4.5)
        ax.set_yticks(range(len(names)), [textwrap.fill(canvas.name(name), 24) for name in names])
        ax.set(xlabel=value, ylim=(len(names) - 0.5, -0.5))
        for place, row in zip(places, panel.itertuples(), strict=True):
            text = f"{canvas.name(str(row.name))}: {_reading(row)}"
            canvas.hovers.append(Hover(ax, text, y=(place - 0.5, place + 0.5)))


def histograms(canvas: Canvas, data: pd.DataFrame, value: str, styles: Styles, columns: int) -> None:
    """Columns: panel, series, x_label, x, value; x is the middle of a bin, and the bins span 0 to 1."""
    for ax, panel in canvas.panels(data, height=1.65, columns=columns, sharex=True, sharey=True):
        for series, group in panel.groupby("series", sort=False):
            style, edges = styles[str(series)], np.linspace(0, 1, len(group) + 1)
            ax.stairs(group.value, edges, color=style["color"], linestyle=style["linestyle"], linewidth=1.2)
            ax.stairs(group.value, edges, color=style["color"], fill=True, alpha=0.1, linewidth=0)
        canvas.label(ax, panel.x_label.iloc[0], value)
        _strips(canvas, ax, panel, {x: x for x in panel.x})
    canvas.legend(styles, [*data.series])


def scatters(canvas: Canvas, data: pd.DataFrame, value: str, styles: Styles) -> None:
    """Columns: panel, series, x_label, x, value."""
    styles = {name: style | {"linestyle": ""} for name, style in styles.items()}
    for ax, panel in canvas.panels(data, height=1.9, sharex=data.x_label.nunique() == 1, sharey=True):
        for series, group in panel.groupby("series", sort=False):
            ax.plot(group.x, group.value, alpha=0.8, **styles[str(series)])
        canvas.label(ax, panel.x_label.iloc[0], value)
        ax.locator_params(axis="x", nbins=4)
        for row in panel.to_dict("records"):
            text = f"{canvas.name(row['series'])}\n{row['x_label']}: {row['x']:.3g}\n{value}: {row['value']:.1f}"
            canvas.hovers.append(Hover(ax, text, (row["x"], row["x"]), (row["value"], row["value"])))
    canvas.legend(styles, [*data.series])
