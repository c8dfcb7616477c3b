"""Graphs as PyTorch Geometric takes them. Torch is imported on first use, since reports are drawn without it."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def pyg_data(attributes: Mapping[str, Any], parts: Mapping[str, np.ndarray], device: str = "cpu") -> Any:
    """A `Data` with these attributes, arrays as tensors, and a mask for each part of the split."""
    import torch
    from torch_geometric.data import Data

    masks = {f"{name}_mask": np.isin(np.arange(len(attributes["x"])), nodes) for name, nodes in parts.items()}
    values: dict[str, Any] = {**masks, **attributes}
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            values[name] = torch.tensor(value.astype(np.int64) if value.dtype.kind == "i" else value, device=device)
    return Data(**values)
