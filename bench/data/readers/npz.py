"""NumPy archives. Pickled keys are never loaded."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from bench.data.cleaning import Raw, check_size
from bench.data.readers.arrays import adjacency_entries, first_split, flat_labels
from bench.errors import InputError, reading

_PARTS = ("data", "indices", "indptr", "shape")


class Archive:
    """The arrays of an .npz, under their keys in lower case."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.keys = {key.lower(): key for key in file.files}

    def get(self, *keys: str) -> Any:
        """The first of these that is there, or None."""
        return next((self[key] for key in keys if key in self.keys), None)

    def __getitem__(self, key: str) -> Any:
        if key not in self.keys:
            raise InputError(f"there is no key {key!r}; it has {', '.join(self.keys) or 'none'}.")
        try:
            return self._file[self.keys[key]]
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise _Pickled(f"{key!r} is pickled, which is unsafe to load. Save it as a plain array.") from None

    def text(self, key: str) -> Any:
        """Names are optional, so pickled ones are passed over."""
        try:
            return self.get(key)
        except _Pickled:
            return None

    def csr(self, *prefixes: str) -> sp.csr_array | None:
        for prefix in prefixes:
            if any(prefix + part in self.keys for part in _PARTS):
                shape = self[prefix + "shape"].ravel().tolist()
                if len(shape) != 2:
                    raise InputError(f"{prefix}shape is {shape}, not rows and columns.")
                check_size(*shape)
                try:
                    matrix = sp.csr_array(tuple(self[prefix + part] for part in _PARTS[:3]), tuple(shape))
                    matrix.check_format()
                except (ValueError, TypeError) as error:
                    raise InputError(f"{prefix}* is not a CSR matrix of shape {shape}: {error}") from None
                return matrix
        return None


class _Pickled(InputError):
    pass


@contextmanager
def open_npz(path: Path) -> Iterator[Archive]:
    with reading(path):
        if not zipfile.is_zipfile(path):
            raise InputError("the file is truncated, or is not an .npz archive.")
        with np.load(path, allow_pickle=False) as file:
            yield Archive(file)


def read_npz(path: Path) -> Raw:
    with open_npz(path) as archive:
        adjacency = archive.csr("adj_", "adj_matrix.")
        if adjacency is None and "edges" not in archive.keys:
            raise InputError(
                "expected the keys adj_data, adj_indices, adj_indptr, adj_shape and labels, or edges and "
                f"node_labels; it has {', '.join(archive.keys) or 'none'}."
            )
        labels = np.atleast_1d(flat_labels(archive["node_labels" if "node_labels" in archive.keys else "labels"]))
        if adjacency is not None:
            edges, weights = adjacency_entries(adjacency, len(labels))
        else:
            edges, weights = archive["edges"], None
            edges = edges.T if edges.ndim == 2 and edges.shape[0] == 2 != edges.shape[1] else edges
        features = archive.csr("attr_", "attr_matrix.")
        if features is None:
            features = archive.get("node_features", "attr_matrix", "features")
        notes: list[str] = []
        masks = [archive.get(f"{part}_masks", f"{part}_mask") for part in ("train", "val", "test")]
        split = first_split(masks, len(labels), notes)
        return Raw(
            edges, labels, features, weights, archive.text("node_names"), archive.text("class_names"), split, notes
        )
