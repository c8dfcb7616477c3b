import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import torch

ROOT = Path(__file__).parent.parent
TINY = "csbm:nodes=150:features=60:classes=3"
_WITHOUT_FIGURES = """
import runpy
from bench.report.render import drawing
drawing.draw = lambda *_: {}
runpy.run_module("bench", run_name="__main__")
"""


class Net(torch.nn.Module):
    """A GCN as users write one."""

    def __init__(self, in_channels, out_channels, hidden=16, dropout=0.5):
        from torch_geometric.nn import GCNConv

        super().__init__()
        self.first, self.second = GCNConv(in_channels, hidden), GCNConv(hidden, out_channels)
        self.dropout = torch.nn.Dropout(dropout)

    def forward(self, x, edge_index, edge_weight=None):
        return self.second(self.dropout(self.first(x, edge_index, edge_weight).relu()), edge_index, edge_weight)


def results(out="reports/latest"):
    """results.csv without its timings."""
    return pd.read_csv(Path(out) / "results.csv", dtype={"split": str}).drop(columns="seconds")


def query(path, sql):
    with closing(sqlite3.connect(path, timeout=30)) as db, db:
        return db.execute(sql).fetchall()


def model_file(body, name="Mine", path="mine.py", base="GCN", fields=""):
    """Writes a user's model whose fit() has this body, and returns what --model takes."""
    Path(path).write_text(
        "import os, signal, time\nfrom dataclasses import dataclass\nfrom pathlib import Path\n"
        "import numpy as np\nfrom bench import *\n\n"
        f"@dataclass(frozen=True)\nclass {name}({base}):\n    {fields}\n    def fit(self, task):\n"
        + textwrap.indent(textwrap.dedent(body), " " * 8)
    )
    return f"{path}:{name}"


def start(line, **options):
    """A command in a process of its own, which draws no figures."""
    command = [sys.executable, "-c", _WITHOUT_FIGURES, *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def latex_faults(out, columns="onecolumn"):
    """Errors and overfull boxes, when a plain article inputs every table."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex with booktabs")
    tables = "".join(f"\\input{{{path}}}\\clearpage\n" for path in sorted(Path(out, "tables").glob("*.tex")))
    Path("paper.tex").write_text(
        f"\\documentclass[{columns}]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{tables}\\end{{document}}"
    )
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, errors="replace")
    return re.findall(r"^(?:!|Overfull|.*Float too large|.*multiply defined).*", log.stdout, re.MULTILINE) or (
        ["pdflatex failed"] * bool(log.returncode)
    )


def studies(out):
    storage = f"sqlite:///{out}/optuna.db"
    return [optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)]
