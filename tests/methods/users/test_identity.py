"""A user's method is never given the result of other code, or of the same code with other values."""

import dataclasses
import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.models.registry import find_model
from tests.helpers import TINY, model_file, results

HEAD = "import os, sys\nimport numpy as np\nimport bench\n"


def model_source(answer, head=""):
    """A model that predicts the class `answer` for every node."""
    fit = f"def fit(self, task):\n        return bench.Fit(np.full(task.n_nodes, {answer}))"
    return f"{HEAD}{head}\nclass Mine(bench.Model):\n    {fit}\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def predicted(model, jobs=0):
    """The class that a run's result says that the model predicts."""
    graph = bench.load_graph(TINY)
    graph = dataclasses.replace(graph, labels=np.repeat([0, 1, 2], [25, 50, 75]))
    table = bench.run(datasets=graph, models=model, rates=0, seeds=1, jobs=jobs, quiet=True)
    return round(6 * table.test_accuracy.iloc[-1]) - 1  # the classes hold one, two and three sixths of the nodes


@pytest.fixture(autouse=True)
def own_modules(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [str(tmp_path / "importable"), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


LAYOUTS = {
    "through its package": ("repo/pack/net.py", "from pack.helper import ANSWER", "repo/pack/helper.py"),
    "relatively": ("repo/pack/net.py", "from .helper import ANSWER", "repo/pack/helper.py"),
    "from the parent package": ("repo/pack/nets/net.py", "from ..helper import ANSWER", "repo/pack/helper.py"),
    "from a sibling folder": ("repo/models/net.py", "from utils.helper import ANSWER", "repo/utils/helper.py"),
    "from the path": ("repo/net.py", "from helper import ANSWER", "importable/helper.py"),
    "after extending the path": ("repo/net.py", "sys.path.append('far')\nfrom helper import ANSWER", "far/helper.py"),
}


@pytest.mark.parametrize("main, statement, helper", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.slow
def test_an_edit_to_a_helper_changes_the_result_wherever_it_lies(main, statement, helper):
    write({main: model_source("ANSWER", statement), "repo/pack/__init__.py": ""})
    for answer in (0, 1, 0):
        write({helper: f"ANSWER = {answer}"})
        assert predicted(f"{main}:Mine") == answer


def test_a_helper_that_is_imported_only_in_fit_counts_too():
    write({"net.py": model_source("__import__('helper').ANSWER", "sys.path.append('far')")})
    for answer in (0, 1):
        write({"far/helper.py": f"ANSWER = {answer}"})
        assert predicted("net.py:Mine") == answer


@pytest.mark.parametrize(
    "answer, head",
    [
        ("ANSWER", "ANSWER = int(os.environ['ANSWER'])"),
        ("int(os.environ['ANSWER'])", ""),
        ("answer()", "def answer(given=int(os.environ['ANSWER'])): return given"),
        ("answer()", "if os.environ['ANSWER'] == '0':\n    def answer(): return 0\nelse:\n    def answer(): return 1"),
        ("answer(0, 1)", "answer = (min, max)[int(os.environ['ANSWER'])]"),
        ("Options.answer", "class Options: answer = int(os.environ['ANSWER'])"),
        ("table['a'][0]", "table = {'a': np.array([int(os.environ['ANSWER'])])}"),
    ],
)
def test_a_value_from_the_environment_changes_the_result(answer, head, monkeypatch):
    write({"net.py": model_source(answer, head)})
    for value in (0, 1):
        monkeypatch.setenv("ANSWER", str(value))
        assert predicted("net.py:Mine") == value


def make(answer):
    class Made(bench.Model):
        def fit(self, task):
            return bench.Fit(np.full(task.n_nodes, answer))

    return Made


def test_classes_that_differ_only_in_a_closure_differ():
    assert [predicted(make(answer)) for answer in (0, 1)] == [0, 1]
    assert find_model(make(1)).code == find_model(make(1)).code
    assert find_model(make(0)).nameless_code != find_model(make(1)).nameless_code


def imported(source, monkeypatch, *arguments):
    write({"importable/net.py": source})
    monkeypatch.setattr(sys, "argv", ["net.py", *arguments])
    sys.modules.pop("net", None)
    importlib.invalidate_caches()
    return importlib.import_module("net")


def test_a_global_from_the_command_line_changes_the_result(monkeypatch):
    source = model_source("ANSWER", "ANSWER = int(sys.argv[1])")
    assert [predicted(imported(source, monkeypatch, answer).Mine) for answer in "01"] == [0, 1]


@pytest.mark.parametrize("jobs", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_file_edited_after_its_import_runs_as_it_was_loaded_and_under_its_own_key(jobs, monkeypatch):
    old = imported(model_source("0 + SHIFT", "SHIFT = 0"), monkeypatch)
    old.SHIFT = 2
    write({"importable/net.py": (edited := model_source("1 + SHIFT", "SHIFT = 0"))})
    assert predicted(old.Mine, jobs) == 2
    old.SHIFT = 0
    assert predicted(old.Mine) == 0
    assert predicted(imported(edited, monkeypatch).Mine) == 1


def test_a_class_has_one_key_from_its_file_and_from_python(monkeypatch):
    source = model_source(
        "answer() + self.more", "from math import floor\nANSWER = 1\ndef answer(by=1): return floor(ANSWER * by)"
    )
    module = imported(source + "    more = 0\n", monkeypatch)
    assert not Identity(module.Mine).facts
    assert find_model(module.Mine).code == find_model("importable/net.py:Mine").code


def test_where_a_value_cannot_be_hashed_nothing_is_reused_and_the_command_says_so(cli):
    write({"net.py": model_source("int(LOCK.locked())", "import threading\nLOCK = threading.Lock()")})
    for _ in range(2):
        printed = cli(f"run --dataset {TINY} --rate 0 --seeds 1 --model net.py:Mine")
        assert "Trained 1 fits" in printed and "Mine uses `LOCK`" in printed


@pytest.mark.slow
def test_packages_scripts_and_own_pyg_layers_reach_a_worker(cli, monkeypatch):
    layer = """
import argparse, torch
from torch_geometric.nn import MessagePassing
argparse.ArgumentParser().parse_args()

class Layer(MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

class Net(torch.nn.Module):
    def __init__(self, nfeat, nclass):
        super().__init__()
        self.linear, self.layer = torch.nn.Linear(nfeat, nclass), Layer()

    def forward(self, x, edge_index):
        return self.layer(self.linear(x), edge_index)
"""
    module = imported(layer, monkeypatch)
    code = find_model(module.Net).code
    write({"repo/pack/__init__.py": "", "repo/pack/layer.py": layer, "repo/pack/net.py": "from .layer import Net"})
    models = [module.Net, "repo/pack/net.py:Net"]
    table = bench.run(datasets=TINY, models=models, rates=0, seeds=1, jobs=1, set={"epochs": 3})
    assert table.status.tolist() == ["ok"] * 2 and table.test_accuracy.nunique() == 1
    assert find_model(module.Net).code == code  # PyG has added methods to the layer's class by now


def test_models_of_one_name_run_side_by_side(cli):
    fields = "size: int = 1"
    first, second = (model_file(f"return Fit(np.full(150, {n}))", "GCN", f"{n}.py", "Model", fields) for n in (0, 1))
    cli(f"run --dataset {TINY} --rate 0 --seeds 1 --model gcn,{first},{second} --set gcn.epochs=2,1.py:GCN.size=5")
    assert results().series.tolist() == ["gcn (epochs=2)", "0.py:GCN", "1.py:GCN (size=5)"]
    assert results().key.nunique() == 3
    table = bench.run(datasets=TINY, models=[make(0), make(1)], rates=0, seeds=1, jobs=0, out="python")
    assert table.model.tolist() == ["Made (1)", "Made (2)"]
