"""A joint search of 30 trials for RGSLA over all six rates, with and without giving up hopeless trials."""

import argparse
import tempfile
import time
from contextlib import nullcontext
from unittest.mock import patch

import bench
from bench.tuning.search import Search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--split", default="5,6,7")
    options = parser.parse_args()
    for name, setting in (("pruned", nullcontext()), ("whole", patch.object(Search, "gives_up", return_value=False))):
        with setting, tempfile.TemporaryDirectory() as out:
            request = {"datasets": options.dataset, "models": "rgsla", "splits": options.split.split(","), "out": out}
            start = time.perf_counter()
            found = bench.tune(joint="mean", quiet=True, **request)
            seconds = time.perf_counter() - start
            fits = bench.run(seeds=1, quiet=True, **request)
            validation = (100 * found.groupby("split").val_accuracy.mean()).round(1).tolist()
            test = (100 * fits.groupby("split").test_accuracy.mean()).round(1).tolist()
            print(f"{name}: {seconds:.0f} s; by split, validation {validation} and test {test}", flush=True)


if __name__ == "__main__":
    main()
