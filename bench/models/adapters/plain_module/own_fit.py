"""Training a class by its own `fit`, as DeepRobust's convention has it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import scipy.sparse as sp
import torch

from bench.core.task import Task
from bench.models.adapters.plain_module.constructor import pyg_dataset
from bench.models.adapters.plain_module.network import scores_in
from bench.models.adapters.plain_module.signature import FEATURE_NAMES, is_required
from bench.nn.random_stream import RandomStream

# What `fit` and `predict` get, by the names of their arguments.
_NAMES = {
    "features": FEATURE_NAMES,
    "adj": ("adj", "adjacency", "a"),
    "labels": ("labels", "label", "y"),
    "idx_train": ("idx_train", "train_idx"),
    "idx_val": ("idx_val", "val_idx", "idx_valid", "valid_idx"),
    "pyg_data": ("pyg_data", "data"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
_NOT_PARAMETERS = ("idx_test", "test_idx", "verbose", "seed", "device")


def has_fit(cls: Any) -> bool:
    return inspect.isfunction(getattr(cls, "fit", None))


def follows_convention(cls: Any) -> bool:
    """Whether every argument that its `fit` needs is known, and the labels are among them."""
    return _needs_only_roles(cls.fit) and takes_labels(cls)


def takes_labels(cls: Any) -> bool:
    return takes_pyg_data(cls) or {"labels", "idx_train"} <= _roles(cls.fit)


def takes_pyg_data(cls: Any) -> bool:
    return "pyg_data" in _roles(cls.fit)


def can_predict(cls: Any, on_a_graph: bool = False) -> bool:
    method: Any = getattr(cls, "predict", None)
    if not (inspect.isfunction(method) and _needs_only_roles(method)):
        return False
    return not on_a_graph or bool(_roles(method) & {"adj", "pyg_data"})


def fit_keywords(cls: Any) -> list[inspect.Parameter]:
    """Those that a user may set."""
    optional = (each for each in _arguments(cls.fit) if each.default is not each.empty)
    return [each for each in optional if each.name.lower() not in (*_ROLES, *_NOT_PARAMETERS)]


def train(instance: Any, task: Task, options: Mapping[str, Any]) -> None:
    of_the_run = {"verbose": False, "seed": task.seed, "device": task.device}
    fixed = {name: value for name, value in of_the_run.items() if name in inspect.signature(instance.fit).parameters}
    with torch.enable_grad():
        instance.fit(**_inputs(instance.fit, task), **fixed, **options)


def predict(instance: Any, task: Task, on_its_graph: bool = False) -> Any:
    """Scores or classes on the graph that it was trained on, or `on_its_graph`, on the task's."""
    inputs = _inputs(instance.predict, task, only_required=not on_its_graph)
    if isinstance(instance, torch.nn.Module):
        instance.eval()
    RandomStream(task.seed, task.device).seed_torch()  # it may draw even in evaluation mode
    scores = scores_in(instance.predict(**inputs), (task.n_nodes, task.n_classes), (task.n_nodes,))
    return torch.as_tensor(scores).detach().cpu().numpy().copy()


def example_methods(cls: Any) -> str:
    """The `fit` and the `predict` that a subclass would need, to start from."""
    lines = []
    if not follows_convention(cls):
        examples = _ROLES | {"idx_test": "idx_val"}  # it is only ever reported
        needed = (each for each in _arguments(cls.fit) if is_required(each) or each.name.lower() in _ROLES)
        passed = ", ".join(f"{each.name}={examples.get(each.name.lower(), '...')}" for each in needed)
        lines += ["    def fit(self, features, adj, labels, idx_train, idx_val):", f"        super().fit({passed})"]
    if not can_predict(cls):
        lines += ["    def predict(self):", "        return ...  # the scores of all nodes, [nodes, classes]"]
    return "\n".join(lines)


def _arguments(method: Callable) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(method).parameters.values() if each.name != "self"]


def _roles(method: Callable) -> set[str]:
    return {_ROLES[each.name.lower()] for each in _arguments(method) if each.name.lower() in _ROLES}


def _needs_only_roles(method: Callable) -> bool:
    return all(each.name.lower() in _ROLES for each in _arguments(method) if is_required(each))


def _inputs(method: Callable, task: Task, only_required: bool = False) -> dict[str, Any]:
    """Copies, so that an edit in place stays within the call. The labels are -1 where the model may not know them."""
    makers = {
        "features": lambda: sp.csr_matrix(task.features, copy=True),
        "adj": lambda: sp.csr_matrix(task.adjacency, copy=True),
        "labels": task.labels.copy,
        "idx_train": task.train.copy,
        "idx_val": task.val.copy,
        "pyg_data": lambda: pyg_dataset(task),
    }
    wanted = (each.name for each in _arguments(method) if is_required(each) or not only_required)
    return {name: makers[_ROLES[name.lower()]]() for name in wanted if name.lower() in _ROLES}
