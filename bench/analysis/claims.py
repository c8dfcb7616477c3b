"""Claims as data, and the rule that turns results into a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.analysis.intervals import Effect, paired, per_node
from bench.analysis.sweeps import optimum_trend, validation_means, value_of

SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTED = ("supported", "not supported", "inconclusive", "not tested")
MINIMUM_EFFECT = 0.01


@dataclass(frozen=True)
class Check:
    """One part of a claim, measured."""

    what: str
    verdict: str
    effect: str = ""


def verdict_of(effect: Effect | None, minimum: float = MINIMUM_EFFECT, margin: float | None = None) -> str:
    """Whether an effect is real and at least `minimum`; or, given a `margin`, whether it stays below that."""
    if effect is None:
        return NOT_TESTED
    if margin is not None:
        return SUPPORTED if effect.high < margin else NOT_SUPPORTED if effect.low > margin else INCONCLUSIVE
    if effect.low > 0 and effect.value >= minimum:
        return SUPPORTED
    return NOT_SUPPORTED if effect.high < minimum else INCONCLUSIVE


def overall(verdicts: Iterable[str]) -> str:
    """A claim is as strong as its weakest part."""
    return min(verdicts, key=[NOT_SUPPORTED, NOT_TESTED, INCONCLUSIVE, SUPPORTED].index, default=NOT_TESTED)


def check_claim(claim: dict[str, Any], cells: pd.DataFrame) -> list[Check]:
    """`cells` are the finished fits of the claim's study on one attack and split for each data set."""
    datasets = list(dict.fromkeys(cells.dataset))
    if "trend" in claim:
        checks = []
        for dataset in datasets:
            effect = optimum_trend(cells[cells.dataset == dataset])
            checks.append(
                Check(f"rise on {dataset}", verdict_of(effect, claim["trend"]), effect.text(1, 2) if effect else "")
            )
        return checks
    dataset = claim.get("dataset") or next(iter(datasets), None)
    return [_check(test, cells[cells.dataset == dataset]) for test in claim["tests"]] if dataset in datasets else []


def _check(test: dict[str, Any], cells: pd.DataFrame) -> Check:
    margin = test["margin"] / 100 if "margin" in test else None
    effects = {rate: _effect(test, cells, rate) for rate in test.get("each_rate", [None])}
    verdict = overall(verdict_of(effect, margin=margin) for effect in effects.values())
    measured = {rate: effect for rate, effect in effects.items() if effect}
    if not measured:
        return Check(test["what"], verdict)
    weakest = min(measured, key=lambda rate: measured[rate].value)
    return Check(
        test["what"] + ("" if weakest is None else f", least at {100 * weakest:g}%"), verdict, measured[weakest].text()
    )


def _effect(test: dict[str, Any], cells: pd.DataFrame, rate: float | None) -> Effect | None:
    total: Any = 0
    for sign, side in ((1, "plus"), (-1, "minus")):
        for selector in test[side]:
            rates = selector.get("rates", [0.25 if rate is None else rate])
            for each in rates:
                if not len(
                    chosen := _select(cells[(cells.series == selector["series"]) & (cells.rate == each)], selector)
                ):
                    return None
                total = total + sign * per_node(chosen, selector.get("measure", "test")) / len(rates)
    return paired(total)


def _select(cells: pd.DataFrame, selector: dict[str, Any]) -> pd.DataFrame:
    if "at" not in selector or not len(cells):
        return cells
    values, means = cells.point.map(value_of), validation_means(cells)
    named = {
        "best": value_of(str(means.idxmax())),
        "worst": value_of(str(means.idxmin())),
        "lowest": values.min(),
        "highest": values.max(),
    }
    return cells[values == named.get(selector["at"], selector["at"])]
