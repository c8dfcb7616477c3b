"""Hashes of the source that computes a result: never the same for other code, and the same for other words."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path

from bench import _HOMES
from bench.hashing import digest

ROOT = Path(__file__).parent.parent
_ONLY_WORDS = ("bench/errors.py", "bench/__init__.py")


@lru_cache(maxsize=512)
def parse(source: bytes, filename: str = "<source>") -> ast.Module:
    return ast.parse(source, filename)


def imported_names(source: bytes, package: str) -> Iterator[str]:
    """The dotted name of all that a module of `package` imports, in any form, and of what it takes from `bench`."""
    nodes = list(ast.walk(parse(source)))
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    for node in nodes:
        match node:
            case ast.Import():
                for alias in node.names:
                    yield alias.name
                    if alias.name == "bench":
                        yield from (f"bench.{name}" for name in _attributes(nodes, alias.asname or "bench"))
            case ast.ImportFrom():
                module = _absolute("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    names = used & _HOMES.keys() if (module, alias.name) == ("bench", "*") else [alias.name]
                    yield from (f"{module}.{name}".strip(".") for name in names)
            case ast.Call(func, [ast.Constant(str(name)), *_]) if _last_name(func) in ("import_module", "__import__"):
                yield _absolute(name, package)


def _attributes(nodes: list[ast.AST], owner: str) -> set[str]:
    return {node.attr for node in nodes if isinstance(node, ast.Attribute) and _last_name(node.value) == owner}


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "attr", getattr(node, "id", None))


def _absolute(name: str, package: str) -> str:
    level = len(name) - len(name.lstrip("."))
    parents = package.split(".")[: package.count(".") + 2 - level] if level else []
    return ".".join(part for part in (*parents, name.lstrip(".")) if part)


def files_of(name: str, root: Path) -> Iterator[Path]:
    """The files under `root` that importing this dotted name runs."""
    first, _, rest = name.partition(".")
    if first == "bench" and rest in _HOMES:
        name = f"bench.{_HOMES[rest]}"
    place = root
    for part in filter(None, name.split(".")):
        place /= part
        yield from (path for path in (place / "__init__.py", place.with_suffix(".py")) if path.is_file())


def with_imports(paths: Iterable[Path], root: Path, outside: tuple[str, ...] = (), only: str = "") -> dict[str, bytes]:
    """These files, and all under `root` that they import except the packages `outside`, by relative path.

    With `only`, imports of no other package are followed.
    """
    found: dict[str, bytes] = {}
    waiting = list(paths)
    while waiting:
        path = waiting.pop().relative_to(root)
        if (name := path.as_posix()) not in found:
            found[name] = (root / path).read_bytes()
            parse(found[name], str(root / path))  # so that a syntax error names its file
            for imported in imported_names(found[name], ".".join(path.parent.parts)):
                if (package := imported.partition(".")[0]) not in outside and only in ("", package):
                    waiting += [file for file in files_of(imported, root) if file != root / "bench/__init__.py"]
    return found


@cache
def _sources(name: str) -> dict[str, bytes]:
    paths = [path for path in files_of(name, ROOT) if path != ROOT / "bench/__init__.py"]
    return with_imports(paths, ROOT, only="bench")  # once installed, torch and all other packages lie beside it


@cache
def source_digest(*names: str) -> str:
    """Of these modules or names of the package, and of all that they import from it."""
    sources = {path: text for name in names for path, text in _sources(name).items() if path not in _ONLY_WORDS}
    return digest([_code_digest(sources[path]) for path in sorted(sources)])


@cache
def _code_digest(source: bytes) -> str:
    return digest(_code(parse(source)))


def _code(node: object) -> object:
    """The syntax tree without what cannot change a result, in a form that every version of Python shares."""
    match node:
        case ast.Expr(ast.Constant(str())) | ast.keyword("help") | ast.FunctionDef("cost"):
            return None
        case ast.Raise(ast.Call(kind)):
            return ["Raise", _code(kind)]
        case ast.Constant(value):
            return repr(value)
        case ast.AST():
            fields = {name: _code(value) for name, value in ast.iter_fields(node)}
            return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
        case list():
            return [code for item in node if (code := _code(item)) is not None]
    return node
