"""A model that is a program in any environment or language, described by a TOML file."""

import dataclasses
import keyword
import os
import shutil
import string
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.core.errors import InputError, reading, unknown
from bench.core.graph import Graph
from bench.core.hashing import digest
from bench.core.task import Task
from bench.core.terms import TRANSFER_ONLY
from bench.isolation.inputs import content_digest
from bench.methods.method import Method
from bench.methods.model import Fit, Model
from bench.methods.params import param

_KEYS = ("name", "command", "files", "timeout", "params")
_OF_THE_FIT = ("graph", "predictions", "seed", "device")
_LAST_LINES = 20
# Ends the program and all that it started once its input closes, which also happens if the worker is killed.
_WATCHDOG = """
import contextlib, sys, psutil
program = psutil.Process(int(sys.argv[1]))
sys.stdin.read()
for process in [*program.children(recursive=True), program]:
    with contextlib.suppress(psutil.Error):
        process.kill()
"""


@dataclass(frozen=True)
class Command(Model):
    """Each fit runs in a new folder with copies of the files, so it meets nothing that another left behind."""

    arguments: ClassVar[tuple[str, ...]]
    contents: ClassVar[Mapping[str, bytes]]  # of its files, by their paths from the folder that holds them all
    working_folder: ClassVar[str]  # the TOML file's, in the same way
    time_limit: ClassVar[float | None]

    def fit(self, task: Task) -> Fit:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            graph, predictions, log, copies = (Path(scratch, each) for each in ("graph.npz", "out.npy", "log", "files"))
            (folder := copies / self.working_folder).mkdir(parents=True)
            for name, content in self.contents.items():
                (copies / name).parent.mkdir(parents=True, exist_ok=True)
                (copies / name).write_bytes(content)
                (copies / name).chmod(0o700)
            _save(task, graph)
            values = {name: str(value).lower() if type(value) is bool else value for name, value in self.params.items()}
            values |= {"graph": graph, "predictions": predictions, "seed": task.seed, "device": task.device}
            problem = _run([each.format_map(values) for each in self.arguments], folder, log, self.time_limit)
            if not problem and predictions.is_file():
                return Fit(np.load(predictions, allow_pickle=False))
            last_lines = "\n".join(log.read_text("utf-8", errors="replace").splitlines()[-_LAST_LINES:])
            raise RuntimeError(f"The command {problem or 'wrote no {predictions}'}. Its output ends:\n{last_lines}")

    def remarks(self, graph: Graph) -> dict[str, str]:
        return {TRANSFER_ONLY: "is a command, so it meets transferred attacks only, and may fall further"}


