"""RGSLA (Lv et al., 2023): a GCN on a mix of the observed graph and one learned from the features."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softshrink

from bench.core.defended import Defended
from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.core.matrices import pairs_of, undirected, unit_rows
from bench.core.task import Task
from bench.methods.configurable import Alias
from bench.methods.model import Cost, Fit
from bench.methods.neural import Predictor
from bench.methods.params import Param, param, redefault
from bench.models.gcn import Convolutional
from bench.models.rgsla.metric import Alignment, initial_neighbours, initial_projection, project
from bench.models.rgsla.support import AllPairs, LearnedGraph, Neighbours, Support
from bench.nn.dense import Matrix, as_matrix
from bench.nn.edges import Edges
from bench.nn.neighbours import MAX_PAIRS, nearest, search_remark, search_seconds, within
from bench.nn.network import Network, Nodes
from bench.nn.random_stream import RandomStream
from bench.nn.sparse import Sparse
from bench.nn.training import Adam, Trainer, finite

_THETA1, _THETA2, _THETA3 = 1e-3, 1e-4, 1e-3
_THETAS = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def _weight(default: float, high: float, symbol: str, help: str, sweep: Sequence[float] = _THETAS) -> float:
    return param(
        default, low=1e-6, high=high, log=True, sweep=sweep, at_least=0, regulariser=True, symbol=symbol, help=help
    )


def _gamma(symbol: str, help: str) -> Param:
    return Param(_THETA1, log=True, sweep=_THETAS, at_least=0, symbol=symbol, help=help)


@dataclass(frozen=True)
class RGSLA(Convolutional):
    """A GCN on a mix of the given graph and a learned one, which joins nodes that a trained metric finds close.

    Lv et al., arXiv:2307.02126. With features X [n, d], and trainable M [rank, d] and a [d], the GCN runs on
    (1 − α) A + α Ã, where:

        z_i  = M (a ∘ x_i)
        Ã_ij = exp(−‖z_i − z_j‖² / 2τ²), on each node's k nearest neighbours
        loss = cross-entropy + θ1 · tr(Xᵀ(D̃ − Ã)X) / n + θ2 · ‖a‖₁ + θ3 · ‖ÂX‖₂ / √n

    A fit's `graph` is Â = (1 − α) A + α Ã, and its `feature_weights` are a.

    Example: `bench.fit(bench.RGSLA(alpha=0.5), graph, attacked).graph`
    """

    version = 1
    adversarial_rate: ClassVar[float] = 0.0  # type: ignore[misc]
    aliases: ClassVar[Mapping[str, Alias]] = {
        "gamma1": Alias(
            _gamma("γ1", "the paper's γ1: θ1, with θ2 in the defaults' proportion"),
            lambda value: {"theta1": value, "theta2": float(f"{value * _THETA2 / _THETA1:.12g}")},
        ),
        "gamma2": Alias(_gamma("γ2", "the paper's γ2: θ3"), lambda value: {"theta3": value}),
    }

    hidden: int = redefault(Convolutional, "hidden", 32)
    alpha: float = param(
        0.6, low=0.0, high=1.0, sweep=[step / 10 for step in range(11)], at_least=0, at_most=1,
        symbol="α", help="share of the learned graph",
    )  # fmt: skip
    tau: float = param(
        1.0, low=0.4, high=4.0, log=True, sweep=(0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 5.0, 30.0), above=0,
        symbol="τ", help="kernel width, in median neighbour distances",
    )  # fmt: skip
    theta1: float = _weight(_THETA1, 1e-1, "θ1", "weight of feature smoothness")
    theta2: float = _weight(
        _THETA2, 1e-3, "θ2", "weight of the L1 norm of a", (0.0, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 1e-2)
    )
    theta3: float = _weight(_THETA3, 1e-1, "θ3", "weight of the alignment ‖ÂX‖₂")
    k: int = param(20, choices=(10, 20, 30, 40), at_least=1, help="neighbours of each node")
    prune: str = param("knn", choices=("knn", "epsilon", "none"), tune=False, help="which pairs Ã keeps")
    epsilon: float = param(
        0.6, low=0.5, high=0.9, tune=False, above=0, at_most=1, symbol="ε", help="least weight under prune=epsilon"
    )
    rank: int | str = param(256, choices=(64, 128, 256, 512, "full"), tune=False, at_least=1, help="rows of M")
    metric_input: str = param(
        "auto", choices=("auto", "features", "adjacency"), tune=False,
        help="what the metric compares; auto takes adjacency rows on featureless graphs",
    )  # fmt: skip
    rounds: int = param(12, low=4, high=64, log=True, tune=False, at_least=1, help="the paper's T")
    gcn_steps: int = param(5, low=1, high=20, tune=False, at_least=1, help="GCN steps in each round, the paper's J")
    metric_steps: int = param(1, low=0, high=4, tune=False, at_least=0, help="steps on M and a in each round")
    refresh: int = param(4, low=1, high=16, tune=False, at_least=1, help="rounds between neighbour searches")
    metric_lr: float = param(0.01, low=1e-3, high=3e-2, log=True, above=0, help="the metric's learning rate")
    a_step: float = param(100.0, low=10, high=1000, log=True, tune=False, at_least=0, help="step size for a")

    @property  # type: ignore[misc]
    def epochs(self) -> int:  # type: ignore[override]
        return self.rounds * self.gcn_steps

    def fit(self, task: Task) -> Fit:
        """The paper's Algorithm 1, whose line numbers are in the comments. docs/method.md lists where it departs."""
        random, x = RandomStream(task.seed, task.device), as_matrix(task.features, task.device)
        network = RGSLANetwork(self, task, random)  # line 1
        trainer = Trainer(network.gcn, task, random, self.lr, self.weight_decay)
        metric = MetricUpdate(network, x, trainer.train_nodes, trainer.train_labels)
        support = network.support(task.features, task.adjacency)
        graph = network.learned_graph(support)  # lines 4 and 5

        for t in range(1, self.rounds + 1):  # line 2
            trainer.train(x, _Round(network, graph), self.gcn_steps)  # lines 6 and 7
            if t == self.rounds:
                break
            for i in range(1, self.metric_steps + 1):  # line 3
                metric.step(graph)  # lines 8 and 9
                if i == self.metric_steps and t % self.refresh == 0 and isinstance(support, Neighbours):
                    network.find_neighbours(support.inputs)
                    support = support.with_neighbours(network.neighbours)
                del graph  # before the next is made, since on a large graph it is large
                graph = network.learned_graph(support)  # lines 4 and 5

        best = trainer.restore_best(x, _Round(network, graph))
        network.M.data, network.a.data, network.neighbours = best.metric
        with torch.no_grad():
            logits = network.eval().gcn(x, best).cpu().numpy()
        used, a = best.support.to_scipy(best.mixed), network.a.detach().cpu().numpy().copy()
        return Fit(logits, used, a, module=network, predict=Predictor(task, network.gcn, self._mixing(task, used)))

    def defended(self, task: Task) -> Defended:
        """(1 − α) A + α Ã, with Ã as a fit on this task learns it."""
        return self._mixing(task, self.fit(task).graph)

    def defense_reads_edges(self, is_featureless: bool) -> bool:
        return self.metric_input == "adjacency" or (self.metric_input == "auto" and is_featureless)

    def frozen_defense(self, task: Task) -> tuple[Task, Callable[[Edges], tuple[Edges, Matrix]]]:
        """Â as a function of A, whose rows the metric compares. M, a and the pairs of neighbours stay fixed."""
        network: RGSLANetwork = self.fit(task).module
        projection = (network.a[:, None] * network.M).detach()
        pairs, x = Sparse.of(network.neighbours, task.device), as_matrix(task.features, task.device)

        def defend(edges: Edges) -> tuple[Edges, Matrix]:
            adjacency = edges.adjacency
            lengths = adjacency.with_values(adjacency.values.square()).row_sums().clamp(min=1).sqrt()
            z = adjacency @ projection / lengths[:, None]
            squares = z.square().sum(1)
            distances = squares[pairs.pattern.rows] + squares[pairs.pattern.columns] - 2 * pairs.pattern.sample(z, z)
            learned = (distances / (-2 * network.tau**2)).clamp(-40, 0).exp()
            return edges.reweighted((1 - self.alpha) * edges.weights).plus(pairs.with_values(self.alpha * learned)), x

        return task, defend

    def _mixing(self, task: Task, used: sp.csr_array) -> Defended:
        return Defended(1 - self.alpha, (used - (1 - self.alpha) * task.adjacency).maximum(0))

    def remarks(self, graph: Graph) -> dict[str, str]:
        return search_remark(graph)

    def cost(self, graph: Graph) -> Cost:
        size = graph.n_nodes
        width = size if self.metric_input == "adjacency" else graph.n_features or size
        rank = width if isinstance(self.rank, str) else min(self.rank, width)
        pairs = size * (size - 1) // 2 if self.prune == "none" else size * self.k
        if pairs > MAX_PAIRS:
            raise InputError(
                f"RGSLA would weigh {pairs:,} pairs of {graph.name}, past its limit of {MAX_PAIRS:,}. "
                "Set prune=knn and a k of at most a few dozen."
            )
        searches = 0 if self.prune == "none" else self.rounds / self.refresh
        steps = self.rounds * max(1, self.metric_steps)
        seconds = steps * rank * ((1.5e-10 if self.prune == "none" else 1.2e-9) * pairs + 1.2e-8 * width)
        seconds += searches * (6e-11 * size**2 * rank if self.prune == "epsilon" else search_seconds(size, rank))
        need = 250 * pairs + 32 * rank * (width + size)
        base = super().cost(graph)
        return Cost(base.seconds + seconds, base.bytes + need, "Set a lower rank, such as 256.")


