"""Claims as data, and the rule that turns results into a verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bench.analysis.intervals import Effect, paired, per_node
from bench.analysis.sweeps import optimum_trend, validation_means, value_of

SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTED = ("supported", "not supported", "inconclusive", "not tested")
MINIMUM_EFFECT = 0.01
_USUAL_RATE = 0.25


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


def check_claim(claim: dict[str, Any], cells: pd.DataFrame, coarse: bool = False) -> list[Check]:
    """`cells` are the finished fits of the claim's study on one graph, attack and split.

    A coarse run is judged on the rates that it has. Its few values of a parameter settle nothing about a sweep.
    """
    if "dataset" in claim:
        cells = cells[cells.dataset == claim["dataset"]]
    if not len(cells):
        return []
    if "trend" in claim:
        effect = optimum_trend(cells)
        checks = [Check("rise over all rates", verdict_of(effect, claim["trend"]), effect.text(1, 2) if effect else "")]
    else:
        checks = [_check(test, cells, set(cells.rate) if coarse else None) for test in claim["tests"]]
    if coarse and (cells.point != "{}").any():
        return [replace(check, verdict=INCONCLUSIVE) if check.effect else check for check in checks]
    return checks


def _check(test: dict[str, Any], cells: pd.DataFrame, only_rates: set[float] | None) -> Check:
    def among(rates: list[float]) -> list[float]:
        return [rate for rate in rates if only_rates is None or rate in only_rates] or rates

    margin = test["margin"] / 100 if "margin" in test else None
    effects = {rate: _effect(test, cells, rate, among) for rate in among(test.get("each_rate", [_USUAL_RATE]))}
    verdict = overall(verdict_of(effect, margin=margin) for effect in effects.values())
    measured = {rate: effect for rate, effect in effects.items() if effect}
    if not measured:
        return Check(test["what"], verdict)
    weakest = min(measured, key=lambda rate: measured[rate].value)
    least = f", least at {100 * weakest:g}%" * ("each_rate" in test)
    return Check(test["what"] + least, verdict, measured[weakest].text())


def _effect(
    test: dict[str, Any], cells: pd.DataFrame, rate: float, among: Callable[[list[float]], list[float]]
) -> Effect | None:
    total: Any = 0
    named = [selector["at"] for selector in test["plus"] + test["minus"] if "at" in selector]
    for sign, side in ((1, "plus"), (-1, "minus")):
        for selector in test[side]:
            rates = among(selector.get("rates", [rate]))
            for each in rates:
                chosen = cells[(cells.series == selector["series"]) & (cells.rate == each)]
                if "at" in selector and len(chosen):
                    chosen = _point(chosen, selector["at"], named)
                if not len(chosen):
                    return None
                total = total + sign * per_node(chosen, selector.get("measure", "test")) / len(rates)
    return paired(total)


def _point(cells: pd.DataFrame, at: Any, named: list[Any]) -> pd.DataFrame:
    """The best or worst is none of the points that the test names, so that no value is compared with itself."""
    values = cells.point.map(value_of)
    ends = {"lowest": values.min(), "highest": values.max()}
    if at not in ("best", "worst"):
        return cells[values == ends.get(at, at)]
    others = cells[~values.isin([ends.get(each, each) for each in named])]
    if not len(others):
        return others
    means = validation_means(others)
    return others[others.point == (means.idxmax() if at == "best" else means.idxmin())]
