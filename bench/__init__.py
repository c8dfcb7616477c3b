"""Robustness and hyperparameter benchmarks for graph neural networks.

The names in `__all__` are the public interface; the modules behind them may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.api import attack, fit, load_graph, run
    from bench.attacks.base import Attack, AttackTask
    from bench.contracts import check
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
    "GAT", "GCN", "MLP", "RGSLA", "Attack", "AttackTask", "Attacked", "Defended", "Fit", "Graph", "InputError",
    "Model", "NotApplicable", "Split", "Task", "attack", "check", "fit", "load_graph", "param", "run",
]  # fmt: skip

# Each is imported on first use, so that `--help` and the workers import only what they need.
_HOMES = {
    "GAT": "models.gat", "GCN": "models.gcn", "MLP": "models.mlp", "RGSLA": "models.rgsla", "param": "models.params",
    "Defended": "data.defended", "check": "contracts",
    **dict.fromkeys(["Attack", "AttackTask"], "attacks.base"),
    **dict.fromkeys(["Attacked", "Graph", "Split"], "data.graph"),
    **dict.fromkeys(["Fit", "Model", "Task"], "models.base"),
    **dict.fromkeys(["InputError", "NotApplicable"], "errors"),
    **dict.fromkeys(["attack", "fit", "load_graph", "run"], "api"),
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"bench.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