class RGSLANetwork(Network):
    """The GCN's parameters Θ, and the metric's M and a. `M` is kept transposed, as [d, rank]."""

    def __init__(self, settings: RGSLA, task: Task, random: RandomStream) -> None:
        super().__init__()
        self.settings = settings
        self.compares_adjacency = settings.defense_reads_edges(task.featureless)
        rows = self.compared_rows(task.features, task.adjacency)
        self.gcn = settings.initial_network(task, random)
        self.M = nn.Parameter(initial_projection(rows, settings.rank).to(task.device))
        self.a = nn.Parameter(self.M.new_ones(rows.shape[1]))
        self.neighbours, median_distance = initial_neighbours(rows, settings.rank, settings.k)
        self.tau = settings.tau * median_distance
        if settings.prune == "epsilon":
            self.find_neighbours(as_matrix(rows, task.device))

    def forward(self, x: Matrix, edges: Edges, nodes: Nodes | None = None) -> Tensor:
        """It has a gradient to all its parameters, but none to the edges' weights."""
        support = self.support(x.to_scipy(), edges.adjacency.to_scipy())
        return self.gcn(x, self.learned_graph(support), nodes)

    def learned_graph(self, support: Support) -> LearnedGraph:
        """Lines 4 and 5."""
        z = project(support.inputs, self.a, self.M)  # z_i = M (a ∘ x_i)
        learned = support.gaussian_kernel(z, self.tau)  # Ã_ij = exp(−‖z_i − z_j‖² / 2τ²)
        mixed = support.mixed(learned)  # Â = (1 − α) A + α Ã
        return LearnedGraph(support, learned, support.matrix(mixed), support.normalised(mixed))

    def compared_rows(self, features: sp.csr_array, adjacency: sp.csr_array) -> sp.csr_array:
        """The x_i of the metric, each of unit length."""
        return unit_rows(adjacency if self.compares_adjacency else features)

    def support(self, features: sp.csr_array, adjacency: sp.csr_array) -> Support:
        """The pairs on which Ã is computed. The paper takes all of them, as prune=none does."""
        rows, device = self.compared_rows(features, adjacency), str(self.M.device)
        if self.settings.prune == "none":
            return AllPairs(rows, as_matrix(rows, device), adjacency, self.settings.alpha)
        return Neighbours(rows, as_matrix(rows, device), adjacency, self.settings.alpha, self.neighbours)

    @torch.no_grad()
    def find_neighbours(self, inputs: Matrix) -> None:
        z = project(inputs, self.a, self.M)
        if self.settings.prune == "knn":
            self.neighbours, _ = nearest(z, self.settings.k)
        else:
            self.neighbours = within(z, self.tau * math.sqrt(-2 * math.log(self.settings.epsilon)))

    def get_extra_state(self) -> dict[str, Any]:
        """So that `state_dict` holds all that the learned graph depends on."""
        return {"tau": self.tau, "neighbours": torch.as_tensor(pairs_of(self.neighbours))}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        first, second = state["neighbours"].cpu().numpy().T
        self.tau, self.neighbours = state["tau"], undirected(first, second, self.neighbours.shape[0])


