"""The audit's attacks on the features, which are reported apart from those on the edges."""

from typing import Any

import pandas as pd

from bench.core.terms import FEATURES
from bench.report.blocks import Table
from bench.report.sections.common.score_tables import score_cell
from bench.report.wording import amounts, finished, listing, metric_of, params_text, points, seeds_text


def worst_on_features(rows: pd.DataFrame) -> pd.DataFrame:
    """Each variant's finished rows under the attack that hurts it most, at the highest rate."""
    done = finished(rows[(rows.changes == FEATURES) & (rows.rate > 0)])
    done = done[done.rate == done.rate.max()]
    means = done.groupby(["variant", "attack"]).score.transform("mean")
    lowest_first = done.loc[means.sort_values(kind="stable").index]
    worst_attack = lowest_first.drop_duplicates("variant").set_index("variant").attack
    return done[done.attack == done.variant.map(worst_attack)]


def features_text(rows: pd.DataFrame, clean: pd.DataFrame) -> str:
    """Who loses the most and the least when the features are attacked."""
    after = rows.groupby("variant", sort=False).score.mean()
    before = clean.drop_duplicates(["variant", "split", "seed"]).groupby("variant").score.mean().reindex(after.index)
    losses = (before - after).dropna()

    def change(label: Any) -> str:
        return f"from {points(before[label])}% to {points(after[label])}%"

    where = f"On {rows.dataset.iloc[0]}, when an attack leaves the edges alone and changes {amounts(rows).iloc[0]}"
    if losses.nunique() > 1:
        most, least = losses.idxmax(), losses.idxmin()
        outcome = f"{most} loses the most ({change(most)}) and {least} the least ({change(least)})"
    else:
        outcome = listing(f"{label} scores {points(score)}%" for label, score in after.items())
    return f"{where}, {outcome}. The models ran with {params_text(rows)}."


def features_table(name: str, rows: pd.DataFrame, clean: pd.DataFrame, attacks: list[dict[str, Any]]) -> Table:
    body = []
    for label, own in rows.groupby("variant", sort=False):
        remarks = (entry.get("remark") for entry in attacks if entry["digest"] in set(own.inputs))
        how = "; ".join(dict.fromkeys(filter(None, remarks))) or "–"
        before = clean[clean.variant == label].drop_duplicates(["split", "seed"])
        body.append((label, score_cell(before), score_cell(own), own.attack.iloc[0], how))
    caption = (
        f"Test {metric_of(rows)} (%) on {rows.dataset.iloc[0]} with its clean edges, when an attack changes "
        f"{amounts(rows).iloc[0]} before training; over {seeds_text(rows)}. An attack through a surrogate may "
        "understate the harm."
    )
    return Table(name, caption, ["Model", "Clean", "Attacked", "Attack", "How"], body)
