"""Signs that an attack on a model was too weak, so that the model's score flatters it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.analysis.intervals import array_in
from bench.core.terms import EDGES, EVASION, PICKING_SEED, POISONING

GRADIENT, RISES, IGNORES_EDGES, BEATEN = "no gradient", "rises with budget", "ignores edges", "beaten by transfer"
NOISE = 0.02  # two means over a few seeds may differ by this much for no reason


@dataclass(frozen=True)
class SanityWarning:
    """A failed self-check: `attack` at `rate` leaves `accuracy`, but `other` at `other_rate` leaves less."""

    kind: str
    stage: str
    attack: str = ""
    rate: float = 0.0
    accuracy: float = 0.0
    other: str = ""  # for the kind GRADIENT, this says what is wrong with the gradient
    other_rate: float = 0.0
    other_accuracy: float = 0.0


def sanity_warnings(rows: pd.DataFrame, aimed: Sequence[dict[str, Any]]) -> list[SanityWarning]:
    """The most severe of each kind, stage and rate, given one variant's finished rows and the attacks aimed at it."""
    found = [SanityWarning(GRADIENT, a["stage"], a["attack"], other=text) for a in aimed for text in a["warnings"]]
    found += [SanityWarning(IGNORES_EDGES, stage) for stage in stages_that_ignore_edges(rows)]
    names = {entry["attack"] for entry in aimed}
    for _, fresh in rows[rows.seed != PICKING_SEED].groupby("split"):
        for stage in dict.fromkeys(fresh.stage[fresh.attack.isin(names)]):
            graphs = fresh[(fresh.stage == stage) | (fresh.rate == 0)].groupby(["attack", "rate"])
            scores = graphs.test_accuracy.agg(["mean"]).round(9).reset_index()
            is_aimed = scores.attack.isin(names) & (scores.rate > 0)
            found += _rises(str(stage), scores[is_aimed], scores)
            found += _losses_to_transfer(str(stage), scores[is_aimed], scores[~is_aimed & (scores.rate > 0)])
    found.sort(key=lambda warning: (warning.rate, warning.accuracy - warning.other_accuracy))
    return list({(warning.kind, warning.stage, warning.rate): warning for warning in found}.values())


def _rises(stage: str, aimed: pd.DataFrame, scores: pd.DataFrame) -> Iterator[SanityWarning]:
    """Where an aimed attack is clearly weaker than itself at a lower rate, or than no attack."""
    for _, high in aimed.iterrows():
        same_curve = (scores.attack == high.attack) | (scores.rate == 0)
        for _, low in scores[same_curve & (scores.rate < high.rate)].iterrows():
            if high["mean"] - low["mean"] > NOISE:
                yield _warning(RISES, stage, high, low)


def _losses_to_transfer(stage: str, aimed: pd.DataFrame, transferred: pd.DataFrame) -> Iterator[SanityWarning]:
    """At each rate at which a transferred attack does more harm, within that budget, than every aimed one."""
    for rate in sorted(set(aimed.rate)):
        own, others = aimed[aimed.rate <= rate], transferred[transferred.rate <= rate]
        if others["mean"].min() < own["mean"].min() - NOISE:
            at_rate = own[own.rate == rate]
            high, low = at_rate.iloc[at_rate["mean"].argmin()], others.iloc[others["mean"].argmin()]
            yield _warning(BEATEN, stage, high, low)


def _warning(kind: str, stage: str, high: pd.Series, low: pd.Series) -> SanityWarning:
    return SanityWarning(kind, stage, high.attack, high.rate, high["mean"], low.attack, low.rate, low["mean"])


def stages_that_ignore_edges(rows: pd.DataFrame) -> list[str]:
    """Those at which no change of the edges changed a variant's output, given its finished rows on one graph."""
    rows = rows[(rows.changes == EDGES) & ((rows.flips > 0) | (rows.rate == 0))]
    trained = rows[(rows.stage == POISONING) | (rows.rate == 0)]
    evaded = rows.diagnostics[(rows.stage == EVASION) & (rows.rate > 0)].dropna()
    ignores = {
        POISONING: _predicts_the_same_on_every_graph(trained),
        EVASION: len(evaded) and all(array_in(packed, "ignores_edges") for packed in evaded),
    }
    return [stage for stage in ignores if ignores[stage]]


def _predicts_the_same_on_every_graph(rows: pd.DataFrame) -> bool:
    """Fits are compared if they differ in their edges alone. False if no two do."""
    setting = ["split", "seed", "params"]
    rows = rows[rows.groupby(setting).inputs.transform("nunique") > 1]
    if not len(rows) or rows.groupby(setting).test_accuracy.nunique().max() > 1:  # this spares unpacking most rows
        return False
    predictions = rows.nodes.map(lambda packed: array_in(packed, "predictions").tobytes())
    return rows.assign(predictions=predictions).groupby(setting).predictions.nunique().max() == 1
