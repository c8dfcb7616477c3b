"""A class that the user gave in Python, as it is in this process: with the code and the variables that it uses."""

import io
import marshal
import pickle
import re
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import torch

from bench.core.errors import InputError
from bench.core.hashing import digest
from bench.isolation.modules import Importer, import_as_script, is_library, users_modules
from bench.methods.users.imports import root_of

_TRACKER = {"_make_skeleton_class": 4, "_make_skeleton_enum": 5}  # by this argument cloudpickle finds the original
_HOLDERS = (dict, list, tuple, type, CellType, FunctionType, ModuleType)  # a part of one can be left out
_NOT_ITS_OWN = {
    "__builtins__", "__cached__", "__file__", "__firstlineno__", "__loader__", "__path__", "__slotnames__", "__spec__",
}  # fmt: skip


@dataclass(frozen=True)
class PickledCode:
    pickled: bytes
    hash: str
    unpicklable: tuple[Any, ...] = field(default=(), compare=False)  # such as an open file; it stays in this process

    @staticmethod
    def of(cls: type) -> "PickledCode":
        with ExitStack() as stack:
            for name in set(users_modules()) - cloudpickle.list_registry_pickle_by_value():
                if sys.modules[name].__name__ == name:
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            with suppress(Exception):  # pickling may raise anything
                return PickledCode(_Pickler().dumps(cls), digest(_Hasher().dumps(cls)))
            pickler = _Pickler(is_lenient=True)
            return PickledCode(pickler.dumps(cls), digest(cls.__qualname__, id(cls)), tuple(pickler.left_out))

    def __reduce__(self) -> tuple:
        return PickledCode, (self.pickled, self.hash)

    def run(self, importer: Importer) -> type:
        module_at = cache(_new_module)

        class Unpickler(pickle.Unpickler):
            def persistent_load(_, reference: Any) -> Any:
                match reference:
                    case "module", *place:
                        return module_at(*place)
                    case "globals", *place:
                        return vars(module_at(*place))
                    case "left out", number, *_ if self.unpicklable:
                        return self.unpicklable[number]
                    case "left out", _, name, *place if place and hasattr(module_at(*place), name):
                        return getattr(module_at(*place), name)
                raise InputError(f"`{reference[2]}` cannot be sent to a worker. Make it in a method, or use jobs=0.")

        return Unpickler(io.BytesIO(self.pickled)).load()


def with_original_classes(trained: torch.nn.Module, given: object) -> None:
    """Give the layers the user's classes in place of their copies, so that `isinstance` and `torch.save` work."""
    for layer in trained.modules():
        name, module = type(layer).__name__, type(layer).__module__
        is_given = (getattr(given, "__module__", ""), getattr(given, "__name__", "")) == (module, name)
        original = given if is_given else getattr(sys.modules.get(module), name, None)
        if not is_library(module) and isinstance(original, type) and issubclass(original, torch.nn.Module):
            layer.__class__ = original


class _Place(NamedTuple):
    """Of one of the user's modules."""

    name: str
    file: str
    can_be_imported: bool


def _new_module(name: str, file: str, can_be_imported: bool) -> ModuleType:
    """The module as its file makes it, or else empty. What was pickled then replaces what it holds."""
    if can_be_imported:
        sys.path.insert(0, str(root_of(name, Path(file))))
        with suppress(Exception, SystemExit):
            return import_as_script(name)
    module = sys.modules[name] = ModuleType(name)
    vars(module).update({"__file__": file} if file else {})
    return module


def _same(value: Any) -> Any:
    return value


def _new_class(module: ModuleType | None, make: Any, *args: Any) -> type:
    cls = make(*args)
    if module:  # where pickle and PyG look for it
        setattr(module, cls.__name__, cls)
    return cls


class _Pickler(cloudpickle.Pickler):
    """Unlike cloudpickle's, its copy of a class is a new one in this process too, and a module stays in one piece."""

    def __init__(self, is_lenient: bool = False) -> None:
        self._buffer, self._is_lenient = io.BytesIO(), is_lenient
        super().__init__(self._buffer)
        self.left_out: list[Any] = []
        self._places: dict[int, _Place] = {}  # by the id of the module's variables
        for name in users_modules():
            variables = self.globals_ref[id(vars(sys.modules[name]))] = vars(sys.modules[name])
            file, spec = variables.get("__file__") or "", variables.get("__spec__")
            is_running = variables["__name__"] == "__main__" or getattr(spec, "_initializing", False)
            is_its_file = Path(file).stem in (name.rpartition(".")[2], "__init__")  # not so for what PyG generates
            self._places[id(variables)] = _Place(variables["__name__"], file, is_its_file and not is_running)

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._buffer.getvalue()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, _Place):
            return "module", *value
        if id(value) in self._places:
            return "globals", *self._places[id(value)]
        if self._is_lenient and not isinstance(value, _HOLDERS):
            try:
                cloudpickle.dumps(value)
            except Exception:
                self.left_out.append(value)
                names = (
                    (name, *place)
                    for key, place in self._places.items()
                    for name, each in self.globals_ref[key].items()
                    if each is value
                )
                return "left out", len(self.left_out) - 1, *next(names, [type(value).__name__])
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle would drop the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, ModuleType) and (place := self._places.get(id(vars(value)))):
            return _same, (place,), {name: each for name, each in vars(value).items() if name not in _NOT_ITS_OWN}
        if (reduced := super().reducer_override(value)) is NotImplemented or len(reduced) < 3:
            return reduced
        make, args, (variables, slots), *rest = reduced
        if isinstance(value, FunctionType):  # PyG evaluates annotations that are text
            named = re.findall(r"\w+", " ".join(each for each in value.__annotations__.values() if type(each) is str))
            slots["__globals__"] |= {name: value.__globals__[name] for name in named if name in value.__globals__}
            return make, args, (variables, self._function_slots(slots)), *rest
        args = [None if number == _TRACKER[make.__name__] else each for number, each in enumerate(args)]
        home = getattr(sys.modules.get(value.__module__), "__dict__", {})
        place = self._places.get(id(home)) if home.get(value.__name__) is value else None
        variables = {name: each for name, each in variables.items() if name not in _NOT_ITS_OWN}
        return _new_class, (place, make, *args), (variables, slots), *rest

    def _function_slots(self, slots: dict[str, Any]) -> dict[str, Any]:
        return slots


class _Hasher(_Pickler):
    """Its pickle is only hashed. It has no line numbers, folders or addresses, and so is the same in every process."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # or it would matter which equal texts are one object
            return value.encode(errors="surrogatepass")
        if isinstance(value, CodeType):
            return value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames, value.co_consts
        if isinstance(value, set | frozenset):
            return sorted(_Hasher().dumps(each) for each in value)
        if torch.is_tensor(value):
            return str(value.dtype), value.detach().cpu().to_dense().double().numpy()
        reference = super().persistent_id(value)
        return reference and reference[:2]

    def _function_slots(self, slots: dict[str, Any]) -> dict[str, Any]:
        return slots | {"_cloudpickle_submodules": []}  # those that happen to be imported
