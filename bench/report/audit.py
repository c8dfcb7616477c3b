"""Every model under every attack."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.intervals import array_in
from bench.analysis.robustness import RAUC_BUDGET, lost_leads, rauc, variance_components, worst_case
from bench.execution.results import Results
from bench.report.blocks import Section, Table
from bench.report.comparison import rate_figure
from bench.report.marks import marks_text, ranked
from bench.report.styles import Palette
from bench.report.wording import accuracy_text, finished, listing, percent, points, seeds_text


def audit(section: Section, study: Results, palette: Palette) -> None:
    explanations = []  # they follow the findings on every data set, since the top of the report takes only the first
    for dataset, cells in study.cells.groupby("dataset", sort=False):
        name, top = f"{study.name}-{dataset}", cells[cells.rate == cells.rate.max()]
        splits = listing(cells.split)
        over = seeds_text(cells) + (
            f" on each of the splits {splits}" if cells.split.nunique() > 1 else f" on split {splits}"
        )
        where = f"{dataset} at {percent(top.rate.iloc[0])}"
        if len(finished(cells[cells.attack == cells.attack.iloc[0]])):
            _worst_case(section, study, cells, palette, over)
        caption = f"Test accuracy (%) on {where} under each attack: mean ± standard deviation over {over}."
        section.blocks.append(_by_attack(f"{name}-attacks", caption, top))
        if flips := [entry for entry in study.listed("attacks", str(dataset)) if entry["rate"] == top.rate.iloc[0]]:
            section.blocks.append(_flips(f"{name}-flips", where, flips, study.merged("graphs")[dataset]))
        if len(learned := finished(top[top.learns_graph == 1]).dropna(subset="diagnostics")):
            section.blocks.append(table := _weights(f"{name}-weights", where, learned))
            explanations += [
                (
                    f"On {where} under {row['Attack']}, {row['Model']} gives a clean edge a mean weight of "
                    f"{row['Clean edge']}, an injected one {row['Injected edge']}, and each of {row['Edges added']} "
                    f"edges that it adds {row['Added edge']}."
                )
                for row in table.frame.drop_duplicates("Model").to_dict("records")
                if row["Edges added"] != "0"
            ]
    section.findings += explanations


def _by_attack(name: str, caption: str, cells: pd.DataFrame) -> Table:
    labels, rows = list(dict.fromkeys(cells.series)), []
    marks: dict[tuple[int, int], str] = {}
    for row, (attack, group) in enumerate(cells.groupby("attack", sort=False)):
        groups = [group[group.series == label] for label in labels]
        rows.append([attack, *map(accuracy_text, groups)])
        marks |= {(row, 1 + place): mark for place, mark in ranked(groups).items()}
    caption += f" {marks_text(cells)}" * bool(marks)
    return Table(name, caption, pd.DataFrame(rows, columns=["Attack", *labels]), marks)


def _worst_case(section: Section, study: Results, cells: pd.DataFrame, palette: Palette, over: str) -> None:
    dataset, standard, lines = cells.dataset.iloc[0], cells.attack.iloc[0], study.merged("lines")
    name, done = f"{study.name}-{dataset}", finished(cells)
    transfer, worst = done[done.attack == standard], worst_case(done)
    both = pd.concat([transfer.assign(panel=f"{dataset}, {standard}"), worst.assign(panel=f"{dataset}, worst case")])
    several = done.split.nunique() > 1
    runs = (
        both.groupby(["panel", "series", "rate", "split" if several else "seed"], sort=False)
        .test_accuracy.mean()
        .reset_index()
    )
    caption = (
        f"Test accuracy under {standard}, which is aimed at a plain GCN, and under whichever attack of at most that "
        f"budget hurts each model most; {over}. Bands are 95% intervals for the mean over "
        f"{'splits' if several else 'seeds'}, if there are three or more."
    )
    data = runs.assign(x=100 * runs.rate, y=100 * runs.test_accuracy)[["panel", "series", "x", "y"]]
    figure = rate_figure(name, caption, data, palette.of(study), share_y=True)
    section.blocks.append(dataclasses.replace(figure, commands=[run["command"] for run in study.runs_on(dataset)]))

    budget, labels = cells.rate.max(), list(dict.fromkeys(cells.series))
    cases = {
        "Clean": transfer[transfer.rate == 0],
        "Transfer": transfer[transfer.rate == budget],
        "Worst": worst[worst.rate == budget],
    }
    clean, usual, lowest = (frame.groupby("series").test_accuracy.mean().reindex(labels) for frame in cases.values())
    floor = next((label for label in labels if lines[label]["floor"]), None)
    targets = {entry["target"] for entry in study.listed("attacks", dataset)}
    rows = []
    for label, own in worst.groupby("series", sort=False):
        scores = [
            rauc(
                group.groupby("rate").test_accuracy.mean(),
                done.test_accuracy[(done.series == floor) & (done.split == split)].mean(),
            )
            for split, group in own.groupby("split")
        ]
        line, lacking = lines[label], (cells.status[cells.series == label].isin(["failed", "missing"])).any()
        tested = "adaptive too" if line["model"] in targets else "transfer attacks only"
        rows.append(
            {
                "Model": label,
                "Clean": points(clean[label]),
                "Clean price": points(clean.iloc[0] - clean[label]),
                "Transfer": points(usual[label]),
                "Worst": points(lowest[label]),
                "Caused by": _cause(own[own.rate == budget], line),
                "RAUC": "–" if np.isnan(np.mean(scores)) else f"{np.mean(scores):.2f}",
                "Tested": ("uses no edges" if line["floor"] else tested) + "; incomplete" * bool(lacking),
            }
        )
    caption = (
        f"Mean test accuracy (%) on {dataset} over {over}: clean, under {standard} at {percent(budget)}, and in the "
        f"worst case. The clean price is the points lost against {labels[0]} on the clean graph. RAUC is the area "
        f"between the worst case and {floor or 'a floor'} up to {percent(RAUC_BUDGET)}, as a share of the most "
        "possible (Mujkanovic et al., 2022)."
    )
    summary = pd.DataFrame(rows)
    marks = {
        (row, list(summary).index(column)): mark
        for column, frame in cases.items()
        for row, mark in ranked([frame[frame.series == label] for label in summary.Model]).items()
    }
    caption += f" {marks_text(cells)}" * bool(marks)
    section.blocks.append(Table(f"{name}-summary", caption, summary, marks, headline=True))
    by_budget = [
        {"Model": label}
        | {
            percent(rate): f"{points(group.test_accuracy.mean())} ({_cause(group, lines[label])})"
            for rate, group in own[own.rate > 0].groupby("rate")
        }
        for label, own in worst.groupby("series", sort=False)
    ]
    caption = f"The worst mean test accuracy (%) on {dataset} at each budget, and the attack that caused it."
    section.blocks.append(Table(f"{name}-worst", caption, pd.DataFrame(by_budget).fillna("–"), folded=True))
    if several:
        where = f"{dataset} at {percent(budget)}"
        section.blocks.append(_variances(f"{name}-splits", where, cases["Transfer"], cases["Worst"]))

    if usual.notna().any():
        section.findings.append(
            f"On {dataset} at {percent(budget)}, {usual.idxmax()} is best under {standard} ({points(usual.max())}%), "
            f"and {lowest.idxmax()} in the worst case ({points(lowest.max())}%)."
        )
    for label, rivals in lost_leads(usual.dropna(), lowest.dropna()).items():
        section.warnings.append(
            f"On {dataset}, the lead of {label} over {listing(rivals)} disappears in the worst case: it falls from "
            f"{points(usual[label])}% to {points(lowest[label])}%."
        )


def _cause(cells: pd.DataFrame, line: dict[str, Any]) -> str:
    causes = (
        "none"
        if line["floor"] or not cell.cause_rate
        else str(cell.attack) + (f" at {percent(cell.cause_rate)}" if cell.cause_rate != cell.rate else "")
        for cell in cells.itertuples()
    )
    return listing(causes) or "–"


def _variances(name: str, where: str, transfer: pd.DataFrame, worst: pd.DataFrame) -> Table:
    rows = []
    for case, cells in (("transfer", transfer), ("worst", worst)):
        for label, own in cells.groupby("series", sort=False):
            splits = {
                f"Split {split}": points(mean)
                for split, mean in own.groupby("split", sort=False).test_accuracy.mean().items()
            }
            between, within = variance_components(own)
            rows.append(
                {
                    "Model": label,
                    "Case": case,
                    **splits,
                    "Between splits": points(between),
                    "Between seeds": points(within),
                }
            )
    caption = (
        f"Mean test accuracy (%) on {where} for each split, each with its own attacks; then the standard deviation "
        "between splits, with the seeds' share taken out, and between seeds."
    )
    return Table(name, caption, pd.DataFrame(rows).fillna("–"))


def _flips(name: str, where: str, entries: list[dict[str, Any]], graph: dict[str, Any]) -> Table:
    means = (
        pd.DataFrame(entries).groupby("attack", sort=False)[["flips", "added", "at_train", "between_classes"]].mean()
    )
    shares = {
        "Additions (%)": means.added,
        "At a training node (%)": means.at_train,
        "Between classes (%)": means.between_classes,
    }
    table = pd.DataFrame(
        {"Flips": means.flips.map("{:,.0f}".format)}
        | {key: (counts / means.flips).map(points) for key, counts in shares.items()}
    )
    usual = np.mean([split["edges_at_train"] for split in graph["splits"].values()])
    caption = (
        f"Where each attack puts its flips on {where}. Of the clean edges, {points(usual)}% touch a training node and "
        f"{points(1 - graph['homophily'])}% join two classes."
    )
    return Table(name, caption, table.rename_axis("Attack").reset_index())


def _weights(name: str, where: str, cells: pd.DataFrame) -> Table:
    rows = []
    for (label, attack), group in cells.groupby(["series", "attack"], sort=False):
        row = {"Model": label, "Attack": attack}
        for kind in ("clean", "injected", "added"):
            count, weight = (
                np.mean([array_in(packed, f"{kind}_{part}") for packed in group.diagnostics])
                for part in ("edges", "weight")
            )
            row[f"{kind.capitalize()} edge"] = f"{weight / count:.2f}" if count else "–"
        row["Edges added"] = f"{count:,.0f}"
        try:
            weights = np.abs([array_in(packed, "feature_weights") for packed in group.diagnostics])
            row |= {
                "Features kept (%)": points((weights > 0).mean()),
                "Their weights": "{:.2f} to {:.2f}".format(*np.quantile(weights, [0.05, 0.95])),
                "Heaviest features": ", ".join(map(str, np.argsort(-weights.mean(axis=0), kind="stable")[:5])),
            }
        except KeyError:
            pass  # this model weighs no features
        rows.append(row)
    caption = (
        f"Why each defense works or fails on {where}: the mean weight that its graph gives a clean edge, an edge that "
        "the attack injected, and an edge that it added itself; and, if it weighs features, the share that it keeps, "
        "the middle 90% of their weights, and the columns of the five heaviest, counted from 0."
    )
    return Table(name, caption, pd.DataFrame(rows).fillna("–").sort_values("Model", kind="stable"), folded=True)
