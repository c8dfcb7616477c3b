"""The graph as `forward_args` gets it. Every form in which a user's module meets the edges is made here."""

import importlib.util
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from bench.core.errors import InputError, unknown
from bench.core.matrices import canonical, row_products, unit_rows
from bench.core.pyg import pyg_data
from bench.core.task import Task
from bench.models.adapters.plain_module.sparse_products import Twins
from bench.nn.dense import Matrix
from bench.nn.edges import Edges
from bench.nn.network import as_adjacency
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Sparse

ADJACENCIES = {
    "symmetric": "D^-½ (A + I) D^-½",
    "row": "D^-1 (A + I)",
    "self-loops": "A + I",
    "raw": "A",
}


@dataclass
class Given:
    """What a module was given, which the harness must recognise when the module uses it."""

    edges: Edges = None  # type: ignore[assignment]  # as observed
    edge_index: Tensor | None = None  # of these edges
    edge_weight: Tensor | None = None
    twins: list[Twins] = field(default_factory=list)
    weights: list[tuple[Tensor, Tensor]] = field(default_factory=list)  # of each edge_index
    has_edge_weight: bool = False
    has_matrix: bool = False
    has_torch_sparse: bool = False

    def observed(self, edge_index: Any, edge_weight: Any = None) -> Edges | None:
        """The observed edges, if these are their tensors and the module has not edited them."""
        is_own = edge_weight is None or edge_weight is self.edges.weights or _is_unedited(edge_weight, self.edge_weight)
        return self.edges if is_own and _is_unedited(edge_index, self.edge_index) else None


def _is_unedited(tensor: Any, given: Tensor | None) -> bool:
    return given is not None and tensor is given and not given._version


class Inputs:
    """Its tensors are differentiable in the edges' weights. An attack passes candidate edges of weight 0."""

    def __init__(self, task: Task, x: Matrix, edges: Edges, given: Given) -> None:
        self._task, self._x, self._edges, self._given = task, x, edges, given

    @cached_property
    def x(self) -> Tensor:
        """The dense [n, d] features."""
        self._given.twins.append(twins := _dense_features(self._x))
        return twins.tensor

    @cached_property
    def edge_index(self) -> Tensor:
        """[2, entries], with both directions of each edge."""
        self._given.weights.append((edge_index := entries_of(self._edges.adjacency), self._edges.weights))
        if self._edges is self._given.edges:
            self._given.edge_index = edge_index
        return edge_index

    @cached_property
    def edge_weight(self) -> Tensor:
        self._given.has_edge_weight, edge_weight = True, self._edges.weights.clone()
        if self._edges is self._given.edges:
            self._given.edge_weight = edge_weight
        return edge_weight

    @property
    def features(self) -> sp.csr_matrix:
        """For SciPy's functions. No gradient passes through it."""
        return sp.csr_matrix(canonical(self._x.to_scipy()))

    @property
    def adjacency(self) -> sp.csr_matrix:
        """For SciPy's functions. No gradient passes through it."""
        return sp.csr_matrix(canonical(self._edges.adjacency.to_scipy()))

    def adj(self, kind: str = "symmetric", dense: bool = False) -> Tensor:
        """The [n, n] matrix of one of `ADJACENCIES`."""
        self._given.twins.append(twins := _adjacency_tensor(self._edges, kind, dense))
        self._given.has_matrix = True
        return twins.tensor

    def adj_t(self, kind: str = "raw") -> Any:
        """The transpose, as PyG's `ToSparseTensor` gives it: a `SparseTensor` where torch_sparse is installed."""
        self._given.has_matrix, matrix = True, _matrix(self._edges, kind).T
        if importlib.util.find_spec("torch_sparse"):
            from torch_sparse import SparseTensor

            self._given.has_torch_sparse = True
            return SparseTensor.from_edge_index(entries_of(matrix), matrix.values.clone(), matrix.shape, is_sorted=True)
        self._given.twins.append(twins := Twins.of(_sparse_tensor(matrix), matrix))
        return twins.tensor

    def data(self, **attributes: Any) -> Any:
        """PyG's `Data`, with these attributes too. The labels are -1 outside the training and validation nodes."""
        task = self._task
        attributes = {"x": self.x, "edge_index": self.edge_index, "num_classes": task.n_classes} | attributes
        if len(self.x) != task.n_nodes:  # in the inductive setting, another graph than it was trained on
            return pyg_data(attributes, {}, task.device)
        return pyg_data({"y": task.labels} | attributes, {"train": task.train, "val": task.val}, task.device)

    def cosine(self) -> Tensor:
        """[entries]: the cosine similarity of the features at the two ends of each edge."""
        ends = entries_of(self._edges.adjacency).cpu().numpy()
        return self._edges.weights.new_tensor(row_products(unit_rows(canonical(self._x.to_scipy())), *ends))

    def keep_edges(self, keep: Any) -> "Inputs":
        """The graph with only those of `edge_index` for which `keep` is true."""
        keep = torch.as_tensor(keep)
        if keep.dtype != torch.bool or keep.shape != self._edges.weights.shape:
            raise InputError("keep_edges takes true or false for each column of edge_index. scale_edges takes numbers.")
        return self._on(Edges(self._edges.adjacency.thinned(keep.cpu().numpy())))

    def scale_edges(self, factors: Any) -> "Inputs":
        """The graph with each edge's weight multiplied by its factor."""
        weights = self._edges.weights
        return self._on(self._edges.reweighted(weights * torch.as_tensor(factors).to(weights)))

    def with_adjacency(self, adjacency: Any) -> "Inputs":
        """The same nodes with other edges, from a matrix or an edge_index. No gradient passes through these."""
        edges = Edges.of(as_adjacency(adjacency, self._x.shape[0]), self._task.device)
        return self._on(edges.reweighted(edges.weights.to(self._edges.weights)))

    def _on(self, edges: Edges) -> "Inputs":
        return Inputs(self._task, self._x, edges, self._given)


def entries_of(matrix: Sparse) -> Tensor:
    return torch.stack([matrix.pattern.rows, matrix.pattern.columns]).long()


def _matrix(edges: Edges, kind: str) -> Sparse:
    if kind not in ADJACENCIES:
        raise unknown("kind of adjacency", str(kind), ADJACENCIES)
    matrix = edges.adjacency if kind == "raw" else edges.normalised if kind == "symmetric" else edges.looped
    if kind == "row":
        return matrix.with_values(matrix.values / matrix.row_sums().index_select(0, matrix.pattern.rows))
    return matrix


def _sparse_tensor(matrix: Sparse) -> Tensor:
    tensor = torch.sparse_coo_tensor(entries_of(matrix), matrix.values.clone(), matrix.shape, check_invariants=False)
    return tensor.coalesce()


@once_per_graph
def _dense_features(x: Matrix) -> Twins:
    return Twins.of(x.to_dense(), x.with_values(x.values))


@once_per_graph
def _adjacency_tensor(edges: Edges, kind: str, dense: bool) -> Twins:
    matrix = _matrix(edges, kind)
    return Twins.of(matrix.to_dense() if dense else _sparse_tensor(matrix), matrix)
