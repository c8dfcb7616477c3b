"""A fit scores what it would score alone, whatever ran before it or runs beside it."""

import dataclasses
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from tests.helpers import TINY
from tests.methods.users.helpers import HEAD, imported, model_source, run, write

# Each keeps the first seed that it meets, and gives it as ANSWER.
CACHES = {
    "on the class": ("", "Mine.kept = ANSWER = getattr(Mine, 'kept', task.seed)"),
    "in a global": ("KEPT = {}", "ANSWER = KEPT.setdefault(0, task.seed)"),
    "in a helper": ("import helper", "helper.KEPT.setdefault(0, task.seed); ANSWER = helper.kept()"),
    "in a late import": ("", "ANSWER = __import__('helper').KEPT.setdefault(0, task.seed)"),
    "in the environment": ("", "ANSWER = int(os.environ.setdefault('KEPT', str(task.seed)))"),
    "in torch": ("", "torch.kept = getattr(torch, 'kept', lambda: task.seed); ANSWER = torch.kept()"),
    "in a file": ("", "os.path.exists('kept.npy') or np.save('kept', task.seed); ANSWER = np.load('kept.npy')"),
}
HELPER = {"importable/helper.py": "KEPT = {}\ndef kept(): return KEPT[0]"}


@pytest.mark.parametrize("head, statement", CACHES.values(), ids=CACHES)
def test_no_cache_reaches_the_next_fit(head, statement, monkeypatch, graph):
    write(HELPER)
    module = imported(model_source("ANSWER", head, statement), monkeypatch)
    for model in ("importable/net.py:Mine", module.Mine):
        assert [bench.fit(model, graph, seed=seed).scores[0] for seed in (1, 2)] == [1, 2]
    assert not (hasattr(module.Mine, "kept") or hasattr(torch, "kept") or "KEPT" in os.environ)


