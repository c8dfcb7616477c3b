"""Which tactics make the adaptive attack stronger, on Cora at 25%. No test label is used.

Prints validation accuracy and, since 249 nodes say little, the share of all other nodes whose prediction
still agrees with the same model's on the clean graph. Lower is a stronger attack.
"""

import argparse
from pathlib import Path

import numpy as np

import bench
from bench.attacks.metattack import Tactics
from bench.data.attacked import budget
from bench.execution.jobs import Attack, AttackJob, FitJob
from bench.execution.outcome import unpack
from bench.experiments.session import Setup, open_session
from bench.models.registry import find_model

RATE, SEEDS, NEVER = 0.25, range(100, 104), 10**6
# Loss, flips a step, flips between refreshes, and whether training nodes are spared.
TRIALS = {
    "rgsla": [
        ("cross-entropy", 8, NEVER, False), ("cross-entropy", 8, 100, False), ("cross-entropy", 8, 100, True),
        ("margin", 8, NEVER, False), ("margin", 8, 100, False), ("margin", 8, 100, True),
        ("margin", 1, 100, False),
    ],
    "jaccard": [("cross-entropy", 8, NEVER, False), ("margin", 8, NEVER, False)],
    "drop-train": [("cross-entropy", 8, NEVER, False), ("margin", 8, NEVER, False)],
    "self-train": [("cross-entropy", 8, NEVER, False), ("margin", 8, NEVER, False)],
}  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports/tactics"))
    graph = bench.load_graph("cora")
    split, flips = graph.split, budget(graph, RATE)
    jobs = {}
    for name, trials in TRIALS.items():
        for trial in trials:
            loss, per_step, refresh, spare = trial
            attack = Attack(name, "metattack", Tactics(0, per_step, loss, spare), find_model(name), refresh // per_step)
            jobs[name, trial] = AttackJob(graph, split, attack, flips)
    with open_session(Setup(parser.parse_args().out), []) as session:
        logs = session.runner.attack(jobs.values())

        def outcomes(name: str, adjacency: object) -> list:
            fits = [FitJob(graph, bench.Attacked("", RATE, adjacency, split), find_model(name), seed) for seed in SEEDS]
            session.runner.fit_quietly(fits)
            return [session.store.outcome(fit.key) for fit in fits]

        print("| Target | Loss | Flips a step | Refreshed | Spares training nodes | Validation | Agreement |")
        for (name, (loss, per_step, refresh, spare)), job in jobs.items():
            clean = outcomes(name, graph.adjacency)
            attacked = outcomes(name, logs[job.key].log.up_to_budget(flips).apply(graph.adjacency))
            same = [
                unpack(a.nodes)["predictions"] == unpack(c.nodes)["predictions"]
                for a, c in zip(attacked, clean, strict=True)
            ]
            scores = (
                np.mean([each.val_accuracy for each in attacked]),
                np.delete(same, split.train, axis=1).mean(),
            )
            words = ["yes" if flag else "no" for flag in (refresh != NEVER, spare)]
            print(
                "|",
                " | ".join([name, loss, str(per_step), *words, *(f"{100 * score:.1f}" for score in scores)]),
                "|",
            )


if __name__ == "__main__":
    main()
