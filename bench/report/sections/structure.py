"""The learned graph beside the attacked one: same-label neighbours, and the theorems' graph terms."""

import numpy as np
import pandas as pd

from bench.analysis.intervals import array_in
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import Number, percent_cell, points_cell
from bench.report.render import plots
from bench.report.render.styles import INK, Palette
from bench.report.sections.common.pooling import pools
from bench.report.wording import finished, percent, replicates_text, setting_text, with_panels
from bench.store.results import StudyResults

_RATIOS = {
    "same_label_attacked": "attacked graph",
    "same_label_learned": "learned graph",
    "same_label_weighted": "learned graph, by weight",
}
_TERMS = {"lower_term": "Theorem 1's term", "upper_term": "Theorem 2's term", "alignment": "‖ÂX‖₂"}
_ALL, _TRAINING = "all nodes", "training nodes"


def structure(section: Section, study: StudyResults, palette: Palette) -> None:
    done = finished(with_panels(study.rows.assign(pool=pools(study)))).dropna(subset="diagnostics")
    learned = done[done.learns_graph == 1]
    if len(learned):
        first = learned[learned.variant == learned.variant.iloc[0]]
        at_highest_rate = first[first.rate == first.groupby("panel").rate.transform("max")]
        _add_same_label(section, study, at_highest_rate, palette)
    if len(done):
        _add_theory(section, study, done, palette)


def _add_same_label(section: Section, study: StudyResults, rows: pd.DataFrame, palette: Palette) -> None:
    bars = []
    means: dict[tuple, list[Number]] = {}  # by panel and kind of node
    for nodes in (_ALL, _TRAINING):
        for panel, group in rows.groupby("panel", sort=False):
            means[panel, nodes] = []
            for measure, label in _RATIOS.items():
                ratios = _ratios(group, measure, nodes)
                bars += [(f"{panel}, {nodes}", label, "Same-label ratio", *bar) for bar in _histogram(ratios)]
                means[panel, nodes].append(points_cell(ratios.mean()) if len(ratios) else Number())
    name = f"{study.name}-same-label"
    data = pd.DataFrame(bars, columns=["panel", "series", "x_label", "x", "value"])
    section.blocks.append(_same_label_figure(name, rows, data, palette))
    header = ["Data set", "Nodes", *(label.capitalize() for label in _RATIOS.values())]
    body = [[panel, nodes, *cells] for (panel, nodes), cells in means.items()]
    caption = f"The mean same-label ratio (%). {setting_text(rows, with_rate=True)}"
    section.headline = [Table(name, caption, header, body, folded=True, grouped_by=1)]
    section.blocks += section.headline


def _ratios(rows: pd.DataFrame, measure: str, nodes: str) -> np.ndarray:
    """Pooled over the fits, without the nodes that have no ratio."""
    ratios = np.concatenate([array_in(packed, measure) for packed in rows.diagnostics]).astype(float)
    if nodes == _TRAINING:
        ratios = ratios[np.concatenate([array_in(packed, "is_train") for packed in rows.diagnostics])]
    return ratios[~np.isnan(ratios)]


def _histogram(ratios: np.ndarray) -> list[tuple[float, float]]:
    """The middle of each of ten bins, and the percentage of the ratios in it."""
    nudged = (ratios + 1e-9).clip(max=1)  # so that rounding cannot put 0.3 into the bin below
    counts, edges = np.histogram(nudged, bins=10, range=(0, 1))
    return list(zip((edges[:-1] + 0.05).round(2), 100 * counts / max(1, len(ratios)), strict=True))


def _same_label_figure(name: str, rows: pd.DataFrame, data: pd.DataFrame, palette: Palette) -> Figure:
    attacked, learned, weighted = _RATIOS.values()
    own = palette.style(rows.model.iloc[0]) | {"marker": ""}
    styles = {attacked: {"color": INK, "linestyle": "-"}, learned: own, weighted: own | {"linestyle": "--"}}
    caption = (
        "The share of each node's neighbours that have its label (the paper's eq. 4.2), before and after "
        f"{rows.variant.iloc[0]} learns its graph, pooled over {replicates_text(rows)}. It ignores weights, so the "
        f"weighted form is drawn too. {setting_text(rows, with_rate=True)}"
    )
    options = {"styles": styles, "columns": max(2, min(3, rows.panel.nunique()))}
    return Figure(name, caption, plots.histograms, data, "Nodes (%)", options)


def _add_theory(section: Section, study: StudyResults, done: pd.DataFrame, palette: Palette) -> None:
    graphs = np.select([done.learns_graph == 1, done.rate == 0], ["learned", "clean"], "attacked")
    terms = {name: [float(array_in(packed, name)) for packed in done.diagnostics] for name in _TERMS}
    done = done.assign(
        graph=graphs,
        label=graphs + " graph (" + done.variant + ")",
        gap=100 * (done.train_accuracy - done.test_accuracy),
        **terms,
    )
    styles = {row.label: palette.style(str(row.model), row.graph == "clean") for row in done.itertuples()}
    data = pd.concat(
        pd.DataFrame(
            {"panel": f"{panel}, {text}", "series": group.label, "x_label": text, "x": group[name], "value": group.gap}
        )
        for panel, group in done.groupby("panel", sort=False)
        for name, text in _TERMS.items()
    )
    caption = (
        "The gap between training and test accuracy against the graph terms of the lower bound (min of ‖(NX)ₖ‖ times "
        "the row sum of N) and the upper bound (max of ‖(NX)ₖ‖), and against ‖ÂX‖₂. N is the normalised graph that "
        f"the model used, and rows of X have unit length. One point is one fit: {replicates_text(done)} at each of "
        f"{', '.join(map(percent, sorted(set(done.rate))))}. {setting_text(done)}"
    )
    name = f"{study.name}-theory"
    section.blocks.append(
        Figure(
            name,
            caption,
            plots.scatters,
            data,
            "Training − test (points)",
            {"styles": styles},
            folded=bool(section.blocks),
        )
    )
    means = done.groupby(["panel", "label", "rate"], sort=False)[[*_TERMS, "gap"]].mean()
    body = [
        [panel, label, percent_cell(rate), *(Number(value, ".3g") for value in values)]
        for (panel, label, rate), *values in means.itertuples()
    ]
    caption = f"The graph terms and the gap in points, as means over {replicates_text(done)}."
    header = ["Data set", "Graph", "Rate", *_TERMS.values(), "Gap"]
    section.blocks.append(Table(name, caption, header, body, folded=True))
