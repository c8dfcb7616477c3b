"""The model that trains a plain module in the shared loop."""

import dataclasses
import inspect
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import torch
from torch import nn

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost
from bench.methods.neural import Neural
from bench.methods.params import Param, redefault
from bench.methods.users.isolation import apart
from bench.models.adapters.plain_module.constructor import (
    construct,
    constructor_parameters,
    naming_missing_options,
    takes_node_count,
)
from bench.models.adapters.plain_module.network import ADJACENCIES, UserNetwork
from bench.models.adapters.plain_module.search_space import with_search_space
from bench.models.adapters.plain_module.signature import DENSE, NO_GRAPH, SPARSE, signature_of
from bench.models.adapters.plain_module.trial import Trial, try_module
from bench.models.gcn import GCN
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network
from bench.nn.random_stream import RandomStream

_WEIGHT_0 = "an edge of weight 0 changes its output"
_TRAINING_METHODS = re.compile(r"fit|(\w+_)?(loss|losses|regulari[sz]er|regulari[sz]ation|penalty)(_\w+)?")


@dataclass(frozen=True)
class ModuleModel(Neural):
    """The base of the classes that `as_model` makes."""

    version = 2
    module: ClassVar[Any]  # the user's class

    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 200)

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        form = self._trial(task.features.shape[1], task.n_classes).form
        random.seed_torch()
        return self._network(task, form)

    @property
    def weighs_edges(self) -> bool:
        trial = self._trial(features=16, classes=3)
        return trial.form in (SPARSE, DENSE) or trial.has_pyg_layers or bool(signature_of(self.module).edge_weight)

    @property
    def can_be_inductive(self) -> bool:
        return not takes_node_count(self.module, self.params)

    def gradient_warnings(self, task: Task) -> tuple[str, ...]:
        return (_WEIGHT_0,) if self._trial(task.features.shape[1], task.n_classes).counts_absent_edges else ()

    def remarks(self, graph: Graph) -> dict[str, str]:
        trial, remarks = self._trial(graph.n_features or graph.n_nodes, len(graph.class_names)), []
        if uncalled := self._uncalled_methods():
            remarks.append(
                f"is trained by the shared loop on cross-entropy, which never calls its {' or '.join(uncalled)} "
                "(a method extra_loss would add a term to the loss)"
            )
        if trial.form in (SPARSE, DENSE):
            remarks.append(f"gets {ADJACENCIES[self._adjacency]} as a {trial.form}, which its parameter adjacency sets")
        if trial.returns_several and not hasattr(self.module, "extra_loss"):
            remarks.append("returns several values, of which the first of shape [nodes, classes] is trained and scored")
        if trial.ignores_edges and self.uses_edges:
            remarks.append("gives the same output on other edges once it is trained, so no evasion attack reaches it")
        elif trial.lacks_gradient:
            remarks.append("has no gradient with respect to the edges, so no attack can go through its own layers")
        elif trial.counts_absent_edges:
            remarks.append("treats an edge of weight 0 as an edge, so gradient attacks on it may be too weak")
        return {"plain module": "; it ".join(remarks)} if remarks else {}

    def cost(self, graph: Graph) -> Cost:
        size, width = graph.n_nodes, graph.n_features or graph.n_nodes
        form = self._trial(width, len(graph.class_names)).form  # this also names a missing argument before any work
        dense, entries = size * (width + size if form == DENSE else width), size + graph.adjacency.nnz
        return Cost(self.epochs * (3e-3 + 1e-9 * dense + 5e-7 * entries), 16 * dense + 4000 * entries)

    @property
    def _adjacency(self) -> str:
        given = self.params.get("adjacency")
        return given if isinstance(given, str) and given in ADJACENCIES else "symmetric"

    def _network(self, task: Task, form: str) -> UserNetwork:
        network = UserNetwork(construct(self.module, self.params, task), task, form, self._adjacency)
        if any(map(nn.parameter.is_lazy, (*network.parameters(), *network.buffers()))):
            with torch.no_grad():  # lazy layers learn their sizes from a first call
                network.eval()(as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device))
        return network

    def _trial(self, features: int, classes: int) -> Trial:
        return _cached_trial(self.module, json.dumps(self.params), features, classes)

    def _uncalled_methods(self) -> list[str]:
        if hasattr(self.module, "extra_loss"):  # which may call the others
            return ["fit()"] if callable(getattr(self.module, "fit", None)) else []
        methods = inspect.getmembers(self.module, inspect.isfunction)
        return [f"{name}()" for name, _ in methods if _TRAINING_METHODS.fullmatch(name)]

    def __reduce__(self) -> tuple:
        return _remade, (self.module, self.params)


@lru_cache(maxsize=16)
def _cached_trial(module: type, params: str, features: int, classes: int) -> Trial:
    with apart(module) as module:
        model = _remade(module, json.loads(params))
        with naming_missing_options(module, model.params):
            return try_module(model._network, signature_of(module), features, classes)


def _remade(module: type, params: dict[str, Any]) -> ModuleModel:
    return as_model(module)(**params)


@lru_cache(maxsize=8)
def as_model(module: type[nn.Module]) -> type[ModuleModel]:
    """Its parameters are the trainer's, the constructor's, and the kind of adjacency if it may take a matrix."""
    specs, forms = ModuleModel.declared(), signature_of(module).forms
    if SPARSE in forms:
        specs["adjacency"] = Param("symmetric", choices=tuple(ADJACENCIES), tune=False, help="the matrix that it gets")
    for name, spec in constructor_parameters(module).items():
        if name in specs:
            specs[name] = specs[name] if spec.untyped and spec.default != 0 else spec
        elif name == "version" or not hasattr(ModuleModel, name):  # a field must not hide a method
            specs[name] = spec
    specs = with_search_space(module, specs)
    fields: list[Any] = [
        (name, Any, dataclasses.field(default=s.default, metadata={"param": s})) for name, s in specs.items()
    ]
    if NO_GRAPH in forms:  # it has no edges to be attacked on
        fields = [field for field in fields if field[0] != "adversarial_rate"]
        fields.append(("adversarial_rate", ClassVar[float], 0.0))
    namespace = {
        "__module__": module.__module__,
        "__doc__": vars(module).get("__doc__"),
        "module": module,
        "uses_edges": NO_GRAPH not in forms,
    }
    return dataclasses.make_dataclass(module.__name__, fields, bases=(ModuleModel,), namespace=namespace, frozen=True)
