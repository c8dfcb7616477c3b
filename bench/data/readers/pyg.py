"""PyTorch Geometric's `Data`, from memory or from a file that `weights_only` loading accepts."""

import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from bench.data.cleaning import Raw
from bench.data.readers.arrays import as_array, first_split, flat_labels
from bench.errors import InputError, reading


def from_pyg(data: Any) -> Raw:
    """From a `Data`, or from the dictionary that PyG saves in its place."""
    values = data if isinstance(data, dict) else data.to_dict()
    for key in ("edge_index", "y"):
        if values.get(key) is None:
            raise InputError(f"there is no {key}; it has {', '.join(map(str, values)) or 'nothing'}.")
    labels, edges = flat_labels(values["y"]), as_array(values["edge_index"]).T
    weights = as_array(values.get("edge_weight"))
    if weights is not None and weights.shape != edges.shape[:1]:
        raise InputError(f"edge_weight has shape {weights.shape}, but there are {len(edges):,} edges.")
    notes: list[str] = []
    split = first_split([values.get(f"{part}_mask") for part in ("train", "val", "test")], len(labels), notes)
    return Raw(edges, labels, as_array(values.get("x")), weights, split=split, notes=notes)


def read_pt(path: Path) -> Raw:
    with reading(path):
        try:
            from torch_geometric.data import Data
            from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
            from torch_geometric.data.storage import GlobalStorage
        except ImportError:
            raise InputError('reading it needs PyTorch Geometric: pip install ".[pyg]" in the clone.') from None
        try:
            with (
                torch.serialization.safe_globals([Data, DataEdgeAttr, DataTensorAttr, GlobalStorage]),
                warnings.catch_warnings(action="ignore"),
            ):
                content = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            refused = re.search(r"GLOBAL (\S+)", str(error))
            what = refused[1] if refused else "something other than tensors"
            raise InputError(f"it holds {what}, which is unsafe to load. Save data.to_dict() instead.") from None
        except (RuntimeError, OSError, KeyError, IndexError):
            raise InputError("the file is truncated, or was not written by torch.save.") from None
        if isinstance(content, tuple | list) and content:  # an InMemoryDataset's (data, slices, class)
            content, slices = content[0], content[1] if len(content) > 1 else None
            if isinstance(slices, Data) or (isinstance(slices, dict) and len(slices.get("y", ())) > 2):
                raise InputError("it holds several graphs. Save the one to use by itself.")
        if not isinstance(content, dict | Data):
            raise InputError(f"it holds a {type(content).__name__}, not a PyG Data.")
        return from_pyg(content)
