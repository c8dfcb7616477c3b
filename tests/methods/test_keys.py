"""A key changes with a built-in's version and with a user's source, and with nothing else."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bench
from bench.attacks.built_ins import ATTACKS
from bench.attacks.registry import find_attack
from bench.data.splits.choosing import find_split
from bench.methods import versions
from bench.models.built_ins import MODELS
from bench.models.registry import find_model
from bench.runtime.jobs import AttackJob, FitJob
from tests.helpers import ROOT, TINY, model_file

KEYS = f"""
import json, bench
from bench.attacks.registry import find_attack
from bench.data.splits.choosing import find_split
from bench.runtime.jobs import AttackJob, FitJob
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
    Path(path).write_text(text.replace(old, new), "utf-8")


def keys():
    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    return json.loads(subprocess.check_output([sys.executable, "-c", KEYS], env=environment))


def raise_version(path):
    text = Path(path).read_text("utf-8")
    Path(path).write_text(re.sub(r"version = (\d+)", r"version = \g<1>0", text), "utf-8")


@pytest.mark.slow
def test_only_a_new_version_changes_a_key_and_only_its_own():
    shutil.copytree(ROOT / "bench", "bench", ignore=shutil.ignore_patterns("__pycache__"))
    model_file("return super().fit(task)")
    before = keys()
    for layer, base, module in (("models", "GCN", "gcn"), ("attacks", "Dice", "dice")):
        Path(f"bench/{layer}/new.py").write_text(f"from bench.{layer}.{module} import {base}\nclass New({base}): ...")
        replace(f"bench/{layer}/built_ins.py", "_PLACES = {", '_PLACES = {"new": "new:New",')
    replace("bench/core/errors.py", "Did you mean", "Perhaps")
    replace("bench/core/errors.py", "guess", "suggestion")
    replace("bench/core/terms.py", '"macro-F1"', '"Macro F1"')
    replace("bench/models/gcn.py", "Two graph convolutions", "A pair of graph convolutions")
    replace("bench/models/gcn.py", "    epochs: int =", "    later: int = param(3)\n    epochs: int =")
    replace("bench/methods/attack.py", "    seed: int = field", "    later: int = 3\n    seed: int = field")
    Path("bench/models/gat.py").rename("bench/models/moved.py")
    for path in Path("bench").rglob("*.py"):
        path.write_text(path.read_text("utf-8").replace("models.gat", "models.moved"), "utf-8")
    replace("bench/models/built_ins.py", "gat:GAT", "moved:GAT")
    assert keys() == before

    raise_version("bench/models/moved.py")
    raise_version("bench/attacks/metattack/attack.py")
    assert [name for name, key in keys().items() if key != before[name]] == ["gat", "metattack"]
    raise_version("bench/models/gcn.py")
    assert [name for name, key in keys().items() if key == before[name]] == ["dice"]


def test_a_later_parameter_enters_the_key_once_it_is_off_its_default(monkeypatch):
    monkeypatch.setitem(versions._VERSION_1["parameters"], "GCN", ["hidden"])
    assert versions.keyed_params(bench.GCN()) == {"hidden": 16}
    assert versions.keyed_params(bench.GCN(epochs=5)) == {"hidden": 16, "epochs": 5}


def test_every_built_in_has_a_version_of_its_own():
    assert [cls for cls in (*MODELS.values(), *ATTACKS.values()) if not versions.version_of(cls)] == []


def test_version_1_has_the_keys_that_format_2_stored(graph):
    clean = bench.Attacked("", 0, graph.adjacency, find_split(graph, 0))
    assert FitJob(graph, clean, find_model("mlp"), 0).key == "4b9958ead49c852f6a828014"
    assert AttackJob(graph, clean.split, "dice", find_attack("dice"), 5).key == "a2e945e4e94dbb0fe5bf511e"


def test_a_users_model_still_finds_the_values_that_the_first_release_tuned():
    assert find_model(model_file("return super().fit(task)")).nameless_code == "47aca1d6129d5a1e6241eb9b"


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
