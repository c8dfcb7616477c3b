"""A user's trained module on other edges, whatever it kept of the graph that it was trained on."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from bench.core.errors import InputError, NotApplicable, reading
from bench.core.matrices import canonical, pairs_of, undirected
from bench.core.task import Task
from bench.isolation.running import apart
from bench.methods.calling import are_same_scores, seeded
from bench.methods.neural import Predictor
from bench.models.adapters.plain_module import own_fit
from bench.models.adapters.plain_module.pyg_layers import clear_caches, pyg_layers
from bench.nn.dense import Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network, Nodes, rows_of

if TYPE_CHECKING:
    from bench.models.adapters.plain_module.model import ModuleModel

Way = Callable[[Matrix, Edges], Tensor]  # of getting the scores on a graph
_STATE_KEYS = ("state_dict", "model_state_dict", "model")


class Trained(Network):
    """It takes the fastest way that gives the fit's `scores` on the task's edges, and the truth on other edges.

    The truth comes from an instance that has the trained weights and has never met the task's edges.
    """

    def __init__(self, model: "ModuleModel", task: Task, instance: Any, scores: Any = None, form: str = "") -> None:
        super().__init__()
        self._model, self._task, self._scores, self._known_form = model, task, scores, form
        self._instances = [instance]  # the trained one, and then the latest new one. A list hides them from torch

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        if self.way is None:
            raise NotApplicable(
                "once trained, it cannot be scored on other edges: neither forward nor predict(features, adj) gives "
                "both its own scores on the clean edges and, on others, those of a new instance with its state_dict"
            )
        return rows_of(self.way(x, edges), nodes)

    @property
    def for_users(self) -> nn.Module:
        """The instance that gave the latest scores."""
        return self._instances[-1 if self.way == self.by_new_instance else 0]

    @property
    def is_by_forward(self) -> bool:
        return self.way not in (None, self._by_predict)

    @cached_property
    def way(self) -> Way | None:
        task, truth = self._task, None
        x, edges = as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device)
        other = Edges.of(_rewired(task.adjacency), task.device)
        ways: list[Way] = [self._by_forward, self.by_new_instance] if self._form else []
        for way in ways + [self._by_predict] * self._model.predicts_on_a_graph:
            if are_same_scores(_attempt(way, x, edges), self._scores):
                if truth is None:
                    truth = _attempt(self._by_new_fit if self._model.has_predict else self.by_new_instance, x, other)
                if are_same_scores(_attempt(way, x, other), truth):
                    return way
        return None

    def _by_forward(self, x: Matrix, edges: Edges) -> Tensor:
        return self._predictor(edges, x)

    def by_new_instance(self, x: Matrix, edges: Edges) -> Tensor:
        """Its class is new too, since a cache may sit there."""
        model, state, form = self._model, self._state, self._form
        with apart(model.module) as cls:
            instance = model.untrained(cls, task := seeded(model, self._on(edges)))
            instance.load_state_dict(state, strict=False)
            self._instances[1:] = [instance.requires_grad_(False)]
            return model.as_network(instance, task, form).eval()(x, edges)

    def _by_predict(self, x: Matrix, edges: Edges) -> Tensor:
        if isinstance(instance := self._instances[0], nn.Module):
            clear_caches(pyg_layers(instance))
        task = dataclasses.replace(self._on(edges), features=x.to_scipy())
        return torch.as_tensor(own_fit.predict(instance, task, on_its_graph=True), device=task.device)

    def _by_new_fit(self, x: Matrix, edges: Edges) -> Tensor:
        """Its fit prepares the other edges as only it can. The weights that it learns on them are then replaced."""
        if not isinstance(self._instances[0], nn.Module):  # it has no state_dict, so its word is taken
            return self._by_predict(x, edges)
        model, state, on_a_graph = self._model, self._state, self._model.predicts_on_a_graph
        with apart(model.module) as cls:
            instance = model.by_own_fit(cls, task := seeded(model, self._on(edges)))
            before = own_fit.predict(instance, task, on_a_graph)
            instance.load_state_dict(state, strict=False)
            after = own_fit.predict(instance, task, on_a_graph)
        only_returns_its_output = not on_a_graph and np.array_equal(before, after)
        return self.by_new_instance(x, edges) if only_returns_its_output else torch.as_tensor(after)

    @cached_property
    def _form(self) -> str:
        return self._known_form or self._model.form_of(self._task)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._task, self._model.as_network(self._instances[0], self._task, self._form))

    @cached_property
    def _state(self) -> dict[str, Any]:
        """The parameters, and the buffers that training has moved. Any other buffer may have come from the graph."""
        trained = self._instances[0]
        state, buffers = trained.state_dict(), dict(trained.named_buffers(remove_duplicate=False))
        if buffers:
            with apart(self._model.module) as cls:
                initial = self._model.untrained(cls, seeded(self._model, self._task)).state_dict()
        for name, buffer in buffers.items():
            is_comparable = name in initial and buffer.layout == torch.strided and initial[name].shape == buffer.shape
            if not is_comparable or initial[name].equal(buffer):
                state.pop(name, None)
        return state

    def _on(self, edges: Edges) -> Task:
        """In the inductive setting the edges may be those of fewer nodes, of which the task then says nothing."""
        adjacency, task = edges.adjacency.to_scipy(), self._task
        return task.with_adjacency(adjacency) if adjacency.shape == task.adjacency.shape else task


def load_weights(module: nn.Module, path: str) -> nn.Module:
    """From a state_dict, or from a checkpoint that holds one. Nothing but tensors is unpickled."""
    with reading(path), Path(path).expanduser().open("rb") as file:
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # torch raises all kinds on a damaged file
            raise InputError("it must hold tensors only. Save it by torch.save(model.state_dict(), path).") from None
        if isinstance(state, Mapping):
            state = next((state[key] for key in _STATE_KEYS if isinstance(state.get(key), Mapping)), state)
        try:
            module.load_state_dict(state)
        except (RuntimeError, TypeError, AttributeError) as error:
            reason = " ".join(str(error).split())[:400]
            raise InputError(f"{reason} Give the constructor the arguments that it was trained with.") from None
    return module


def _attempt(way: Way, x: Matrix, edges: Edges) -> Any:
    """NaN, which equals no scores, if the user's code cannot be called in this way."""
    try:
        with torch.no_grad():
            return way(x, edges)
    except Exception:
        return np.nan


def _rewired(adjacency: sp.csr_array) -> sp.csr_array:
    """A fifth of the edges are moved. Their number stays, since a cache may be renewed when that changes."""
    rng, size, pairs = np.random.default_rng(0), adjacency.shape[0], pairs_of(adjacency)
    first, second = rng.integers(size, size=(2, len(pairs)))
    drawn = pairs_of(canonical(undirected(first, second, size) > adjacency))
    count = min(len(drawn), -(-len(pairs) // 5))
    first, second = np.concatenate([rng.permutation(pairs)[count:], rng.permutation(drawn)[:count]]).T
    return undirected(first, second, size)
