"""The built-in models by name."""

from pathlib import Path
from typing import Any

from torch import nn

from bench.methods.method import Method
from bench.methods.model import Model
from bench.methods.registry import Registry
from bench.models.adapters import deeprobust_models
from bench.models.adapters.command import read_command
from bench.models.adapters.plain_module import own_fit
from bench.models.adapters.plain_module.model import as_model
from bench.models.appnp import APPNP
from bench.models.drop_train import DropTrain
from bench.models.feature_first import FeatureFirst
from bench.models.feature_kernel import FeatureKernel
from bench.models.gat import GAT
from bench.models.gcn import GCN
from bench.models.gnnguard import GNNGuard
from bench.models.gprgnn import GPRGNN
from bench.models.jaccard import Jaccard
from bench.models.knn_gcn import KnnGCN
from bench.models.mlp import MLP
from bench.models.rgsla.model import RGSLA
from bench.models.rung import RUNG
from bench.models.self_train import SelfTrain
from bench.models.soft_median import SoftMedian
from bench.models.stable.model import STABLE

MODELS: dict[str, type[Model]] = {
    "gcn": GCN,
    "gat": GAT,
    "rgsla": RGSLA,
    "mlp": MLP,
    "knn-gcn": KnnGCN,
    "jaccard": Jaccard,
    "drop-train": DropTrain,
    "self-train": SelfTrain,
    "gcn-jaccard": deeprobust_models.GCNJaccard,
    "gcn-svd": deeprobust_models.GCNSVD,
    "rgcn": deeprobust_models.RGCN,
    "simp-gcn": deeprobust_models.SimPGCN,
    "pro-gnn": deeprobust_models.ProGNN,
    "deeprobust-gcn": deeprobust_models.DeepRobustGCN,
    "deeprobust-gat": deeprobust_models.DeepRobustGAT,
    "feature-kernel": FeatureKernel,
    "feature-first": FeatureFirst,
    "appnp": APPNP,
    "gnnguard": GNNGuard,
    "soft-median": SoftMedian,
    "rung": RUNG,
    "stable": STABLE,
    "gprgnn": GPRGNN,
}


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
