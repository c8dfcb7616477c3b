"""A figure's panels and legend at one of two widths, and the values that its parts show on hover."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

TWO_COLUMNS, ONE_COLUMN = 7.0, 3.3  # inches
PAGE_HEIGHT = 6.3  # inches, which leave seven lines of a plain article's page for the caption
_MOST_SHRINKAGE = 1 / 3  # of the panels' height
_LABEL_WIDTH, _SHRUNK_LABEL_WIDTH = 30, 18  # characters that fit beside a panel, and beside one that was shrunk
Styles = dict[str, dict[str, Any]]
Span = tuple[float, float] | None


@dataclass(frozen=True)
class Hover:
    ax: Axes
    text: str
    x: Span = None  # in the data's units; None is the whole axis
    y: Span = None


class Canvas:
    def __init__(self, width: float, name: Callable[[str], str] = str) -> None:
        self.figure, self.name = Figure((width, 1), layout="constrained"), name
        self.hovers: list[Hover] = []
        self.columns, self._is_wide = 1, width > ONE_COLUMN
        self._spare_height = 0.0

    def panels(
        self, data: pd.DataFrame, height: float = 2.1, columns: int = 3, **shared: Any
    ) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Each panel's axes and data. Panels stand side by side in a wide figure, and are stacked in a narrow one."""
        groups = list(data.groupby("panel", sort=False))
        if self._is_wide:
            self.columns = 2 if len(groups) == 4 else min(columns, len(groups))
        rows = math.ceil(len(groups) / self.columns)
        self.figure.set_figheight(height * rows * (1.2 if self._is_wide and self.columns == 1 else 1))
        self._spare_height = _MOST_SHRINKAGE * self.figure.get_figheight()
        axes = self.figure.subplots(rows, self.columns, squeeze=False, **shared).ravel()
        for unused in axes[len(groups) :]:
            unused.remove()
        for ax, (title, group) in zip(axes, groups, strict=False):
            ax.set_title(textwrap.fill(self.name(str(title)), int(self.characters)))
            ax.tick_params(labelbottom=True)
            yield ax, group

    @property
    def characters(self) -> float:
        """About how many characters fit across a panel."""
        return 13 * self.figure.get_figwidth() / self.columns

    def shrink_to_page(self) -> bool:
        """Whether the figure fits a page now. It stays as it is if its panels would become too flat to read."""
        height = self.figure.get_figheight()
        if height - self._spare_height > PAGE_HEIGHT:
            return False
        if height > PAGE_HEIGHT:
            self.figure.set_figheight(PAGE_HEIGHT)
            for ax in self.figure.axes:
                ax.set_ylabel(textwrap.fill(ax.get_ylabel(), _SHRUNK_LABEL_WIDTH))
            # An axis label that the panel below repeats gives its room to the data.
            for above, below in zip(self.figure.axes, self.figure.axes[self.columns :], strict=False):
                if above.get_xlabel() == below.get_xlabel():
                    above.set_xlabel("")
        return True

    def label(self, ax: Axes, x: str, y: str) -> None:
        is_first = ax.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        ax.set(xlabel=x, ylabel=textwrap.fill(y, _LABEL_WIDTH) if is_first else "")

    def legend(self, styles: Styles, series: Sequence[str]) -> None:
        series = list(dict.fromkeys(series))
        names = [textwrap.fill(self.name(name), 44) for name in series]
        handles = [Line2D([], [], **styles[name]) for name in series]
        if self._is_wide and len(self.figure.axes) == 1 and len(names) <= 12:
            self.figure.legend(handles, names, loc="outside right center")
            return
        longest = max(len(line) for name in names for line in name.splitlines())
        rows = math.ceil(len(names) / max(1, int(self.figure.get_figwidth() / (0.5 + 0.058 * longest))))
        wrapped = sum(name.count("\n") for name in names)
        self.figure.set_figheight(self.figure.get_figheight() + 0.1 + 0.16 * (rows + wrapped))
        self.figure.legend(handles, names, loc="outside lower center", ncols=math.ceil(len(names) / rows))
