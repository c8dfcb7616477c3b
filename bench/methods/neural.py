"""Models that are a network in the shared training loop. That alone lets an attack differentiate them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from bench.core.defended import Defended
from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.model import Cost, Fit, Model
from bench.methods.params import Param
from bench.nn.adversarial import train_adversarially
from bench.nn.dense import Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.network import Network, OnDefendedGraph
from bench.nn.random_stream import RandomStream
from bench.nn.training import Batch, Trainer

_ADVERSARIAL_RATE = Param(
    0.0, low=0.0, high=0.3, tune=False, sweep=(0.0, 0.02, 0.05, 0.1, 0.2, 0.3), at_least=0, at_most=1,
    help="share of the edges that are flipped against it in training",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Predictor:
    """A trained model's [n, classes] logits, as a differentiable function of the edges and the features."""

    task: Task  # what it was trained on
    network: Network
    defended: Defended = field(default_factory=Defended)  # what it does to the edges first

    def __call__(self, edges: Edges, features: Matrix | None = None) -> Tensor:
        features = features or as_matrix(self.task.features, self.task.device)
        constants = {name: parameter.detach() for name, parameter in self.network.named_parameters()}
        return functional_call(self.network.eval(), constants, (features, edges.through(self.defended)))


@dataclass(frozen=True)
class Neural(Model):
    """Subclasses write `initial_network`, and declare `lr`, `weight_decay` and `epochs`."""

    # Whether the edges enter only as products with `Edges.normalised`. Then every pair's gradient is cheap.
    only_propagates: ClassVar[bool] = False

    # A model that does not train its network on the observed edges makes this a ClassVar, and so no parameter.
    adversarial_rate: float = field(default=0.0, kw_only=True, metadata={"param": _ADVERSARIAL_RATE})

    if TYPE_CHECKING:  # as fields they would come first in every subclass's signature
        lr: float = 0.0
        weight_decay: float = 0.0
        epochs: int = 0

    @property
    def weighs_edges(self) -> bool:
        """Whether the network takes the edges' weights, and so has a gradient to them."""
        return True

    @property
    def gives_predictor(self) -> bool:
        """Whether `Fit.predict` takes the edges as they are observed. Another `fit` may do anything to them first."""
        return type(self).fit is Neural.fit

    @property
    def can_be_inductive(self) -> bool:
        return type(self).fit is Neural.fit and type(self).trained_network is Neural.trained_network

    def gradient_warnings(self, task: Task) -> tuple[str, ...]:
        """Reasons to distrust an attack that follows its gradient."""
        return ()

    def surrogate(self) -> "Neural | None":
        """A simpler model that is known to fall to the same flips, if there is one."""
        return None

    def defense_reads_edges(self, is_featureless: bool) -> bool:
        """Whether its defense computes something from the edges. It then writes `frozen_defense`."""
        return False

    def frozen_defense(self, task: Task) -> tuple[Task, Callable[[Edges], tuple[Edges, Matrix]]]:
        """The task that its network trains on, and that task's edges and features as a function of the observed edges.

        The function is differentiable. What the defense has learned on this task stays fixed in it.
        """
        raise NotImplementedError

    def initial_network(self, task: Task, random: RandomStream) -> Network:
        """The untrained network, with its parameters drawn from `random`."""
        raise NotImplementedError

    def prepared(self, edges: Edges) -> Edges:
        """Costly work on the edges alone. The network takes its result too, and then does not repeat it."""
        return edges

    def trained_network(self, task: Task, x: Matrix, edges: Edges) -> tuple[Network, Tensor]:
        """The network at its best checkpoint, and its logits. A model in closed form writes this instead."""
        training, validation = task.seen_in_training()
        trainer, patience = self._trainer(training), getattr(self, "patience", None)
        patience = patience if isinstance(patience, int | float) else math.inf  # a module's option may have no value
        if training is validation:
            trainer.train(x, edges, self.epochs, patience)
            trainer.restore_best(x, edges)
        else:
            batches = Batch.of(training, training.train), Batch.of(validation, validation.val)
            trainer.train_apart(*batches, self.epochs, patience)
        if self.adversarial_rate:
            self.check_adversarial_training(training)
            training = _with_pseudo_labels(training, trainer.network)
            trainer = self._trainer(training)
            train_adversarially(trainer, self.only_propagates, training, validation, self.adversarial_rate, self.epochs)
        with torch.no_grad():
            return trainer.network, trainer.network(x, edges)

    def check_adversarial_training(self, graph: Graph | Task) -> None:
        if not self.weighs_edges or (graph.adjacency.data != 1).any():
            raise InputError(
                f"{type(self).__name__}: adversarial_rate needs unweighted edges, and a network with a gradient to "
                "them. Leave it at 0, or let forward() take an edge_weight and pass it to every layer."
            )

    def _trainer(self, task: Task) -> Trainer:
        random = RandomStream(task.seed, task.device)
        return Trainer(self.initial_network(task, random), task, random, self.lr, self.weight_decay)

    def fit(self, task: Task) -> Fit:
        x, edges = as_matrix(task.features, task.device), Edges.of(task.adjacency, task.device)
        network, logits = self.trained_network(task, x, edges)
        return Fit(logits.detach().cpu().numpy(), module=network.for_users, predict=Predictor(task, network))


def network_cost(base: Cost, graph: Graph, width: int, steps: float) -> Cost:
    """`base` is for 200 steps of a narrow network. Past 64 hidden units, the width decides both time and memory."""
    extra, entries = max(0, width - 64), graph.n_nodes + graph.adjacency.nnz + graph.n_feature_entries
    need = extra * (40 * graph.n_nodes + 20 * (graph.n_features or graph.n_nodes))
    way_out = "Use fewer hidden units." if need > base.bytes else base.way_out
    return Cost(steps * (base.seconds / 200 + 2e-10 * extra * entries + 2e-10 * need), base.bytes + need, way_out)


def _with_pseudo_labels(task: Task, network: Network) -> Task:
    """Every node is a training node. Those that were not have the network's predictions, validation nodes too."""
    with torch.no_grad():
        labels = network.eval()(task.features, task.adjacency).argmax(1).cpu().numpy()
    labels[task.train] = task.labels[task.train]
    return replace(task, labels=labels, train=np.arange(task.n_nodes))


def fit_defended(fit: Callable[[Task], Fit], task: Task, defended: Defended) -> Fit:
    """Train with `fit` on the defended graph. The result's module applies the defense before the network."""
    inner_task = task.through(defended)
    inner = fit(inner_task)
    return replace(inner, graph=inner_task.adjacency, module=OnDefendedGraph(inner.module, defended))
