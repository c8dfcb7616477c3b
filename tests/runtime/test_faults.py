"""Real processes, really killed."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest
from pandas.testing import assert_frame_equal

from tests.helpers import TINY, model_file, query, results, start, wait_until
from tests.methods.users.helpers import model_source, run, write

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")]
KILLS = int(os.environ.get("BENCH_KILLS", "1"))  # for each command
SHORT = "--set epochs=30,rounds=4"
COMMANDS = {
    "run": f"run --dataset {TINY} --model gcn,gat,rgsla --rate 0,0.05 --seeds 3 {SHORT}",
    "tune": f"tune --dataset {TINY} --model gcn --rate 0 --trials 14 --set epochs=30",
    "attack": f"attack --dataset {TINY} --attack metattack,adaptive --model rgsla --rate 0.1,0.25 --set rounds=4",
}


def contents(out):
    """All that a command leaves, without timings."""
    files = {
        path.name: path.read_bytes()
        for pattern in ("attacks/*", "tuned.json", "tables/custom*")
        for path in Path(out).glob(pattern)
        if path.stem != "custom-cost"
    }
    fits = query(f"{out}/results.db", "SELECT key, status, nodes FROM fits ORDER BY key")
    trials = Path(out, "optuna.db").exists() and query(
        f"{out}/optuna.db", "SELECT number, state, value FROM trials JOIN trial_values USING (trial_id)"
    )
    return files, fits, trials


def stored(out):
    if not Path(out, "results.db").exists() or not query(f"{out}/results.db", "SELECT 1 FROM sqlite_master"):
        return 0
    return query(f"{out}/results.db", "SELECT (SELECT count(*) FROM fits) + (SELECT count(*) FROM attacks)")[0][0]


def assert_all_end(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, processes)), 30)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_killed_command_resumes_to_the_undisturbed_results(cli, command):
    begun = time.monotonic()
    cli(f"{COMMANDS[command]} --out calm")
    seconds = time.monotonic() - begun
    for seed in range(KILLS):
        rng, out = random.Random(f"{command}{seed}"), f"killed{seed}"
        with start(f"{COMMANDS[command]} --out {out} --jobs 2") as driver:
            # Every other kill may also fall before the first result, while the store is being made.
            wait_until(lambda: Path(out).exists() if seed % 2 else stored(out))  # noqa: B023
            time.sleep(rng.uniform(0, seconds / 2 + 3 * (seed % 2)))
            workers = psutil.Process(driver.pid).children(recursive=True)
            driver.kill()
        assert_all_end(workers)
        finished = stored(out) and query(f"{out}/results.db", "SELECT key, seconds FROM fits")
        cli(f"{COMMANDS[command]} --out {out}")
        assert contents(out) == contents("calm")
        assert set(finished or ()) <= set(query(f"{out}/results.db", "SELECT key, seconds FROM fits"))


def test_results_do_not_depend_on_the_number_of_workers(cli):
    for jobs in (1, 2):
        cli(f"{COMMANDS['run']} --seeds 1 --jobs {jobs} --out o{jobs}")
    assert contents("o1") == contents("o2")
    assert_frame_equal(results("o1"), results("o2"))


def test_a_dead_worker_costs_a_retry_and_a_deadly_job_fails_alone(cli):
    model = model_file("""
        died = Path(__file__).with_name("died")
        if task.seed == 2 or (task.seed == 3 and not died.exists()):
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return Fit(np.zeros(150))
    """)
    assert "died 3 times" in cli(f"run --dataset {TINY} --rate 0 --seeds 4 --jobs 2 --model {model}", status=1)
    assert results().status.tolist() == ["ok", "ok", "failed", "ok"]


def test_ctrl_c_reports_what_is_there():
    model = model_file("time.sleep(600 * task.seed * (task.n_nodes == 150)); return Fit(np.zeros(150))")
    line = f"run --dataset {TINY} --rate 0 --seeds 2 --jobs 1 --model {model}"
    # A shell's background job, which this test may be part of, passes on that it ignores Ctrl-C.
    with start(line, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as driver:
        wait_until(lambda: stored("reports/latest") > 2)  # the trial's two, and the first fit
        workers = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)
        output = driver.communicate(timeout=60)[0]
    assert driver.returncode == 130 and "Traceback" not in output
    assert results().seed.tolist() == [0] and "1 fits missing" in Path("reports/latest/index.html").read_text()
    assert_all_end(workers)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a process with its parent")
def test_a_worker_that_hangs_in_native_code_dies_with_its_driver():
    model = model_file("Path(__file__).with_name('hanging').touch(); sum(range(10**10))")
    with start(f"run --dataset {TINY} --rate 0 --seeds 1 --jobs 1 --model {model}") as driver:
        wait_until(Path("hanging").exists)
        workers = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    assert_all_end(workers)


def test_nothing_is_said_to_be_kept_in_a_deleted_folder(cli):
    model = model_file("import shutil; shutil.rmtree(Path(__file__).with_name('out'), True); return Fit(np.zeros(150))")
    output = cli(f"run --dataset {TINY} --rate 0 --seeds 2 --out out --model {model}", status=1)
    assert "was deleted or moved" in output and "is kept" not in output


def test_a_full_disk_is_reported_and_loses_nothing(cli):
    import resource

    line = f"run --dataset {TINY} --model gcn --set epochs=2 --rate 0 --seeds 60"
    cli(f"{line} --out calm")
    limit = Path("calm/results.db").stat().st_size - 12_000
    with start(
        f"{line} --jobs 0 --out full", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    ) as driver:
        output = driver.communicate()[0]
    assert driver.returncode == 1 and "is kept" in output and "Traceback" not in output
    assert 0 < (done := stored("full")) < 60
    assert f"Trained {60 - done} fits" in cli(f"{line} --out full")
    assert contents("full") == contents("calm")


@contextmanager
def cluster(folder, n_workers):
    """The address, and the processes of the scheduler and the workers."""
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, loopback = f"tcp://127.0.0.1:{port}", "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    folder.mkdir()
    with ExitStack() as stack:

        def dask(line):
            command = [sys.executable, "-m", "dask", *line.split(), *loopback.split()]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = dask(f"scheduler --port {port}")
        workers = [dask(f"worker {address} --nthreads 1 --no-nanny") for _ in range(n_workers)]
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout=60)
        yield address, scheduler, workers


def test_a_cluster_that_loses_a_worker_gives_the_local_results(cli, tmp_path):
    Path("helper.py").write_text("EPOCHS = 30\n")
    model = model_file("return GCN(epochs=helper.EPOCHS).fit(task)")
    Path("mine.py").write_text("import helper\n" + Path("mine.py").read_text())
    line = f"run --dataset {TINY} --model gat,rgsla,{model} --rate 0,0.05 --seeds 3 {SHORT}"
    tune = f"tune --dataset {TINY} --model gcn --set epochs=10 --rate 0 --trials 5"
    with cluster(remote := tmp_path / "remote", 2) as (address, _, workers):
        with start(f"{line} --scheduler {address} --out cluster") as driver:
            wait_until(lambda: stored("cluster") >= 3 or driver.poll() is not None)
            workers[0].kill()
            output = driver.communicate(timeout=120)[0]
        assert driver.returncode == 0, output
        cli(f"{tune} --scheduler {address} --out cluster")
    cli(f"{line} --out local")
    cli(f"{tune} --out local")
    assert contents("cluster") == contents("local") and not list(remote.iterdir())


def test_a_cluster_keeps_fits_apart_and_gives_them_the_drivers_variables(tmp_path, monkeypatch):
    keeping = "Mine.kept = getattr(Mine, 'kept', task.seed); os.path.exists('kept.npy') or np.save('kept', Mine.kept)"
    answer = "np.load('kept.npy') + int(Path('shift').read_text()) - int(os.environ.get('SHIFT', 9))"
    write({"net.py": model_source(answer, before=keeping), "shift": "5"})
    with cluster(tmp_path / "remote", 1) as (address, *_):
        monkeypatch.setenv("SHIFT", "5")
        assert run("net.py:Mine", seeds=3, scheduler=address).answer.tolist() == [0, 1, 2]


def test_a_lost_scheduler_is_one_line_and_keeps_what_is_finished(cli, tmp_path):
    with (
        cluster(tmp_path / "remote", 1) as (address, scheduler, _),
        start(f"run --dataset {TINY} --model gcn --rate 0 --seeds 500 --scheduler {address} --out out") as driver,
    ):
        wait_until(lambda: stored("out") >= 2 or driver.poll() is not None)
        scheduler.kill()
        output = driver.communicate(timeout=120)[0]
    assert driver.returncode == 1 and "Traceback" not in output, output
    assert "What was finished is kept" in output and stored("out") >= 2


def test_an_unreachable_scheduler_is_an_error(cli, closed_port, monkeypatch):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    monkeypatch.setattr("bench.runtime.cluster._CONNECT_SECONDS", 0.2)
    assert "No Dask scheduler answers" in cli(
        f"run --dataset {TINY} --scheduler tcp://127.0.0.1:{closed_port}", status=2
    )
