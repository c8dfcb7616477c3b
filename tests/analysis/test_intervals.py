import tracemalloc

import numpy as np
import pandas as pd
import pytest

from bench.analysis import intervals


def differences(seeds, nodes):
    rng = np.random.default_rng(0)
    shared = rng.random(nodes)
    return pd.DataFrame(1.0 * (rng.random((seeds, nodes)) < shared) - (rng.random((seeds, nodes)) < 0.45))


@pytest.mark.parametrize("seeds", [1, 5])
def test_on_many_nodes_the_interval_is_the_bootstraps(seeds, monkeypatch):
    values = differences(seeds, 5000)
    drawn = intervals.paired(values)
    monkeypatch.setattr(intervals, "_MOST_DRAWN", 4999)
    normal, tolerance = intervals.paired(values), 0.08 * (drawn.high - drawn.low)
    assert normal.value == drawn.value and normal.low != drawn.low
    assert (normal.low, normal.high) == pytest.approx((drawn.low, drawn.high), abs=tolerance)


def test_an_interval_over_many_nodes_takes_little_memory():
    values = differences(3, 136_000)
    tracemalloc.start()
    effect = intervals.paired(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6 and effect.low < effect.value < effect.high


def test_equal_models_on_many_nodes_differ_by_nothing():
    effect = intervals.paired(pd.DataFrame(np.zeros((3, 30_000))))
    assert (effect.low, effect.value, effect.high) == (0, 0, 0)
