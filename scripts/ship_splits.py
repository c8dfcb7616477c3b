"""Bring the shipped splits of the paper's graphs up to date: their nodes, their Metattack flips and their tuned values.

The published splits of Cora and Citeseer also get tuned values for the other built-in baselines.
It takes about two hours on two cores, and resumes after an interruption. Needs the paper's graphs.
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
from bench.models import built_ins
from bench.models.adapters.deeprobust_models import Adapted
from bench.runtime.jobs import AttackJob
from bench.store.outcomes import pack
from bench.store.tuned import tuned_text
from bench.study.session import Setup, open_session

SEEDS, HIGHEST_RATE, TRIALS = range(10), 0.25, 16
MODELS = ["gcn", "gat", "rgsla", "mlp", "knn-gcn", "feature-kernel"]  # those of `run --all`
BASELINES = [name for name, cls in built_ins.MODELS.items() if name not in MODELS and not issubclass(cls, Adapted)]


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


def ship_values(graph: bench.Graph, setup: Setup, models: list[str]) -> None:
    others = [name for name in models if name in BASELINES and graph.n_features]
    everywhere = [name for name in models if name in MODELS]
    for splits, tuned in ((list(SEEDS), everywhere), (["published"], everywhere + others)):
        options = {"rates": [0, HIGHEST_RATE], "out": setup.out, "jobs": setup.jobs}
        if tuned:
            bench.tune(datasets=graph, splits=splits, models=tuned, trials=TRIALS, joint="mean", **options)
    if everywhere or others:
        old, new = (json.loads(path.read_bytes())["entries"] for path in (TUNED, setup.out / "tuned.json"))
        remade = {entry["model"] for entry in new}
        write(TUNED, tuned_text([e for e in old if e["dataset"] != graph.name or e["model"] not in remade] + new))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=PAPER_GRAPHS)
    parser.add_argument("--out", type=Path, default=Path("reports/shipping"), help="where the work is kept")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", help="flips, or the models to tune, with commas between them")
    arguments = parser.parse_args()
    for graph in map(bench.load_graph, arguments.datasets):
        setup = Setup(arguments.out / graph.name, arguments.jobs)
        if arguments.only in (None, "flips"):
            ship_flips(graph, setup)
        ship_values(graph, setup, arguments.only.split(",") if arguments.only else MODELS + BASELINES)


if __name__ == "__main__":
    main()
