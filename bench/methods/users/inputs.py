"""The files and environment variables that a user's code reads, as Python's audit events show them.

An input's name is `$VARIABLE` or a path, which is relative if the code reached it from its working folder.
"""

import ast
import os
import re
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from bench.core.hashing import digest
from bench.core.scratch import Scratch
from bench.methods.users.imports import is_installed, is_library, parse

ABSENT, WRITTEN = "absent", "written"  # in place of a hash; the second for a file outside the working folder
_NOT_THE_USERS = re.compile(
    r"^/(proc|sys|dev|etc)/|/(\.cache|\.config|\.matplotlib|\.triton|Caches|__pycache__|torchinductor_[^/]*)/"
)
_ENVIRON_HELPERS = ("get", "getenv", "setdefault", "__contains__", "expandvars")


def content_digest(name: str, content: bytes | None) -> str:
    """Line ends do not count, and source counts by its syntax tree."""
    if content is None:
        return ABSENT
    if name.endswith(".py"):
        with suppress(SyntaxError, ValueError):
            return digest(ast.dump(parse(content)))
    return digest(content if b"\0" in content else content.replace(b"\r\n", b"\n"))


def content_of(name: str) -> bytes | None:
    if name.startswith("$"):
        return os.fsencode(os.environ[name[1:]]) if name[1:] in os.environ else None
    try:
        return Path(name).read_bytes() if Path(name).is_file() else None
    except OSError:
        return None


class Observer:
    """Notes in `seen` the hash of each input, and keeps every write from the user's files and from other fits."""

    def __init__(self, scratch: Scratch, seen: dict[str, str], until_the_end: ExitStack) -> None:
        self.scratch, self.seen, self._until_the_end = scratch, seen, until_the_end
        self.temporary: set[Path] = set()  # made by `tempfile`, and so no other fit's
        self._own: set[Path] = set()  # that this run has written to
        self._ignored = set(threading.enumerate()) - {threading.current_thread()}
        self._lock, self._is_busy = threading.RLock(), False

    def notice(self, event: str, args: tuple) -> None:
        if threading.current_thread() in self._ignored:
            return
        with self._lock:
            if not self._is_busy:  # it opens files itself
                self._is_busy = True
                try:
                    self._notice(event, args)
                finally:
                    self._is_busy = False

    def _notice(self, event: str, args: tuple) -> None:
        match event, args:
            case "getenv", (name, frame):
                while frame.f_code.co_name in _ENVIRON_HELPERS and is_library(frame.f_globals.get("__name__")):
                    frame = frame.f_back
                if not is_library(frame.f_globals.get("__name__")):
                    self.seen.setdefault(f"${name}", content_digest("", content_of(f"${name}")))
            case "tempfile.mkstemp" | "tempfile.mkdtemp", (path,):
                self.temporary.add(Path(os.fsdecode(path)))
            case "open", (path, _, flags):
                replaces = bool(flags & (os.O_TRUNC | os.O_EXCL))
                self._touch(path, not (replaces or flags & os.O_WRONLY), flags & (os.O_WRONLY | os.O_RDWR), replaces)
            case "sqlite3.connect", (path,):
                self._touch(path, reads=True, changes=self.scratch.holds(_absolute(path)))
            case "os.rename", (source, target, *_):
                self._touch(source, changes=True)
                self._touch(target, changes=True, replaces=True)
            case "os.mkdir" | "os.remove" | "os.rmdir" | "shutil.rmtree", (path, *_, -1 | None):
                if self.scratch.holds(place := _absolute(path)):
                    self.scratch.prepare(place, changes=True, keeps_content=event == "os.mkdir")

    def _touch(self, given: Any, reads: bool = False, changes: Any = False, replaces: bool = False) -> None:
        if isinstance(given, int) or is_installed(path := _absolute(given)):
            return
        name = path.as_posix()
        if self.scratch.holds(path):
            self.scratch.prepare(path, changes, keeps_content=not replaces)
            name = "./" + Path(os.path.relpath(path, self.scratch.folder)).as_posix()
        elif _NOT_THE_USERS.search(name) or not self.temporary.isdisjoint([path, *path.parents]):
            return
        if reads and path not in self._own and name not in self.seen and not path.is_dir():
            self.seen[name] = content_digest(name, content_of(str(path)))
        if changes and not self.scratch.holds(path):
            if self.seen.get(name, ABSENT) == ABSENT:
                self.seen[name] = WRITTEN
            if replaces:  # fits that save to one folder take turns
                lock = Path(tempfile.gettempdir(), f"rgsla-bench-{digest(str(path.parent), str(Path.home()))}.lock")
                self._until_the_end.enter_context(FileLock(lock, thread_local=False, is_singleton=True))
        if changes:
            self._own.add(path)


def _absolute(given: Any) -> Path:
    """Without following links, which would lead out of the scratch folder."""
    return Path(os.path.normpath(Path.cwd() / os.fsdecode(given)))


observers: list[Observer] = []  # the last one is at work
_EVENTS = {
    "open", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "shutil.rmtree", "sqlite3.connect", "tempfile.mkdtemp",
    "tempfile.mkstemp",
}  # fmt: skip


def audit_hook(event: str, args: tuple) -> None:
    if observers and event in _EVENTS:
        observers[-1].notice(event, args)


class ObservedEnviron(os._Environ):
    def __getitem__(self, name: str) -> str:
        if observers:
            observers[-1].notice("getenv", (name, sys._getframe(1)))
        return super().__getitem__(name)
