"""The audit's tables behind its leaderboard."""

from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.intervals import array_in
from bench.analysis.robustness import variance_components
from bench.core.terms import EDGES
from bench.report.blocks import Table
from bench.report.cells import Cell, Number, count_cell, points_cell
from bench.report.sections.common.score_tables import score_cell
from bench.report.wording import amounts, finished, listing, metric_of, points


def variances_table(name: str, where: str, transfer: pd.DataFrame, worst: pd.DataFrame) -> Table:
    records = []
    for case, rows in (("transfer", transfer), ("worst", worst)):
        for label, own in rows.groupby("variant", sort=False):
            record: dict[str, Any] = {"Model": label, "Case": case}
            for split, mean in own.groupby("split", sort=False).score.mean().items():
                record[f"Split {split}"] = points_cell(mean)
            record["Between splits"], record["Between seeds"] = map(points_cell, variance_components(own))
            records.append(record)
    caption = (
        f"Mean test {metric_of(transfer)} (%) on {where} for each split, each with its own attacks; then the standard "
        "deviation between splits, with the seeds' share taken out, and between seeds."
    )
    return Table.of_records(name, caption, records)


def features_table(name: str, rows: pd.DataFrame, attacks: list[dict[str, Any]]) -> Table | None:
    """Each variant under the attack on its features or labels that hurts it most. These are no part of a worst case."""
    done, body = finished(rows[(rows.changes != EDGES) & (rows.rate > 0)]), []
    for label, tried in done[done.rate == done.rate.max()].groupby("variant", sort=False):
        own = tried[tried.attack == tried.groupby("attack").score.mean().idxmin()]
        how = listing(filter(None, (entry["remark"] for entry in attacks if entry["digest"] in set(own.inputs))))
        clean = rows[(rows.variant == label) & (rows.rate == 0)].drop_duplicates(["split", "seed"])
        body.append((label, score_cell(clean), score_cell(own), own.attack.iloc[0], how or "–"))
    if not body:
        return None
    caption = (
        f"Test {metric_of(rows)} (%) on {rows.dataset.iloc[0]} with its clean edges, when an attack changes "
        f"{amounts(own).iloc[0]} before training. An attack through a surrogate may understate the harm."
    )
    return Table(name, caption, ["Model", "Clean", "Attacked", "Attack", "How"], body)


def flips_table(name: str, where: str, entries: list[dict[str, Any]], graph: dict[str, Any]) -> Table:
    kinds = ["added", "at_train", "between_classes"]
    means = pd.DataFrame(entries).groupby("attack", sort=False)[["flips", *kinds]].mean()
    shares = means[kinds].div(means.flips, axis=0)
    body = [[attack, count_cell(means.flips[attack]), *map(points_cell, own)] for attack, *own in shares.itertuples()]
    at_train = np.mean([split["edges_at_train"] for split in graph["splits"].values()])
    caption = (
        f"Where each attack puts its flips on {where}. Of the clean edges, {points(at_train)}% touch a training node "
        f"and {points(1 - graph['homophily'])}% join two classes."
    )
    header = ["Attack", "Flips", "Additions (%)", "At a training node (%)", "Between classes (%)"]
    return Table(name, caption, header, body, folded=True)


def weights_table(name: str, where: str, rows: pd.DataFrame) -> Table:
    records = [
        {"Model": label, "Attack": attack} | _edge_weights(group.diagnostics) | _feature_weights(group.diagnostics)
        for (label, attack), group in rows.groupby(["variant", "attack"], sort=False)
    ]
    records.sort(key=lambda record: str(record["Model"]))
    caption = (
        f"Why each defense works or fails on {where}: the mean weight that its graph gives a clean edge, an edge that "
        "the attack injected, and an edge that it added itself; and, if it weighs features, the share that it keeps, "
        "the middle 90% of their weights, and the columns of the five heaviest, counted from 0."
    )
    return Table.of_records(name, caption, records, folded=True)


def _edge_weights(diagnostics: pd.Series) -> dict[str, Cell]:
    def mean(name: str) -> float:
        return float(np.mean([array_in(packed, name) for packed in diagnostics]))

    cells: dict[str, Cell] = {}
    for kind in ("clean", "injected", "added"):
        count = mean(f"{kind}_edges")
        cells[f"{kind.capitalize()} edge"] = Number(mean(f"{kind}_weight") / count, ".2f") if count else Number()
    return cells | {"Edges added": count_cell(mean("added_edges"))}


def _feature_weights(diagnostics: pd.Series) -> dict[str, Cell]:
    try:
        weights = np.abs([array_in(packed, "feature_weights") for packed in diagnostics])
    except KeyError:  # this model weighs no features
        return {}
    low, high = np.quantile(weights, [0.05, 0.95])
    heaviest = np.argsort(-weights.mean(axis=0), kind="stable")[:5]
    return {
        "Features kept (%)": points_cell((weights > 0).mean()),
        "Their weights": f"{low:.2f} to {high:.2f}",
        "Heaviest features": ", ".join(map(str, heaviest)),
    }
