"""Time and memory."""

import re
import threading
from pathlib import Path

import psutil
import pytest

from bench.runtime import messages
from bench.runtime.memory_limit import memory_limit
from bench.runtime.pools import LocalPool
from tests.helpers import TINY, model_file, query, results, wait_until

RUN = f"run --dataset {TINY} --rate 0"


@pytest.mark.slow
def test_a_fit_that_hangs_in_native_code_times_out_alone(cli):
    model = model_file("task.seed or task.n_nodes != 150 or sum(range(10**15)); return Fit(np.zeros(150))")
    output = cli(f"{RUN} --seeds 2 --timeout 2 --model {model}", status=1)
    assert re.search(r'mine.py", line 11 in fit\nIt was stopped after 2 s.*--timeout', output)
    assert results().status.tolist() == ["failed", "ok"]


def test_a_log_shows_progress_while_nothing_finishes(capsys, monkeypatch):
    monkeypatch.setattr(messages, "_LOG_SECONDS", 0.01)
    with messages.Messages().progress("Work", 3, "fits"):
        wait_until(lambda: "Work: 0/3 fits in 0:00:" in capsys.readouterr().err)


@pytest.mark.slow
def test_a_closed_pool_leaves_no_thread_to_race_the_exit():
    before, pool = set(threading.enumerate()), LocalPool(1)
    assert pool.submit(abs, -1).result() == 1
    pool.close()
    assert set(threading.enumerate()) <= before


def test_a_dry_run_goes_by_the_measured_times(cli):
    line = f"{RUN} --model {model_file('return Fit(np.zeros(150))')} --seeds"
    cli(line, 2)
    query("reports/latest/results.db", "UPDATE timings SET seconds = 2 * 60")
    assert "8 fits to do, 2 fits already done: about 8 min" in cli(line, 10, "--dry-run")


@pytest.mark.parametrize(
    "files, environment, megabytes",
    [
        ({"memory.max": 300 << 20}, {}, 300),
        ({"job/memory.max": 300 << 20, "job/step/memory.max": "max"}, {}, 300),
        ({"memory/job/memory.limit_in_bytes": 200 << 20, "memory/memory.limit_in_bytes": 2**63}, {}, 200),
        ({}, {"MEM_PER_NODE": "100"}, 100),
        ({}, {"MEM_PER_CPU": "100", "CPUS_ON_NODE": "4"}, 400),
        ({}, {"MEM_PER_NODE": "0"}, psutil.virtual_memory().total / 2**20),
    ],
)
def test_the_memory_is_the_least_of_all_limits(tmp_path, monkeypatch, files, environment, megabytes):
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (contents | {"proc/self/cgroup": "4:memory:/job\n1:cpu:/\n0::/job/step"}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{value}\n")
    for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"):
        monkeypatch.setenv(f"SLURM_{name}", environment.get(name, ""))
    assert memory_limit(tmp_path) == megabytes * 2**20


def test_work_past_a_slurm_jobs_memory_is_refused(cli, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "300")
    assert "Slurm job has 0.3 GB" in cli(f"{RUN} --model gcn", status=2)


def test_where_an_attack_cannot_finish_the_estimate_names_one_that_can(cli):
    line = "run --dataset csbm:nodes=40000:degree=10 --model gcn --rate 0.05 --seeds 1 --dry-run"
    assert re.search(r"hours.*In place of metattack, --attack meta-pgd \(poisoning\) can finish", cli(line))
    assert "In place of" not in cli(line, "--attack", "meta-pgd")
