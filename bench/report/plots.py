"""The drawing. Each function takes a tidy frame and returns a figure."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from bench.analysis.intervals import mean_interval

STYLE = {
    **sns.axes_style("whitegrid"),
    "font.family": "DejaVu Sans",
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,  # a $ in a name is a dollar
    "pdf.fonttype": 42,
}
_GREY = "#555555"
Styles = dict[str, dict[str, Any]]


def _panels(
    data: pd.DataFrame, height: float = 3.3, columns: int = 3, **shared: Any
) -> tuple[Figure, Iterator[tuple[Axes, Any]]]:
    groups = list(data.groupby("panel", sort=False))
    columns = min(columns, len(groups))
    rows = math.ceil(len(groups) / columns)
    figure = Figure((min(10.2, 2.0 + 3.6 * columns), 0.5 + height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared).ravel()
    for unused in axes[len(groups) :]:
        unused.remove()
    for ax, (title, _) in zip(axes, groups, strict=False):
        ax.set_title(textwrap.fill(str(title), 36))
    return figure, zip(axes, (group for _, group in groups), strict=False)


def _legend(figure: Figure, styles: Styles, names: Sequence[str]) -> None:
    names = list(dict.fromkeys(names))
    fitting = max(1, int(figure.get_figwidth() / (0.7 + 0.075 * max(map(len, names)))))
    rows = math.ceil(len(names) / fitting)
    figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
    handles = [Line2D([], [], markersize=5, **styles[name]) for name in names]
    figure.legend(handles, names, loc="outside lower center", ncols=math.ceil(len(names) / rows), frameon=False)


def _line(ax: Axes, data: pd.DataFrame, style: dict[str, Any]) -> None:
    band = (
        {"err_style": "band", "err_kws": {"alpha": 0.15, "linewidth": 0}}
        if data.x.nunique() > 1
        else {"err_style": "bars"}
    )
    sns.lineplot(
        data, x="x", y="y", errorbar=mean_interval, ax=ax, markersize=5, markeredgecolor=style["color"], **band, **style
    )


def _tick_angle(positions: Sequence[float], texts: Sequence[str], alone: bool) -> int:
    if len(positions) < 2:
        return 0
    characters = np.diff(positions) / np.ptp(positions) * (56 if alone else 30)  # between neighbouring ticks
    if (characters >= np.convolve([len(text) for text in texts], [0.5, 0.5], "valid") + 0.5).all():
        return 0
    return 45 if characters.min() >= 2.5 else 90


def curves(
    data: pd.DataFrame,
    styles: Styles,
    x_labels: dict[str, str],
    ticks: dict[str, list],
    y_label: str,
    share_y: bool = False,
) -> Figure:
    """Columns: panel, series, x, y. Rows without x make a level line. `ticks` are (x, text) by panel."""
    figure, panels = _panels(data, sharey=share_y)
    for ax, panel in panels:
        for series, group in panel.groupby("series", sort=False):
            if group.x.isna().all():
                ax.axhline(group.y.mean(), **styles[series]).set(marker="", linewidth=1.2)
            else:
                _line(ax, group, styles[series])
        name = panel.panel.iloc[0]
        positions, texts = zip(*ticks[name], strict=True)
        ax.set_xticks(positions, texts, rotation=_tick_angle(positions, texts, alone=data.panel.nunique() == 1))
        ax.set(xlabel=x_labels[name], ylabel=y_label if ax.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]
    for ax in figure.axes:  # only now, since panels may share their limits
        low, high = ax.get_ylim()
        middle, half = (low + high) / 2, max(2, (high - low) / 2)  # a flat curve should look flat
        ax.set_ylim(max(0, middle - half), min(100, middle + half))
    level = {name for name, group in data.groupby("series") if group.x.isna().all()}
    _legend(
        figure,
        {name: style | ({"marker": ""} if name in level else {}) for name, style in styles.items()},
        data.series.tolist(),
    )
    return figure


def optima(data: pd.DataFrame, styles: Styles, symbol: str) -> Figure:
    """Columns: panel, series, x, y, low, high."""
    figure, panels = _panels(data, height=2.8, sharey=True)
    for ax, panel in panels:
        for series, group in panel.groupby("series", sort=False):
            ax.fill_between(group.x, group.low, group.high, color=styles[series]["color"], alpha=0.15, linewidth=0)
            ax.plot(group.x, group.y, markersize=5, **styles[series])
        ax.set(xlabel="Perturbation rate (%)", ylabel=f"Best {symbol} on validation", xticks=sorted(set(panel.x)))
        ax.label_outer()
    if data.series.nunique() > 1:
        _legend(figure, styles, data.series.tolist())
    return figure


def heat_maps(data: pd.DataFrame, label: str) -> Figure:
    """Columns: panel, row, column, row_label, column_label, y, best."""
    figure, panels = _panels(data, height=3.0)
    for ax, panel in panels:
        rows, columns = list(dict.fromkeys(panel.row))[::-1], list(dict.fromkeys(panel.column))
        grid = panel.pivot(index="row", columns="column", values="y").reindex(index=rows, columns=columns)
        limits = {"vmin": data.y.min(), "vmax": data.y.max()}
        sns.heatmap(
            grid, ax=ax, annot=max(grid.shape) <= 9, fmt=".1f", cmap="viridis", cbar=False, linewidths=0.5, **limits
        )
        ax.set(xlabel=panel.column_label.iloc[0], ylabel=panel.row_label.iloc[0])
        ax.tick_params(axis="y", rotation=0)
        ax.grid(False)
        for best in panel[panel.best].itertuples():
            corner = (columns.index(best.column), rows.index(best.row))
            ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="#D55E00", linewidth=2.5, clip_on=False))
    figure.colorbar(ax.collections[0], ax=figure.axes, label=label, pad=0.02)
    return figure


def effects(data: pd.DataFrame, colour: str, x_label: str) -> Figure:
    """Columns: panel, name, value, and optionally low and high. Points with intervals, or else bars."""
    names = list(dict.fromkeys(data.name))
    figure, panels = _panels(data, height=0.8 + 0.3 * len(names), sharey=True)
    for ax, panel in panels:
        places = panel.name.map(names.index)
        if "low" in panel:
            ax.axvline(0, color=_GREY, linewidth=1)
            ax.hlines(places, panel.low, panel.high, color=colour, linewidth=2)
            ax.plot(panel.value, places, "o", color=colour, markersize=5)
        else:
            ax.barh(places, panel.value, color=colour)
            ax.set_xlim(0, 100)
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel=x_label, ylim=(len(names) - 0.5, -0.5))
    return figure


def histograms(data: pd.DataFrame, styles: Styles, columns: int) -> Figure:
    """Columns: panel, series, left, share; bins are a tenth wide."""
    figure, panels = _panels(data, height=2.4, columns=columns, sharex=True, sharey=True)
    for ax, panel in panels:
        for series, group in panel.groupby("series", sort=False):
            style, edges = styles[series], np.append(group.left, 1)
            ax.stairs(group.share, edges, color=style["color"], linestyle=style["linestyle"], linewidth=1.6)
            ax.stairs(group.share, edges, color=style["color"], fill=True, alpha=0.1)
        ax.set(xlabel="Same-label ratio", ylabel="Nodes (%)")
        ax.label_outer()
    _legend(figure, styles, data.series.tolist())
    return figure


def scatters(data: pd.DataFrame, styles: Styles, y_label: str) -> Figure:
    """Columns: panel, series, x, y, x_label."""
    figure, panels = _panels(data, height=2.5, sharey="row")
    for ax, panel in panels:
        for series, group in panel.groupby("series", sort=False):
            ax.plot(group.x, group.y, markersize=5, alpha=0.75, **styles[series])
        ax.set(xlabel=panel.x_label.iloc[0], ylabel=y_label if ax.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]
        ax.locator_params(axis="x", nbins=5)
    _legend(figure, styles, data.series.tolist())
    return figure
