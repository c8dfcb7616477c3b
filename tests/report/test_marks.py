import numpy as np
import pandas as pd

from bench.execution.fit_result import pack
from bench.report.marks import ranked


def cells(*accuracies, status="ok"):
    """One accuracy for each split."""
    rows = [
        (str(split), seed, accuracy, pack({"test": np.arange(1000) < 1000 * accuracy}), status)
        for split, accuracy in enumerate(accuracies)
        for seed in range(3)
    ]
    return pd.DataFrame(rows, columns=["split", "seed", "test_accuracy", "nodes", "status"])


def test_the_best_and_its_equals_are_marked():
    groups = [cells(0.7), cells(0.799), cells(0.8), cells(0.9, status="failed")]
    assert ranked(groups) == {1: "tied", 2: "best"}
    assert ranked(groups[2:]) == {}


def test_a_lead_must_hold_on_every_split():
    assert ranked([cells(0.8, 0.8), cells(0.6, 0.85), cells(0.7, 0.7)]) == {0: "best", 1: "tied"}