class MetricUpdate:
    """Lines 8 and 9: one step on M and a, with Θ held fixed."""

    def __init__(self, network: RGSLANetwork, x: Matrix, train_nodes: Nodes, train_labels: Tensor) -> None:
        self._network, self._x, self._nodes, self._labels = network, x, train_nodes, train_labels
        self._optimiser = Adam([network.M], network.settings.metric_lr)
        self._alignment = Alignment()

    def error(self, graph: LearnedGraph) -> Tensor:
        """L_gnn, without dropout."""
        return cross_entropy(self._network.gcn.eval()(self._x, graph, self._nodes), self._labels)

    def smoothness(self, graph: LearnedGraph) -> Tensor:
        """tr(Xᵀ(D̃ − Ã)X) / n."""
        return graph.support.smoothness(graph.learned)

    def alignment(self, graph: LearnedGraph) -> Tensor:
        """L_align = ‖ÂX‖₂ / √n."""
        return self._alignment(graph.mixed, graph.support.inputs)

    def step(self, graph: LearnedGraph) -> None:
        network, settings = self._network, self._network.settings
        network.gcn.requires_grad_(False)
        loss = self.error(graph) + settings.theta1 * self.smoothness(graph)
        network.gcn.requires_grad_(True)
        if settings.theta3:  # its power iteration is a large part of a fit
            loss = loss + settings.theta3 * self.alignment(graph)
        grad_M, grad_a = torch.autograd.grad(finite(loss), [network.M, network.a])
        self._optimiser.step([grad_M])  # line 8, with Adam
        with torch.no_grad():  # line 9: a gradient step, then the proximal step of θ2 ‖a‖₁
            network.a.copy_(softshrink(network.a - settings.a_step * grad_a, settings.a_step * settings.theta2))


class _Round:
    """One round's graph as a constant, with the metric that gave it. The best checkpoint may fall in any round."""

    def __init__(self, network: RGSLANetwork, graph: LearnedGraph) -> None:
        self.support, self.mixed = graph.support, graph.mixed.values.detach()
        self.normalised = graph.normalised.with_values(graph.normalised.values.detach())
        self.metric = network.M.detach().clone(), network.a.detach().clone(), network.neighbours
