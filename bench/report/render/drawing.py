"""A figure's files: PDFs for one and two columns, a PNG, and the two SVGs that the page holds."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd

from bench.core.errors import InputError
from bench.report.blocks import Figure
from bench.report.render.canvas import ONE_COLUMN, TWO_COLUMNS, Canvas, Hover
from bench.report.render.plots import STYLE
from bench.report.render.styles import GRID, INK, PAPER, on_any_page, told_apart

_THEMED = {INK: "var(--ink)", PAPER: "var(--paper)", GRID: "var(--line)"}
_LEAST_TARGET = 7  # points, for the pointer


def draw(block: Figure, name: str, proper: Callable[[str], str], as_math: bool) -> dict[str, bytes]:
    """The files' contents, by their paths in the report's folder."""
    files = {}
    for width, stem in ((TWO_COLUMNS, name), (ONE_COLUMN, f"{name}.1col")):
        # The salt keeps the ids of one page's figures apart.
        settings: Any = STYLE | {"text.parse_math": as_math, "svg.hashsalt": stem}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            canvas = plotted(block, width, proper)
            fits = canvas.shrink_to_page()
            _lay_out(canvas, as_math)
            files[f".figures/{stem}.svg"] = _inline(_saved(canvas, "svg"), canvas)
            if width == TWO_COLUMNS:
                files[f"figures/{stem}.png"] = _saved(canvas, "png", dpi=190)
            if fits:
                files[f"figures/{stem}.pdf"] = _pdf(canvas)
            elif width == TWO_COLUMNS:
                for number, part in enumerate(_parts(block, proper), 1):
                    _lay_out(part, as_math)
                    files[f"figures/{stem}.part{number}.pdf"] = _pdf(part)
    return files


def plotted(block: Figure, width: float, proper: Callable[[str], str], data: pd.DataFrame | None = None) -> Canvas:
    """The figure on a canvas of this width, with all of its points or with those in `data`."""
    options = dict(block.options)
    if "styles" in options:
        options["styles"] = told_apart(options["styles"], set(block.data.get("series", options["styles"])))
    canvas = Canvas(width, proper)
    block.plot(canvas, (block.data if data is None else data).reset_index(drop=True), block.value, **options)
    return canvas


def _parts(block: Figure, proper: Callable[[str], str]) -> list[Canvas]:
    """A figure that has too many panels for one page, as few figures as fit one each."""
    panels = block.data.panel.unique()
    for count in range(min(2, len(panels)), len(panels) + 1):
        shares = (block.data[block.data.panel.isin(share)] for share in np.array_split(panels, count))
        parts = [plotted(block, TWO_COLUMNS, proper, share) for share in shares]
        fitting = [part.shrink_to_page() for part in parts]
        if all(fitting):
            break
    return parts


def _pdf(canvas: Canvas) -> bytes:
    return _saved(canvas, "pdf", metadata={"CreationDate": None})


def _lay_out(canvas: Canvas, as_math: bool) -> None:
    """Lay the figure out once for all formats, since that is half the work."""
    try:
        canvas.figure.get_layout_engine().execute(canvas.figure)  # type: ignore[union-attr]
    except ValueError as error:
        if not as_math:
            raise
        raise InputError(f"--math cannot set a label: {' '.join(str(error).split())}") from None
    canvas.figure.set_layout_engine(None)
    # The layout leaves no room for a title's width, and long row labels push a centred one off the figure.
    for ax in canvas.figure.axes:
        if ax.title.get_window_extent().x1 > 0.98 * canvas.figure.bbox.x1:
            ax.title.set(x=1, horizontalalignment="right")


def _saved(canvas: Canvas, form: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    canvas.figure.savefig(buffer, format=form, **options)
    return buffer.getvalue()


def _inline(svg: bytes, canvas: Canvas) -> bytes:
    """As an element of the page: in its colours, as wide as there is room, and with values on hover."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        attributes = {key.rpartition("}")[2]: value for key, value in element.items()}
        if element.tag in ("g", "image"):
            attributes.pop("id", None)
        if "style" in attributes:
            attributes["style"] = re.sub("#[0-9a-f]{6}", lambda m: _THEMED.get(m[0], m[0]), attributes["style"])
            attributes["style"] = re.sub("(?<=stroke: )#[0-9a-f]{6}", lambda m: on_any_page(m[0]), attributes["style"])
        if "d" in attributes:
            attributes["d"] = re.sub(r"(\.\d\d)\d+|\s(?=\s)", r"\1", attributes["d"])
        element.attrib, element.tail = attributes, None
        element.text = element.text if element.tag in ("text", "tspan") else None
    for unwanted in [root.find("metadata"), root.find("defs")]:  # the first defs hold a style sheet for the whole page
        root.remove(unwanted)  # type: ignore[arg-type]
    root.attrib = {"viewBox": root.attrib["viewBox"]}
    for hover in canvas.hovers:
        target = ElementTree.SubElement(root, "rect", {"class": "hover", **_box(hover, canvas)})
        ElementTree.SubElement(target, "title").text = hover.text
    return ElementTree.tostring(root, encoding="unicode").encode()


def _box(hover: Hover, canvas: Canvas) -> dict[str, str]:
    limits = (sorted(hover.ax.get_xlim()), sorted(hover.ax.get_ylim()))
    spans = [np.clip(span or whole, whole[0], whole[1]) for span, whole in zip((hover.x, hover.y), limits, strict=True)]
    corners = hover.ax.transData.transform(np.column_stack(spans)) * 72 / canvas.figure.dpi
    corners[:, 1] = 72 * canvas.figure.get_figheight() - corners[:, 1]
    size = np.maximum(np.ptp(corners, axis=0), _LEAST_TARGET)
    values = [*(corners.mean(axis=0) - size / 2), *size]
    return {key: f"{value:.1f}" for key, value in zip(("x", "y", "width", "height"), values, strict=True)}
