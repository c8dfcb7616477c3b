"""What its functions take."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from bench.core.graph import Graph, Split
from bench.methods.attack import Attack
from bench.methods.model import Model

ModelLike = str | Model | type[Model] | type[torch.nn.Module]
AttackLike = str | Path | Attack | type[Attack]
GraphLike = str | Path | Graph
SplitLike = int | str | Path | Split
TargetsLike = str | Path | Sequence[int | str] | np.ndarray
