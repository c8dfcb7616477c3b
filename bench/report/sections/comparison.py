"""The test score against the attack's budget."""

import dataclasses
from typing import Any

import pandas as pd

from bench.analysis.comparisons import compare, leader, mean_score
from bench.analysis.intervals import Effect
from bench.core.terms import PUBLISHED
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import BEST, TIED, Cell, effect_cell
from bench.report.render.canvas import Styles
from bench.report.render.styles import Palette
from bench.report.sections.common.cost import cost_table
from bench.report.sections.common.curves import curves_figure, independent_runs, means
from bench.report.sections.common.marks import contenders, is_also_tuned, lacks_tuning, legend_of, ranked
from bench.report.sections.common.pairs import pairs_block
from bench.report.sections.common.pooling import pools
from bench.report.sections.common.score_tables import amount_cell, attack_table, budget_table, paper_table, score_cell
from bench.report.wording import (
    RATE_AXIS,
    attack_text,
    axis_of,
    bands_text,
    finished,
    is_targeted,
    levels,
    listing,
    metric_of,
    paired_text,
    params_text,
    replicates_text,
    setting_text,
    spread_text,
    with_panels,
)
from bench.store.results import StudyResults

_REFERENCE_STYLES = ({"linestyle": "--", "marker": "x"}, {"linestyle": ":", "marker": "+"})
_MOST_LINES = 6  # of models that use edges


def comparison(section: Section, study: StudyResults, palette: Palette) -> None:
    rows = with_panels(study.scored.assign(pool=pools(study)))
    variants, styles = study.merged("variants"), palette.of(study)
    places = with_panels(rows, by_attack=False).panel
    compares_attacks = (
        len(variants) == 1 and not study["published"] and rows.groupby("dataset").attack.nunique().max() > 1
    )
    if compares_attacks:
        (only,) = variants.values()
        rows = rows.assign(variant=rows.variant + " under " + rows.attack, panel=places)
        variants = {label: only | {"model": label} for label in rows.variant.unique()}
        styles = {label: palette.style(only["model"], number) for number, label in enumerate(variants)}
    blocks: list[Any] = [_figure(study, rows, variants, styles)] if len(finished(rows)) else []
    winners = None if compares_attacks or study["published"] else _winners_table(study, rows)
    blocks += [winners, pairs_block(f"{study.name}-pairs", _cases(rows)), paper_table(f"{study.name}-paper", rows)]
    tables = []
    for place, group in rows.groupby(places, sort=False):
        if group.panel.nunique() > 1:
            scored = " on the targets" if is_targeted(group) else ""
            caption = f"Test {metric_of(group)} (%){scored} on {place} under each attack: {spread_text(group)}."
            tables.append(attack_table(f"{study.name}-{place}-attacks", caption, group, are_marked=True))
    for panel, group in rows.groupby("panel", sort=False):
        tables.append(budget_table(f"{study.name}-{panel}", str(panel), group))
        if group.split.nunique() > 1:
            tables.append(_splits_table(f"{study.name}-{panel}-splits", str(panel), _at_highest_budget(group)))
    section.headline = [winners] if winners and places.nunique() > 1 else tables[:1]
    blocks += [dataclasses.replace(table, folded=True) for table in tables]
    section.blocks += filter(None, [*blocks, cost_table(f"{study.name}-cost", finished(study.rows))])


