"""A key changes with the code that its result depends on, and with nothing else."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench import sources
from bench.models.registry import find_model
from tests.helpers import ROOT, TINY, model_file

KEYS = f"""
import json, bench
from bench.attacks.registry import find_attack
from bench.data.splits import find_split
from bench.execution.jobs import AttackJob, FitJob
from bench.models.registry import find_model

graph = bench.load_graph({TINY!r})
clean = bench.Attacked("", 0, graph.adjacency, find_split(graph, 0))
keys = {{name: FitJob(graph, clean, find_model(name), 0).key for name in ("gcn", "gat", "mine.py:Mine")}}
for name in ("metattack", "dice"):
    keys[name] = AttackJob(graph, clean.split, name, find_attack(name), 5).key
print(json.dumps(keys))
"""


def replace(path, old, new):
    text = Path(path).read_text("utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new, 1), "utf-8")


def test_new_methods_and_other_words_invalidate_nothing_and_other_code_only_its_own():
    shutil.copytree(ROOT / "bench", "bench", ignore=shutil.ignore_patterns("__pycache__"))
    model_file("return super().fit(task)")

    def keys():
        environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
        return json.loads(subprocess.check_output([sys.executable, "-c", KEYS], env=environment))

    before = keys()
    for layer, base, module, table in (("models", "GCN", "gcn", "MODELS"), ("attacks", "Dice", "dice", "ATTACKS")):
        Path(f"bench/{layer}/new.py").write_text(f"from bench.{layer}.{module} import {base}\nclass New({base}): ...")
        with Path(f"bench/{layer}/registry.py").open("a") as registry:
            registry.write(f"from bench.{layer}.new import New\n{table}['new'] = New\n")
    replace("bench/errors.py", "Did you mean", "Perhaps")
    replace("bench/models/training.py", "Try a lower learning rate", "Lower the learning rate")
    replace("bench/models/gcn.py", "Two graph convolutions", "A pair of graph convolutions")
    assert keys() == before
    replace("bench/models/attention.py", "_SLOPE = 0.2", "_SLOPE = 0.3")
    replace("bench/attacks/surrogate.py", "16, 100", "16, 101")
    assert [name for name, key in keys().items() if key != before[name]] == ["gat", "metattack"]


@pytest.mark.parametrize(
    "statement",
    [
        "import parts.deep",
        "import parts.deep as d",
        "from parts import deep",
        "from parts.deep import VALUE",
        "from parts.deep import *",
        "import parts.relative",
        "def later():\n    from parts import deep",
    ],
)
def test_editing_a_module_imported_in_any_form_changes_the_code(statement):
    Path("parts").mkdir()
    Path("parts/__init__.py").write_text("")
    Path("parts/relative.py").write_text("from . import deep")
    model = model_file("return super().fit(task)")
    Path("mine.py").write_text(f"{statement}\n{Path('mine.py').read_text()}")

    def code(value):
        Path("parts/deep.py").write_text(f"VALUE = {value}")
        return find_model(model).code

    assert code(1) == code(1) != code(22)


def test_packages_that_are_installed_beside_this_one_are_no_part_of_a_key(tmp_path, monkeypatch):
    expected = sources._sources("bench.models.gcn")
    shutil.copytree(sources.ROOT / "bench", tmp_path / "bench")
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("VERSION = 1")
    monkeypatch.setattr(sources, "ROOT", tmp_path)
    assert sources._sources.__wrapped__("bench.models.gcn") == expected
