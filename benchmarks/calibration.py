"""How often the 95% interval excludes zero when a model is compared with itself, on real fits at 25% Metattack."""

import argparse
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import bench
from bench.analysis.intervals import SEEDS, SPLITS, interval, observations
from bench.core.terms import METRICS
from bench.store.database import Store
from bench.store.results import current_results

CASES = {"cora": ["gcn", "feature-kernel"], "polblogs": ["rgsla"]}
COUNTS, TRIES = (1, 2, 3, 5, 10), 1000
_SEEDS_ON_ONE_SPLIT, _SEEDS_ON_EACH = 40, 4


def over_seeds(rows: pd.DataFrame, count: int, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Differences between two disjoint sets of seeds."""
    values = observations(rows, SEEDS).to_numpy()
    draws = (rng.permutation(len(values))[: 2 * count].reshape(2, count) for _ in range(TRIES))
    return [pd.DataFrame(values[first] - values[second]).rename_axis(SEEDS) for first, second in draws]


def across_splits(rows: pd.DataFrame, count: int, rng: np.random.Generator) -> list[pd.DataFrame]:
    """Differences between two seeds on each of some splits."""
    scores = rows.pivot(index="split", columns="seed", values="score").to_numpy()
    draws = (rng.permuted(rng.permutation(scores)[:count], axis=1) for _ in range(TRIES))
    return [pd.DataFrame(drawn[:, 0] - drawn[:, 1]).rename_axis(SPLITS) for drawn in draws]


def fits(dataset: str, out: Path, jobs: int | None) -> pd.DataFrame:
    """Each fit once for each metric."""
    options = {
        "datasets": dataset,
        "models": CASES[dataset],
        "rates": 0.25,
        "params": "default",
        "out": out,
        "jobs": jobs,
    }
    bench.run(**options, seeds=_SEEDS_ON_ONE_SPLIT)
    bench.run(**options, splits=list(range(10)), seeds=_SEEDS_ON_EACH)
    with closing(Store(out / "results.db")) as store:
        [study] = current_results(store).studies
    return pd.concat(replace(study, metric=metric).scored for metric in METRICS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", help="a folder that keeps the fits")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = pd.concat(fits(dataset, Path(options.out or scratch, dataset), options.jobs) for dataset in CASES)
    rng, shares = np.random.default_rng(0), {}
    for (dataset, model, metric), own in rows.groupby(["dataset", "model", "metric"]):
        is_random = own.split.str.isdecimal()
        for unit, draw, part in ((SEEDS, over_seeds, own[~is_random]), (SPLITS, across_splits, own[is_random])):
            shares[unit, dataset, model, metric] = {
                count: 100 * np.mean([interval(each).is_clear for each in draw(part, count, rng)]) for count in COUNTS
            }
    print("Percent of the intervals that exclude zero, by the number of replicates")
    print(pd.DataFrame(shares).T.sort_index().round(1).to_string())


if __name__ == "__main__":
    main()
