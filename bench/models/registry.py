"""Finding a model: a built-in one by its name, or a user's."""

from pathlib import Path
from typing import Any

from torch import nn

from bench.methods.method import Method
from bench.methods.model import Model
from bench.methods.registry import Registry
from bench.models.adapters.command import read_command
from bench.models.adapters.plain_module import own_fit
from bench.models.adapters.plain_module.model import as_model
from bench.models.built_ins import MODELS


def _from_module(cls: Any) -> type:
    trains_itself = own_fit.has_fit(cls) and own_fit.takes_labels(cls)
    return as_model(cls) if (issubclass(cls, nn.Module) or trains_itself) and not issubclass(cls, Model) else cls


_EXPECTED = (
    "a torch.nn.Module, a class with fit(features, adj, labels, idx_train, idx_val) and predict(), or a subclass of "
    "bench.Model with a method fit(self, task)"
)
_REGISTRY = Registry("model", MODELS, Model, ("fit",), _EXPECTED, _from_module)


def find_model(given: Any) -> Method[Model]:
    """What the registry finds, or a command in a TOML file."""
    is_command = isinstance(given, str | Path) and str(given).strip().lower().endswith(".toml")
    return _REGISTRY.named_apart(read_command(str(given).strip())) if is_command else _REGISTRY.find(given)
