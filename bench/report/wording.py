"""Numbers, names and caption phrases, written the same way everywhere. `rows` are result rows, one for each fit."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from bench.analysis.intervals import SPLITS, unit_of
from bench.core.terms import EVASION, FEATURES, LABELS, flips_a_target
from bench.report.cells import percent_cell
from bench.store.outcomes import OK

RATE_AXIS = "Perturbation rate (%)"


def replicates_text(rows: pd.DataFrame) -> str:
    """What a verdict rests on, such as "10 splits" or "3 seeds on one split"."""

    def on_one_graph(own: pd.DataFrame) -> str:
        unit = unit_of(own)
        return counted(own[unit].nunique(), unit) + ("" if unit == SPLITS else " on one split")

    return listing(map(on_one_graph, _panels(rows)), "or")


def _panels(rows: pd.DataFrame) -> list[pd.DataFrame]:
    return [own for _, own in rows.groupby("panel" if "panel" in rows else "dataset", sort=False)]


def paired_text(rows: pd.DataFrame) -> str:
    def over(own: pd.DataFrame) -> str:
        if unit_of(own) == SPLITS:
            return "across the splits"
        return "over seeds and test nodes" if metric_of(own) == "accuracy" else "over seeds"

    return f"a paired 95% t interval {listing(map(over, _panels(rows)), 'or')}"


def metric_of(rows: pd.DataFrame) -> str:
    return rows.metric.iloc[0]


def percent(rate: Any) -> str:
    return str(percent_cell(rate))


def counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}" if count == 1 else f"{count:g} {noun}s"


def amount_text(rate: float, budget: float | None, changes: str) -> str:
    if budget is not None and not pd.isna(budget):
        return flips_a_target(budget)
    return percent(rate) + {FEATURES: " of the feature entries", LABELS: " of the labels"}.get(changes, "")


def amounts(rows: pd.DataFrame) -> pd.Series:
    """How much each row's attack may change, in words."""
    return pd.Series(map(amount_text, rows.rate, rows.budget, rows.changes), rows.index, str)


def levels(rows: pd.DataFrame) -> pd.Series:
    """How much each row's attack may change, as a number: flips for each target, or else a percentage."""
    return rows.budget.fillna(100 * rows.rate)


def is_targeted(rows: pd.DataFrame) -> bool:
    return bool(rows.budget.notna().any())


def axis_of(rows: pd.DataFrame) -> str:
    if is_targeted(rows):
        return "Flips for each target"
    return {FEATURES: "Feature entries changed (%)", LABELS: "Wrong labels (%)"}.get(rows.changes.max(), RATE_AXIS)


def points(share: float, digits: int = 1) -> str:
    return "–" if pd.isna(share) else f"{100 * share:.{digits}f}"


def value_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def point_text(point: str, varied: dict[str, Any]) -> str:
    return ", ".join(f"{varied[name]['symbol']} = {value_text(value)}" for name, value in json.loads(point).items())


def listing(items: Iterable[Any], word: str = "and") -> str:
    """Each item once, as in "a, b and c". Empty if there are none."""
    *most, last = [str(item) for item in dict.fromkeys(items)] or [""]
    return f"{', '.join(most)} {word} {last}" if most else last


def finished(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.status == OK]


def distinct_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """Identical runs count as one in a spread. Comparisons keep them, to pair with each of the other model's seeds."""
    return rows[~rows.is_repeat] if "is_repeat" in rows else rows


