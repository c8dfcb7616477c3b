"""Robustness and hyperparameter benchmarks for graph neural networks.

The names in `__all__` are the public interface; the modules behind them may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.api.commands import attack, run, sensitivity, tune
    from bench.api.fitting import fit
    from bench.api.graphs import load_graph
    from bench.contracts import check
    from bench.core.defended import Defended
    from bench.core.errors import InputError, NotApplicable
    from bench.core.graph import Attacked, Graph, Split
    from bench.core.task import Task
    from bench.methods.attack import Attack, AttackTask
    from bench.methods.model import Fit, Model
    from bench.methods.params import param
    from bench.models.gat import GAT
    from bench.models.gcn import GCN
    from bench.models.mlp import MLP
    from bench.models.rgsla.model import RGSLA

__all__ = [
    "GAT", "GCN", "MLP", "RGSLA", "Attack", "AttackTask", "Attacked", "Defended", "Fit", "Graph", "InputError",
    "Model", "NotApplicable", "Split", "Task", "attack", "check", "fit", "load_graph", "param", "run",
    "sensitivity", "tune",
]  # fmt: skip

# Each is imported on first use, so that `--help` and the workers import only what they need.
_HOMES = {
    "GAT": "models.gat", "GCN": "models.gcn", "MLP": "models.mlp", "RGSLA": "models.rgsla.model",
    "param": "methods.params", "Defended": "core.defended", "Task": "core.task", "check": "contracts",
    **dict.fromkeys(["Attack", "AttackTask"], "methods.attack"),
    **dict.fromkeys(["Attacked", "Graph", "Split"], "core.graph"),
    **dict.fromkeys(["Fit", "Model"], "methods.model"),
    **dict.fromkeys(["InputError", "NotApplicable"], "core.errors"),
    **dict.fromkeys(["attack", "run", "sensitivity", "tune"], "api.commands"),
    "fit": "api.fitting", "load_graph": "api.graphs",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"bench.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
