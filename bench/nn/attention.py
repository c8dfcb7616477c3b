"""GAT's attention, on a block of the graph."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from bench.nn.dense import Matrix
from bench.nn.network import Nodes
from bench.nn.random_stream import RandomStream
from bench.nn.receptive_field import inputs_of
from bench.nn.reuse import current_random, current_step, once_per_graph
from bench.nn.sparse import Block, Pattern, Sparse

SLOPE = 0.2
_SAFE_EXPONENT = 30.0  # below this, exp() neither overflows nor vanishes in float32
_THIN_RATE, _THIN_ENTRIES = 0.4, 30_000  # from both on, leaving dropped weights out is faster than zeroing them


class _Pass(NamedTuple):
    """What the gradient needs of a forward pass."""

    logits: Tensor  # [edges, heads]
    weights: Tensor  # [edges, heads]
    totals: Tensor  # [rows, heads]
    coefficients: Sparse  # weights / totals, after dropout
    places: Tensor  # of the coefficients among the weights


class Attention:
    """out_i = the mean of h_j under the weights A_ij exp(leaky_relu(s·h_j + t·h_i)), for each head."""

    def __init__(self, block: Block, values: Tensor, heads: int) -> None:
        weights, pattern = block.cut(values).values, block.pattern
        self._edge_weights = weights[:, None] if weights.requires_grad or (weights != 1).any() else None
        self._rows = pattern.rows
        indptr, rows, sources = (each.cpu().numpy() for each in (pattern.indptr, pattern.rows, pattern.columns))
        edges, (height, nodes) = len(sources), pattern.shape
        ends = np.column_stack([2 * sources, 2 * np.searchsorted(block.columns, block.rows)[rows] + 1]).ravel()
        self._add_ends = _ones(ends, 2 * np.arange(edges + 1), 2 * nodes, values)
        self._add_rows = _ones(np.arange(edges), indptr, edges, values)
        # All heads in one product: a row for each (target, head) and a column for each (source, head).
        # Its values say where each entry's weight stands among the [edges, heads].
        by_head = tuple((end[:, None] * heads + np.arange(heads, dtype=np.int32)).ravel() for end in (rows, sources))
        places = sp.csr_array((np.arange(edges * heads, dtype=np.int32), by_head), (height * heads, nodes * heads))
        self._places = Sparse.of(places, values.device)

    def __call__(self, projected: Tensor, attention: Tensor, dropout: float) -> Tensor:
        """[columns, heads · width] and [2, heads, width] → [rows, heads · width]."""
        units = projected.shape[1]
        scoring = attention.permute(2, 0, 1).diag_embed(dim1=0, dim2=3).reshape(units, -1)
        step = current_step()
        random = current_random(projected.device) if dropout else None
        if step and step.first_order and torch.is_grad_enabled():
            return _FirstOrder.apply(self, projected, scoring, random, dropout).view(-1, units)
        return self.forward(projected, scoring, random, dropout)[0].view(-1, units)

    def forward(
        self, projected: Tensor, scoring: Tensor, random: RandomStream | None, dropout: float
    ) -> tuple[Tensor, _Pass]:
        """The [rows · heads, width] means. `scoring` takes a node's units to its s·h and t·h of each head."""
        ends = (projected @ scoring).view(2 * len(projected), -1)
        logits = exponents = leaky_relu(self._add_ends @ ends, SLOPE, inplace=True)
        if 2 * ends.detach().abs().max().item() > _SAFE_EXPONENT:
            present = logits.detach()
            if self._edge_weights is not None:
                present = present.masked_fill(self._edge_weights == 0, -torch.inf)
            peaks = torch.segment_reduce(present, "max", offsets=self._add_rows.pattern.indptr)
            exponents = (logits - peaks.index_select(0, self._rows)).clamp(max=_SAFE_EXPONENT)
        weights = exponents.exp() if self._edge_weights is None else exponents.exp() * self._edge_weights
        if self._edge_weights is not None and self._edge_weights.requires_grad:
            weights = weights * self._bound(exponents.detach().exp(), weights.detach(), self._edge_weights == 0)
        totals, places = self._add_rows @ weights, self._places
        drops_entries = dropout >= _THIN_RATE and weights.numel() >= _THIN_ENTRIES
        if random and drops_entries:
            places = places.thinned(random.kept(weights.numel(), dropout))
        values = weights.view(-1).index_select(0, places.values) / totals.view(-1).index_select(0, places.pattern.rows)
        if random:
            values = values / (1 - dropout) if drops_entries else random.dropout(values, dropout)
        coefficients = places.with_values(values)
        return coefficients @ projected.view(coefficients.shape[1], -1), _Pass(
            logits, weights, totals, coefficients, places.values
        )

    def _bound(self, terms: Tensor, weights: Tensor, is_absent: Tensor) -> Tensor:
        """A factor that makes an absent edge's gradient the coefficient that it would have as a whole edge.

        The true derivative, exp(logit) / total, has no bound, and a few pairs would hold all of an attack's gradient.
        """
        totals = (self._add_rows @ weights).index_select(0, self._rows)
        return torch.where(is_absent, totals / (totals + terms), 1)

    def backward(self, grad: Tensor, projected: Tensor, scoring: Tensor, done: _Pass) -> tuple[Tensor, Tensor]:
        """The gradients to `projected` and `scoring`. A logit moves its own coefficient, and all in its row."""
        coefficients = done.coefficients
        own = coefficients.pattern.sample(grad, projected.view(coefficients.shape[1], -1)).mul_(coefficients.values)
        grad_totals = coefficients.with_values(own).row_sums().view_as(done.totals).div_(done.totals).neg_()
        grad_logits = grad_totals.index_select(0, self._rows).mul_(done.weights)
        grad_logits.view(-1).index_add_(0, done.places, own)
        grad_sums = grad_logits.mul_(done.logits.sign().clamp_(min=SLOPE))  # through leaky_relu
        grad_ends = self._add_ends.transposed_times(grad_sums).view(len(projected), -1)
        return coefficients.transposed_times(grad).view_as(projected).addmm_(
            grad_ends, scoring.T
        ), projected.T @ grad_ends


