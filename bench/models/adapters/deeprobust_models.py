"""DeepRobust's models behind the common interface. They keep their own loops and checkpoint rules."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np
import torch

from bench.core.errors import NotApplicable
from bench.core.graph import Graph
from bench.core.matrices import is_binary, unit_rows
from bench.core.task import Task
from bench.methods.model import Cost, Fit, Model
from bench.methods.params import param, redefault
from bench.models.adapters.deeprobust_calls import contained, load
from bench.models.adapters.plain_module import own_fit
from bench.models.gat import GAT
from bench.models.gcn import GCN
from bench.models.jaccard import Jaccard, cosine_remark

_CORA_NODES = 2485


@dataclass(frozen=True)
class Adapted(Model):
    """The parameters that all of them share."""

    cora_epoch_seconds: ClassVar[float] = 0.015
    growth: ClassVar[int] = 1  # the power of the node count with which an epoch's time grows
    dense_copies: ClassVar[int] = 0  # of an n × n float32 array

    hidden: int = redefault(GCN, "hidden", 16)
    dropout: float = redefault(GCN, "dropout", 0.5)
    lr: float = redefault(GCN, "lr", 0.01)
    weight_decay: float = redefault(GCN, "weight_decay", 5e-4)
    epochs: int = redefault(GCN, "epochs", 200)

    def trained(self, defense: Any, task: Task) -> Fit:
        """`defense` is DeepRobust's package of that name."""
        raise NotImplementedError

    def fit(self, task: Task) -> Fit:
        defense = load("defense")
        with contained():
            return self.trained(defense, task)

    def cost(self, graph: Graph) -> Cost:
        seconds = self.epochs * self.cora_epoch_seconds * (graph.n_nodes / _CORA_NODES) ** self.growth
        dense = 4 * graph.n_nodes * (self.dense_copies * graph.n_nodes + 4 * (graph.n_features or graph.n_nodes))
        return Cost(seconds, dense, "DeepRobust holds dense matrices: use a built-in model or a smaller graph.")

    def _build(self, network: Any, task: Task, **extra: Any) -> Any:
        sizes = {"nfeat": task.features.shape[1], "nhid": self.hidden, "nclass": task.n_classes}
        return network(**sizes, dropout=self.dropout, lr=self.lr, device=task.device, **extra).to(task.device)

    def _train(self, network: Any, task: Task, **options: Any) -> Fit:
        own_fit.train(network, task, {"train_iters": self.epochs, **options})
        # Its own test() scores this, the best epoch's output. RGCN's predict() would use the last epoch's weights.
        return Fit(network.output.detach(), module=network.eval())


@dataclass(frozen=True)
class Evadable(Adapted):
    """One whose `predict` takes another graph."""

    def predict_on(self, fit: Fit, task: Task) -> np.ndarray:
        with contained():
            return own_fit.predict(fit.module, self._prepared(task), on_its_graph=True)

    def _prepared(self, task: Task) -> Task:
        return task


@dataclass(frozen=True)
class DeepRobustGCN(Evadable):
    """DeepRobust's own GCN, for cross-checks."""

    version = 1

    def trained(self, defense: Any, task: Task) -> Fit:
        return self._train(self._build(defense.GCN, task, weight_decay=self.weight_decay), task)


@dataclass(frozen=True)
class DeepRobustGAT(Adapted):
    """DeepRobust's own GAT, for cross-checks. Needs PyTorch Geometric."""

    version = 1
    cora_epoch_seconds: ClassVar[float] = 0.03  # it stops early, at about a quarter of its epochs

    hidden: int = redefault(GAT, "hidden", 8)
    heads: int = redefault(GAT, "heads", 8)
    epochs: int = redefault(GAT, "epochs", 1000)
    patience: int = redefault(GAT, "patience", 100)

    def trained(self, defense: Any, task: Task) -> Fit:
        if not hasattr(defense, "GAT"):
            raise ImportError('DeepRobust\'s GAT needs PyTorch Geometric: pip install ".[pyg]" in the clone.')
        network = self._build(defense.GAT, task, heads=self.heads, weight_decay=self.weight_decay)
        return self._train(network, task, patience=self.patience)


@dataclass(frozen=True)
class GCNJaccard(Evadable):
    """DeepRobust's GCN-Jaccard (Wu et al., 2019)."""

    version = 1

    threshold: float = redefault(Jaccard, "threshold", 0.01)

    def trained(self, defense: Any, task: Task) -> Fit:
        task.require_features()
        network = self._build(
            defense.GCNJaccard, task, weight_decay=self.weight_decay, binary_feature=is_binary(task.features)
        )
        return self._train(network, self._prepared(task), threshold=self.threshold)

    def _prepared(self, task: Task) -> Task:
        # It divides by zero on an edge between two nodes without features; their similarity is 0.
        empty = np.diff(task.features.indptr) == 0
        return task.keep_edges(~empty[task.edges].all(axis=0))

    def remarks(self, graph: Graph) -> dict[str, str]:
        return cosine_remark(graph)


