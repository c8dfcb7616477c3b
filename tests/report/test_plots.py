import itertools
import re
from types import SimpleNamespace

import matplotlib
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from skimage.color import deltaE_ciede2000, rgb2lab, rgb2xyz

from bench.models.registry import MODELS
from bench.report.blocks import Figure
from bench.report.render import drawing, plots
from bench.report.render.canvas import ONE_COLUMN, TWO_COLUMNS, Canvas
from bench.report.render.styles import Palette, on_any_page
from bench.report.render.ticks import thinned, tick_texts
from bench.report.sections.common.curves import curves_figure, means
from tests.helpers import ROOT
from tests.report.paper import fits_a_page


@pytest.mark.parametrize("width, columns", [(TWO_COLUMNS, 2), (ONE_COLUMN, 1)])
def test_a_shared_axis_holds_every_panel(width, columns):
    runs = {"panel": list("aabb"), "variant": "m", "x_label": "x", "x": [0, 25] * 2, "value": [80, 79, 80, 40]}
    figure, canvas = curves_figure("", "", means(pd.DataFrame(runs)), "y", {"m": {"color": "red"}}), Canvas(width)
    figure.plot(canvas, figure.data, figure.value, **figure.options)
    low, high = canvas.figure.axes[0].get_ylim()
    assert low < 40 and high > 80 and canvas.figure.axes[0].get_gridspec().ncols == columns


def colours(*models):
    ranks = {name: place for place, name in enumerate(MODELS)}
    variants = {name: {"model": name, "rank": ranks.get(name, len(MODELS))} for name in models}
    palette = Palette([SimpleNamespace(merged=lambda _: variants)])
    return {name: palette.style(name)["color"] for name in models}


def test_a_model_keeps_its_colour_and_shares_it_with_no_other():
    together = colours(*MODELS, "Mine")
    assert all(colours(name)[name] == colour for name, colour in together.items())
    crowd = colours(*MODELS, *(f"Own{number}" for number in range(40)))
    assert len(set(crowd.values())) == len(crowd)


@pytest.mark.parametrize(
    "models",
    [
        list(MODELS)[:20],
        ["gcn", "rgsla", "rgsla", "rgsla", "gat", "gat"],
        ["gcn", "gat", *(f"Own{n}" for n in range(8))],
    ],
)
def test_no_two_lines_of_a_figure_look_alike(models):
    ranks = {name: place for place, name in enumerate(MODELS)}
    variants = {f"v{place}": {"model": name, "rank": ranks.get(name, len(MODELS))} for place, name in enumerate(models)}
    study = SimpleNamespace(merged=lambda _: variants)
    runs = pd.DataFrame({"panel": "p", "variant": list(variants), "x_label": "x", "x": 0, "value": 50})
    figure = curves_figure("", "", means(runs), "y", Palette([study]).of(study))
    lines = [line.get_color() for line in drawing.plotted(figure, TWO_COLUMNS, str).figure.axes[0].lines]
    pairs = itertools.combinations([rgb2lab(to_rgb(colour)) for colour in lines], 2)
    assert len(lines) == len(models) and min(deltaE_ciede2000(*pair) for pair in pairs) > 12
    assert lines[models.index("gat")] == colours("gat")["gat"]


def test_every_line_has_a_contrast_of_three_in_both_themes():
    def luminance(colour):
        return rgb2xyz(to_rgb(colour))[1] + 0.05

    papers = re.findall(r"--paper: (#\w+)", (ROOT / "bench/report/render/templates/style.css").read_text("utf-8"))
    for colour in colours(*MODELS, *(f"Own{number}" for number in range(12))).values():
        for pair in zip(re.findall(r"#\w+", on_any_page(colour)), papers, strict=True):
            assert max(map(luminance, pair)) / min(map(luminance, pair)) >= 3


def test_ticks_that_would_overlap_even_upright_are_left_out():
    rates, texts = [0, 1, 2.5, 5, 15, 25], ["0", "1", "2.5", "5", "15", "25"]
    assert thinned(rates, texts, across=28) == {0: "0", 5: "5", 15: "15", 25: "25"}
    assert list(thinned(rates, texts, across=56).values()) == texts


def test_small_ticks_are_powers_of_ten():
    assert tick_texts(["0", "3e-05", "0.0001", "0.01", "1"]) == ["0", "3·10⁻⁵", "10⁻⁴", "10⁻²", "1"]
    assert tick_texts(["0.03", "0.1", "30", "knn"]) == ["0.03", "0.1", "30", "knn"]


@pytest.mark.slow
@pytest.mark.figures
def test_a_figure_too_tall_for_a_page_comes_in_parts_that_lose_no_panel():
    titles = []

    def tall(canvas, data, value):
        titles.append([ax.get_title() for ax, _ in canvas.panels(data, height=5)])

    files = drawing.draw(Figure("f", "", tall, pd.DataFrame({"panel": list("abcd")}), "y"), "f", str, as_math=False)
    pdfs = {name: fits_a_page(content) for name, content in files.items() if name.endswith(".pdf")}
    assert pdfs == {"figures/f.part1.pdf": True, "figures/f.part2.pdf": True}
    assert titles[1:3] == [["a", "b"], ["c", "d"]]


def test_a_long_axis_label_is_wrapped_to_the_panels_of_a_figure_that_was_shrunk_to_its_page():
    with matplotlib.rc_context(plots.STYLE):
        canvas = Canvas(ONE_COLUMN)
        for ax, _ in canvas.panels(pd.DataFrame({"panel": list("abcd")})):
            canvas.label(ax, "x", "Attacked test accuracy (%)")
        assert canvas.shrink_to_page()
        canvas.figure.draw_without_rendering()
        assert all(ax.yaxis.label.get_window_extent().height <= ax.bbox.height for ax in canvas.figure.axes)
