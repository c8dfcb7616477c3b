"""Finding a model or an attack: by name, or in a user's file, module or class."""

import dataclasses
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic

from bench.core.errors import InputError, unknown
from bench.isolation.running import Code, load
from bench.methods.method import Method, T
from bench.methods.users.describing import method_in, method_of
from bench.methods.versions import code_of, version_of


def _unchanged(cls: type) -> type:
    return cls


@dataclass(frozen=True)
class Registry(Generic[T]):
    kind: str
    built_in: Mapping[str, type[T]]
    base: type[T]
    required: tuple[str, ...]  # a subclass must write one of these methods
    expected: str  # the same, in words
    adapt: Callable[[type], type] = _unchanged  # makes a subclass of `base` from another kind of class

    def find(self, given: Any) -> Method[T]:
        """A name, `file.py:Class`, `package.module:Class`, a class or an instance."""
        if isinstance(given, Method):
            return given
        if isinstance(given, str):
            where, _, name = given.strip().rpartition(":")
            if name.lower() in self.built_in and not where:
                return self._built_in(name.lower(), self.built_in[name.lower()]())
            if not where or name.endswith(".py"):
                raise unknown(self.kind, given, self.built_in, ", file.py:Class or package.module:Class")
            return self._from_module(where, name)
        cls = given if isinstance(given, type) else type(given)
        for name, built_in in self.built_in.items():
            if cls is built_in:
                return self._built_in(name, cls() if given is cls else given)
        method = self.named_apart(method_of(cls, self._describe))
        if given is cls:
            return method
        if not isinstance(given, self.base):
            raise InputError(f"Give the class {cls.__name__}, not an instance: each seed builds its own.")
        return method.with_params(given.given_params)

    def _built_in(self, name: str, instance: T) -> Method[T]:
        return Method(name, instance, code_of(f"{name} {version_of(type(instance))}"))

    def _from_module(self, where: str, name: str) -> Method[T]:
        path = Path(where).expanduser().resolve()
        if where.endswith(".py") and not path.is_file():
            raise InputError(f"There is no file {where}. Give the {self.kind} as path/to/file.py:Class.")
        try:
            return self.named_apart(method_in(where, name, self._describe))
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            place = f", line {frames[-1].lineno}" if frames else ""
            raise InputError(f"{where}{place}: cannot be imported: {type(error).__name__}: {error}") from None

    def _describe(self, code: Code) -> Method[T]:
        """A user's class as a method that has no identity yet."""
        cls = self.adapt(original := load(code))
        if not issubclass(cls, self.base) or all(getattr(cls, m) is getattr(self.base, m) for m in self.required):
            raise InputError(f"{cls.__name__} must be {self.expected}.")
        if any(isinstance(value, dataclasses.Field) for base in cls.__mro__ for value in vars(base).values()):
            raise InputError(f"{cls.__name__} declares parameters, so it needs @dataclass(frozen=True) above it.")
        for name, spec in cls.declared().items():
            if not (spec.untyped or isinstance(spec.default, bool | int | float | str)):
                raise InputError(f"{cls.__name__}.{name} needs a number, text or true/false as its default.")
        own_name = vars(original).get("name")
        name = own_name if isinstance(own_name, str) else original.__name__
        return Method(name, cls(), code="", remake=partial(_anew, code, self.adapt))

    def named_apart(self, method: Method[T]) -> Method[T]:
        """A built-in's name is never a user's method's."""
        if method.name not in self.built_in:
            return method
        return dataclasses.replace(method, name=f"{Path(method.origin).name}:{method.name}")


def _anew(code: Code, adapt: Callable[[type], type], params: dict[str, Any]) -> Any:
    return adapt(load(code))(**params)
