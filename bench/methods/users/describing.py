"""From a user's file, module or class to a `Method`."""

import ast
import dataclasses
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.core.hashing import digest
from bench.isolation.inputs import content_digest
from bench.isolation.modules import import_as_script, is_library
from bench.isolation.running import Code, isolated, load
from bench.methods.method import Method, T
from bench.methods.users.files import FileCode, class_in
from bench.methods.users.imports import root_of, users_roots, with_imports
from bench.methods.users.pickled import PickledCode
from bench.methods.versions import code_of, version_of

Describe = Callable[[Code], Method[T]]  # gives all but the identity


def method_in(where: str, class_name: str, describe: Describe[T]) -> Method[T]:
    """`where` is a file or a module."""
    with isolated() as run:
        if where.endswith(".py"):
            code = FileCode.read((run.home / Path(where).expanduser()).resolve(), class_name)
        else:
            module = import_as_script(where)
            if is_library(where):
                return method_of(class_in(module, class_name, where), describe)
            path = Path(run.importer.sources[where].path)
            code = FileCode.of({where: path}, [root_of(where, path)], class_name)
        cls = load(code)
        # It may turn out to import more, and a function may import from anywhere on Python's path.
        paths = {name: Path(source.path) for name, source in run.importer.sources.items()}
        roots = [*map(Path, code.roots), *users_roots(run.home)]
        sources = dict(code.sources) | run.importer.sources
        sources |= {name: source for name, source in with_imports(paths, roots).items() if name not in sources}
        code = dataclasses.replace(code, sources=tuple(sources.items()))
        run.classes[code] = cls
        main, *others = [content_digest(source.path, source.text) for source in sources.values()]
        read = [value for name, value in run.inputs.seen.items() if not name.endswith(".py")]
        own_code = digest(class_name, main, sorted(others), sorted(read))
        nameless = _nameless(cls.__name__, [source.text for source in sources.values()])
        origin = code.sources[0][1].path
        return _identified(describe(code), own_code, nameless_code=nameless, origin=origin, roots=code.roots)


def method_of(cls: type, describe: Describe[T]) -> Method[T]:
    """The method holds a copy, so that nothing that is done with it reaches the user's class."""
    code = PickledCode.of(cls)
    nameless, file = code.hash, getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file and not is_library(cls.__module__) and "<locals>" not in cls.__qualname__:
        with suppress(OSError, SyntaxError):  # as from its file, so that both get the same tuned values
            roots = [root_of(cls.__module__, Path(file)), *users_roots(Path.cwd())]
            sources = with_imports({cls.__module__: Path(file)}, roots)
            nameless = _nameless(cls.__name__, [source.text for source in sources.values()])
    obstacle = type(code.unpicklable[0]).__name__ if code.unpicklable else ""
    with isolated():
        return _identified(describe(code), code.hash, nameless_code=nameless, origin=cls.__module__, obstacle=obstacle)


def _identified(method: Method[T], own_code: str, **more: Any) -> Method[T]:
    bases = [f"{base.__name__} {version_of(base)}" for base in type(method.instance).__mro__ if version_of(base)]
    return dataclasses.replace(method, code=digest(own_code, code_of(" + ".join(bases))), own_code=own_code, **more)


def _nameless(class_name: str, sources: Iterable[bytes]) -> str:
    """A hash that survives renaming the class, so that its tuned values can find it."""
    trees = [ast.parse(source) for source in sources]
    for node in [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]:
        node.body = [statement for statement in node.body if not _is_only_words(statement)]
    return digest(*(re.sub(rf"\b{re.escape(class_name)}\b", "_", ast.unparse(tree)) for tree in trees))


def _is_only_words(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Name("name")]) | ast.AnnAssign(ast.Name("name")) | ast.Expr(ast.Constant(str())):
            return True
    return False
