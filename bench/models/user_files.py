"""A user's model file, with the files beside it that it imports, as a value that can travel to any worker."""

import ast
import importlib
import sys
import tempfile
import types
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.hashing import digest


@dataclass(frozen=True)
class UserFile:
    folder: str
    sources: tuple[tuple[str, bytes], ...]  # by path within the folder; the model's file first

    @staticmethod
    def read(path: Path) -> "UserFile":
        folder, found, waiting = path.parent, {}, [path]
        while waiting:
            if (name := (file := waiting.pop()).relative_to(folder).as_posix()) not in found:
                found[name] = file.read_bytes()
                waiting += _imported_files(ast.parse(found[name], str(file)), file, folder)
        return UserFile(str(folder), tuple(found.items()))

    @property
    def digest(self) -> str:
        return digest(*(source for _, source in self.sources))


def _imported_files(tree: ast.AST, file: Path, folder: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = file.parents[level - 1] if level else folder
                for part in f"{module}.{alias.name}".strip(".").split("."):
                    place /= part
                    if place == folder / "bench" or not place.is_relative_to(folder):
                        break
                    yield from (path for path in (place.with_suffix(".py"), place / "__init__.py") if path.is_file())


@cache
def load(file: UserFile) -> types.ModuleType:
    """From where it lies, so that it finds its data; from a copy if it is not there or has changed since."""
    folder = Path(file.folder)
    module = types.ModuleType(f"_bench_user_{file.digest}")
    if not all((folder / name).is_file() and (folder / name).read_bytes() == text for name, text in file.sources):
        vars(module)["_copy"] = copy = tempfile.TemporaryDirectory()  # lives as long as the module
        folder = Path(copy.name)
        for name, text in file.sources:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text)
    (main, source), *helpers = file.sources
    stale = {Path(name).parts[0].removesuffix(".py") for name, _ in helpers}  # an earlier version's imports
    for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
        del sys.modules[name]
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    module.__file__ = str(folder / main)
    sys.modules[module.__name__] = module
    exec(compile(source, module.__file__, "exec"), vars(module))
    return module
