"""Bring the shipped splits of the paper's graphs up to date: their nodes, their Metattack flips and their tuned values.

It takes about an hour and a half on two cores, and resumes after an interruption. Needs the paper's graphs.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import bench
from bench.attacks.registry import find_attack
from bench.core.files import write
from bench.core.paths import SPLITS, TUNED
from bench.data.attacked.files import budget
from bench.data.datasets.catalogue import PAPER_GRAPHS
from bench.data.splits.choosing import find_split
from bench.runtime.jobs import AttackJob
from bench.store.outcomes import pack
from bench.store.tuned import tuned_text
from bench.study.session import Setup, open_session

SEEDS, HIGHEST_RATE, TRIALS = range(10), 0.25, 16
MODELS = ["gcn", "gat", "rgsla", "mlp", "knn-gcn", "feature-kernel"]  # those of `run --all`


def ship_flips(graph: bench.Graph, setup: Setup) -> None:
    """Metattack is greedy, so its flips at the highest rate hold those of every lower one."""
    splits = [find_split(graph, seed) for seed in SEEDS]
    jobs = [AttackJob(graph, s, "metattack", find_attack("metattack"), budget(graph, HIGHEST_RATE)) for s in splits]
    with open_session(setup, []) as session:
        results = session.runner.attack(jobs)
    arrays = {}
    for job in jobs:
        arrays[f"train_{job.split.name}"], arrays[f"val_{job.split.name}"] = job.split.train, job.split.val
        arrays[f"flips_{job.key}"] = results[job.key].progress.flips.up_to_budget(job.budget).rows[:, 1:]
    content = pack({name: array.astype(np.uint16) for name, array in arrays.items()})
    write(SPLITS / f"{graph.name}-{graph.digest[:8]}.npz", content)


def ship_values(graph: bench.Graph, setup: Setup) -> None:
    for splits in (list(SEEDS), ["published"]):
        options = {"rates": [0, HIGHEST_RATE], "out": setup.out, "jobs": setup.jobs}
        bench.tune(datasets=graph, splits=splits, models=MODELS, trials=TRIALS, joint="mean", **options)
    old, new = (json.loads(path.read_bytes())["entries"] for path in (TUNED, setup.out / "tuned.json"))
    kept = [entry for entry in old if entry["dataset"] != graph.name or entry["model"] not in MODELS]
    write(TUNED, tuned_text(kept + new))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=PAPER_GRAPHS)
    parser.add_argument("--out", type=Path, default=Path("reports/shipping"), help="where the work is kept")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--flips-only", action="store_true")
    arguments = parser.parse_args()
    for graph in map(bench.load_graph, arguments.datasets):
        setup = Setup(arguments.out / graph.name, arguments.jobs)
        ship_flips(graph, setup)
        if not arguments.flips_only:
            ship_values(graph, setup)


if __name__ == "__main__":
    main()
