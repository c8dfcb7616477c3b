"""Running a user's code so that it meets nothing that an earlier run left behind, in memory or on disk.

The user's modules are run anew each time. Unlike a fork, that works on every system, under a debugger and in Dask.
"""

import builtins
import contextlib
import gc
import logging
import os
import random
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol
from unittest.mock import patch
from weakref import WeakKeyDictionary

import numpy as np
import psutil
import torch

from bench.isolation.inputs import Inputs, ObservedEnviron, Observer, audit_hook, observers
from bench.isolation.modules import Importer, is_installed, is_library, users_modules
from bench.isolation.scratch import Scratch

ONE_JOB = threading.RLock()  # a model may itself call bench.fit
_MOST_GARBAGE = 200_000_000  # bytes
_SWITCHES: Any = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (np.geterr, lambda settings: np.seterr(**settings)),
]
_GENERATORS: Any = [
    (random.getstate, random.setstate, random.seed),
    (np.random.get_state, np.random.set_state, np.random.seed),
    (torch.get_rng_state, torch.set_rng_state, torch.default_generator.manual_seed),
]
_OFTEN_PATCHED = [builtins, np, torch, torch.Tensor, torch.nn, torch.nn.functional, torch.nn.init]
_OFTEN_PATCHED += [value for value in vars(torch.nn).values() if isinstance(value, type)]


class Code(Protocol):
    """A user's class as a value that can travel to any worker."""

    def run(self, importer: Importer) -> type: ...


@dataclass(eq=False)
class Run:
    home: Path  # the user's working folder
    inputs: Inputs
    importer: Importer
    classes: dict[Code, type] = field(default_factory=dict)


_bytes_after_collecting = 0
_runs: list[Run] = []  # the innermost first
_codes: WeakKeyDictionary[type, Code] = WeakKeyDictionary()


@contextmanager
def isolated(home: Path | None = None, supplied: Mapping[str, bytes | None] | None = None) -> Iterator[Run]:
    """A scratch working folder, and a process that is put back as it was. Users' classes are loaded in here."""
    with ONE_JOB, ExitStack() as stack:
        _install_hooks()
        _collect_garbage()
        outer = _runs[0] if _runs else None
        home = outer.home if outer else home if home and home.is_dir() else Path.cwd()
        inputs = outer.inputs if outer else Inputs(supplied or {})
        stack.callback(observers.extend, observers[:])  # an outer run does not watch this one's setting up
        observers.clear()
        top = stack.enter_context(tempfile.TemporaryDirectory(prefix="rgsla-bench-", ignore_cleanup_errors=True))
        scratch = Scratch(Path(top).resolve(), home)
        stack.enter_context(contextlib.chdir(scratch.folder))
        observer = Observer(scratch, inputs, stack)
        run = Run(home, inputs, Importer(scratch.original))
        for restoring in (_restoring_modules(observer), _restoring_libraries(), _restoring_settings()):
            stack.enter_context(restoring)
        _supply(inputs.supplied, scratch)
        stacks: list[tuple[list, Any]] = [(sys.meta_path, run.importer), (_runs, run), (observers, observer)]
        for stacked, value in stacks:
            stacked.insert(0, value)
            stack.callback(stacked.remove, value)
        yield run


def load(code: Code) -> type:
    """The class, run anew for this `isolated` block. Its import sees the same random numbers each time."""
    run = _runs[0]
    if code not in run.classes:
        _forget_users_modules()
        with ExitStack() as stack:
            for get, put, seed in _GENERATORS:
                stack.callback(put, get())
                seed(0)
            run.classes[code] = code.run(run.importer)
    if not is_library(run.classes[code].__module__):
        _codes[run.classes[code]] = code
    return run.classes[code]


@contextmanager
def apart(cls: type) -> Iterator[type]:
    """A new copy of a user's class in a scratch folder of its own, for work that must leave no trace on `cls`."""
    if cls not in _codes:
        yield cls
        return
    with isolated():
        yield load(_codes[cls])


def _collect_garbage() -> None:
    """Old modules hold their data in cycles. Python seldom collects those, and to do so for every fit would be slow."""
    global _bytes_after_collecting
    if psutil.Process().memory_info().rss > _bytes_after_collecting + _MOST_GARBAGE:
        gc.collect()
        _bytes_after_collecting = psutil.Process().memory_info().rss


@cache
def _install_hooks() -> None:
    sys.addaudithook(audit_hook)
    os.environ.__class__ = ObservedEnviron
    open_writer = torch.serialization._open_zipfile_writer

    def announced(file: Any) -> Any:  # torch.save opens its file in C++
        if isinstance(file, str | os.PathLike):
            audit_hook("open", (file, "w", os.O_WRONLY | os.O_TRUNC))
        return open_writer(file)

    torch.serialization._open_zipfile_writer = announced  # type: ignore[assignment]


def _supply(inputs: Mapping[str, bytes | None], scratch: Scratch) -> None:
    for name, content in inputs.items():
        if not name.startswith("$"):
            scratch.replace(name, content)
        elif content is None:
            os.environ.pop(name[1:], None)
        else:
            os.environ[name[1:]] = os.fsdecode(content)


def _forget_users_modules() -> dict[str, ModuleType]:
    for folder in [folder for folder in sys.path_importer_cache if not is_installed(folder)]:
        del sys.path_importer_cache[folder]
    return {name: sys.modules.pop(name) for name in users_modules() if name != "__main__"}


@contextmanager
def _restoring_modules(observer: Observer) -> Iterator[None]:
    modules, path = _forget_users_modules() | {"__main__": sys.modules["__main__"]}, sys.path[:]
    try:
        yield
    finally:
        for module in _forget_users_modules().values():
            if (file := Path(vars(module).get("__file__") or "")) in observer.temporary:
                file.unlink(missing_ok=True)  # PyG writes one for each of the user's layers, and leaves it
        sys.modules.update(modules)
        sys.path[:] = path + [entry for entry in sys.path if entry not in path and is_installed(entry)]


@contextmanager
def _restoring_libraries() -> Iterator[None]:
    """Takes out the user's functions only, since libraries patch each other too."""
    libraries = [(library, dict(vars(library))) for library in _OFTEN_PATCHED]
    try:
        yield
    finally:
        for library, before in libraries:
            for name, value in [item for item in vars(library).items() if item[1] is not before.get(item[0])]:
                if callable(value) and not is_library(getattr(value, "__module__", None)):
                    setattr(library, name, before[name]) if name in before else delattr(library, name)


@contextmanager
def _restoring_settings() -> Iterator[None]:
    environment, switches, handlers = dict(os.environ), [get() for get, _ in _SWITCHES], _log_handlers()
    try:
        with patch.multiple(sys, argv=sys.argv[:], stdout=sys.stdout, stderr=sys.stderr):
            yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        for (get, put), value in zip(_SWITCHES, switches, strict=True):
            if get() != value:
                put(value)
        for logger, handler in _log_handlers() - handlers:  # or each fit would open one more file
            if not is_library(logger.name):
                logger.removeHandler(handler)
                handler.close()


def _log_handlers() -> set[tuple[Any, logging.Handler]]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {(logger, handler) for logger in loggers for handler in getattr(logger, "handlers", ())}
