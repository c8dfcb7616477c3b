"""A model or an attack, with its name and its identity."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from bench.core.errors import InputError
from bench.methods.configurable import Configurable
from bench.methods.versions import keyed_params, version_of

T = TypeVar("T", bound=Configurable)


@dataclass(frozen=True)
class Method(Generic[T]):
    name: str  # in results
    instance: T
    code: str  # the hash of a built-in's name and version, or of all that a user's method runs and reads
    # The rest is about users' methods.
    own_code: str | None = None  # the hash of the user's part alone; None if it is built in
    nameless_code: str | None = None  # the same, but unchanged by renaming the class
    origin: str = ""  # its file or module
    roots: tuple[str, ...] = ()  # the folders that it imports from
    obstacle: str = ""  # the type of a value that it uses and that cannot be hashed; nothing is then reused
    remake: Callable[..., T] | None = field(default=None, repr=False)  # from its parameters, by running its code anew

    @property
    def version(self) -> int | None:
        """None unless it is built in."""
        return None if self.own_code else version_of(type(self.instance))

    @property
    def keyed_params(self) -> dict[str, Any]:
        return keyed_params(self.instance)

    def loader(self) -> Callable[[], T]:
        """Makes the instance again, here or in a worker. For a user's method, call it inside `isolated`."""
        return partial(self.remake, self.instance.params) if self.remake else partial(copy.copy, self.instance)

    def with_params(self, values: Mapping[str, Any]) -> "Method[T]":
        try:
            return dataclasses.replace(self, instance=self.instance.with_params(values))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


def with_distinct_names(methods: Sequence[Method[T]]) -> list[Method[T]]:
    """Where different methods have one name, in any letter case, each user's is called after its file too."""
    by_name: dict[str, dict[str, Method]] = defaultdict(dict)
    for method in methods:
        by_name[method.name.lower()].setdefault(method.code, method)
    names = {}
    for same_name in by_name.values():
        users = [method for method in same_name.values() if method.own_code and len(same_name) > 1]
        for number, (method, origin) in enumerate(zip(users, _distinct_ends(users), strict=True), 1):
            names[method.name, method.code] = f"{origin}:{method.name}" if origin else f"{method.name} ({number})"
    return [dataclasses.replace(each, name=names.get((each.name, each.code), each.name)) for each in methods]


def _distinct_ends(methods: Sequence[Method]) -> list[str]:
    """The shortest ends of their origins that tell them apart; empty if none do."""
    paths = [Path(method.origin).parts for method in methods]
    for length in range(1, max(map(len, paths), default=0) + 1):
        ends = ["/".join(parts[-length:]) for parts in paths]
        if len(set(ends)) == len(ends):
            return ends
    return [""] * len(methods)
