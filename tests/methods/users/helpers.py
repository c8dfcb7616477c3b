import dataclasses
import importlib
import sys
from pathlib import Path

import numpy as np

import bench
from tests.helpers import TINY

HEAD = (
    "import dataclasses, importlib, json, os, sys\nfrom pathlib import Path\nimport numpy as np, torch\nimport bench\n"
)


def model_source(answer, head="", before="pass"):
    """A model that predicts the class `answer` for every node."""
    fit = f"def fit(self, task):\n        {before}\n        return bench.Fit(np.full(task.n_nodes, {answer}))"
    return f"{HEAD}{head}\nclass Mine(bench.Model):\n    {fit}\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def imported(source, monkeypatch, *arguments):
    write({"importable/net.py": source})
    monkeypatch.setattr(sys, "argv", ["net.py", *arguments])
    sys.modules.pop("net", None)
    importlib.invalidate_caches()
    return importlib.import_module("net")


def run(model, seeds=1, jobs=0, **options):
    """On a graph whose classes hold one, two and three sixths of the nodes, so that `answer` follows from a score."""
    graph = dataclasses.replace(bench.load_graph(TINY), labels=np.repeat([0, 1, 2], [25, 50, 75]))
    table = bench.run(datasets=graph, models=model, rates=0, seeds=seeds, jobs=jobs, quiet=True, **options)
    return table.assign(answer=(6 * table.test_accuracy).round() - 1)


def predicted(model, jobs=0):
    """The class that a run's result says that the model predicts."""
    return run(model, jobs=jobs).answer.iloc[-1]
