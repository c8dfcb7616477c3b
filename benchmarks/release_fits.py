"""Single fits and attacks at a released commit and in this checkout.

Two processes take turns, so a machine's drift cancels. `net` is the module of docs/own-defense.md.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from release import CHECKOUT, RELEASE, source_at

MODULES = {
    "net": ("nets.py:Net", {}),
    "pyg-sage": ("torch_geometric.nn:GraphSAGE", {"hidden_channels": 32, "num_layers": 2}),
    "pyg-gat": ("torch_geometric.nn:GAT", {"hidden_channels": 64, "num_layers": 2}),
}
WORKER = """
import json, resource, sys, time, bench, torch_geometric
graph = bench.load_graph(sys.argv[1])
for line in sys.stdin:
    model, settings, attack, seed = json.loads(line)
    start = time.process_time()
    attacked = attack and bench.attack(graph, 0.15, attack, target=model)
    seconds = time.process_time() - start
    fits = [bench.fit(model, graph, attacked, seed=each, set=settings) for each in (range(5) if attack else [seed])]
    seconds = seconds if attack else time.process_time() - start
    test = graph.split.test if graph.split else slice(None)
    accuracy = sum((fit.scores.argmax(1) == graph.labels)[test].mean() for fit in fits) / len(fits)
    print(seconds, 100 * accuracy, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, flush=True)
"""


def measure(worker: subprocess.Popen, *job: object) -> list[float]:
    print(json.dumps(job), file=worker.stdin, flush=True)
    return list(map(float, worker.stdout.readline().split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--model", default="gcn,gat,rgsla,net,pyg-sage,pyg-gat")
    parser.add_argument("--attack", help="time this attack at 15%% on each model, in place of its fits")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if data := os.environ.get("BENCH_DATA"):
        os.environ["BENCH_DATA"] = str(Path(data).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        manual = (CHECKOUT / "docs/own-defense.md").read_text("utf-8")
        Path(scratch, "nets.py").write_text(re.findall(r"file=nets.py\n(.*?)```", manual, re.DOTALL)[0])
        command = [sys.executable, "-P", "-c", WORKER, options.dataset]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": scratch}
        released, current = (
            subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(source.resolve())}, **pipes)
            for source in (source_at(options.commit, Path(scratch)), CHECKOUT)
        )
        with released, current:
            for name in options.model.split(","):
                job = (*MODULES.get(name, (name, {})), options.attack)
                seeds = range(1 if options.attack else options.seeds)
                pairs = [[measure(worker, *job, seed) for worker in (released, current)] for seed in seeds]
                texts = (
                    "{:.2f} s, {:.1f}% right, {:.0f} MB".format(*map(statistics.median, zip(*runs, strict=True)))
                    for runs in zip(*pairs, strict=True)
                )
                speed = statistics.median(before[0] / now[0] for before, now in pairs)
                print(f"{name}: {next(texts)} at {options.commit}; {next(texts)} now; {speed:.1f}× as fast", flush=True)


if __name__ == "__main__":
    main()
