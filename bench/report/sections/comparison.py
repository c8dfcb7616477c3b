"""The test score against the attack's budget."""

import dataclasses
from typing import Any

import pandas as pd

from bench.analysis.comparisons import compare, leader, mean_score, tied_with_leader
from bench.core.terms import PUBLISHED
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import Number, effect_cell
from bench.report.render.canvas import Styles
from bench.report.render.styles import Palette
from bench.report.sections.common.conditions import attack_text, conditions_text
from bench.report.sections.common.cost import cost_table
from bench.report.sections.common.curves import curves_figure, independent_runs, means
from bench.report.sections.common.marks import TuningSigns, contenders
from bench.report.sections.common.pairs import pairs_block
from bench.report.sections.common.pooling import pools
from bench.report.sections.common.score_tables import amount_cell, attack_table, budget_table, paper_table, score_cell
from bench.report.shortfall import flips_note
from bench.report.wording import (
    RATE_AXIS,
    axis_of,
    bands_text,
    finished,
    is_targeted,
    levels,
    listing,
    metric_of,
    paired_text,
    params_text,
    points,
    replicates_text,
    setting_text,
    spread_text,
    with_panels,
)
from bench.store.results import StudyResults

_REFERENCE_STYLES = ({"linestyle": "--", "marker": "x"}, {"linestyle": ":", "marker": "+"})


def comparison(section: Section, study: StudyResults, palette: Palette) -> None:
    rows = with_panels(study.scored.assign(pool=pools(study)))
    variants, styles = study.merged("variants"), palette.of(study)
    places = with_panels(rows, by_attack=False).panel
    has_several_attacks = rows.groupby("dataset").attack.nunique().max() > 1
    if len(variants) == 1 and not study["published"] and has_several_attacks:
        # With only one model, it is the attacks that are compared.
        (only,) = variants.values()
        rows = rows.assign(variant=rows.variant + " under " + rows.attack, panel=places)
        variants = {label: only | {"model": label} for label in rows.variant.unique()}
        styles = {label: palette.style(only["model"], number) for number, label in enumerate(variants)}
    edge_free = [label for label in dict.fromkeys(rows.variant) if variants[label]["edge_free"]]
    if len(finished(rows)):
        section.blocks.append(_figure(study, rows, edge_free, styles))
    if pairs := pairs_block(f"{study.name}-pairs", _cases(rows)):
        section.blocks.append(pairs)
    summed_up: set[str] = set()  # the panels that a table of attacks and models covers
    for place, group in rows.groupby(places, sort=False):
        if group.panel.nunique() > 1:
            summed_up |= set(group.panel)
            section.blocks.append(_attacks_table(study, str(place), group))
    for panel, group in rows.groupby("panel", sort=False):
        _add_panel(section, study, str(panel), group, variants, is_summed_up=panel in summed_up)
    closing = [
        _gains_table(study.name, finished(rows), edge_free),
        paper_table(f"{study.name}-paper", rows),
        cost_table(f"{study.name}-cost", finished(study.rows)),
    ]
    section.blocks += [table for table in closing if table]


