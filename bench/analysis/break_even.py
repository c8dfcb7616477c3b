"""The break-even budget: the rate at which a model's worst case meets the edge-free baseline."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.analysis.comparisons import compare, mean_score


@dataclass(frozen=True)
class BreakEven:
    """A rate is 0 if the model has no lead at the lowest rate tried, and infinite if it keeps one at the highest."""

    rate: float
    # Its 95% interval, if there are enough runs for one. Up to its lower end, the model clearly beats the baseline.
    interval: tuple[float, float] | None
    tried: tuple[float, ...]  # the rates that were measured

    @property
    def neighbours(self) -> tuple[float, ...]:
        """The measured rates between which it lies. Only one, if it lies outside them."""
        place = bisect.bisect_left(self.tried, self.rate)
        return self.tried[max(0, place - 1) : place + 1]


def break_even(worst: pd.DataFrame, baseline: pd.DataFrame) -> BreakEven | None:
    """From one variant's rows in its worst case at each rate, and the baseline's rows, one for each split and seed.

    The interval holds the rates at which `compare` cannot tell the two apart.
    """
    worst = worst[worst.split.isin(baseline.split)]
    baseline = baseline[baseline.split.isin(worst.split)]
    rates = tuple(sorted(set(worst.rate)))
    if not any(rates):
        return None
    at_each_rate = [worst[worst.rate == rate] for rate in rates]
    effects = [compare(rows, baseline) for rows in at_each_rate]
    leads = [effect for effect in effects if effect and effect.has_interval]
    if len(leads) == len(rates):
        interval = _first_zero(rates, [lead.low for lead in leads]), _first_zero(rates, [lead.high for lead in leads])
        return BreakEven(_first_zero(rates, [lead.value for lead in leads]), interval, rates)
    return BreakEven(
        _first_zero(rates, [mean_score(rows) - mean_score(baseline) for rows in at_each_rate]), None, rates
    )


def _first_zero(rates: Sequence[float], leads: Sequence[float]) -> float:
    """Where the straight lines between these points first come down to zero."""
    place = next((place for place, lead in enumerate(leads) if round(lead, 9) <= 0), None)
    if place is None:
        return math.inf
    if place == 0:
        return 0.0
    return float(np.interp(0, [leads[place], leads[place - 1]], [rates[place], rates[place - 1]]))
