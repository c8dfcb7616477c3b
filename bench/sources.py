"""Hashes of the source that computes a result, so that a stored result is never reused for other code."""

import ast
from functools import cache
from pathlib import Path

from bench.hashing import digest

_ROOT = Path(__file__).parent.parent


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    """A module's text and the modules of this package that it imports."""
    path = _ROOT.joinpath(*module.split("."))
    text = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8")
    imports = (node.module or "" for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom))
    return text, frozenset(name for name in imports if name.startswith("bench."))


@cache
def source_digest(*modules: str) -> str:
    """Of these modules of the package and all that they import from it."""
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _read(module)[1]
    return digest([_read(module)[0] for module in sorted(found)])