def _cases(rows: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    cases = {}
    for panel, own in rows.groupby("panel", sort=False):
        for _, at_level in own.groupby(levels(own)):
            attack = attack_text(at_level)
            cases[str(panel), attack[0].upper() + attack[1:]] = at_level
    return cases


def _attacks_table(study: StudyResults, place: str, rows: pd.DataFrame) -> Table:
    scored = " on the targets" if is_targeted(rows) else ""
    caption = f"Test {metric_of(rows)} (%){scored} on {place} under each attack: {spread_text(rows)}."
    table = attack_table(f"{study.name}-{place}-attacks", caption, rows, are_marked=True)
    return dataclasses.replace(table, headline=True, folded=True)


def _add_panel(
    section: Section, study: StudyResults, panel: str, rows: pd.DataFrame, variants: dict[str, Any], is_summed_up: bool
) -> None:
    name = f"{study.name}-{panel}"
    table = budget_table(name, panel, rows)
    section.blocks.append(dataclasses.replace(table, headline=not is_summed_up, folded=True))
    if rows.split.nunique() > 1:
        section.blocks.append(_splits_table(f"{name}-splits", panel, _at_highest_budget(rows)))
    if len(top := _at_highest_budget(contenders(rows))) and not study["published"]:
        notes = [
            f"{note}, {variants[label]['model']} scores {points(mean_score(own))}%."
            for label, own in top.groupby("variant", sort=False)
            if (note := variants[label].get("note"))
        ]
        section.findings.append(" ".join([_finding(top, variants), *notes]))


def _splits_table(name: str, panel: str, top: pd.DataFrame) -> Table:
    records = [
        {"Split": split} | {str(label): score_cell(own) for label, own in rows.groupby("variant", sort=False)}
        for split, rows in top.groupby("split", sort=False)
    ]
    caption = f"Test {metric_of(top)} (%) on each split of {panel} {attack_text(top)}."
    return Table.of_records(name, caption, records, folded=True)


def _at_highest_budget(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[levels(rows) == levels(rows).groupby(rows.panel).transform("max")]


def _figure(study: StudyResults, rows: pd.DataFrame, edge_free: list[str], styles: Styles) -> Figure:
    done, metric = finished(rows), metric_of(rows)
    axes = {panel: axis_of(group) for panel, group in done.groupby("panel")}
    runs = independent_runs(done.assign(x_label=done.panel.map(axes), x=levels(done), value=100 * done.score))
    data = pd.concat([means(runs), *_published(study, done[done.metric == "accuracy"], styles)], ignore_index=True)
    sentences = [f"Test {metric} against the attack's budget, with {params_text(rows)}.", bands_text(rows)]
    if edge_free:
        sentences.append(f"Edge-free baselines: {listing(edge_free)}.")
    sentences.append(setting_text(rows))
    value = f"Test {metric} on the targets (%)" if done.budget.notna().all() else f"Test {metric} (%)"
    return curves_figure(study.name, " ".join(sentences), data, value, styles)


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


def _finding(top: pd.DataFrame, variants: dict[str, Any]) -> str:
    """On the last column of the panel's table. A variant with a note gets a sentence of its own."""
    groups = dict(list(top.groupby("variant", sort=False)))
    best = leader(groups)
    scores = pd.Series({label: mean_score(own) for label, own in groups.items()}).sort_values(ascending=False)
    score = f"scores {points(scores[best])}% test {metric_of(top)}"
    if is_targeted(top):
        score += " on the targets"
    if len(groups) == 1:
        return f"{conditions_text(top)}, {best} {score}."
    if (tied := tied_with_leader(groups)) is None:
        verdict = f"{best} is first, on too few independent runs for a verdict"
    elif tied:
        verdict = f"{best} is first but tied with {listing(tied)}"
    elif top.attack.nunique() > 1:  # it is the attacks on one model that are compared
        verdict = f"{best} is the least harmed"
    else:
        verdict = f"{best} wins"
    rivals = [label for label in scores.drop(best).index if not variants[label].get("note")]
    against = listing(f"{points(scores[label])}% for {label}" for label in rivals)
    return (
        f"{conditions_text(top)}, {verdict}: over {replicates_text(top)} it {score}{against and ', against '}{against}."
    )


def _gains_table(name: str, done: pd.DataFrame, edge_free: list[str]) -> Table | None:
    highest = _at_highest_budget(done)
    signs = TuningSigns(highest)
    body = []
    for panel, top in highest.groupby("panel", sort=False):
        baselines = [top[top.variant == label] for label in edge_free]
        for label, own in top[~top.variant.isin(edge_free)].groupby("variant", sort=False):
            gains = [_gain(own, baseline, signs) for baseline in baselines]
            if not all(gain.is_missing for gain in gains):
                body.append([panel, amount_cell(top), f"{label}{signs.of(own)}", *gains])
    if not body:
        return None
    caption = (
        f"What the edges are still worth at the highest rate: points of test {metric_of(done)} over the edge-free "
        f"baselines, with {paired_text(done)}.{signs.legend}"
    )
    header = ["Data set", "Rate", "Model", *(f"Over {label}" for label in edge_free)]
    return Table(f"{name}-gains", caption, header, body, folded=True, grouped_by=1)


def _gain(own: pd.DataFrame, baseline: pd.DataFrame, signs: TuningSigns) -> Number:
    if not (effect := compare(own, baseline)):
        return Number(why_missing="n/a")
    return dataclasses.replace(effect_cell(effect), notes=flips_note(own), signs=signs.of(baseline))