def _cases(rows: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    cases = {}
    for panel, own in rows.groupby("panel", sort=False):
        for _, at_level in own.groupby(levels(own)):
            attack = attack_text(at_level)
            cases[str(panel), attack[0].upper() + attack[1:]] = at_level
    return cases


def _winners_table(study: StudyResults, rows: pd.DataFrame) -> Table | None:
    """On the last column of each panel's table, by the same marks."""
    body: list[list[Cell]] = []
    for panel, top in contenders(_at_highest_budget(rows)).groupby("panel", sort=False):
        groups = {label: own for label, own in top.groupby("variant", sort=False) if not is_also_tuned(own, top)}
        if len(groups) < 2:
            continue
        first = leader(groups)
        second = leader({label: own for label, own in groups.items() if label != first})
        marks = {list(groups)[place]: mark for place, mark in ranked(list(groups.values())).items()}
        untuned = listing(label for label, own in groups.items() if lacks_tuning(own, top))
        verdict = "wins" if marks.get(first) == BEST else "has no verdict"
        if tied := listing(label for label, mark in marks.items() if mark == TIED):
            verdict = f"ties with {tied}"
        verdict += f"; not ranked, as not tuned: {untuned}" if untuned else ""
        lead = compare(groups[first], groups[second])
        if any(lacks_tuning(groups[label], top) for label in (first, second)):
            lead = lead and Effect(lead.value)
        scores = [cell for label in (first, second) for cell in (str(label), score_cell(groups[label], among=top))]
        body.append([str(panel), amount_cell(top), *scores, effect_cell(lead), verdict])
    if not body:
        return None
    header = ["Data set", "Attack", "First", "Score", "Second", "Score ", "Lead", "The first"]
    caption = (
        f"{'Provisional: who' if study['quick'] else 'Who'} wins under the largest attack, over "
        f"{replicates_text(rows)}: test {metric_of(rows)} (%), and the lead with {paired_text(rows)}."
    )
    return Table(f"{study.name}-winners", caption, header, body, legend=legend_of(body, rows))


def _splits_table(name: str, panel: str, top: pd.DataFrame) -> Table:
    records = [
        {"Split": split} | {str(label): score_cell(own) for label, own in rows.groupby("variant", sort=False)}
        for split, rows in top.groupby("split", sort=False)
    ]
    return Table.of_records(name, f"Test {metric_of(top)} (%) on each split of {panel} {attack_text(top)}.", records)


def _at_highest_budget(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[levels(rows) == levels(rows).groupby(rows.panel).transform("max")]


def _drawn(panel: pd.DataFrame, variants: dict[str, Any]) -> pd.DataFrame:
    """The best edge-free baseline; and of the others the user's, the first, and the best under the largest attack."""
    scores = {str(label): mean_score(own) for label, own in _at_highest_budget(panel).groupby("variant", sort=False)}
    labels = [label for label in panel.variant.unique() if not variants[label]["note"]] or list(panel.variant.unique())
    order = sorted(
        labels, key=lambda label: (not variants[label]["own_code"], label != labels[0], -scores.get(label, 0))
    )
    edge_free = [label for label in labels if variants[label]["edge_free"] and not variants[label]["own_code"]]
    best = sorted(edge_free, key=lambda label: -scores.get(label, 0))[:1]
    return panel[panel.variant.isin([label for label in order if label not in edge_free][:_MOST_LINES] + best)]


def _figure(study: StudyResults, rows: pd.DataFrame, variants: dict[str, Any], styles: Styles) -> Figure:
    done = pd.concat(_drawn(panel, variants) for _, panel in finished(rows).groupby("panel", sort=False))
    metric, axes = metric_of(rows), {panel: axis_of(group) for panel, group in done.groupby("panel")}
    runs = independent_runs(done.assign(x_label=done.panel.map(axes), x=levels(done), value=100 * done.score))
    data = pd.concat([means(runs), *_published(study, done[done.metric == "accuracy"], styles)], ignore_index=True)
    sentences = [f"Test {metric} with {params_text(done)}.", bands_text(done)]
    if edge_free := listing((label for label in done.variant if variants[label]["edge_free"]), "or"):
        sentences.append(f"The best edge-free baseline is {edge_free}.")
    if set(finished(rows).variant) - set(done.variant):
        sentences.append("The tables have more models.")
    value = f"Test {metric} on the targets (%)" if done.budget.notna().all() else f"Test {metric} (%)"
    return curves_figure(study.name, " ".join([*sentences, setting_text(rows)]), data, value, styles)


def _published(study: StudyResults, done: pd.DataFrame, styles: Styles) -> list[pd.DataFrame]:
    """Curves of other people's results, on the panels that use the same graphs. Adds theirs to `styles`."""
    sources = list(dict.fromkeys(entry["source"] for entry in study["published"]))
    curves = []
    for entry in study["published"]:
        is_same_model = (done.dataset == entry["dataset"]) & (done.original_label == entry["model"])
        same = done[is_same_model & (done.attack == PUBLISHED)]
        known = {float(rate): value for rate, value in entry["accuracy"].items() if float(rate) in set(same.rate)}
        if known:
            label = f"{entry['model']}, {entry['source']}"
            styles[label] = styles[same.variant.iloc[0]] | _REFERENCE_STYLES[sources.index(entry["source"]) % 2]
            place = {"panel": same.panel.iloc[0], "series": label, "x_label": RATE_AXIS}
            curves.append(pd.DataFrame(place | {"x": [100 * rate for rate in known], "value": known.values()}))
    return curves
