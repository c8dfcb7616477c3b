import pandas as pd

from bench.report import plots


def test_a_shared_axis_holds_every_panel():
    data = pd.DataFrame({"panel": list("aabb"), "series": "m", "x": [0, 25] * 2, "y": [80, 79, 80, 40]})
    labels, ticks = dict.fromkeys("ab", "x"), {panel: [(0, "0"), (25, "25")] for panel in "ab"}
    low, high = plots.curves(data, {"m": {"color": "red"}}, labels, ticks, "y", share_y=True).axes[0].get_ylim()
    assert low < 40 and high > 80
