"""The object of options that many constructors take as `args`. Each option that the code reads is a parameter."""

import argparse
import dis
import sys
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from bench.isolation.modules import is_library

HOLDERS = ("args", "arg", "opt", "opts", "options", "config", "configs", "cfg", "conf", "params", "hparams")


class MissingOption(AttributeError):
    """Its `name` is the option's."""


class Options(argparse.Namespace):
    """It can be read as parsed arguments are, or as a dict."""

    def __getattr__(self, name: str) -> Any:
        raise MissingOption(f"There is no option {name}.", name=name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


def options_read(module: type) -> list[str]:
    """Each x of `args.x`, `args["x"]` or `args.get("x")` in the class, and in the functions and layers that it uses."""
    names = []
    for code in _reachable_code(module):  # the bytecode, since a class from a notebook has no source
        steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
            loaded = first.argval[-1] if "FAST_LOAD_FAST" in first.opname.replace("_BORROW", "") else first.argval
            if "LOAD" not in first.opname or first.opname == "LOAD_CONST" or loaded not in HOLDERS:
                continue
            if second.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                names.append(third.argval if second.argval == "get" else second.argval)
            elif second.opname == "LOAD_CONST" and third.opname in ("BINARY_SUBSCR", "BINARY_OP"):
                names.append(second.argval)
    return [name for name in dict.fromkeys(names) if isinstance(name, str) and name.isidentifier()]


def _reachable_code(module: type) -> Iterator[CodeType]:
    waiting: list[Any] = [module]
    seen = set()
    while waiting:
        value = waiting.pop(0)
        if not isinstance(value, type | FunctionType) or value in seen or is_library(value.__module__):
            continue
        seen.add(value)
        if isinstance(value, type):
            waiting += [*vars(value).values(), *value.__bases__]
            continue
        for code in _nested_code(value.__code__):
            waiting += [value.__globals__.get(name) for name in code.co_names]
            yield code


def parsed_defaults(module: type, names: Collection[str]) -> dict[str, Any]:
    """The authors' defaults for these options, from any script of the user's that defines or imports the class."""
    classes = [each for each in module.__mro__ if not is_library(each.__module__)] or [module]
    defaults: dict[str, Any] = {}
    for script in list(sys.modules.values()) if names else ():
        variables = vars(script) if type(script) is ModuleType else {}
        if any(variables.get(each.__name__) is each for each in classes) and not is_library(script.__name__):
            for parser in (value for value in variables.values() if isinstance(value, argparse.ArgumentParser)):
                defaults |= {name: value for name in names if (value := parser.get_default(name)) is not None}
            for parsed in (value for value in variables.values() if isinstance(value, argparse.Namespace)):
                defaults |= {name: value for name, value in vars(parsed).items() if name in names}
    return defaults


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    """With that of the functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)