@dataclass(frozen=True)
class GCNSVD(Evadable):
    """DeepRobust's GCN on a low-rank adjacency (Entezari et al., 2020)."""

    version = 1
    cora_epoch_seconds: ClassVar[float] = 0.1
    growth: ClassVar[int] = 2
    dense_copies: ClassVar[int] = 8

    rank: int = param(15, low=5, high=200, log=True, at_least=1, help="singular values kept")

    def trained(self, defense: Any, task: Task) -> Fit:
        if self.rank >= task.n_nodes:
            raise NotApplicable(f"rank {self.rank} is not below the {task.n_nodes} nodes")
        network = self._build(defense.GCNSVD, task, weight_decay=self.weight_decay)
        # SciPy's svds starts from an unseeded vector unless told otherwise, and DeepRobust does not tell it.
        network.truncatedSVD = lambda matrix, k: _low_rank(matrix, k, task.seed)
        return self._train(network, task, k=self.rank)


def _low_rank(matrix: Any, rank: int, seed: int) -> np.ndarray:
    from scipy.sparse.linalg import svds

    left, values, right = svds(matrix, rank, v0=np.random.default_rng(seed).random(matrix.shape[0]))
    return left * values @ right


@dataclass(frozen=True)
class RGCN(Adapted):
    """DeepRobust's robust GCN with Gaussian hidden states (Zhu et al., 2019)."""

    version = 1
    cora_epoch_seconds: ClassVar[float] = 0.3
    growth: ClassVar[int] = 2
    dense_copies: ClassVar[int] = 8

    hidden: int = redefault(GCN, "hidden", 32)
    dropout: float = redefault(GCN, "dropout", 0.6)
    gamma: float = param(1.0, low=0.3, high=3.0, log=True, at_least=0, help="how much variance lowers attention")
    beta1: float = param(5e-4, low=1e-5, high=1e-2, log=True, at_least=0, help="weight of the KL term")

    def trained(self, defense: Any, task: Task) -> Fit:
        weights = {"gamma": self.gamma, "beta1": self.beta1, "beta2": self.weight_decay}
        return self._train(self._build(defense.RGCN, task, nnodes=task.n_nodes, **weights), task)


@dataclass(frozen=True)
class SimPGCN(Evadable):
    """DeepRobust's similarity-preserving GCN (Jin et al., 2021)."""

    version = 1
    cora_epoch_seconds: ClassVar[float] = 0.1
    dense_copies: ClassVar[int] = 6

    ssl_weight: float = param(5.0, low=0.1, high=100.0, log=True, at_least=0, help="λ, of the similarity loss")
    gamma: float = param(0.1, low=0.01, high=1.0, log=True, at_least=0, help="weight of the learned self-loops")

    def trained(self, defense: Any, task: Task) -> Fit:
        task.require_features()
        weights = {"lambda_": self.ssl_weight, "gamma": self.gamma, "weight_decay": self.weight_decay}
        network = self._build(defense.SimPGCN, task, nnodes=task.n_nodes, **weights)
        if is_binary(task.features):
            return self._train(network, task)
        # It sets every feature that is not zero to one before it compares nodes, which makes dense rows all alike.
        rows = unit_rows(task.features).toarray()
        with patch.object(defense.simpgcn, "cosine_similarity", lambda _: (rows @ rows.T).clip(min=0)):
            return self._train(network, task)

    def remarks(self, graph: Graph) -> dict[str, str]:
        return cosine_remark(graph)


@dataclass(frozen=True)
class ProGNN(Adapted):
    """DeepRobust's Pro-GNN (Jin et al., 2020): an SVD of the dense adjacency in every epoch."""

    version = 1
    cora_epoch_seconds: ClassVar[float] = 20.0
    growth: ClassVar[int] = 3
    dense_copies: ClassVar[int] = 30

    # The defaults are those of its authors' script for Cora under Metattack, scripts/meta/cora_meta.sh.
    lr: float = redefault(GCN, "lr", 1e-3)
    epochs: int = redefault(GCN, "epochs", 400)
    alpha: float = param(5e-4, low=1e-5, high=1e-1, log=True, at_least=0, help="weight of the L1 norm")
    beta: float = param(1.5, low=0.1, high=5.0, log=True, at_least=0, help="weight of the nuclear norm")
    gamma: float = param(1.0, low=0.1, high=10.0, log=True, at_least=0, help="weight of the GCN's loss")
    smoothness: float = param(1e-3, low=1e-5, high=1e-1, log=True, at_least=0, help="λ, of feature smoothness")
    lr_adj: float = param(0.01, low=1e-3, high=1e-1, log=True, above=0, help="learning rate of the adjacency")
    inner_steps: int = param(2, at_least=1, help="GCN steps an epoch")

    def trained(self, defense: Any, task: Task) -> Fit:
        smoothness = 0 if task.featureless else self.smoothness
        fixed = {"phi": 0, "outer_steps": 1, "symmetric": False, "only_gcn": False, "debug": False}
        network = self._build(defense.GCN, task)
        learner = defense.ProGNN(network, SimpleNamespace(**self.params, **fixed, lambda_=smoothness), task.device)
        arrays = (task.features.toarray(), task.adjacency.toarray(), task.labels.clip(min=0))
        features, adjacency, labels = (torch.as_tensor(array, device=task.device) for array in arrays)
        learner.fit(features, adjacency, labels, task.train, task.val)
        return Fit(network.eval()(features, learner.best_graph).detach(), module=network)
