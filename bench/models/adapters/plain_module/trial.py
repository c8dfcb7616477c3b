"""A trial of a module on a small random graph, before any work: how to call it, and how far an attack can see in."""

import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from bench.core.defended import Defended
from bench.core.graph import UNLABELLED, Graph
from bench.core.matrices import canonical, identity, pairs_of, row_indices, undirected
from bench.core.task import Task
from bench.isolation.running import apart
from bench.models.adapters.plain_module.network import UserNetwork
from bench.models.adapters.plain_module.trained import Trained
from bench.nn.dense import as_matrix
from bench.nn.edges import Edges
from bench.nn.pgd.pair_gradient import by_factors, by_weights
from bench.nn.random_stream import RandomStream
from bench.nn.reuse import TrainingStep
from bench.nn.training import Trainer

if TYPE_CHECKING:
    from bench.models.adapters.plain_module.model import ModuleModel

_NODES, _EDGES = 64, 128


@dataclass(frozen=True)
class Trial:
    form: str = ""  # in which the module takes the graph; empty if forward runs in none
    error: Exception | None = None  # why it does not
    is_built: bool = True  # whether its constructor ran
    takes_weights: bool = False
    is_dense: bool = False  # whether it takes a dense adjacency
    returns_several: bool = False
    has_torch_sparse: bool = False
    idle: tuple[str, ...] = ()  # the parameters on which the loss does not depend
    ignores_edges: bool = False  # once it is trained, other edges give the same output
    counts_absent_edges: bool = False  # an edge of weight 0 changes its output
    lacks_gradient: bool = False  # to the edges' weights, or to those of the absent edges
    only_propagates: bool = False  # see `Neural`


def try_module(model: "ModuleModel", task: Task, forms: Sequence[str], thorough: bool) -> Trial:
    """Unless it is `thorough`, it only finds the form."""
    errors = []
    with _keeping_random_state(), torch.enable_grad(), warnings.catch_warnings(action="ignore"):
        for form in forms or ("",):
            with apart(model.module) as cls:
                try:
                    module = model.untrained(cls, task)
                except Exception as error:
                    return Trial(error=error, is_built=False)
                try:
                    return _examine(model, model.as_network(module, task, form), task, thorough) if form else Trial()
                except Exception as error:
                    errors.append(error)
    return Trial(error=errors[-1])


def _examine(model: "ModuleModel", network: UserNetwork, task: Task, thorough: bool) -> Trial:
    x, edges = as_matrix(task.features), Edges.of(task.adjacency)
    # A few steps, since a last layer may start at zero.
    trainer = Trainer(network, task, RandomStream(0, "cpu"), lr=0.01, weight_decay=0)
    trainer.train(x, edges, steps=2)
    given = network.given
    takes_weights = given.has_matrix or given.has_edge_weight or bool(network.pyg_layers)
    is_dense = any(each.tensor.shape == task.adjacency.shape and not each.tensor.is_sparse for each in given.twins)
    trial = Trial(network.form, None, True, takes_weights, is_dense, network.returns_several, given.has_torch_sparse)
    if not thorough:
        return trial
    trainable = {name: each for name, each in network.module.named_parameters() if each.requires_grad}
    loss = network.training_loss(network.train()(x, edges, trainer.train_nodes), trainer.train_labels)
    gradients = torch.autograd.grad(loss, list(trainable.values()), allow_unused=True)
    trial = replace(trial, idle=tuple(name for name, each in zip(trainable, gradients, strict=True) if each is None))

    by_new_instance = Trained(model, task, network.module, form=network.form).by_new_instance
    more = canonical(task.adjacency + _random_edges(np.random.default_rng(1), task.n_nodes)).sign()
    weights = torch.tensor(task.adjacency[row_indices(more), more.indices], requires_grad=True)
    clean = by_new_instance(x, edges)
    try:
        if torch.equal(clean, by_new_instance(x, Edges.of(more))):
            return replace(trial, ignores_edges=True)
        output = by_new_instance(x, Edges.of(more).reweighted(weights))
        (gradient,) = torch.autograd.grad(output.square().sum() + 0 * weights.sum(), weights)
    except Exception:  # as when it turns its adjacency into a NumPy array, or asserts that the weights are 1
        return replace(trial, takes_weights=False, lacks_gradient=True)
    is_same = torch.allclose(output, clean, atol=1e-3 * float(clean.std()))
    trial = replace(trial, counts_absent_edges=not is_same, lacks_gradient=not gradient[weights == 0].any())
    return replace(trial, only_propagates=_only_propagates(network, task, more))