class _FirstOrder(torch.autograd.Function):
    """The same layer with a hand-written first derivative, which is faster. It has none for the edges' weights."""

    @staticmethod
    def forward(
        ctx: Any, layer: Attention, projected: Tensor, scoring: Tensor, random: RandomStream | None, dropout: float
    ) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(projected, scoring)
        means, ctx.done = layer.forward(projected, scoring, random, dropout)
        return means

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.layer.backward(grad, *ctx.saved_tensors, ctx.done), None, None


def _ones(indices: np.ndarray, indptr: np.ndarray, width: int, like: Tensor) -> Sparse:
    matrix = sp.csr_array((indices, indices, indptr), (len(indptr) - 1, width))
    return Sparse(Pattern(matrix, like.device), like.new_ones(len(indices)))


@once_per_graph
def attention_on(looped: Sparse, heads: int) -> Attention:
    return Attention(looped.pattern.block(np.arange(looped.shape[0])), looped.values, heads)


def attention_field(looped: Sparse, x: Matrix, nodes: Nodes | None, heads: int) -> tuple[Matrix, Attention, Attention]:
    """As `receptive_field`, for a first layer with `heads` heads and a second with one."""
    block, first, second = _two_layers(looped, nodes, heads)
    return inputs_of(block, x), first, second


@once_per_graph
def _two_layers(looped: Sparse, nodes: Nodes | None, heads: int) -> tuple[Block, Attention, Attention]:
    second = looped.pattern.block(np.arange(looped.shape[0]) if nodes is None else nodes.indices)
    first = looped.pattern.block(second.columns)
    return first, Attention(first, looped.values, heads), Attention(second, looped.values, 1)