def _save(task: Task, path: Path) -> None:
    arrays: dict[str, Any] = {"labels": task.labels, "idx_train": task.train, "idx_val": task.val}
    for name, matrix in (("adj", task.adjacency), ("attr", task.features)):
        arrays |= {f"{name}_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(path, **arrays)


def _run(arguments: list[str], folder: Path, log: Path, seconds: float | None) -> str:
    """What went wrong, if anything did."""
    environment = dict.fromkeys(["OMP_NUM_THREADS", "PYTHONUNBUFFERED"], "1") | dict(os.environ)
    with log.open("wb") as output:
        program = subprocess.Popen(
            arguments, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    watchdog = [sys.executable, "-P", "-c", _WATCHDOG, str(program.pid)]
    with program, subprocess.Popen(watchdog, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True):
        try:
            return f"ended with status {status}" if (status := program.wait(seconds)) else ""
        except subprocess.TimeoutExpired:
            return f"was stopped after its timeout of {seconds:g} s"


def read_command(given: str | Path) -> Method[Model]:
    path = Path(given).expanduser().resolve()
    with reading(given):
        table = tomllib.loads(path.read_text("utf-8-sig"))
        for key in table.keys() - set(_KEYS):
            raise unknown("key", key, _KEYS)
        name, timeout, declared = table.get("name", path.stem), table.get("timeout"), table.get("params", {})
        if not (isinstance(name, str) and name.strip() and isinstance(declared, dict)):
            raise InputError("name must be text, and params a table.")
        if timeout is not None and not (type(timeout) in (int, float) and timeout > 0):
            raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        fields = [(key, Any, _field(key, value)) for key, value in declared.items()]
        files = _files(path.parent, _texts(table, "files", '["*.py"]'))
        arguments = _arguments(_texts(table, "command", '["python", "train.py", "{graph}"]'), declared, path, files)
        root = Path(os.path.commonpath([path.parent, *files]))
        contents = {file.relative_to(root).as_posix(): file.read_bytes() for file in files}
        namespace = {
            "__module__": __name__, "arguments": arguments, "contents": contents, "time_limit": timeout,
            "working_folder": path.parent.relative_to(root).as_posix(),
        }  # fmt: skip
        instance = dataclasses.make_dataclass(name, fields, bases=(Command,), namespace=namespace, frozen=True)()
    code = digest(table["command"], {each: content_digest(each, content) for each, content in contents.items()})
    return Method(name, instance, digest(name, code), own_code=code, nameless_code=code, origin=str(path))


def _texts(table: dict[str, Any], key: str, example: str) -> list[str]:
    texts = table.get(key)
    if not (isinstance(texts, list) and texts and all(isinstance(each, str) for each in texts)):
        raise InputError(f"{key} must be a list of texts, as in {key} = {example}.")
    return texts


def _field(name: str, declared: Any) -> Any:
    if (
        not name.isidentifier()
        or keyword.iskeyword(name)
        or name in (*_OF_THE_FIT, *dir(Command), *Command.__annotations__)
    ):
        raise InputError(f"a parameter cannot be called {name!r}. Give it another name, here and in the command.")
    options = declared if isinstance(declared, dict) else {"default": declared}
    if not isinstance(options.get("default"), bool | int | float | str):
        raise InputError(f"{name} needs a number, text or true/false as its default.")
    try:
        return param(**options)
    except TypeError as error:
        raise InputError(f"{name}: {error}.") from None


def _files(folder: Path, patterns: list[str]) -> list[Path]:
    files: set[Path] = set()
    for pattern in patterns:
        if Path(pattern).is_absolute() or not (found := [each for each in folder.glob(pattern) if each.is_file()]):
            raise InputError(f"files: {pattern!r} matches no file. Give paths from this file's folder, as in src/*.py.")
        files.update(Path(os.path.normpath(each)) for each in found)
    return sorted(files)


def _arguments(command: list[str], declared: dict[str, Any], path: Path, files: list[Path]) -> tuple[str, ...]:
    """With the program's full path, unless the program is one of the files."""
    used = {name for each in command for _, name, _, _ in string.Formatter().parse(each) if name is not None}
    for name in used - {*_OF_THE_FIT, *declared}:
        raise unknown("name in braces", name, [*_OF_THE_FIT, *declared], "; write {{ and }} for plain braces")
    for name in {"graph", "predictions", *declared} - used:
        raise InputError(f"the command does not pass on {{{name}}}. Add it to its arguments.")
    program, *rest = command
    for each in rest:
        file = Path(os.path.normpath(path.parent / each))
        if not Path(each).is_absolute() and os.path.isfile(file) and file not in files:  # noqa: PTH113  (any text)
            raise InputError(f"the command names {each}, which is not among its files. Add it there.")
    beside = Path(os.path.normpath(path.parent / Path(program).expanduser()))
    if beside in files:
        return (f"./{program}", *rest)
    if not (found := shutil.which(program if Path(program).name == program else beside)):
        raise InputError(f"there is no program {program!r}. The command meets no shell, so give each argument apart.")
    return (str(Path(found).absolute()).replace("{", "{{").replace("}", "}}"), *rest)
