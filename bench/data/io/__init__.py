"""One reader for each format in which users hold graphs. Each gives a `RawGraph`, which `clean` checks."""

import glob
from fnmatch import fnmatch
from pathlib import Path

from bench.core.errors import InputError, reading
from bench.core.graph import Graph
from bench.data.cleaning import clean
from bench.data.io.arrays import from_named_arrays
from bench.data.io.files import ARRAY_SUFFIXES, files_in, open_arrays, refuse_pickle
from bench.data.io.folders import FOLDER_FILES, folder_reader, matching_files, single_file
from bench.data.io.mat import read_mat
from bench.data.io.tables import read_linqs
from bench.data.notes import listed
from bench.data.raw import RawGraph, ReadOptions

_FORMS = (
    "Give an .npz, .mat, .pt, .gml, .graphml or LINQS .content file, or a folder with nodes.csv and edges.csv, with "
    "*.edgelist and *labels*.txt, or "
    "with the files of Geom-GCN (out1_*.txt), MUSAE (*edges.csv, *target.csv, *features.json), OGB (raw/*.csv.gz) "
    "or GRB (adj.npz, labels.npz, …)."
)
_LAYOUT_FOLDERS = ("processed", "raw", "geom_gcn", "geom-gcn")  # PyG and OGB put these below a data set's own


def read_graph(path: Path, options: ReadOptions) -> Graph:
    name, raw = _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    with reading(path):
        return clean(name, raw, options)


def _read_file(path: Path, options: ReadOptions) -> tuple[str, RawGraph]:
    suffix = path.suffix.lower()
    if suffix in (".content", ".cites"):
        content, cites = (
            single_file(path.parent, glob.escape(path.stem.lower()) + end) for end in (".content", ".cites")
        )
        return path.stem, read_linqs(content, cites, options)
    if any(fnmatch(path.name.lower(), member) for member in FOLDER_FILES) and (read := folder_reader(path.parent)):
        return _name_of(path.parent), read(path.parent, options)
    with reading(path):
        refuse_pickle(path)
        if suffix == ".mat":
            return path.stem, read_mat(path, options)
        if suffix in (".gml", ".graphml"):
            from bench.data.io.gml import read_network  # imports NetworkX

            return path.stem, read_network(path, options)
        if suffix not in ARRAY_SUFFIXES:
            raise InputError(f"this format cannot be read. {_FORMS}")
        is_pyg_cache = suffix in (".pt", ".pth") and path.parent.name == "processed"
        name = _name_of(path.parent) if is_pyg_cache else path.stem
        return name, from_named_arrays(open_arrays(path), options)


def _read_folder(folder: Path, options: ReadOptions) -> tuple[str, RawGraph]:
    contents = matching_files(folder, "*.content")
    if contents and not matching_files(folder, "nodes.?sv"):
        if len(contents) > 1:
            raise InputError(f"{folder} holds several .content files. Give the path of one.")
        return _read_file(contents[0], options)
    for place in (folder, folder / "raw"):
        if place.is_dir() and (read := folder_reader(place)):
            return _name_of(place), read(place, options)
    for cache in (folder / "processed" / "data.pt", folder / "geom_gcn" / "processed" / "data.pt"):
        if cache.is_file():
            return _read_file(cache, options)
    for file in [*files_in(folder), *folder.glob("raw/ind.*")]:
        with reading(file):
            refuse_pickle(file)
    held = listed((entry.name for entry in sorted(folder.iterdir())), 6)
    raise InputError(f"{folder}: no graph was found in this folder; it holds {held}. {_FORMS}")


def _name_of(folder: Path) -> str:
    own = folder.resolve()
    while own.name in _LAYOUT_FOLDERS:
        own = own.parent
    return own.name