@pytest.mark.parametrize("jobs", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_no_cache_reaches_the_next_fit_of_a_command(jobs):
    write(HELPER | {f"{n}.py": model_source("ANSWER", *cache) for n, cache in enumerate(CACHES.values())})
    table = run([f"{n}.py:Mine" for n in range(len(CACHES))], seeds=3, jobs=jobs)
    assert table.answer.tolist() == table.seed.tolist()


@pytest.mark.slow
def test_fits_that_run_at_once_load_their_own_checkpoints(tmp_path):
    """Wherever the file lies, and even if the user has one of that name. Each waits, so that the other has saved."""
    places = ["best.pt", "saved/best.pt", str(tmp_path / "elsewhere/best.pt")]
    write({"best.pt": "the user's", "saved/best.pt": "the user's", "elsewhere/other": ""})
    for number, place in enumerate(places):
        saving = f"torch.save(task.seed, {place!r}); time.sleep(0.2)"
        write({f"{number}.py": model_source(f"torch.load({place!r})", "import time", saving)})
    table = run(["0.py:Mine", "1.py:Mine", "2.py:Mine"], seeds=3, jobs=2)
    assert table.answer.tolist() == table.seed.tolist()
    assert Path("best.pt").read_text() == Path("saved/best.pt").read_text() == "the user's"


def test_a_cache_at_an_absolute_path_is_refused_in_later_commands_too(tmp_path):
    place = repr(str(tmp_path / "kept.npy"))
    write({"net.py": model_source(f"np.load({place})", "", f"os.path.exists({place}) or np.save({place}, task.seed)")})
    for retrain in (False, False, True):
        table = run("net.py:Mine", seeds=3, retrain=retrain)
        done = table[table.status == "ok"]
        assert done.answer.tolist() == done.seed.tolist() and len(done) < 2


def test_a_model_reads_its_files_by_relative_paths(monkeypatch):
    write({"data/answer": "1", "work/more/answer": "1"})
    write({"work/net.py": model_source("sum(int(Path(each, 'answer').read_text()) for each in ('../data', 'more'))")})
    monkeypatch.chdir("work")
    assert run("net.py:Mine").answer.tolist() == [2]


def test_a_whole_module_can_be_saved_and_loaded(monkeypatch, graph):
    saving = "torch.save(Layer(), 'whole.pt'); ANSWER = torch.load('whole.pt', weights_only=False).answer"
    module = imported(model_source("ANSWER", "class Layer(torch.nn.Module): answer = 2", saving), monkeypatch)
    assert [bench.fit(each, graph).scores[0] for each in ("importable/net.py:Mine", module.Mine)] == [2, 2]


def test_a_log_that_is_opened_on_import_gets_each_line_once(graph):
    handler = "logging.FileHandler(Path(__file__).with_name('log'))"
    head = f"import logging\nLOG = logging.getLogger('mine')\nLOG.addHandler({handler})"
    write({"net.py": model_source("0", head, "LOG.error(task.seed)")})
    for seed in (1, 2):
        bench.fit("net.py:Mine", graph, seed=seed)
    assert Path("log").read_text().split() == ["1", "2"]


def test_what_a_file_draws_when_it_is_imported_is_the_same_for_every_fit(graph):
    write({"net.py": model_source("DRAWN", "DRAWN = np.random.randint(3, size=150)")})
    first, second = (bench.fit("net.py:Mine", graph, seed=seed).scores for seed in (0, 1))
    assert np.array_equal(first, second)


NETS = f"""{HEAD}
class Plain(torch.nn.Module):
    def __init__(self, nfeat, nclass, epochs=10):
        super().__init__()
        self.linear = torch.nn.Linear(nfeat, nclass)

    def forward(self, x, adj):
        return adj @ self.linear(x)

class SharedCache(Plain):
    cache = {{}}

    def forward(self, x, adj):
        return super().forward(x, self.cache.setdefault("any size", adj))
"""


def test_a_graph_that_is_kept_on_the_class_does_not_hide_an_attack():
    write({"nets.py": NETS})
    models = ["nets.py:Plain", "nets.py:SharedCache"]
    table = bench.run(datasets=TINY, models=models, attacks="dice", rates=[0, 0.5], seeds=1, jobs=0)
    plain, cached = (table.roc_auc[table.model == name].tolist() for name in ("Plain", "SharedCache"))
    assert plain == cached and plain[1] < plain[0]


def test_the_trained_module_is_of_the_users_own_class(monkeypatch, graph):
    module = imported(NETS, monkeypatch)
    trained = bench.fit(module.Plain, graph).module
    assert type(trained) is type(pickle.loads(pickle.dumps(trained))) is module.Plain


def test_no_attack_meets_what_another_left():
    source = f"""{HEAD}
class Once(bench.Attack):
    def perturb(self, task):
        assert not (hasattr(Once, "ran") or Path("ran").exists())
        Once.ran = Path("ran").write_text("")
        return np.array([[0, 1]])
"""
    write({"once.py": source})
    table = bench.run(
        datasets=TINY, models=bench.GCN(epochs=1), attacks="once.py:Once", rates=[0.1, 0.2], seeds=1, jobs=0
    )
    assert table.status.tolist() == ["ok", "ok"]


def test_a_trained_model_that_changes_as_it_predicts_meets_each_attacked_graph_anew():
    predict_on = """
    def predict_on(self, fit, task):
        open("calls", "a").write("x")
        return np.full(task.n_nodes, min(2, len(open("calls").read()) // 3))
"""
    write({"net.py": model_source("0", before="open('calls', 'w')") + predict_on})
    graph = bench.load_graph(TINY)
    attacked = [bench.attack(graph, rate, "dice") for rate in (0.1, 0.2, 0.3)]
    evasions = [dataclasses.replace(each, provenance=each.provenance | {"stage": "evasion"}) for each in attacked]
    table = bench.run(datasets=graph, models="net.py:Mine", attacks=evasions, seeds=1, jobs=0)
    assert set(table.stage) == {"evasion"} and set(table.status) == {"ok"}
    assert table.macro_f1.nunique() == 1
