"""The advised search against one of the whole space with twice the trials, on splits that played no part in the advice.

The advice comes from splits 0 to 4 of Cora. Both searches run on splits 5 to 9 of each graph.
"""

import argparse
import html
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

import bench
from bench.analysis.intervals import SPLITS, interval
from bench.report.cells import effect_cell

HELD_OUT = [5, 6, 7, 8, 9]


def advised_command(page: Path) -> list[str]:
    command = re.findall(r"<code>python -m bench (tune --dataset YOUR_GRAPH.*?)</code>", page.read_text("utf-8"))[0]
    return shlex.split(html.unescape(command))


def whole_space(advised: list[str]) -> list[str]:
    trials = advised.index("--trials") + 1
    return [*advised[:trials], str(2 * int(advised[trials]))]


def test_scores(command: list[str] | None, dataset: str, out: Path, jobs: int) -> pd.Series:
    """By split, the mean test accuracy over the rates with what the command finds, or else with the defaults."""
    if command:
        words = [dataset if word == "YOUR_GRAPH" else word for word in command]
        words += ["--split", ",".join(map(str, HELD_OUT)), "--out", str(out), "--jobs", str(jobs)]
        subprocess.run([sys.executable, "-m", "bench", *words], check=True, capture_output=True)
    options = {"params": "tuned" if command else "default", "out": out, "jobs": jobs, "quiet": True}
    rows = bench.run(datasets=dataset, models="rgsla", splits=HELD_OUT, rates=[0, 0.25], seeds=2, **options)
    is_asked = (rows.dataset == dataset) & ((rows.params_source == "default") == (command is None))
    return rows[is_asked].groupby(SPLITS).test_accuracy.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports/advice"), help="a folder that keeps the fits")
    parser.add_argument("--page", type=Path, help="a report that already has the tuning study")
    parser.add_argument("--dataset", default="cora,citeseer,polblogs")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if not options.page:
        bench.run("tuning", out=options.out / "study", jobs=options.jobs)
    advised = advised_command(options.page or options.out / "study/index.html")
    print("Advised:", shlex.join(advised))
    for dataset in options.dataset.split(","):
        searches = {"defaults": None, "whole space": whole_space(advised), "advised": advised}
        scores = {
            name: test_scores(each, dataset, options.out / dataset, options.jobs) for name, each in searches.items()
        }
        means = ", ".join(f"{name} {100 * own.mean():.1f}" for name, own in scores.items())
        lead = interval((scores["advised"] - scores["whole space"]).to_frame())
        print(f"{dataset}: {means}; lead of the advised search {effect_cell(lead)}", flush=True)


if __name__ == "__main__":
    main()
