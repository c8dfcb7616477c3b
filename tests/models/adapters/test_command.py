"""A command as a model."""

import json
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import bench
from bench.models.registry import find_model
from tests.helpers import TINY, results, wait_until

PROGRAM = """
import sys
import numpy as np
graph, predictions, seed, shift, word = sys.argv[1:]
data = np.load(graph)
assert word == "$HOME; {x}" and data["adj_shape"].tolist() == [150, 150] and data["attr_shape"].tolist() == [150, 60]
assert np.flatnonzero(data["labels"] >= 0).tolist() == sorted([*data["idx_train"], *data["idx_val"]])
open("left behind", "x")
np.save(predictions, (np.diff(data["adj_indptr"]) + int(seed) + int(shift)) % 3)
"""
COMMAND = [sys.executable, "train.py", "{graph}", "{predictions}", "{seed}", "{shift}", "$HOME; {{x}}"]


def command_file(program=PROGRAM, **changes):
    lines = {"command": COMMAND, "files": ["*.py"]} | changes
    Path("mine").mkdir(exist_ok=True)
    Path("mine/train.py").write_text(program)
    text = "".join(f"{key} = {json.dumps(value)}\n" for key, value in lines.items())
    Path("mine/Mine.toml").write_text(text + "[params]\nshift = { default = 0, low = 0, high = 1 }\n")
    return "mine/Mine.toml"


def test_it_gets_the_graph_the_seed_and_its_parameters_and_meets_no_shell(graph):
    fit = bench.fit(command_file(), graph, seed=1, set={"shift": 1})
    assert fit.scores.tolist() == ((np.diff(graph.adjacency.indptr) + 2) % 3).tolist()


def test_its_files_identify_it():
    codes = [find_model(command_file(PROGRAM + more)).code for more in ("", "# a comment\n", "print()\n")]
    assert codes[0] == codes[1] != codes[2]


@pytest.mark.slow
def test_it_is_swept_in_workers_and_a_failure_fails_that_fit_alone(cli):
    path = command_file(PROGRAM + "if shift == '1':\n    sys.exit('out of luck')\n")
    printed = cli(f"sensitivity --dataset {TINY} --rate 0 --seeds 1 --model {path} --param shift --jobs 1", status=1)
    assert results().status.tolist() == ["ok", "failed"] and "out of luck" in printed


def test_a_timeout_ends_all_that_it_started(graph, tmp_path):
    program = (
        "import subprocess, sys, time\n"
        "print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']).pid)\ntime.sleep(60)"
    )
    with pytest.raises(RuntimeError, match="timeout") as failure:
        bench.fit(command_file(program, timeout=1), graph)
    child = int(str(failure.value).split()[-1])
    wait_until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE, 10)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"command": "python train.py"}, "list of texts"),
        ({"command": ["python train.py", *COMMAND[2:]]}, "no program"),
        ({"command": [*COMMAND, "{shfit}"]}, "Did you mean 'shift'"),
        ({"command": COMMAND[:5]}, "{shift}"),
        ({"files": ["*.toml"]}, "train.py, which is not among its files"),
        ({"files": ["*.jl"]}, "matches no file"),
        ({"timeuot": 3}, "Did you mean 'timeout'"),
    ],
)
def test_what_cannot_run_is_refused_when_the_file_is_read(changes, message):
    with pytest.raises(bench.InputError, match=message):
        find_model(command_file(**changes))


@pytest.mark.slow
def test_its_tables_and_its_rows_say_that_it_met_transferred_attacks_only(cli):
    cli(f"run --dataset {TINY} --attack dice --rate 0,10% --seeds 1 --model {command_file()}")
    assert results().remarks.str.contains("transferred attacks only").all()
    tables = list(Path("reports/latest/tables").glob("custom*.tex"))
    assert tables and all("transferred attacks" in table.read_text("utf-8") for table in tables)
