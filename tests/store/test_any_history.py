"""Whatever was edited, run, interrupted and merged before, a finished or merged run equals a fresh one."""

import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from bench.cli.main import main
from bench.data.splits.choosing import find_split
from tests.helpers import TINY, results

# Its predictions depend on its own file, on a helper that it imports, on the seed and on the edges.
MODEL = """
from pathlib import Path

import numpy as np

import bench
from history_helper import helper_version


class Mine(bench.Model):
    def fit(self, task):
        countdown = Path(__file__).with_name("countdown")  # a folder, since a file that it read would be an input
        if countdown.exists():
            if not (left := list(countdown.iterdir())):
                raise KeyboardInterrupt
            left[0].rmdir()
        degrees = np.diff(task.adjacency.indptr)
        rng = np.random.default_rng([{version}, helper_version(), task.seed, *degrees])
        return bench.Fit(rng.integers(3, size=task.n_nodes))
"""
SOURCES = {"mine.py": MODEL, "history_helper.py": "def helper_version():\n    return {version}\n"}
STUDIES = {"custom": "--model mine.py:Mine --attack dice", "audit": "--study audit.toml"}
FOLDERS = ["a", "b"]


class Project:
    """A user's two source files, and the commands that the user runs."""

    def __init__(self, graph):
        self.graph, self.versions = graph, {}
        for path in SOURCES:
            self.edit(path, 0)
        Path("audit.toml").write_text('kind = "audit"\nmodels = ["mine.py:Mine"]\nattacks = ["random", "dice"]')

    def edit(self, path, version):
        self.versions[path] = version
        Path(path).write_text(SOURCES[path].format(version=version))

    def run(self, study, out):
        return main(f"run --dataset {TINY} --rate 0,0.1,0.2 --seeds 2 {STUDIES[study]} --jobs 0 --out {out}".split())

    def interrupt(self, study, out, after):
        Path("countdown").mkdir()
        for number in range(after):
            Path("countdown", str(number)).mkdir()
        assert self.run(study, out) in (0, 130)  # it may have had fewer fits to do
        shutil.rmtree("countdown")

    def fresh(self, study):
        """A folder that has seen only this study, with the sources as they are now."""
        out = "fresh-{}-{}-{}".format(study, *self.versions.values())
        if not Path(out).exists():
            assert self.run(study, out) == 0
            assert rows_of(study, out).query("rate == 0 and seed == 0").test_accuracy.item() == self.clean_accuracy()
        return out

    def clean_accuracy(self):
        """Worked out without the package's loading of models, which a fresh run in this process shares."""
        degrees = np.diff(self.graph.adjacency.indptr)
        predictions = np.random.default_rng([*self.versions.values(), 0, *degrees]).integers(3, size=len(degrees))
        test = find_split(self.graph, 0).test
        return pytest.approx((predictions == self.graph.labels)[test].mean())


def rows_of(study, out):
    rows = results(out)
    return rows[rows.study == study].sort_values(["attack", "rate", "seed"], ignore_index=True)


def leaderboard(out):
    [path] = Path(out, "tables").glob("audit-csbm*-summary.csv")
    return pd.read_csv(path)


def assert_same(study, out, fresh, history):
    assert_frame_equal(rows_of(study, out), rows_of(study, fresh), obj=f"after {history}, results.csv")
    if study == "audit":
        assert_frame_equal(leaderboard(out), leaderboard(fresh), obj=f"after {history}, the leaderboard")


@pytest.mark.slow
@pytest.mark.parametrize("seed, study, back_and_forth", [(0, "custom", True), (1, "audit", True), (2, "audit", False)])
def test_any_history_gives_the_results_of_a_fresh_run(graph, seed, study, back_and_forth):
    rng, project, history = random.Random(seed), Project(graph), []
    out, other = FOLDERS
    for _ in range(8):
        if rng.random() < 0.2:
            out, other = other, out
        if rng.random() < 0.6:
            path = rng.choice(list(SOURCES))
            project.edit(path, 1 - project.versions[path] if back_and_forth else rng.randrange(3))
            history.append(f"edit {path}")
        if rng.random() < 0.6:
            history.append(f"interrupt in {out}")
            project.interrupt(study, out, after=rng.randrange(6))
            if rng.random() < 0.7:
                history.append(f"merge into {other}")
                assert main(["report", "--merge", out, "--out", other]) == 0
        if rng.random() < 0.7:
            history.append(f"run in {out}")
            assert project.run(study, out) == 0
            assert_same(study, out, project.fresh(study), history)
            if rng.random() < 0.7:
                history.append(f"merge into {other}")
                assert main(["report", "--merge", out, "--out", other]) == 0
                assert_same(study, other, project.fresh(study), history)