def _only_propagates(network: UserNetwork, task: Task, more: sp.csr_array) -> bool:
    """Whether the products with the normalised adjacency account for the whole gradient to the edges."""
    x, pairs = as_matrix(task.features), pairs_of(more)
    keys, weights = pairs.astype(np.int64) @ [task.n_nodes, 1], task.adjacency[pairs[:, 0], pairs[:, 1]]

    def objective(edges: Edges) -> torch.Tensor:
        with TrainingStep(RandomStream(0, "cpu")):
            return network.train()(x, edges).square().sum() + network.penalty + network.eval()(x, edges).square().sum()

    try:
        cheap, true = (
            by_factors(objective, task.adjacency, Defended(), keys),
            by_weights(objective, keys, weights, x.shape[0]),
        )
    except Exception:  # it never asked for that matrix
        return False
    return bool(true.any()) and _are_close(cheap, true)


def agrees_when_fast(model: "ModuleModel", task: Task, form: str) -> bool:
    """Whether the fast layers give the module's own output and gradients, and can train it."""
    results, x, edges = [], as_matrix(task.features), Edges.of(task.adjacency)
    with (
        _keeping_random_state(),
        torch.enable_grad(),
        warnings.catch_warnings(action="ignore"),
        apart(model.module) as cls,
        suppress(Exception),
    ):
        for is_fast in (False, True):
            network = model.as_written(model.untrained(cls, task), task, form)
            if is_fast:
                network.speed_up()
            output, trainable = network.eval()(x, edges), [each for each in network.parameters() if each.requires_grad]
            gradients = torch.autograd.grad(output.square().sum(), trainable, materialize_grads=True)
            Trainer(network, task, RandomStream(0, "cpu"), lr=0.01, weight_decay=0).train(x, edges, steps=is_fast)
            results.append((output.detach(), torch.cat([each.to_dense().flatten() for each in gradients])))
    return len(results) == 2 and all(map(_are_close, *results))


def _are_close(first: Any, second: Any) -> bool:
    return bool(abs(first - second).max() <= 1e-3 * abs(second).max())


def count_parameters(model: "ModuleModel", task: Task) -> int:
    """Without allocating them. A constructor that needs their values counts as far as it got."""
    sizes = []

    def note(module: nn.Module, name: str, parameter: nn.Parameter | None) -> nn.Parameter | None:
        if parameter is None or nn.parameter.is_lazy(parameter):
            return None
        sizes.append(parameter.numel())
        return nn.Parameter(parameter.to("meta"), parameter.requires_grad)  # torch.FloatTensor ignores the default

    with (
        _keeping_random_state(),
        apart(model.module) as cls,
        register_module_parameter_registration_hook(note),  # type: ignore[arg-type]  # it may return the parameter
        torch.device("meta"),
        suppress(Exception),
        warnings.catch_warnings(action="ignore"),
    ):
        model.untrained(cls, replace(task, device="meta"))
    return sum(sizes)


def small_task(features: int, classes: int) -> Task:
    rng, nodes = np.random.default_rng(0), np.arange(_NODES)
    x = sp.csr_array(
        (np.ones(8 * _NODES), (nodes.repeat(8), rng.integers(min(features, 24), size=8 * _NODES))), (_NODES, features)
    )
    return _with_made_up_labels(_random_edges(rng, _NODES), canonical(x).sign(), classes)


def sizes_of(graph: Graph | Task) -> tuple[int, int]:
    """The numbers of features and of classes that a module gets."""
    if isinstance(graph, Task):
        return graph.features.shape[1], graph.n_classes
    return graph.n_features or graph.n_nodes, len(graph.class_names)


def stand_in(graph: Graph | Task) -> Task:
    """A task on this graph for a trial, which needs no split and no true label."""
    features = identity(graph.n_nodes) if graph.features is None else graph.features
    return _with_made_up_labels(graph.adjacency, features, sizes_of(graph)[1]).without_units()


def _with_made_up_labels(adjacency: sp.csr_array, features: sp.csr_array, classes: int) -> Task:
    size = adjacency.shape[0]
    nodes, half, most = np.arange(size), size // 2, 3 * size // 4
    labels = np.where(nodes < most, nodes % classes, UNLABELLED)
    return Task(adjacency.copy(), features.copy(), labels, nodes[:half], nodes[half:most], classes)


def _random_edges(rng: np.random.Generator, size: int) -> sp.csr_array:
    """On the small graph, every node has some."""
    first = np.arange(_EDGES) % size
    return undirected(first, (first + rng.integers(1, size, size=_EDGES)) % size, size)


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    """A fit must give the same whether or not this process had to try the module first."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
