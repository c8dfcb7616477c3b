"""Metattack on Cora beside DeepRobust's, one flip a step, and its memory over a whole run.

DeepRobust gets all cores and is spared the degree test. Ours runs in a worker, on one core, with the test.
"""

import time

import numpy as np
import psutil

import bench
from bench.attacks.flips import FlipLog
from bench.attacks.metattack import Metattack, Tactics
from bench.execution.pools import LocalPool
from bench.models.deeprobust_adapter import contained, inputs, load

OUR_FLIPS, THEIR_FLIPS = 1000, 4


def ours(task: bench.Task, labels: np.ndarray) -> tuple[float, dict[int, float]]:
    """Seconds a flip, and resident megabytes at some flips."""
    start, log, memory = time.perf_counter(), FlipLog(), {}
    attack = Metattack(task.adjacency, task.features, task.train, labels, task.n_classes, Tactics())
    while log.steps < OUR_FLIPS:
        log = attack.step(log, bench.Defended())
        if log.steps in (10, 100, OUR_FLIPS):
            memory[log.steps] = psutil.Process().memory_info().rss / 1e6
    return (time.perf_counter() - start) / OUR_FLIPS, memory


def theirs(task: bench.Task) -> float:
    features, adjacency, labels, train, _ = inputs(task)
    surrogate = load("defense").GCN(
        features.shape[1], 16, task.n_classes, with_relu=False, with_bias=False, device="cpu"
    )
    attack = load("global_attack").Metattack(surrogate, task.n_nodes, lambda_=0)
    with contained():
        surrogate.fit(*inputs(task))
        start = time.perf_counter()
        rest = np.setdiff1d(np.arange(task.n_nodes), train)
        attack.attack(features, adjacency, labels, train, rest, THEIR_FLIPS, ll_constraint=False)
    return (time.perf_counter() - start) / THEIR_FLIPS


def main() -> None:
    graph = bench.load_graph("cora")
    task = bench.Task.of(graph, graph.split, graph.adjacency)
    labels = bench.fit("gcn", graph).scores.argmax(axis=1)
    labels[task.train] = task.labels[task.train]
    pool = LocalPool(1)
    our_seconds, memory = pool.submit(ours, task, labels).result()
    pool.close()
    their_seconds = theirs(task)
    print(f"rgsla-bench: {1 / our_seconds:.1f} flips a second over {OUR_FLIPS:,} flips")
    print(f"DeepRobust: {1 / their_seconds:.3f} flips a second over {THEIR_FLIPS} flips")
    print(f"{their_seconds / our_seconds:.0f}× faster")
    print("Memory:", ", ".join(f"{megabytes:.0f} MB at flip {flip:,}" for flip, megabytes in memory.items()))


if __name__ == "__main__":
    main()
