"""In its scratch folder, code meets just what it would meet in a copy of the user's, and the user's stays as it is."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.isolation.running import isolated

FILES = ["home/a", "home/sub/a", "home/sub/deep/a", "beside/a"]
PATHS = ["a", "new", "sub", "sub/a", "sub/new", "sub/deep", "sub/deep/a", "../beside/a", "../beside/new", "../new"]


def append(path, _):
    with path.open("a") as file:
        file.write("more")


def update(path, _):
    with path.open("r+b") as file:
        file.write(b"X")


def save_and_load(path, _):
    torch.save(torch.ones(1), path)
    loaded = torch.load(path).item()
    path.write_text("weights")
    return loaded


STEPS = {
    "read": lambda path, _: path.read_text(),
    "exists": lambda path, _: path.exists(),
    "list": lambda path, _: sorted(each.name for each in path.iterdir()),
    "write": lambda path, other: path.write_text(str(other)),
    "append": append,
    "update": update,
    "torch.save": save_and_load,
    "make a folder": lambda path, _: path.mkdir(parents=True, exist_ok=True),
    "delete": lambda path, _: path.unlink(),
    "delete a folder": lambda path, _: shutil.rmtree(path),
    "rename": lambda path, other: path.replace(other),
    "copy": lambda path, other: shutil.copy(path, other),
}


def make_tree(top):
    for name in FILES:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)
        (top / name).chmod(0o640)
    return top / "home"


def contents(top):
    return {path: (path.is_file() and path.read_text(), path.stat().st_mode) for path in top.rglob("*")}


def outcomes(steps):
    found = []
    for step, path, other in [*steps, *(("read", path, "") for path in PATHS)]:
        try:
            found.append(STEPS[step](Path(path), Path(other)))
        except (OSError, RuntimeError):
            found.append("fails")
    return found


@settings(max_examples=40)
@given(st.lists(st.tuples(*map(st.sampled_from, [list(STEPS), PATHS, PATHS])), max_size=6))
def test_any_steps_give_what_they_give_in_a_copy(steps):
    with tempfile.TemporaryDirectory() as folder:
        users = Path(folder, "1/2/3/4")
        home, copy = make_tree(users), make_tree(Path(folder, "copy"))
        before = contents(users)
        with contextlib.chdir(copy):
            expected = outcomes(steps)
        with isolated(home):
            assert outcomes(steps) == expected
        assert contents(users) == before


def test_files_are_there_without_symbolic_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    Path("config").write_text("16")
    monkeypatch.setattr(os, "symlink", refuse)
    with isolated():
        assert Path("config").read_text() == "16"
        Path("config").write_text("2")
    assert Path("config").read_text() == "16"


@pytest.mark.parametrize("content", [b"2", None])
def test_a_supplied_file_takes_the_place_of_the_machines_own(content):
    Path("config").write_text("16")
    with isolated(supplied={"./config": content}):
        assert (Path("config").read_bytes() if Path("config").exists() else None) == content
    assert Path("config").read_text() == "16"