def seeds_text(rows: pd.DataFrame) -> str:
    seeds = finished(distinct_runs(rows)).groupby(["dataset", "attack", "rate", "split", "variant", "point"]).seed
    text = _seed_counts_text(seeds.nunique())
    graphs = (seeds.size() // seeds.nunique()).max()
    return f"{text} on up to {graphs} attacked graphs a rate" if graphs > 1 else text


def _seed_counts_text(counts: pd.Series) -> str:
    """Such as "10 seeds", "10 seeds (5 for “gat”)" or "3 to 10 seeds". `counts` has the variants in its index."""
    least, *more = sorted(set(counts)) or [0]
    if not more:
        return counted(least, "seed")
    by_variant = counts.groupby("variant")
    if len(more) > 1 or (by_variant.nunique() > 1).any():
        return f"{least} to {more[-1]} seeds"
    with_fewer = (f"“{label}”" for label, count in by_variant.first().items() if count == least)
    return f"{more[0]} seeds ({least} for {listing(with_fewer)})"


def spread_text(rows: pd.DataFrame) -> str:
    if (splits := rows.split.nunique()) > 1:
        return f"mean ± standard deviation across {splits} splits, each with {seeds_text(rows)}"
    seeds = seeds_text(rows)
    return seeds if seeds == counted(1, "seed") else f"mean ± standard deviation over {seeds}"


def bands_text(rows: pd.DataFrame) -> str:
    return f"Means over {replicates_text(rows)}" + (
        ", with 95% intervals." if finished(rows)[unit_of(rows)].nunique() > 2 else "."
    )


def with_panels(rows: pd.DataFrame, by_rate: bool = False, by_attack: bool = True) -> pd.DataFrame:
    """Adds the column `panel`: the data set's name, followed by whatever tells that data set's panels apart.

    If there is a column `pool`, the splits of one pool share a panel.
    """
    attacks = rows.attack if by_attack else rows.changes
    splits = rows.pool if "pool" in rows else "split " + rows.split
    details = [attacks, splits, amounts(rows)] if by_rate else [attacks, splits]
    panel = rows.dataset
    for detail in details:
        is_constant = detail.groupby(rows.dataset).transform("nunique") == 1
        panel = panel.where(is_constant, panel + ", " + detail)
    return rows.assign(panel=panel + _unnamed_threat_models(rows, panel))


def _unnamed_threat_models(rows: pd.DataFrame, panel: pd.Series) -> pd.Series | str:
    """A panel with one threat model names it, unless that is the default or an attack's name has brought it along."""
    if "threat_model" not in rows or not (rows.threat_model != "").any():
        return ""
    suffixes = " [" + rows.threat_model + "]"
    is_shared = rows.threat_model.groupby(panel).transform("nunique") == 1
    is_named = pd.Series([suffix in name for suffix, name in zip(suffixes, panel, strict=True)], rows.index)
    return suffixes.where(is_shared & ~is_named & (rows.threat_model != ""), "")


def threat_model_text(rows: pd.DataFrame) -> str:
    """A sentence on each limit of these rows' threat models. Empty if they all have the default."""
    sentences = []
    if shares := listing(f"{share:g}" for share in rows.local_budget.dropna()):
        sentences.append(
            f"Under a local budget of {shares}, no node takes more flips than that share of its degree, rounded down."
        )
    if not rows.knows_test_labels.all():
        sentences.append("An attacker with no test labels has the clean model's predictions in their place.")
    if rows.inductive.any():
        sentences.append("In the inductive setting, validation and test nodes are absent in training.")
    return " ".join(sentences)


def splits_text(rows: pd.DataFrame) -> str:
    names = list(rows.split.unique())
    is_range = len(names) > 3 and set(names) == set(map(str, range(len(names))))
    return f"0 to {len(names) - 1}" if is_range else listing(names)


def attack_text(rows: pd.DataFrame) -> str:
    """Such as "under dice at 25%"."""
    attacked = rows[(rows.rate > 0) | (rows.budget > 0)]
    if not len(attacked):
        return "without an attack"
    return f"under {listing(attacked.attack)} at {listing(amounts(attacked))}" + " (evasion)" * set(
        attacked.stage
    ).issubset([EVASION])


def setting_text(rows: pd.DataFrame, with_rate: bool = False) -> str:
    rate = f" at {listing(amounts(rows))}" if with_rate else ""
    text = f"Attack: {listing(rows.attack)}{rate}; split: {splits_text(rows)}."
    if targeted := listing(rows.attack[rows.budget.notna()]):
        text += f" Under {targeted}, only the targets are scored."
    return text


def params_text(rows: pd.DataFrame) -> str:
    done = finished(rows)
    is_default = done.params_source == "default"
    if is_default.all():
        return "default parameters"
    untuned = is_default.groupby(done.variant, sort=False).mean()
    names = [f"“{label}”" if share == 1 else f"“{label}” in part" for label, share in untuned.items() if share]
    exceptions = [f"defaults for {listing(names)}"] if names else []
    tuned = done[~is_default].groupby("params_source", sort=False).variant
    if tuned.ngroups > 1 and done.params_source[~is_default].str.extract(r"(\d+) trials")[0].nunique() > 1:
        exceptions += [f"{source} for {listing(f'“{label}”' for label in labels)}" for source, labels in tuned]
    return f"tuned parameters ({'; '.join(exceptions)})" if exceptions else "tuned parameters"
