"""PyG's layers on this package's kernels. Whatever is not known to give the same result keeps PyG's own code.

- `propagate` is a sparse product if `message` only multiplies the neighbours' features, to be summed or averaged.
- `gcn_norm` of the observed graph is computed once, and `GCNConv` multiplies by the built-in GCN's matrix.
- `SAGEConv` and `SGConv` apply their weights before they propagate, and `GATConv` uses the built-in GAT's attention.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import linear, normalize

from bench.models.adapters.plain_module.inputs import Given, entries_of
from bench.models.adapters.plain_module.pyg_layers import WeightedLayers, replaced
from bench.nn.attention import SLOPE, attention_on
from bench.nn.edges import Edges
from bench.nn.reuse import once_per_graph
from bench.nn.sparse import Pattern, Sparse

_MEANS, _SUMS = ("mean",), ("add", "sum")
_PATTERNS_KEPT = 4
_unobserved = torch._C.DisableTorchFunction  # `SparseProducts` would look at each of a kernel's calls
_normalised_entries = once_per_graph(lambda edges: entries_of(edges.normalised))


class _Neighbours:
    """Stands in for x_j. It can only be multiplied, so a `message` that returns it is proven to be a weighted copy."""

    def __init__(self, factor: Any = 1) -> None:
        self.factor = factor

    def __mul__(self, factor: Any) -> "_Neighbours":
        return _Neighbours(factor if type(self.factor) is int and self.factor == 1 else self.factor * factor)

    __rmul__ = __mul__


class FastLayers:
    def __init__(self, layers: Sequence[Any]) -> None:
        from torch_geometric.nn import GATConv, GCNConv, SAGEConv, SGConv

        self._layers = [layer for layer in layers if _sums_messages(layer)]
        self._forwards: dict[type, Any] = {
            GCNConv: self._gcn,
            SAGEConv: self._sage,
            SGConv: self._sgc,
            GATConv: self._gat,
        }
        self._patterns: list[tuple[Tensor, Pattern, Tensor]] = []
        self._refused: set[Any] = set()  # the layers whose messages are no weighted copies

    def install(self, undo: ExitStack, given: Given, weighting: WeightedLayers | None) -> None:
        """For one call of the module."""
        from torch_geometric.nn.conv.gcn_conv import gcn_norm

        self._given, self._weighting = given, weighting
        self._normalised: list[tuple[Tensor, Tensor]] = []
        undo.callback(self._normalised.clear)
        for layer in self._layers:
            replaced(undo, vars(layer), "propagate", partial(self._propagate, layer, layer.propagate))
            if forward := self._forwards.get(type(layer)):
                replaced(undo, vars(layer), "forward", partial(forward, layer))
            if (variables := type(layer).forward.__globals__).get("gcn_norm") is gcn_norm:
                replaced(undo, variables, "gcn_norm", partial(self._gcn_norm, gcn_norm))

    def _gcn_norm(
        self, own: Callable, edge_index: Any, edge_weight: Any = None, num_nodes: int | None = None,
        improved: bool = False, add_self_loops: bool = True, flow: str = "source_to_target", dtype: Any = None,
    ) -> Any:  # fmt: skip
        edges = add_self_loops and not improved and self._observed(edge_index, edge_weight, num_nodes, dtype)
        if not edges:
            return own(edge_index, edge_weight, num_nodes, improved, add_self_loops, flow, dtype)
        self._normalised.append(copies := (_normalised_entries(edges).clone(), edges.normalised.values.clone()))
        return copies

    def _observed(self, edge_index: Any, edge_weight: Any, size: int | None, dtype: Any) -> Edges | None:
        edges = None if self._weighting and edge_weight is None else self._given.observed(edge_index, edge_weight)
        return edges if edges and size == edges.adjacency.shape[0] and dtype in (None, edges.weights.dtype) else None

    def _propagate(self, layer: Any, own: Callable, edge_index: Any, size: Any = None, **inputs: Any) -> Any:
        name, others = _message_arguments(type(layer))
        x = inputs.get(name)
        x, targets = x if isinstance(x, tuple | list) else (x, x)
        is_square = size is None and torch.is_tensor(x) and x.ndim == 2 and getattr(targets, "shape", ()) == x.shape
        is_index = type(edge_index) is Tensor and (edge_index.layout, edge_index.dtype) == (torch.strided, torch.long)
        if is_square and is_index and x.layout == torch.strided and layer not in self._refused:
            try:
                factor = layer.message(**{f"{name}_j": _Neighbours()}, **{each: inputs[each] for each in others}).factor
                matrix = self._matrix(layer, edge_index, factor, x)
            except (TypeError, AttributeError, KeyError, ValueError):
                self._refused.add(layer)
            else:
                with _unobserved():
                    product = matrix @ x
                return layer.update(product)
        return own(edge_index, size=size, **inputs)

    def _matrix(self, layer: Any, edge_index: Tensor, factor: Any, x: Tensor) -> Sparse:
        count, weighting = edge_index.shape[1], self._weighting
        needs_weights = weighting and not weighting.is_weighted
        for entries, values in self._normalised * (layer.aggr in _SUMS and not needs_weights):
            is_whole = getattr(factor, "_base", None) is values and factor.shape == (count, 1)
            if edge_index is entries and is_whole and not (entries._version or values._version):
                return self._given.edges.normalised
        factor = torch.as_tensor(factor, dtype=x.dtype, device=x.device)
        if factor.shape not in ((), (1,), (count, 1)):
            raise ValueError("It weighs each channel by itself.")
        pattern, order = self._pattern(edge_index, len(x))
        values, weights = factor.reshape(-1).expand(count).index_select(0, order), x.new_ones(count)
        if weighting:
            weights = weighting.weights_of(edge_index).index_select(0, order)
        if needs_weights:
            values = values * weights
        if layer.aggr in _MEANS:
            values = values / Sparse(pattern, weights).row_sums().clamp(min=1).index_select(0, pattern.rows)
        return Sparse(pattern, values)

    def _pattern(self, edge_index: Tensor, size: int) -> tuple[Pattern, Tensor]:
        """A row for each target, and where its entries stand in `edge_index`, which a layer may make in every pass."""
        for known, pattern, order in self._patterns:
            if pattern.shape[0] == size and torch.equal(known, edge_index):
                return pattern, order
        sources, targets = edge_index.cpu().numpy()
        places = np.arange(len(targets))
        by_target = sp.csr_array((places, (targets, places)), (size, len(places)))  # a counting sort
        if sources.max(initial=0) >= size:
            raise ValueError("It has an edge from no node.")
        matrix = sp.csr_array((by_target.data, sources[by_target.data], by_target.indptr), (size, size))
        found = Pattern(matrix, edge_index.device), torch.as_tensor(by_target.data, device=edge_index.device)
        self._patterns = [(edge_index.clone(), *found), *self._patterns[: _PATTERNS_KEPT - 1]]
        return found

    def _gcn(self, layer: Any, x: Any, edge_index: Any, edge_weight: Any = None) -> Tensor:
        with _unobserved():
            is_default = layer.add_self_loops and layer.aggr in _SUMS and not layer.improved and _is_plain(layer.lin, x)
            edges = is_default and self._observed(edge_index, edge_weight, len(x), x.dtype)
        if not edges:
            return type(layer).forward(layer, x, edge_index, edge_weight)
        transformed = linear(x, layer.lin.weight)
        with _unobserved():
            return _plus(edges.normalised @ transformed, layer.bias)

    def _sage(self, layer: Any, x: Any, edge_index: Any, size: Any = None) -> Tensor:
        if not (_is_plain(layer.lin_l, x) and size is None and not layer.project):
            return type(layer).forward(layer, x, edge_index, size)
        output = _plus(layer.propagate(edge_index, x=(linear(x, layer.lin_l.weight),) * 2, size=None), layer.lin_l.bias)
        output = output + layer.lin_r(x) if layer.root_weight else output
        return normalize(output, dim=-1) if layer.normalize else output

    def _sgc(self, layer: Any, x: Any, edge_index: Any, edge_weight: Any = None) -> Tensor:
        from torch_geometric.nn.conv import sg_conv

        if not (_is_plain(layer.lin, x) and edge_index is self._given.edge_index):
            return type(layer).forward(layer, x, edge_index, edge_weight)
        edge_index, edge_weight = sg_conv.gcn_norm(
            edge_index, edge_weight, len(x), False, layer.add_self_loops, dtype=x.dtype
        )
        x = linear(x, layer.lin.weight)
        for _ in range(layer.K):
            x = layer.propagate(edge_index, x=x, edge_weight=edge_weight)
        return _plus(x, layer.lin.bias)

    def _gat(self, layer: Any, x: Any, edge_index: Any, *more: Any, **options: Any) -> Any:
        edges: Edges | None = self._given.observed(edge_index)
        is_default = layer.add_self_loops and layer.negative_slope == SLOPE and layer.aggr in _SUMS
        has_extras = any(each is not None for each in (*more, *options.values()))
        if not (edges and is_default and _is_plain(layer.lin, x) and len(x) == edges.adjacency.shape[0]) or has_extras:
            return type(layer).forward(layer, x, edge_index, *more, **options)
        attend, attention = attention_on(edges.looped, layer.heads), torch.cat([layer.att_src, layer.att_dst])
        transformed = layer.lin(x)
        with _unobserved():
            output = attend(transformed, attention, layer.dropout if layer.training else 0.0)
        output = output if layer.concat else output.view(len(x), layer.heads, -1).mean(1)
        residual = getattr(layer, "res", None)
        return _plus(_plus(output, residual and residual(x)), layer.bias)


def _sums_messages(layer: Any) -> bool:
    """Whether it leaves all but `message` and a plain `update` to PyG, and nobody listens in."""
    from torch_geometric.nn import MessagePassing

    cls, hooks = type(layer), (value for name, value in vars(layer).items() if name.endswith("_hooks"))
    return (
        cls.propagate.__qualname__ in ("propagate", "MessagePassing.propagate")  # PyG generates the first
        and cls.aggregate is MessagePassing.aggregate
        and len(inspect.signature(layer.update).parameters) == 1
        and isinstance(layer.aggr, str)
        and layer.aggr in (*_SUMS, *_MEANS)
        and (layer.flow, layer.node_dim % 2) == ("source_to_target", 0)
        and not (layer.explain or any(hooks) or "forward" in vars(layer))
    )


def _message_arguments(cls: Any) -> tuple[str, list[str]]:
    """The name of what it gathers from the neighbours, and those of its other arguments."""
    code = cls.message.__code__
    names = code.co_varnames[1 : code.co_argcount]
    gathered = next((name for name in names if name.endswith("_j")), "")
    return gathered.removesuffix("_j"), [name for name in names if name != gathered]


def _is_plain(transform: Any, x: Any) -> bool:
    """Whether it is PyG's `Linear`, with its size known, and `x` a matrix."""
    from torch_geometric.nn import Linear

    is_hooked = type(transform) is not Linear or transform._forward_pre_hooks or transform._forward_hooks
    return not is_hooked and torch.is_tensor(x) and x.ndim == 2


def _plus(output: Tensor, term: Tensor | None) -> Tensor:
    return output if term is None else output + term
