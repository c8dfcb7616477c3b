"""A user's module behind the interface that the trainer and the attacks call."""

import copy
import inspect
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn

from bench.core.task import Task
from bench.models.adapters.plain_module.fast_layers import FastLayers
from bench.models.adapters.plain_module.inputs import Given, Inputs
from bench.models.adapters.plain_module.pyg_layers import WeightedLayers, clear_caches, pyg_layers
from bench.models.adapters.plain_module.signature import forward_arguments
from bench.models.adapters.plain_module.sparse_products import SparseProducts
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.network import Network, Nodes, rows_of
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import current_step
from bench.nn.sparse import Sparse


class UserNetwork(Network):
    """`form` is that in which the module gets the graph, and `adjacency` the kind of matrix if it gets one.

    `with_units` gives it the features as the graph has them, which weights from elsewhere were trained on.
    """

    def __init__(self, module: nn.Module, task: Task, form: str, adjacency: str, with_units: bool = False) -> None:
        super().__init__()
        self._scale = task.feature_scale if with_units else None
        self.module, self.form, self._task, self._adjacency = module, form, task, adjacency
        self.pyg_layers, self.given = pyg_layers(module), Given()
        self._graph: tuple = ()  # the features and the edges from which the arguments were derived
        self._watched: set[bool] = set()  # the modes in which a call has been checked for edits to its inputs
        self._edited: set[int] = set()  # the places in `given.twins` of the inputs that it edits
        self._fast: FastLayers | None = None
        self.returns_several = False

    def train(self, mode: bool = True) -> Self:
        """As the built-in models', unless the module has a `train` of its own."""
        parts = list(self.module.modules())
        if any(type(part).train is not nn.Module.train for part in parts):
            return super().train(mode)
        for part in (self, *parts):
            vars(part)["training"] = mode
        return self

    def speed_up(self) -> None:
        self._fast = FastLayers(self.pyg_layers)

    @property
    def for_users(self) -> nn.Module:
        clear_caches(self.pyg_layers)
        return self.module

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        if not (step := current_step()):
            RandomStream(self._task.seed, self._task.device).seed_torch()  # it may draw even in evaluation mode
        elif self.training:
            step.random.seed_torch()
        output = self._call(x, edges)
        if self.training not in self._watched:
            self._watched.add(self.training)
            if edited := {place for place, twins in enumerate(self.given.twins) if twins.undo_edits()}:
                self._edited |= edited
                output = self._call(x, edges)
        # Here, since an attack calls this with other parameters than the module's own.
        penalty = self._extra_loss_of(output) if self.training else 0.0
        vars(self).update(penalty=penalty, returns_several=isinstance(output, tuple | list | dict))
        return rows_of(scores_in(output, (x.shape[0], self._task.n_classes)), nodes)

    def _call(self, x: Matrix, edges: Edges) -> Any:
        if self._graph != (x, edges) or edges.weights.requires_grad or x.values.requires_grad:
            clear_caches(self.pyg_layers)
        if self._edited:  # then each call gets tensors of its own
            self._derive_arguments(x.with_values(x.values), edges.reweighted(edges.weights))
        elif self._graph != (x, edges):
            self._derive_arguments(x, edges)
        (positional, keywords), given = self._arguments, self.given
        unedited = (twins for place, twins in enumerate(given.twins) if place not in self._edited)
        positional = [copy.copy(each) if hasattr(each, "edge_stores") else each for each in positional]  # PyG's Data
        with ExitStack() as undo:
            weighting = None
            if self._is_weighted:
                weighting = WeightedLayers(undo, self.pyg_layers, given.weights, x.shape[0], given.has_edge_weight)
            if self._fast:
                self._fast.install(undo, given, weighting)
            with SparseProducts(unedited):
                return self.module(*positional, **keywords)

    def _derive_arguments(self, x: Matrix, edges: Edges) -> None:
        self._graph, self.given = (x, edges), Given(edges)
        with torch.enable_grad():  # a later call may need the gradient that this one does not
            if self._scale is not None:
                scale = x.values.new_tensor(self._scale)
                x = x.with_values(x.values * (scale[x.pattern.columns] if isinstance(x, Sparse) else scale))
            graph = Inputs(self._task, x, edges, self.given)
            self._arguments: Any = forward_arguments(self.module, self.form, graph, self._adjacency)
        weights = (each for _, each in self.given.weights if self.pyg_layers)
        self._is_weighted = any(each.requires_grad or (each != 1).any() for each in weights)

    def _extra_loss_of(self, output: Any) -> Tensor | float:
        extra_loss = getattr(self.module, "extra_loss", None)
        if not callable(extra_loss):
            return 0.0
        return extra_loss(output) if inspect.signature(extra_loss).parameters else extra_loss()


def scores_in(output: Any, *shapes: tuple[int, ...]) -> Any:
    """Of several outputs, the first that has such a shape."""
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, tuple | list) else [output]
    for shape in shapes:
        for part in parts:
            if getattr(part, "shape", None) == shape:
                return part
    found = ", ".join(str(tuple(part.shape)) if hasattr(part, "shape") else type(part).__name__ for part in parts)
    raise ValueError(f"It must return {shapes[0]} logits or log-probabilities, not {found}.")
