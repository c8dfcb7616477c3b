"""Graphs as PyTorch Geometric takes them. Torch is imported on first use, since reports are drawn without it."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np


def pyg_data(
    n_classes: int,
    labels: np.ndarray | None = None,
    parts: Mapping[str, np.ndarray] = {},
    device: str = "cpu",
    **attributes: Any,
) -> Any:
    """A `Data` with `y`, a mask for each part of the split, and the attributes. Arrays become tensors."""
    torch, data = import_module("torch"), import_module("torch_geometric.data")
    if labels is not None:
        masks = {f"{name}_mask": np.isin(np.arange(len(labels)), nodes) for name, nodes in parts.items()}
        attributes = {"y": labels, **masks} | attributes
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[name] = torch.tensor(value.astype(np.int64) if value.dtype.kind == "i" else value, device=device)
    return data.Data(num_classes=n_classes, **attributes)
