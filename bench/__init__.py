"""Robustness and hyperparameter benchmarks for graph neural networks.

The names in `__all__` are the public interface; the modules behind them may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.api import attack, fit, load_graph, run
    from bench.data.defended import Defended
    from bench.data.graph import Attacked, Graph, Split
    from bench.errors import InputError, NotApplicable
    from bench.models.base import Fit, Model, Task
    from bench.models.gat import GAT
    from bench.models.gcn import GCN
    from bench.models.mlp import MLP
    from bench.models.params import param
    from bench.models.rgsla import RGSLA

__all__ = [
    "GAT", "GCN", "MLP", "RGSLA", "Attacked", "Defended", "Fit", "Graph", "InputError", "Model",
    "NotApplicable", "Split", "Task", "attack", "fit", "load_graph", "param", "run",
]  # fmt: skip

# Tried in turn on first use, lightest first, so that `--help` and the workers import only what they need.
_HOMES = (
    "errors", "data.graph", "data.defended", "models.base", "models.gcn", "models.gat", "models.mlp",
    "models.rgsla", "api",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := import_module(f"bench.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
