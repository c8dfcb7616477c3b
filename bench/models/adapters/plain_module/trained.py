"""A user's trained module on other edges, whatever it kept of the graph that it was trained on."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from bench.core.errors import InputError, NotApplicable, reading
from bench.core.matrices import canonical, pairs_of, undirected
from bench.core.task import Task
from bench.methods.calling import are_same_scores
from bench.nn.dense import Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network, Nodes, rows_of

Scores = Callable[[Matrix, Edges], Tensor]
_STATE_KEYS = ("state_dict", "model_state_dict", "model")


class Trained(Network):
    """It takes the first of `ways` that gives the fit's `scores` on the task's edges, and the `truth` on other edges.

    The truth is slow: it comes from an instance that has the trained weights and has never met the task's edges.
    """

    def __init__(self, task: Task, scores: np.ndarray, ways: Iterable[Scores], truth: Scores) -> None:
        super().__init__()
        self._task, self._scores, self._ways, self._truth = task, scores, ways, truth

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        if self.way is None:
            raise NotApplicable(
                "once trained, it cannot be scored on other edges: neither forward nor predict(features, adj) gives "
                "there what a new instance with the same state_dict gives, and the fit's own scores on the clean edges"
            )
        return rows_of(self.way(x, edges), nodes)

    @cached_property
    def way(self) -> Scores | None:
        task, truth = self._task, None
        x, edges = as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device)
        other = Edges.of(_rewired(task.adjacency), task.device)
        for way in self._ways:
            if are_same_scores(_attempt(way, x, edges), self._scores):
                truth = _attempt(self._truth, x, other) if truth is None else truth
                if are_same_scores(_attempt(way, x, other), truth):
                    return way
        return None


def learned_state(trained: nn.Module, untrained: Callable[[], nn.Module]) -> dict[str, Any]:
    """The parameters, and the buffers that training has moved. Any other buffer may have come from the graph."""
    state, buffers = trained.state_dict(), dict(trained.named_buffers(remove_duplicate=False))
    initial = dict(untrained().named_buffers(remove_duplicate=False)) if buffers else {}
    for name, buffer in buffers.items():
        before = initial.get(name)
        if before is None or buffer.layout != torch.strided or before.shape != buffer.shape or before.equal(buffer):
            state.pop(name, None)
    return state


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


def _attempt(way: Scores, x: Matrix, edges: Edges) -> Any:
    """NaN, which equals no scores, if the user's code cannot be called in this way."""
    try:
        with torch.no_grad():
            return way(x, edges)
    except Exception:
        return np.nan


def _rewired(adjacency: sp.csr_array) -> sp.csr_array:
    """A fifth of the edges are moved. Their number stays, since a cache may be renewed when that changes."""
    rng, size, pairs = np.random.default_rng(0), adjacency.shape[0], pairs_of(adjacency)
    drawn = pairs_of(canonical(undirected(*rng.integers(size, size=(2, len(pairs))), size) > adjacency))
    count = min(len(drawn), -(-len(pairs) // 5))
    return undirected(*np.concatenate([rng.permutation(pairs)[count:], rng.permutation(drawn)[:count]]).T, size)
