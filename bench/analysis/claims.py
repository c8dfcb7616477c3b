"""Claims as data, and the rule that turns results into a verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bench.analysis.intervals import Effect, interval, observations, unit_of
from bench.analysis.sweeps import chosen, optimum_trend, value_of
from bench.core.terms import NO_POINT

SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTED = ("supported", "not supported", "inconclusive", "not tested")
MINIMUM_EFFECT = 0.01
_USUAL_RATE = 0.25


@dataclass(frozen=True)
class Check:
    """One part of a claim, measured."""

    what: str
    verdict: str
    effect: Effect | None = None  # None if its fits were not run
    in_points: bool = True  # whether it is a difference of shares, and not of a parameter's values


def verdict_of(effect: Effect | None, minimum: float = MINIMUM_EFFECT, margin: float | None = None) -> str:
    """Whether an effect is real and at least `minimum`; or, given a `margin`, whether it stays below that."""
    if effect is None:
        return NOT_TESTED
    if margin is not None:
        if effect.high < margin:
            return SUPPORTED
        return NOT_SUPPORTED if effect.low > margin else INCONCLUSIVE
    if effect.low > 0 and effect.value >= minimum:
        return SUPPORTED
    return NOT_SUPPORTED if effect.high < minimum else INCONCLUSIVE


def overall(verdicts: Iterable[str]) -> str:
    """A claim is as strong as its weakest part."""
    return min(verdicts, key=[NOT_SUPPORTED, NOT_TESTED, INCONCLUSIVE, SUPPORTED].index, default=NOT_TESTED)


def check_claim(claim: dict[str, Any], rows: pd.DataFrame, quick: bool = False) -> list[Check]:
    """`rows` are the finished fits of the claim's study on one graph and attack, scored by accuracy.

    A quick run is judged on the rates that it has. It has too few values to settle a claim about a sweep.
    """
    if "dataset" in claim:
        rows = rows[rows.dataset == claim["dataset"]]
    if not len(rows):
        return []
    if "trend" in claim:
        effect = optimum_trend(rows)
        checks = [
            Check("rise of a line fitted over all rates", verdict_of(effect, claim["trend"]), effect, in_points=False)
        ]
    else:
        checks = [_check(test, rows, set(rows.rate) if quick else None) for test in claim["tests"]]
    if quick and (rows.point != NO_POINT).any():
        return [replace(check, verdict=INCONCLUSIVE) if check.effect else check for check in checks]
    return checks


def _check(test: dict[str, Any], rows: pd.DataFrame, only_rates: set[float] | None) -> Check:
    def among(rates: list[float]) -> list[float]:
        return [rate for rate in rates if only_rates is None or rate in only_rates] or rates

    margin = test["margin"] / 100 if "margin" in test else None
    effects = {rate: _effect(test, rows, rate, among) for rate in among(test.get("each_rate", [_USUAL_RATE]))}
    verdict = overall(verdict_of(effect, margin=margin) for effect in effects.values())
    measured = {rate: effect for rate, effect in effects.items() if effect}
    if not measured:
        return Check(test["what"], verdict)
    weakest = min(measured, key=lambda rate: measured[rate].value)
    what = f"{test['what']}, least at {100 * weakest:g}%" if "each_rate" in test else test["what"]
    return Check(what, verdict, measured[weakest])


def _effect(
    test: dict[str, Any], rows: pd.DataFrame, rate: float, among: Callable[[list[float]], list[float]]
) -> Effect | None:
    total: Any = 0
    unit = unit_of(rows)
    named = [selector["at"] for selector in test["plus"] + test["minus"] if "at" in selector]
    for sign, side in ((1, "plus"), (-1, "minus")):
        for selector in test[side]:
            rates = among(selector.get("rates", [rate]))
            for each in rates:
                own = rows[(rows.variant == selector["variant"]) & (rows.rate == each)]
                if "at" in selector and len(own):
                    own = _point(own, selector["at"], named)
                if not len(own):
                    return None
                total = total + sign * observations(own, unit, selector.get("measure", "test")) / len(rates)
    return interval(total)


def _point(rows: pd.DataFrame, at: Any, named: list[Any]) -> pd.DataFrame:
    """The rows at one point of a sweep.

    Each split's best and worst are among the points that the test does not name, so none is compared with itself.
    """
    values = rows.point.map(value_of)
    ends = {"lowest": values.min(), "highest": values.max()}
    if at not in ("best", "worst"):
        return rows[values == ends.get(at, at)]
    others = rows[~values.isin([ends.get(each, each) for each in named])]
    return chosen(others, worst=at == "worst")
