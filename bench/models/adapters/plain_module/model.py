"""The model that trains a user's class: in the shared loop, by its own `fit`, or not at all."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.calling import seeded
from bench.methods.model import Cost, Fit
from bench.methods.neural import Neural, Predictor
from bench.methods.params import param, redefault
from bench.methods.users.isolation import apart
from bench.models.adapters.plain_module import messages, own_fit
from bench.models.adapters.plain_module.constructor import construct, takes_node_count
from bench.models.adapters.plain_module.inputs import ADJACENCIES
from bench.models.adapters.plain_module.network import UserNetwork
from bench.models.adapters.plain_module.parameters import decoded, own_parameters, parameters_of
from bench.models.adapters.plain_module.pyg_layers import clear_caches, pyg_layers
from bench.models.adapters.plain_module.signature import DENSE, HOOK, NO_GRAPH, forms_of
from bench.models.adapters.plain_module.trained import Scores, Trained, learned_state, load_weights
from bench.models.adapters.plain_module.trial import Trial, sizes_of, small_task, stand_in, try_module
from bench.models.gcn import GCN
from bench.nn.dense import Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network
from bench.nn.random_stream import RandomStream

_MOST_NODES_DENSE = 5000  # in a trial


@dataclass(frozen=True)
class ModuleModel(Neural):
    """The base of the classes that `as_model` makes."""

    version = 3
    module: ClassVar[Any]  # the user's class

    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 200)
    state_dict: str = param("", help="a file of weights, which are scored without training")

    def fit(self, task: Task) -> Fit:
        if self.is_pretrained:
            instance = load_weights(self.untrained(self.module, task), self.state_dict)
        elif self.has_own_loop:
            instance = self._by_own_fit(self.module, task)
        else:
            instance = super().fit(task).module
        if self._predicts:
            scores = own_fit.predict(instance, task)
        else:
            with torch.no_grad():
                network = self.as_network(instance, task, self._form(task)).eval()
                scores = (
                    network(as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device)).cpu().numpy()
                )
        return Fit(scores, module=instance, predict=Predictor(task, self._on_other_edges(task, instance, scores)))

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        form = self._form(task)
        return self.as_network(self.untrained(self.module, task, random), task, form)

    def untrained(self, cls: type, task: Task, random: RandomStream | None = None) -> Any:
        (random or RandomStream(task.seed, task.device)).seed_torch()
        return construct(cls, decoded(self.params, self.declared()), task)

    def as_network(self, instance: nn.Module, task: Task, form: str) -> UserNetwork:
        network = UserNetwork(instance, task, form, self.matrix_kind, with_units=self.is_pretrained)
        if any(map(nn.parameter.is_lazy, (*network.parameters(), *network.buffers()))):
            with torch.no_grad():  # lazy layers learn their sizes from a first call
                network.eval()(as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device))
        return network

    def _by_own_fit(self, cls: type, task: Task) -> Any:
        instance, changed = self.untrained(cls, task), decoded(self.changed_params, self.declared())
        own_fit.train(
            instance,
            task,
            {each.name: changed[each.name] for each in own_fit.fit_keywords(cls) if each.name in changed},
        )
        return instance

    def _on_other_edges(self, task: Task, instance: Any, scores: np.ndarray) -> Trained:
        state = cache(lambda: learned_state(instance, partial(self.untrained, self.module, task)))

        def by_new_instance(x: Matrix, edges: Edges) -> Tensor:
            return self.by_new_instance(task, self._form(task), state(), x, edges)

        def ways() -> Iterator[Scores]:
            if form := self._form(task):
                as_it_is = Predictor(task, self.as_network(instance, task, form))
                yield from (lambda x, edges: as_it_is(edges, x), by_new_instance)
            if self._predicts_on_a_graph:
                yield partial(_by_predict, instance, task)

        def by_new_fit(x: Matrix, edges: Edges) -> Tensor:
            """Its fit prepares the other edges as only it can. The weights that it learns on them are then replaced."""
            if not isinstance(instance, nn.Module):  # it has no state_dict, so its word is taken
                return _by_predict(instance, task, x, edges)
            with apart(self.module) as cls:
                other = self._by_own_fit(cls, on := seeded(self, _on(task, edges)))
                before = own_fit.predict(other, on, self._predicts_on_a_graph)
                other.load_state_dict(state(), strict=False)
                after = own_fit.predict(other, on, self._predicts_on_a_graph)
            is_stored = not self._predicts_on_a_graph and np.array_equal(before, after)
            return by_new_instance(x, edges) if is_stored else torch.as_tensor(after)

        return Trained(task, scores, ways(), by_new_fit if self._predicts else by_new_instance)

    def by_new_instance(self, task: Task, form: str, state: dict[str, Any], x: Matrix, edges: Edges) -> Tensor:
        """The logits of an instance with these weights that has met no other graph, and nor has its class."""
        with apart(self.module) as cls:
            instance = self.untrained(cls, task := seeded(self, _on(task, edges)))
            instance.load_state_dict(state, strict=False)
            return self.as_network(instance.requires_grad_(False), task, form).eval()(x, edges)

    @property
    def is_pretrained(self) -> bool:
        return bool(self.state_dict)

    @property
    def has_own_loop(self) -> bool:
        return own_fit.has_fit(self.module) and self.params.get("loop") != "shared"

    @property
    def _predicts(self) -> bool:
        return self.has_own_loop and not self.is_pretrained and own_fit.can_predict(self.module)

    @property
    def _predicts_on_a_graph(self) -> bool:
        return self._predicts and own_fit.can_predict(self.module, on_a_graph=True)

    @property
    def _needs_forward(self) -> bool:
        return not self._predicts or hasattr(self.module, HOOK)

    @property
    def weighs_edges(self) -> bool:
        trial = _small_trial(self, features=16, classes=3, thorough=False)
        return trial.takes_weights if trial.form else self._needs_forward  # it may run on the real graph only

    @property
    def gives_predictor(self) -> bool:
        return self._needs_forward or self._predicts_on_a_graph or self.weighs_edges

    @property
    def can_be_inductive(self) -> bool:
        return not (self.has_own_loop or self.is_pretrained or takes_node_count(self.module, self.params))

    def gradient_warnings(self, task: Any) -> tuple[str, ...]:
        trial = self._trial(task)
        found = {
            "an edge of weight 0 changes its output": trial.counts_absent_edges,
            "its gradient to absent edges is zero": trial.lacks_gradient,
        }
        if self._predicts:
            way = task.fit(self).predict.network.way
            is_by_forward = way and getattr(way, "func", None) is not _by_predict
            found[
                f"its forward does not give what its predict gives, which a method {HOOK} can mend"
            ] = not is_by_forward
        return tuple(text for text, holds in found.items() if holds)

    def remarks(self, graph: Graph) -> dict[str, str]:
        trial = self._trial(graph)
        if self.is_pretrained:
            with apart(self.module) as cls:
                load_weights(self.untrained(cls, stand_in(graph)), self.state_dict)
        return messages.remarks(self, trial)

    def cost(self, graph: Graph) -> Cost:
        size, width = graph.n_nodes, graph.n_features or graph.n_nodes
        is_dense = self._trial(graph).is_dense  # this also refuses, before any work, what cannot run
        dense, entries = size * (width + size * is_dense), size + graph.adjacency.nnz
        return Cost(self.epochs * (3e-3 + 1e-9 * dense + 5e-7 * entries), 16 * dense + 4000 * entries)

    @property
    def matrix_kind(self) -> str:
        given = self.params.get("adjacency")
        return given if isinstance(given, str) and given in ADJACENCIES else "symmetric"

    def _form(self, task: Task) -> str:
        forms = forms_of(self.module)
        return forms[0] if len(forms) == 1 and self._needs_forward else self._trial(task, thorough=False).form

    def _trial(self, graph: Graph | Task, thorough: bool = True) -> Trial:
        """A module may fail on the small graph for its size alone, so the real one has the last word."""
        if self.has_own_loop:
            messages.check_own_fit(self, own_parameters(self.module))
        trial = _small_trial(self, *sizes_of(graph), thorough)
        if self._fails(trial) and not isinstance(trial.error, InputError):
            forms = [each for each in forms_of(self.module) if each != DENSE or graph.n_nodes <= _MOST_NODES_DENSE]
            trial = try_module(self, forms, stand_in(graph), thorough)
        if self._fails(trial):
            raise messages.cannot_run(self, trial)
        return trial

    def _fails(self, trial: Trial) -> bool:
        return not trial.is_built or (self._needs_forward and not trial.form)

    def __reduce__(self) -> tuple:
        return _remade, (self.module, self.params)


def _by_predict(instance: Any, task: Task, x: Matrix, edges: Edges) -> Tensor:
    if isinstance(instance, nn.Module):
        clear_caches(pyg_layers(instance))
    task = dataclasses.replace(_on(task, edges), features=x.to_scipy())
    return torch.as_tensor(own_fit.predict(instance, task, on_its_graph=True), device=task.device)


def _on(task: Task, edges: Edges) -> Task:
    """In the inductive setting the edges may be those of fewer nodes, of which the task then says nothing."""
    adjacency = edges.adjacency.to_scipy()
    return task.with_adjacency(adjacency) if adjacency.shape == task.adjacency.shape else task


@lru_cache(maxsize=64)
def _small_trial(model: ModuleModel, features: int, classes: int, thorough: bool) -> Trial:
    return try_module(model, forms_of(model.module), small_task(features, classes), thorough)


def _remade(module: type, params: dict[str, Any]) -> ModuleModel:
    return as_model(module)(**params)


@lru_cache(maxsize=64)
def as_model(module: type) -> type[ModuleModel]:
    specs, uses_edges = parameters_of(module, ModuleModel), forms_of(module) != (NO_GRAPH,) or own_fit.has_fit(module)
    fields: list[Any] = [
        (name, Any, dataclasses.field(default=s.default, metadata={"param": s})) for name, s in specs.items()
    ]
    if not uses_edges:  # it has no edges to be attacked on
        fields = [field for field in fields if field[0] != "adversarial_rate"]
        fields.append(("adversarial_rate", ClassVar[float], 0.0))
    namespace = {
        "__module__": module.__module__,
        "__doc__": vars(module).get("__doc__"),
        "module": module,
        "uses_edges": uses_edges,
    }
    return dataclasses.make_dataclass(module.__name__, fields, bases=(ModuleModel,), namespace=namespace, frozen=True)
