"""Every model under every attack."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.analysis.audit import Standing, mean_at, standings
from bench.analysis.robustness import RAUC_BUDGET
from bench.execution.results import StudyResults
from bench.report.audit_details import flips_table, variances_table, weights_table
from bench.report.audit_features import features_table, worst_on_features
from bench.report.audit_findings import finding, warnings
from bench.report.blocks import Figure, Section, Table
from bench.report.comparison import rate_figure
from bench.report.marks import marks_text, ranked
from bench.report.score_tables import attack_table
from bench.report.styles import Palette
from bench.report.wording import amounts, finished, listing, metric_of, params_text, percent, points, seeds_text
from bench.terms import EDGES, PICKING_SEED, POISONING, STAND_IN


def audit(section: Section, study: StudyResults, palette: Palette) -> None:
    explanations = []  # they follow the findings on every data set, since the top of the report takes only the first
    for dataset, every in study.scored.groupby("dataset", sort=False):
        name, entries = f"{study.name}-{dataset}", study.listed("attacks", str(dataset))
        cells, on_features = every[every.changes == EDGES], worst_on_features(every)
        apart = (
            [features_table(f"{name}-features", on_features, every[every.rate == 0], entries)]
            if len(on_features)
            else []
        )
        if not len(cells):
            section.blocks += [dataclasses.replace(table, headline=True) for table in apart]
            continue
        budget, attacks = cells.rate.max(), [entry for entry in entries if entry.get("changes", EDGES) == EDGES]
        fresh, splits, where = (
            cells[cells.seed != PICKING_SEED],
            listing(cells.split),
            f"{dataset} at {percent(budget)}",
        )
        several = cells.split.nunique() > 1
        over = seeds_text(fresh) + (f" on each of the splits {splits}" if several else f" on split {splits}")
        if table := standings(cells, study.merged("lines"), attacks):
            section.blocks.append(_summary(f"{name}-summary", table, fresh, over, on_features))
            figure = _curves(name, table, fresh, over, palette.of(study))
            commands = [run["command"] for run in study.runs_on(str(dataset))]
            section.blocks.append(dataclasses.replace(figure, commands=commands))
            section.blocks.append(_by_budget(f"{name}-worst", str(dataset), metric_of(cells), table))
            section.findings.append(finding(where, table, budget))
            section.warnings += warnings(str(dataset), table, budget)
            if several:
                frames = (pd.concat(s.standard for s in table), pd.concat(s.worst[POISONING] for s in table))
                section.blocks.append(variances_table(f"{name}-splits", where, *(f[f.rate == budget] for f in frames)))
        section.blocks += apart
        top = cells[cells.rate == budget]
        if len(tried := top[top.seed == PICKING_SEED]):
            top, over = tried, f"the one seed that picks each model's worst graph; split: {splits}"
        caption = f"Test {metric_of(top)} (%) on {where} under each attack, over {over}."
        section.blocks.append(
            attack_table(f"{name}-attacks", caption, top.sort_values("stage", ascending=False, kind="stable"))
        )
        if flips := [a for a in attacks if a["rate"] == budget and a["attack"] in set(top.attack) and _is_original(a)]:
            section.blocks.append(flips_table(f"{name}-flips", where, flips, study.merged("graphs")[dataset]))
        explained = finished(fresh[(fresh.rate == budget) & (fresh.learns_graph == 1)]).dropna(subset="diagnostics")
        if len(explained):
            section.blocks.append(weights := weights_table(f"{name}-weights", where, explained))
            explanations += [
                f"On {where} under {row['Attack']}, {row['Model']} gives a clean edge a mean weight of "
                f"{row['Clean edge']}, an injected one {row['Injected edge']}, and each of {row['Edges added']} "
                f"edges that it adds {row['Added edge']}."
                for row in weights.frame.drop_duplicates("Model").to_dict("records")
                if row["Edges added"] != "0"
            ]
    section.findings += explanations


def _is_original(entry: dict) -> bool:
    """Not the same graph again at the other stage."""
    return entry.get("stage", POISONING) == (entry.get("about") or {}).get("stage", POISONING)


def _summary(name: str, table: Sequence[Standing], cells: pd.DataFrame, over: str, on_features: pd.DataFrame) -> Table:
    budget, reference = cells.rate.max(), table[0]
    table = sorted(table, key=lambda s: (not s.ranked[POISONING], -np.nan_to_num(mean_at(s.worst[POISONING], budget))))
    rows = []
    for standing in table:
        clean, worst = mean_at(standing.standard, 0), standing.worst
        row = {
            "Model": standing.label,
            "Clean": points(clean),
            "Clean price": points(mean_at(reference.standard, 0) - clean),
            "Standard": points(mean_at(standing.standard, budget)),
        }
        row |= {f"Worst {stage}": _bound(points(mean_at(worst[stage], budget)), standing, stage) for stage in worst}
        row["RAUC"] = _bound("–" if np.isnan(standing.rauc) else f"{standing.rauc:.2f}", standing, POISONING)
        if len(on_features):
            row["Features"] = points(on_features.score[on_features.series == standing.label].mean())
        row["Attacked"] = _how_attacked(standing) + "; incomplete" * (not standing.complete)
        passed = "passed" if standing.aimed else "–"
        rows.append(row | {"Self-checks": listing(doubt.kind for doubt in standing.doubts) or passed})
    frame = pd.DataFrame(rows)
    cases = {"Clean": [s.standard[s.standard.rate == 0] for s in table]}
    cases["Standard"] = [s.standard[s.standard.rate == budget] for s in table]
    for stage in reference.worst:
        cases[f"Worst {stage}"] = [s.worst[stage][(s.worst[stage].rate == budget) & s.ranked[stage]] for s in table]
    marks = {
        (row, list(frame).index(column)): mark
        for column, groups in cases.items()
        for row, mark in ranked(groups).items()
    }
    floor = next((f"{s.label}, the best floor on validation," for s in table if s.is_baseline), "a floor")
    caption = (
        f"Mean test {metric_of(cells)} (%) on {cells.dataset.iloc[0]} over {over}: clean, under {cells.attack.iloc[0]} "
        f"at {percent(budget)}, and in the worst case. That is the most harmful graph found with at most as many "
        "flips, given before training (poisoning) or only at test time (evasion). ≤ marks a model that no working "
        "attack went through: it may fall further, and is not ranked. "
        f"Models have {params_text(cells)}, the same at every rate. "
        f"The clean price is the points lost against {reference.label} on the clean graph. RAUC is the area between "
        f"the worst poisoning and {floor} up to {percent(RAUC_BUDGET)}, as a share of the most possible "
        "(Mujkanovic et al., 2022)."
    )
    if len(on_features):
        caption += f" Features, no part of the worst case, is after a change to {amounts(on_features).iloc[0]}."
    if shipped := listing(cells.series[cells.key.str.startswith("shipped-")]):
        caption += f" Results of {shipped} came with the package; --no-shipped makes them anew."
    return Table(name, caption + f" {marks_text(cells)}" * bool(marks), frame, marks, headline=True)


def _bound(text: str, standing: Standing, stage: str) -> str:
    return text if standing.ranked[stage] or text == "–" else f"≤ {text}"


def _how_attacked(standing: Standing) -> str:
    if standing.floor:
        return "uses no edges"
    if any(standing.ranked.values()):
        return "directly"
    if standing.aimed:
        return "through a stand-in" if standing.access == STAND_IN else "not directly"
    return "transfer attacks only"


def _curves(name: str, table: Sequence[Standing], cells: pd.DataFrame, over: str, styles: dict) -> Figure:
    dataset, standard, several = cells.dataset.iloc[0], cells.attack.iloc[0], cells.split.nunique() > 1
    panels = [s.standard.assign(panel=f"{dataset}, {standard}") for s in table]
    panels += [s.worst[stage].assign(panel=f"{dataset}, worst {stage}") for stage in table[0].worst for s in table]
    by_run = pd.concat(panels).groupby(["panel", "series", "rate", "split" if several else "seed"], sort=False)
    runs = by_run.score.mean().reset_index()
    caption = (
        f"Test {metric_of(cells)} under {standard}, and under whichever attack of at most that budget hurts each model "
        f"most; {over}. Bands are 95% intervals for the mean over {'splits' if several else 'seeds'}, if there are "
        "three or more."
    )
    if unranked := listing(s.label for s in table if not all(s.ranked.values())):
        caption += f" The worst cases of {unranked} are upper bounds, wherever the table above marks them so."
    data = runs.assign(x=100 * runs.rate, y=100 * runs.score)[["panel", "series", "x", "y"]]
    return rate_figure(name, caption, data, styles, metric_of(cells), share_y=True)


def _by_budget(name: str, dataset: str, metric: str, table: Sequence[Standing]) -> Table:
    rows = [
        {"Model": standing.label, "Stage": stage}
        | {
            percent(rate): f"{_bound(points(group.score.mean()), standing, stage)} ({_cause(group)})"
            for rate, group in cells[cells.rate > 0].groupby("rate")
        }
        for stage in table[0].worst
        for standing in table
        if not standing.floor and len(cells := standing.worst[stage])
    ]
    caption = f"The worst mean test {metric} (%) on {dataset} at each budget, and the attack that caused it."
    return Table(name, caption, pd.DataFrame(rows or {"Model": []}).fillna("–"))


def _cause(cells: pd.DataFrame) -> str:
    return listing(
        str(cell.attack) + f" at {percent(cell.cause_rate)}" * (cell.cause_rate != cell.rate)
        if cell.cause_rate
        else "none"
        for cell in cells.itertuples()
    )
