"""The model that trains a user's class: in the shared loop, by its own `fit`, or not at all."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import nn

from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.core.task import Task
from bench.isolation.running import apart
from bench.methods.model import Cost, Fit
from bench.methods.neural import Neural, Predictor, network_cost
from bench.methods.params import param, redefault
from bench.models.adapters.plain_module import messages, own_fit
from bench.models.adapters.plain_module.constructor import call_if_it_has, construct, takes_node_count
from bench.models.adapters.plain_module.inputs import ADJACENCIES
from bench.models.adapters.plain_module.network import UserNetwork
from bench.models.adapters.plain_module.parameters import decoded, own_parameters, parameters_of
from bench.models.adapters.plain_module.signature import DENSE, HOOK, NO_GRAPH, forms_of
from bench.models.adapters.plain_module.trained import Trained, load_weights
from bench.models.adapters.plain_module.trial import (
    Trial,
    agrees_when_fast,
    count_parameters,
    sizes_of,
    small_task,
    stand_in,
    try_module,
)
from bench.models.gcn import GCN
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network
from bench.nn.random_stream import RandomStream

T = TypeVar("T")
_MOST_NODES_DENSE = 5000  # in a trial
_MOST_PARAMETERS_TRIED = 30_000_000  # a larger module is built only once the memory is known to suffice
_EPOCHS = ("train_iters", "n_epochs", "num_epochs", "max_epochs", "max_epoch", "max_iter")  # in a fit of its own


@dataclass(frozen=True)
class ModuleModel(Neural):
    """The base of the classes that `as_model` makes."""

    version = 4
    module: ClassVar[Any]  # the user's class
    trials: ClassVar[dict[tuple, Any]]  # kept with the class, so that they go when it does

    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 200)
    state_dict: str = param("", help="a file of weights, which are scored without training")

    def fit(self, task: Task) -> Fit:
        if self.is_pretrained:
            instance = load_weights(self.untrained(self.module, task), self.state_dict)
            scores = self._scores(instance, task)
        elif self.has_own_loop:
            scores = self._scores(instance := self.by_own_fit(self.module, task), task)
        else:
            fit = super().fit(task)
            instance, scores = fit.module, fit.scores
        return Fit(scores, module=instance, predict=Predictor(task, Trained(self, task, instance, scores)))

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        form = self.form_of(task)
        return self.as_network(self.untrained(self.module, task, random), task, form)

    def untrained(self, cls: type, task: Task, random: RandomStream | None = None) -> Any:
        instance = self._constructed(cls, task, random)
        if own_fit.has_fit(cls):
            call_if_it_has(instance, "initialize")  # DeepRobust's classes leave that to their fit
        return instance

    def _constructed(self, cls: type, task: Task, random: RandomStream | None = None) -> Any:
        if self.has_own_loop and not random:
            torch.manual_seed(task.seed)  # as its authors' script does, so that both give the same
        else:
            (random or RandomStream(task.seed, task.device)).seed_torch()
        return construct(cls, decoded(self.params, self.declared()), task)

    def as_network(self, instance: nn.Module, task: Task, form: str) -> UserNetwork:
        network = self.as_written(instance, task, form)
        features, classes = sizes_of(task)
        if len(network.pyg_layers) > 0 and self._once(agrees_when_fast, features, classes, form):
            network.speed_up()
        return network

    def as_written(self, instance: nn.Module, task: Task, form: str) -> UserNetwork:
        network = UserNetwork(instance, task, form, self.matrix_kind, with_units=self.is_pretrained)
        if any(map(nn.parameter.is_lazy, (*network.parameters(), *network.buffers()))):
            with torch.no_grad():  # lazy layers learn their sizes from a first call
                network.eval()(as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device))
        return network

    def by_own_fit(self, cls: type, task: Task) -> Any:
        keywords, changed = [each.name for each in own_fit.fit_keywords(cls)], self.changed_params
        options = decoded({name: changed[name] for name in keywords if name in changed}, self.declared())
        own_fit.train(instance := self._constructed(cls, task), task, options)
        return instance

    def _scores(self, instance: Any, task: Task) -> np.ndarray:
        if self.has_predict:
            return own_fit.predict(instance, task)
        predictor = Predictor(task, self.as_network(instance, task, self.form_of(task)))
        return predictor(Edges.of(task.adjacency, task.device)).detach().cpu().numpy()

    @property
    def is_pretrained(self) -> bool:
        return bool(self.state_dict)

    @property
    def has_own_loop(self) -> bool:
        return own_fit.has_fit(self.module) and self.params.get("loop") != "shared"

    @property
    def has_predict(self) -> bool:
        return self.has_own_loop and not self.is_pretrained and own_fit.can_predict(self.module)

    @property
    def predicts_on_a_graph(self) -> bool:
        return self.has_predict and own_fit.can_predict(self.module, on_a_graph=True)

    @property
    def _needs_forward(self) -> bool:
        return not self.has_predict or hasattr(self.module, HOOK)

    @property
    def weighs_edges(self) -> bool:
        if self._parameter_count(features=16, classes=3) > _MOST_PARAMETERS_TRIED:
            return self._needs_forward
        trial = self._small_trial(features=16, classes=3, thorough=True)
        return trial.takes_weights if trial.form else self._needs_forward  # it may run on the real graph only

    @property
    def only_propagates(self) -> bool:  # type: ignore[override]
        return (
            self.weighs_edges
            and self._parameter_count(16, 3) <= _MOST_PARAMETERS_TRIED
            and self._small_trial(16, 3, True).only_propagates
        )

    @property
    def gives_predictor(self) -> bool:
        return self._needs_forward or self.predicts_on_a_graph or self.weighs_edges

    @property
    def can_be_inductive(self) -> bool:
        return not (self.has_own_loop or self.is_pretrained or takes_node_count(self.module, self.params))

    def gradient_warnings(self, task: Any) -> tuple[str, ...]:
        trial = self._trial(task)
        found = {
            "an edge of weight 0 changes its output": trial.counts_absent_edges,
            "its gradient to absent edges is zero": trial.lacks_gradient,
            "torch_sparse has no second derivative, so pass graph.edge_index as adj_t": trial.has_torch_sparse,
        }
        if self.has_predict and not task.fit(self).predict.network.is_by_forward:
            found[f"its forward does not give what its predict gives, which a method {HOOK} can mend"] = True
        return tuple(text for text, holds in found.items() if holds)

    def remarks(self, graph: Graph) -> dict[str, str]:
        if self._parameter_count(*sizes_of(graph)) > _MOST_PARAMETERS_TRIED:
            return {}
        trial = self._trial(graph)
        if self.is_pretrained:
            with apart(self.module) as cls:
                load_weights(self.untrained(cls, stand_in(graph)), self.state_dict)
        return messages.remarks(self, trial)

    def cost(self, graph: Graph) -> Cost:
        size, (width, classes) = graph.n_nodes, sizes_of(graph)
        parameters = self._parameter_count(width, classes)
        # The trial also refuses, before any work, what cannot run.
        is_dense = parameters <= _MOST_PARAMETERS_TRIED and self._trial(graph).is_dense
        dense, entries = size * (width + size * is_dense), size + graph.adjacency.nnz
        base = Cost(200 * (1.5e-3 + 4e-10 * dense + 1.2e-7 * entries), 16 * dense + 4000 * entries)
        lengths = [value for name, value in self.params.items() if name in _EPOCHS and type(value) is int]
        epochs = 1 if self.is_pretrained else lengths[0] if lengths and self.has_own_loop else self.epochs
        return network_cost(base, graph, parameters // max(width + classes, 1000), epochs)

    @property
    def matrix_kind(self) -> str:
        given = self.params.get("adjacency")
        return given if isinstance(given, str) and given in ADJACENCIES else "symmetric"

    def form_of(self, task: Task) -> str:
        forms = forms_of(self.module)
        return forms[0] if len(forms) == 1 and self._needs_forward else self._trial(task, thorough=False).form

    def _trial(self, graph: Graph | Task, thorough: bool = True) -> Trial:
        """A module may fail on the small graph for its size alone, so the real one has the last word."""
        if self.has_own_loop:
            messages.check_own_fit(self, own_parameters(self.module))
        trial = self._small_trial(*sizes_of(graph), thorough)
        if self._fails(trial) and not isinstance(trial.error, InputError):
            forms = [each for each in forms_of(self.module) if each != DENSE or graph.n_nodes <= _MOST_NODES_DENSE]
            trial = try_module(self, stand_in(graph), forms, thorough)
        if self._fails(trial):
            raise messages.cannot_run(self, trial)
        return trial

    def _small_trial(self, features: int, classes: int, thorough: bool) -> Trial:
        return self._once(try_module, features, classes, forms_of(self.module), thorough)

    def _parameter_count(self, features: int, classes: int) -> int:
        return self._once(count_parameters, features, classes)

    def _once(self, trial: Callable[..., T], features: int, classes: int, *options: Any) -> T:
        """The result of a trial on the small graph."""
        if (key := (self, trial, features, classes, *options)) not in self.trials:
            self.trials[key] = trial(self, small_task(features, classes), *options)
        return self.trials[key]

    def _fails(self, trial: Trial) -> bool:
        return not trial.is_built or (self._needs_forward and not trial.form)

    def __reduce__(self) -> tuple:
        return _remade, (self.module, self.params)


def _remade(module: type, params: dict[str, Any]) -> ModuleModel:
    return as_model(module)(**params)


def as_model(module: type) -> type[ModuleModel]:
    specs, uses_edges = parameters_of(module, ModuleModel), forms_of(module) != (NO_GRAPH,) or own_fit.has_fit(module)
    fields: list[Any] = [
        (name, Any, dataclasses.field(default=s.default, metadata={"param": s})) for name, s in specs.items()
    ]
    if not uses_edges:  # it has no edges to be attacked on
        fields = [field for field in fields if field[0] != "adversarial_rate"]
        fields.append(("adversarial_rate", ClassVar[float], 0.0))
    namespace: dict[str, Any] = {
        "__module__": module.__module__,
        "__doc__": vars(module).get("__doc__"),
        "module": module,
        "trials": {},
        "uses_edges": uses_edges,
    }
    return dataclasses.make_dataclass(module.__name__, fields, bases=(ModuleModel,), namespace=namespace, frozen=True)
