"""One reader for each form in which users hold graphs. Each gives a `Raw`, which `clean` checks."""

from pathlib import Path

from bench.data.cleaning import Raw, ReadOptions, clean
from bench.data.graph import Graph
from bench.data.readers.npz import read_npz
from bench.data.readers.tables import read_linqs, read_tables
from bench.errors import InputError, reading

_NODES = ("nodes.csv", "nodes.tsv")
_EDGES = ("edges.csv", "edges.tsv")


def read_graph(path: Path, options: ReadOptions) -> Graph:
    name, raw = _read(path, options)
    with reading(path):
        return clean(name, raw, options)


def _read(path: Path, options: ReadOptions) -> tuple[str, Raw]:
    suffix = path.suffix.lower() if path.is_file() else ""
    folder = path if path.is_dir() else path.parent
    if suffix == ".npz":
        return path.stem, read_npz(path)
    if suffix in (".pt", ".pth"):
        from bench.data.readers.pyg import read_pt  # imports torch

        is_cache = path.parent.name == "processed"  # PyG keeps every data set as NAME/processed/data.pt
        return path.resolve().parents[1].name if is_cache else path.stem, read_pt(path)
    if suffix in (".content", ".cites"):
        stem = path.stem.lower()
        return path.stem, read_linqs(_only(folder, f"{stem}.content"), _only(folder, f"{stem}.cites"))
    if path.is_dir() and not _matches(folder, *_NODES, *_EDGES):
        for content in folder.iterdir():
            if content.suffix.lower() == ".content":
                if sum(file.suffix.lower() == ".content" for file in folder.iterdir()) > 1:
                    raise InputError(f"{folder} holds several .content files. Give the path of one.")
                return _read(content, options)
    if path.is_dir() or path.name.lower() in (*_NODES, *_EDGES):
        return folder.absolute().resolve().name, read_tables(_only(folder, *_NODES), _only(folder, *_EDGES), options)
    raise InputError(
        f"{path}: not a form that can be read. Give an .npz, a PyG .pt, a LINQS .content, "
        "or a folder with nodes.csv and edges.csv."
    )


def _matches(folder: Path, *names: str) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.name.lower() in names)


def _only(folder: Path, *names: str) -> Path:
    found = _matches(folder, *names)
    if not found:
        raise InputError(f"{folder}: there is no {' or '.join(names)} in this folder.")
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one.")
    return found[0]
