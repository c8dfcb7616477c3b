"""The 95% interval behind every verdict: Student's t over replicates, which are splits or else seeds."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit  # the normal and t quantiles; scipy.stats is slow to import

SPLITS, SEEDS = "split", "seed"
_NO_SPREAD = 1e-9


@dataclass(frozen=True)
class Effect:
    """A mean with its interval, whose ends are NaN if the replicates support none."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    def __neg__(self) -> "Effect":
        return Effect(-self.value, -self.high, -self.low)


def unit_of(*groups: pd.DataFrame) -> str:
    """The column that tells the replicates of these result rows apart."""
    return SPLITS if len({split for rows in groups for split in rows.split}) > 1 else SEEDS


@lru_cache(maxsize=8192)
def array_in(packed: bytes, name: str) -> np.ndarray:
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        return archive[name]


def per_node(rows: pd.DataFrame, measure: str = "test") -> pd.DataFrame:
    """[seeds, nodes] on one split: whether each `test` or `val` node is right, or a diagnostic."""
    packed = rows.nodes if measure in ("test", "val") else rows.diagnostics
    values = pd.DataFrame(np.stack([array_in(each, measure) for each in packed]).astype(float), index=rows.seed)
    return values if values.index.is_unique else values.groupby(level=0).mean()


def observations(rows: pd.DataFrame, unit: str, measure: str = "test") -> pd.DataFrame:
    """A row for each replicate. Add and subtract these, and give the result to `interval`.

    Seeds share their nodes, so a measure that is a mean over nodes has a column for each node. Any other has one.
    """
    if unit == SEEDS and (measure != "test" or (rows.metric == "accuracy").all()):
        return per_node(rows, measure)
    if measure in ("test", "val"):
        values = rows.score if measure == "test" else rows.val_accuracy
    else:
        values = rows.diagnostics.map(lambda packed: np.nanmean(array_in(packed, measure)))
    return values.groupby(rows[unit]).mean().to_frame("mean")


def interval(observed: pd.DataFrame) -> Effect | None:
    """The mean of [replicates, nodes], without the rows and columns that one side of a difference lacks.

    The margins for the replicates and for the choice of nodes add in squares (Banerjee, 1961).
    """
    values = observed.to_numpy(float)
    values = values[~np.isnan(values).all(axis=1)]
    values = values[:, ~np.isnan(values).any(axis=0)]
    if not values.size:
        return None
    count, mean = len(values), round(float(values.mean()), 12)
    if count < 2:
        return Effect(mean)
    of_replicates = stdtrit(count - 1, 0.975) * values.mean(axis=1).std(ddof=1) / math.sqrt(count)
    margin = math.hypot(of_replicates, ndtri(0.975) * _node_error(values))
    # A deterministic model's seeds are copies of one run, and two splits can agree by chance.
    if margin < _NO_SPREAD and mean and (observed.index.name == SEEDS or count < 3):
        return Effect(mean)
    return Effect(mean, mean - margin, mean + margin)


def _node_error(values: np.ndarray) -> float:
    """The standard error due to the choice of nodes, from a two-way analysis of variance.

    Only what a node shows with every seed counts. The rest is already in the spread between the seeds.
    """
    seeds, nodes = values.shape
    if nodes < 2:
        return 0.0
    centred = values - values.mean(axis=1, keepdims=True)
    by_node = centred.mean(axis=0)
    residual = ((centred - by_node) ** 2).sum() / ((seeds - 1) * (nodes - 1))
    return math.sqrt(max(0, by_node.var(ddof=1) - residual / seeds) / nodes)
