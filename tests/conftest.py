import os
import socket
from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from bench.cli.main import main
from bench.core.task import Task
from bench.data.datasets.catalogue import load_graph
from bench.data.splits.choosing import find_split
from bench.report.render import drawing
from bench.study import estimates
from tests.helpers import TINY

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

_DATA = Path(os.environ.get("BENCH_DATA", "no-data")).absolute()
_SAMPLES = Path(os.environ.get("BENCH_SAMPLES") or _DATA.parent / "samples").absolute()


def pytest_collection_modifyitems(items):
    """Files with many slow tests go first, so that no worker is left alone with one at the end."""
    slow_tests = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow_tests[item.path])


@pytest.fixture(scope="session")
def closed_port():
    with socket.socket() as reserved:  # bound but not listening, so connections are refused
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path, closed_port):
    """Every test starts in an empty folder, with no data and no way to download any."""
    monkeypatch.setenv("BENCH_DATA", str(tmp_path / "bench-data"))
    monkeypatch.setenv("BENCH_MIRROR", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def usual_machine(monkeypatch):
    """No estimate in a test depends on the clock."""
    monkeypatch.setattr(estimates, "machine_slowness", lambda: 1.0)


@pytest.fixture
def paper_data(offline, monkeypatch):
    if not (_DATA / "cora.npz").is_file():
        pytest.skip("needs the paper's graphs: set BENCH_DATA to their folder")
    monkeypatch.setenv("BENCH_DATA", str(_DATA))
    return _DATA


@pytest.fixture
def samples():
    if not (_SAMPLES / "texas.npz").is_file():
        pytest.skip("needs the sample graphs: set BENCH_SAMPLES to their folder")
    return _SAMPLES


@pytest.fixture(scope="session")
def graph():
    return load_graph(TINY)


@pytest.fixture
def task(graph):
    return Task.of(graph, find_split(graph, 0), graph.adjacency)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit status and returns all that it printed."""

    def run(line, *more, status=0):
        arguments = [*line.split(), *map(str, more)]
        if arguments[0] in ("run", "sensitivity", "tune", "attack") and "--jobs" not in arguments:
            arguments += ["--jobs", "0"]
        actual = main(arguments)
        out, err = capsys.readouterr()
        assert actual == status, out + err
        return out + err

    return run


@pytest.fixture(scope="session", autouse=True)
def real_draw():
    """Drawing is most of a small command's time, so it is off, in fixtures of every scope too. Gives the real one."""
    draw = drawing.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "draw", lambda *_: {})
        yield draw


@pytest.fixture(autouse=True)
def figures_where_marked(request, monkeypatch, real_draw):
    if request.node.get_closest_marker("figures"):
        monkeypatch.setattr(drawing, "draw", real_draw)
