"""Whether the stored results of a user's method still hold: it is run under observation, and its inputs are compared.

When they do not, the method gets a new `code`, just as after an edit. So nothing stored is overwritten.
"""

import dataclasses
import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bench.core.hashing import digest
from bench.isolation.inputs import WRITTEN, content_digest, content_of
from bench.isolation.running import isolated
from bench.methods.method import Method, T
from bench.runtime.messages import Messages
from bench.store.inputs import InputLog
from bench.store.outcomes import FitResult, unpack

Supplied = dict[str, bytes | None]  # the contents of inputs, by name
_BESIDE = "<code>/"  # starts the name of a file that is found from the method's own file, and so moves with it
_UNOBSERVED = "something that was not observed"  # an input that never has the recorded content


class Outdated(Exception):
    """A stored fit came out otherwise when it was trained again. The command must be planned anew."""


def observed(home: Path, supplied: Supplied, function: Callable[..., Any], *args: Any) -> tuple[Any, dict[str, str]]:
    """Call, in a worker. Returns the result and the hash of each input that was read."""
    with isolated(home, supplied) as run:
        return function(*args), run.inputs.seen


def is_same_fit(first: FitResult, second: FitResult) -> bool:
    """ROC-AUC depends on the scores, and so also shows a change that alters no prediction."""
    ours, theirs = [unpack(each.nodes).get("predictions", np.empty(0)) for each in (first, second)]
    areas = [each.roc_auc or 0 for each in (first, second)]
    return first.status == second.status and np.array_equal(ours, theirs) and abs(areas[0] - areas[1]) < 1e-9


class Reuse:
    """One command's knowledge of its users' methods."""

    def __init__(self, log: InputLog, messages: Messages, retrain: bool) -> None:
        self._log, self._messages, self._retrain = log, messages, retrain
        self._codes: dict[tuple[str, str], str] = {}  # by source and origin
        self._sources: dict[str, str] = {}  # by code
        self._outdated: set[str] = set()  # sources
        self.unchecked: set[str] = set()  # the codes that an earlier command made
        self.supplied: Supplied = {}  # what the workers lack, or have otherwise than this process

    def current(self, method: Method[T]) -> Method[T]:
        """With the code of its latest results whose inputs are unchanged, or else with a new one."""
        source = self._sources.get(method.code, method.code)
        if not method.own_code or source != method.code:
            return method
        if (source, method.origin) not in self._codes:
            self._codes[source, method.origin] = code = self._reusable(method) or self._new(source)
            self._sources[code] = source
        code = self._codes[source, method.origin]
        return method if code == source else dataclasses.replace(method, code=code, own_code=digest(code))

    def _reusable(self, method: Method) -> str | None:
        if method.obstacle:
            self._messages.say(
                f"{method.name} uses a value of type {method.obstacle}, which cannot be hashed, so none of its "
                "results is reused. Make that value inside a method to reuse them."
            )
            return None
        must_retrain, changes = self._retrain or method.code in self._outdated, []
        for code, inputs in self._log.of(method.code).items():
            if code not in self._codes.values():  # a copy of the file in another folder may read other files
                changes.append([name for name, seen in inputs.items() if not _is_unchanged(name, seen, method)])
                if not changes[-1] and must_retrain:  # or it would come back when its successor's inputs change
                    self._log.add(method.code, code, {_UNOBSERVED: _UNOBSERVED})
                elif not changes[-1]:
                    self.unchecked.add(code)
                    return code
        if changes and not must_retrain:
            self._messages.say(f"{method.name} runs again, since {_shown(changes[0][0])} has changed.")
        return None

    def _new(self, source: str) -> str:
        """The first is the source's own hash, so that folders that are filled apart can be merged."""
        earlier = self._log.of(source)
        code = secrets.token_hex(12) if earlier else source
        written = (name for inputs in earlier.values() for name, seen in inputs.items() if WRITTEN in seen)
        self._log.add(source, code, dict.fromkeys(written, WRITTEN))
        return code

    def outdate(self, method: Method) -> str:
        """From now on `current` gives it a new code. Returns what to tell the user."""
        source = self._sources[method.code]
        self._outdated.add(source)
        self._codes = {place: code for place, code in self._codes.items() if code != method.code}
        return (
            f"{method.name} no longer gives what is stored, so all its fits are trained again. Either something that "
            "it depends on has changed, or it draws random numbers that the seed does not fix."
        )

    def lacked(self, seen: Mapping[str, str], given: Supplied) -> bool:
        """Whether a worker on another machine had other inputs than this one. They are supplied from then on."""
        names = [name for name in seen.keys() - given.keys() if name.startswith(("$", "./"))]
        here = {name: self.supplied[name] if name in self.supplied else content_of(name) for name in names}
        others = {name: content for name, content in here.items() if content_digest(name, content) != seen[name]}
        self.supplied |= others
        return bool(others)

    def record(self, method: Method, seen: Mapping[str, str]) -> str | None:
        """Returns why the result cannot be kept, if one of its inputs is not what the method's other results had."""
        source = self._sources.get(method.code, method.code)
        self._log.add(source, method.code, seen := {_portable(name, method): value for name, value in seen.items()})
        inputs = self._log.of(source)[method.code]
        for name in (name for name in seen if len(inputs[name]) > 1):
            if WRITTEN not in inputs[name]:
                return f"{_shown(name)} changed while the command ran. Give the command again."
            if seen[name] != WRITTEN:
                return (
                    f"It reads {_shown(name)}, which another fit wrote, perhaps for another graph. "
                    "Give that file a relative path, so that each fit has its own."
                )
        return None


def _portable(name: str, method: Method) -> str:
    folder = Path(method.origin).parent
    is_beside = folder.is_absolute() and any(Path(name).is_relative_to(str(root)) for root in [folder, *method.roots])
    return _BESIDE + Path(os.path.relpath(name, folder)).as_posix() if is_beside else name


def _is_unchanged(name: str, seen: set[str], method: Method) -> bool:
    if WRITTEN in seen:  # no result that was kept has read it
        return True
    path = str(Path(method.origin).parent / name.removeprefix(_BESIDE)) if name.startswith(_BESIDE) else name
    return seen == {content_digest(name, content_of(path))}


def _shown(name: str) -> str:
    return name.removeprefix(_BESIDE).removeprefix("./")
