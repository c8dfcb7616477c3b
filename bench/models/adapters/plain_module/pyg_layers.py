"""Edge weights for PyG layers that are given none, so that an attack can differentiate the module's own layers.

An attack passes candidate edges of weight 0. Each kind of layer is weighted so that a weight of 0 is no edge, and a
weight of 1 changes nothing:

- A layer with an `edge_weight` argument gets the weights there, since it may normalise by them.
- A softmax over neighbours has its terms multiplied by the weights before they are normalised.
- Any other layer has its messages multiplied by the weights.
- A mean divides by max(1, Σ w) in place of the number of messages.
- Any other aggregation, such as a maximum, gets the messages of the present edges, drawn towards that mean by 1 - w.
  It has no derivative for an absent edge, which takes that of a mean instead.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn


def pyg_layers(module: nn.Module) -> list[Any]:
    return [layer for layer in module.modules() if hasattr(layer, "register_message_forward_hook")]


def clear_caches(layers: Iterable[nn.Module]) -> None:
    """With cached=True a layer keeps what it computed on the first graph, and would never see an attack."""
    for layer in layers:
        for name in vars(layer):
            if name.startswith("_cached") or name == "cached_result":
                setattr(layer, name, None)


def replaced(undo: ExitStack, variables: dict[str, Any], name: str, value: Any) -> None:
    """As `patch.dict`, which copies the whole dictionary and is too slow for every pass."""
    if name in variables:
        undo.callback(variables.__setitem__, name, variables[name])
    else:
        undo.callback(variables.pop, name)
    variables[name] = value


class WeightedLayers:
    """The layers weigh their edges until `undo` is closed.

    `graphs` holds each edge_index that the module gets, with its weights. `is_given` says that it gets weights too.
    """

    def __init__(
        self, undo: ExitStack, layers: Sequence[Any], graphs: list[tuple[Tensor, Tensor]], size: int, is_given: bool
    ) -> None:
        from torch_geometric.nn import MessagePassing
        from torch_geometric.utils import softmax

        self._undo, self._graphs, self._size, self._is_given = undo, graphs, size, is_given
        self.is_weighted = False  # whether the running layer has applied the weights already
        self._current: Tensor | None = None  # the edges of its messages
        for layer in layers:
            undo.callback(layer.register_forward_pre_hook(self._before_layer, with_kwargs=True).remove)
            undo.callback(layer.register_propagate_forward_pre_hook(self._note_edges).remove)
            undo.callback(layer.register_edge_update_forward_pre_hook(self._note_edges).remove)
            if type(layer).aggregate is MessagePassing.aggregate and layer.aggr_module is not None:
                replaced(undo, vars(layer.aggr_module), "forward", partial(self._aggregate, layer.aggr_module))
            else:
                undo.callback(layer.register_message_forward_hook(self._weigh_messages).remove)
            for variables in (layer.message.__globals__, layer.edge_update.__globals__):
                if variables.get("softmax") is softmax:  # no hook lies between a softmax and the dropout after it
                    replaced(undo, variables, "softmax", partial(self._weighted_softmax, softmax))

    def _before_layer(self, layer: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]] | None:
        call = inspect.signature(MethodType(type(layer).forward, layer)).bind(*args, **kwargs)
        values = [*args, *kwargs.values()]
        edge_index = next(filter(_is_edge_index, values), None)
        self.is_weighted = False
        if edge_index is None:
            return None
        if self._is_given and any(_has_a_weight_for_each(edge_index, value) for value in values):
            self.is_weighted = True
        elif "edge_weight" in call.signature.parameters:
            own, weights = call.arguments.get("edge_weight"), self.weights_of(edge_index)
            call.arguments["edge_weight"] = weights if own is None else own * weights.view_as(own)
            self.is_weighted = True
            if own is None and getattr(layer, "improved", False):  # it doubles the self-loops only if given weights
                replaced(self._undo, vars(layer), "improved", False)
        return call.args, call.kwargs

    def _note_edges(self, layer: Any, inputs: tuple) -> None:
        self._current = inputs[0] if _is_edge_index(inputs[0]) else None

    def _weighted_softmax(
        self, softmax: Callable[..., Tensor], logits: Tensor, index: Tensor, *rest: Any, **more: Any
    ) -> Tensor:
        coefficients = softmax(logits, index, *rest, **more)
        if self.is_weighted or self._current is None or len(coefficients) != self._current.shape[1]:
            return coefficients
        self.is_weighted = True
        weights = _along(0, self.weights_of(self._current), coefficients)

        def totals_of(terms: Tensor) -> Tensor:
            return terms.new_zeros(self._size, *terms.shape[1:]).index_add(0, index, terms).index_select(0, index)

        with torch.no_grad():  # an absent edge's gradient is bounded as in the built-in GAT
            present = totals_of(coefficients * weights)
            bound = torch.where((weights == 0) & (present > 0), present / (present + coefficients), 1)
        terms = coefficients * weights * bound
        totals = totals_of(terms)
        return terms / totals.where(totals > 0, 1)

    def _weigh_messages(self, layer: Any, inputs: tuple, messages: Tensor) -> Tensor | None:
        if self._current is None or self.is_weighted:
            return None
        return messages * _along(layer.node_dim, self.weights_of(self._current), messages)

    def _aggregate(self, aggregation: Any, messages: Tensor, index: Tensor, **options: Any) -> Tensor:
        from torch_geometric.nn import aggr
        from torch_geometric.utils import scatter

        unweighted, dim = partial(type(aggregation).forward, aggregation), options["dim"]
        if self._current is None or messages.shape[dim] != self._current.shape[1]:
            return unweighted(messages, index=index, **options)
        if isinstance(aggregation, aggr.MultiAggregation):
            return aggregation.combine(
                [self._aggregate(each, messages, index, **options) for each in aggregation.aggrs]
            )
        total = partial(scatter, index=index, dim=dim, dim_size=options["dim_size"])
        if isinstance(aggregation, aggr.SumAggregation) and self.is_weighted:
            return total(messages)
        weights = _along(dim, self.weights_of(self._current), messages)
        weighted = messages if self.is_weighted else messages * weights
        if isinstance(aggregation, aggr.SumAggregation):
            return total(weighted)
        means = total(weighted) / total(weights).clamp(min=1)
        if isinstance(aggregation, aggr.MeanAggregation):
            return means
        present = weights.flatten().nonzero().flatten()
        drawn = (weighted + (1 - weights) * means.index_select(dim, index)).index_select(dim, present)
        output = unweighted(drawn, index=index[present], **options | {"ptr": None})
        if output.shape != means.shape:
            return output
        pull = (weights == 0) * (weighted - weights * output.detach().index_select(dim, index))
        return output + total(pull) / (total(weights) + 1)

    def weights_of(self, edge_index: Tensor) -> Tensor:
        """A layer may get other edges than the module did. Those that were added, such as self-loops, weigh 1."""
        for known, weights in self._graphs:
            if edge_index is known:
                return weights

        wanted = self._keys(edge_index)

        def overlap(graph: tuple[Tensor, Tensor]) -> float:
            common = int(torch.isin(self._keys(graph[0]), wanted).sum())
            return common / (len(graph[1]) + len(wanted) - common + 1)

        source, weights = max(self._graphs, key=overlap) if len(self._graphs) > 1 else self._graphs[0]
        if not len(known := self._keys(source)):
            return weights.new_ones(len(wanted))
        places = torch.searchsorted(known, wanted).clamp(max=len(known) - 1)
        return weights.index_select(0, places).where(known[places] == wanted, 1)

    def _keys(self, edge_index: Tensor) -> Tensor:
        return edge_index[0] * self._size + edge_index[1]


def _is_edge_index(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype == torch.int64 and value.ndim == 2 and len(value) == 2


def _has_a_weight_for_each(edge_index: Tensor, value: object) -> bool:
    count = edge_index.shape[1]
    return isinstance(value, Tensor) and value.is_floating_point() and value.shape in ((count,), (count, 1))


def _along(dimension: int, factors: Tensor, like: Tensor) -> Tensor:
    shape = [1] * like.ndim
    shape[dimension] = -1
    return factors.view(shape)
