"""A stored result is reused while what it read is unchanged, and while a checking fit gives it again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.runtime import runner
from bench.runtime.reuse import observed
from tests.helpers import TINY, query
from tests.methods.users.helpers import HEAD, model_source, run, write

CONFIG = "json.loads(Path('config.json').read_text())['answer']"
DATACLASS = f"@dataclasses.dataclass\nclass Config:\n    answer: int = {CONFIG}"
SETTING = "def setting(name): return int(os.environ.get(name, 0))"
OBSERVED = {
    "a file": (CONFIG, ""),
    "a dataclass's default": ("Config().answer", DATACLASS),
    "weights in NumPy's format": ("np.load('start.npy')", ""),
    "a file beside its own": ("int(Path(__file__).with_name('answer').read_text())", ""),
    "a helper that reads the environment": ("setting('ANSWER')", SETTING),
    "an import by a computed name": ("importlib.import_module('si' + 'zes').ANSWER", ""),
}


@pytest.fixture
def change_to(monkeypatch):
    def change(answer):
        write(
            {
                "config.json": f'{{\n"answer": {answer}}}',
                "code/answer": str(answer),
                "code/sizes.py": f"ANSWER = {answer}",
            }
        )
        np.save("start.npy", answer)
        monkeypatch.setenv("ANSWER", str(answer))

    return change


@pytest.mark.parametrize("answer, head", OBSERVED.values(), ids=OBSERVED)
def test_a_changed_input_is_noticed_even_if_the_checking_fit_does_not_read_it(answer, head, change_to):
    write({"code/net.py": model_source(f"task.seed and {answer}", head)})
    tables = []
    for value in (1, 2, 1):
        change_to(value)
        tables.append(run("code/net.py:Mine", seeds=2))
    assert [table.answer[1] for table in tables] == [1, 2, 1]
    assert tables[0].key[1] == tables[2].key[1]  # the first results were kept


def test_the_checking_fit_notices_what_cannot_be_observed():
    write({"net.py": model_source("int(os.path.exists('flag'))")})
    assert run("net.py:Mine", seeds=3).answer.tolist() == [0, 0, 0]
    write({"flag": ""})
    assert run("net.py:Mine", seeds=3).answer.tolist() == [1, 1, 1]


def test_retrain_is_the_way_out_where_the_checking_fit_is_blind(cli):
    write({"net.py": model_source("task.seed * os.path.exists('flag')")})
    assert run("net.py:Mine", seeds=2).answer.tolist() == [0, 0]
    write({"flag": ""})
    assert run("net.py:Mine", seeds=2, retrain=True).answer.tolist() == [0, 1]
    assert run("net.py:Mine", seeds=2).answer.tolist() == [0, 1]
    line = f"run --dataset {TINY} --rate 0 --seeds 2 --model net.py:Mine,gcn --set gcn.epochs=1"
    assert "Trained 4 fits" in cli(line)
    assert "Trained 2 fits" in cli(line, "--retrain")


def test_results_that_were_retrained_never_come_back():
    write({"net.py": model_source("task.seed and os.path.exists('flag') and int(open('flag').read())")})
    assert run("net.py:Mine", seeds=2).answer.tolist() == [0, 0]
    write({"flag": "1"})
    assert run("net.py:Mine", seeds=2, retrain=True).answer.tolist() == [0, 1]
    write({"flag": "2"})
    assert run("net.py:Mine", seeds=2).answer.tolist() == [0, 2]


def test_a_comment_other_line_ends_and_a_moved_folder_train_only_the_checking_fit(cli, change_to, monkeypatch):
    Path("first").mkdir()
    monkeypatch.chdir("first")
    change_to(1)
    answers = " * ".join(answer for answer, _ in OBSERVED.values())
    write({"code/net.py": model_source(answers, f"{DATACLASS}\n{SETTING}")})
    line = f"run --dataset {TINY} --rate 0 --seeds 3 --model"
    assert "Trained 3 fits" in cli(line, "code/net.py:Mine")
    for path in map(Path, ["code/net.py", "code/sizes.py", "config.json"]):
        comment = b"# A comment.\n" * (path.suffix == ".py")
        path.write_bytes((comment + path.read_bytes()).replace(b"\n", b"\r\n"))
    Path("code").rename("renamed")
    monkeypatch.chdir("..")
    monkeypatch.chdir(shutil.move("first", "second"))
    assert "Trained 1 fits" in cli(line, "renamed/net.py:Mine")


def test_copies_of_a_file_that_read_other_files_are_two_models():
    source = model_source(OBSERVED["a file beside its own"][0])
    write({"a/net.py": source, "a/answer": "1", "b/net.py": source, "b/answer": "2"})
    for _ in range(2):
        assert run(["a/net.py:Mine", "b/net.py:Mine"]).answer.tolist() == [1, 2]


def test_a_file_that_is_edited_during_a_command_is_not_mixed_into_its_results(tmp_path, change_to):
    change_to(1)
    edit = f"task.seed == 1 and task.n_nodes == 150 and os.system('cp two.json {tmp_path}/config.json')"
    write({"net.py": model_source(CONFIG, before=edit), "two.json": '{"answer": 2}'})
    assert run("net.py:Mine", seeds=3).status.tolist() == ["ok", "failed", "failed"]
    assert run("net.py:Mine", seeds=3).answer.tolist() == [2, 2, 2]


def test_an_attack_is_made_again_when_its_file_has_changed(change_to):
    perturb = f"def perturb(self, task): return np.array([[100, {CONFIG}]])"
    write({"flip.py": f"{HEAD}class Flip(bench.Attack):\n    {perturb}"})
    graph = bench.load_graph(TINY)
    for node in (1, 2):
        change_to(node)
        attacked = bench.attack(graph, 0.1, "flip.py:Flip", out="out")
        assert (attacked.adjacency != graph.adjacency).nonzero()[0].tolist() == [node, 100]


def test_tuning_does_not_reuse_the_trials_of_other_inputs():
    fields = "@dataclasses.dataclass(frozen=True)\nclass Tuned(Mine):\n    size: int = bench.param(1, low=1, high=9)"
    write({"net.py": model_source("task.labels.clip(0) * os.path.exists('flag')") + fields})
    before = bench.tune(datasets=TINY, models="net.py:Tuned", rates=0, trials=2, jobs=0).val_accuracy[0]
    write({"flag": ""})
    after = bench.tune(datasets=TINY, models="net.py:Tuned", rates=0, trials=2, jobs=0).val_accuracy[0]
    assert before < after == 1


def test_folders_whose_model_read_other_contents_are_not_merged(cli, change_to):
    write({"net.py": model_source(CONFIG)})
    for answer in (1, 2):
        change_to(answer)
        run("net.py:Mine", out=f"out{answer}")
    before = query("out1/results.db", "SELECT * FROM fits")
    assert "config.json" in cli("report --out out1 --merge out2", status=2)
    assert query("out1/results.db", "SELECT * FROM fits") == before


def test_a_worker_without_the_users_folder_gets_the_files_that_the_model_reads(change_to, monkeypatch, tmp_path):
    def on_another_machine(home, *arguments):
        return observed(tmp_path / "empty", *arguments)

    change_to(2)
    write({"net.py": model_source(CONFIG), "empty/nothing": ""})
    monkeypatch.setattr(runner, "observed", on_another_machine)
    assert run("net.py:Mine", seeds=2).answer.tolist() == [2, 2]
