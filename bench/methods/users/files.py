"""A class in a user's file. It is always run from the source that was hashed, even if the file is edited meanwhile."""

import ast
import itertools
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from bench.core.errors import unknown
from bench.core.hashing import digest
from bench.isolation.modules import Importer, Source, import_as_script, is_installed
from bench.methods.users.imports import files_of, imported_names, module_name, parse, with_imports

_LEVELS_UP = 4  # how far above a file the root of its imports may be


@dataclass(frozen=True)
class FileCode:
    sources: tuple[tuple[str, Source], ...]  # by module name, the main file's first
    roots: tuple[str, ...]  # the folders that it needs on Python's path
    class_name: str

    @staticmethod
    def read(path: Path, class_name: str) -> "FileCode":
        name, roots = _name_and_roots(path)
        return FileCode.of({name: path}, roots, class_name)

    @staticmethod
    def of(files: dict[str, Path], roots: list[Path], class_name: str) -> "FileCode":
        return FileCode(tuple(with_imports(files, roots).items()), tuple(map(str, roots)), class_name)

    def run(self, importer: Importer) -> type:
        name, source = self.sources[0]
        importer.sources.update(self.sources)
        sys.path[:0], sys.argv[:] = self.roots, [source.path]
        return class_in(import_as_script(name), self.class_name, Path(source.path).name)


def class_in(module: object, name: str, where: str) -> type:
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        own = [key for key, value in classes.items() if value.__module__.startswith(vars(module)["__name__"])]
        raise unknown(f"class in {where}", name, own)
    return classes[name]


def _name_and_roots(path: Path) -> tuple[str, list[Path]]:
    """The file's module name, and the folders from which its imports can be found."""
    text = path.read_bytes()
    statements = [node for node in ast.walk(parse(text, str(path))) if isinstance(node, ast.ImportFrom)]
    if levels := max((node.level for node in statements), default=0):  # relative imports need its real name
        packages = len(list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)))
        root = path.parents[max(levels, packages)]
        return module_name(path, root), [root, path.parent]
    roots = [path.parent]
    for name in imported_names(text, ""):
        # In models/models.py, `models.layers` means the folder: the root that explains more of a name wins.
        depths = {folder: _depth(name, folder, path) for folder in path.parents[:_LEVELS_UP]}
        if depths[best := max(depths, key=depths.__getitem__)] and not _is_a_library(name.partition(".")[0]):
            is_shadowed = best != path.parent and any(files_of(name, path.parent))
            roots.insert(0 if is_shadowed else len(roots), best)
    return f"_bench_user_{digest(str(path))}", list(dict.fromkeys(roots))


def _depth(name: str, root: Path, importer: Path) -> int:
    """How many parts of the dotted name are modules under the root."""
    return max((module_name(file, root).count(".") + 1 for file in files_of(name, root) if file != importer), default=0)


def _is_a_library(name: str) -> bool:
    if name == "bench" or name in sys.stdlib_module_names:
        return True
    return PathFinder.find_spec(name, [entry for entry in sys.path if is_installed(entry)]) is not None
