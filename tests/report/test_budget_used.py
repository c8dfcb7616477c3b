"""An attack that makes fewer flips than it may is never shown as if it had made them all."""

import re
from pathlib import Path

import pandas as pd
import pytest

from bench.data.attacked.files import budget
from tests.helpers import TINY, model_file

OUT = Path("reports/latest")
LAZY = """
import numpy as np
import bench

class Lazy(bench.Attack):
    def perturb(self, task):
        return np.array([[0, 1], [2, 3]])[:{flips}]
"""
ROWS = f"--dataset {TINY} --attack lazy.py:Lazy --seeds 1"


@pytest.fixture
def used(graph):
    Path("lazy.py").write_text(LAZY.format(flips=2))
    return f"2 of {budget(graph, 0.25)} flips"


def guesser(name="Mine"):
    body = "return Fit(np.where(np.arange(150) < 150 * self.x, task.labels.clip(0), 0))"
    return model_file(body, name, f"{name}.py", "Model", "x: float = param(0.5, low=0.0, high=1.0)")


def assert_is_shown_everywhere(used, output):
    page = (OUT / "index.html").read_text("utf-8")
    captions = re.findall("<figcaption.*", page)
    assert used in page and all(used in text for text in captions)
    assert re.search(rf"^Warning: .*{used}", output, re.MULTILINE)


def test_a_comparison_shows_the_flips_made(cli, used):
    output = cli(f"run {ROWS} --rate 0,0.25 --model {guesser()},{guesser('Other')}")
    assert_is_shown_everywhere(used, output)
    [path] = OUT.glob("tables/custom-csbm*.csv")
    table = pd.read_csv(path)
    assert all(used in note for note in table["25% note"]) and "0% note" not in table
    assert re.search(rf"^Mine .*\({used}\)", output, re.MULTILINE)
    assert all(used in (OUT / "tables" / name).read_text() for name in (f"{path.stem}.tex", "custom-paper.tex"))


@pytest.mark.parametrize(
    "kind, models",
    [
        ("audit", '"{0}"'),
        ("sweep", '{{ model = "{0}", vary = ["x"], points = 2 }}'),
        ("ablation", '"{0}", {{ model = "{0}", set = {{ x = 0 }} }}'),
    ],
)
def test_every_kind_of_study_shows_them(cli, used, kind, models):
    Path("s.toml").write_text(f'kind = "{kind}"\nmodels = [{models.format(guesser())}]')
    output = cli(f"run --study s.toml {ROWS} --rate 0.25,0.2")
    assert_is_shown_everywhere(used, output)
    tables = [path for path in OUT.glob("tables/s*.tex") if not path.stem.endswith("flips")]  # that counts them
    assert tables and all(re.search(r"2 of \d+ flips", path.read_text()) for path in tables)


def test_an_attack_that_flips_nothing_is_not_taken_for_the_clean_graph(cli, graph):
    Path("lazy.py").write_text(LAZY.format(flips=0))
    output = cli(f"run {ROWS} --rate 0,0.25 --model {guesser()}")
    assert_is_shown_everywhere(f"0 of {budget(graph, 0.25)} flips", output)


def test_an_attack_that_uses_its_budget_gets_no_note(cli):
    output = cli(f"run --dataset {TINY} --attack dice --rate 0,0.1,0.25 --seeds 1 --model {guesser()}")
    assert not re.search(r"\d of \d+ flips", output + (OUT / "index.html").read_text("utf-8"))


def test_the_other_commands_show_them(cli, used):
    assert f"25% ({used})" in cli(f"attack --dataset {TINY} --attack lazy.py:Lazy --rate 0.25")
    assert used in cli(f"tune --dataset {TINY} --attack lazy.py:Lazy --rate 0.25 --trials 1 --model {guesser()}")
