"""Annealing's schedule, and which of its two ways a victim gets."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp
import torch

from bench.attacks.annealing import in_parallel, on_gcn
from bench.attacks.annealing.moves import NO_NODE, Flips, put, seed
from bench.attacks.pgd.losses import expected_correct
from bench.core.matrices import canonical, identity
from bench.methods.attack import AttackTask
from bench.methods.calling import are_same_scores
from bench.methods.model import Fit
from bench.methods.neural import Predictor
from bench.nn.pgd.candidates import ALL_PAIRS_NODES
from bench.nn.pgd.margins import margins

# Both fall geometrically. A width is a share of the spread of the clean margins.
_WIDTHS, _TEMPERATURES = (0.05, 0.01), (0.04, 0.008)
_USUAL_TWO_HOPS = 100
_LEVELS = 5  # of each round
_LEAST_CHANCE = 0.02  # a less likely label is not worth its time


class Annealing:
    """Flips are known by their keys, i · n + j with i < j. `task` has labels for the test nodes."""

    def __init__(
        self, task: AttackTask, logits: Callable[[sp.csr_array], np.ndarray], fit: Fit, predictor: Predictor | None
    ) -> None:
        self._task, self._logits, self._predictor = task, logits, predictor
        clean = logits(task.adjacency)
        self._classes, self._spread = clean.argmax(1), float(self._margins(clean).std()) or 1.0
        chances = np.eye(task.n_classes)[task.labels] if task.label_probabilities is None else task.label_probabilities
        self._labels = chances * (chances > _LEAST_CHANCE) * np.isin(np.arange(task.n_nodes), task.test)[:, None]
        self.gcn = self._as_gcn(fit) if predictor else None

    def correct(self, keys: np.ndarray) -> float:
        """How many test nodes stay correct under these flips."""
        return expected_correct(self._task, self._logits(self._graph(keys)).argmax(1))

    def run(self, keys: np.ndarray, number: int, rounds: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """The flips after this round, which has so many moves against a GCN, and otherwise so many predictions."""
        if self.gcn:  # a move's work grows with the nodes within two hops
            length = int(length / max(1, np.mean(np.diff(self.gcn.indptr) ** 2) / _USUAL_TWO_HOPS))
        flips, size = self._flips(keys, rng), self._task.n_nodes
        seed(rng.integers(2**31))

        def current() -> np.ndarray:
            return np.sort(np.sort(flips.ends[flips.ends != NO_NODE].reshape(-1, 2)) @ [size, 1])

        def predict() -> np.ndarray:
            return self._logits(self._graph(current())).astype(float)

        for share in (number * _LEVELS + np.arange(_LEVELS)) / (rounds * _LEVELS - 1):
            width, temperature = (first * (last / first) ** share for first, last in (_WIDTHS, _TEMPERATURES))
            level = (self._labels, width * self._spread, temperature, -(-length // _LEVELS))
            if self.gcn:
                on_gcn.anneal(self.gcn, flips, self.gcn.sums(self._looped(self._graph(current()))), *level)
            else:
                in_parallel.anneal(predict, flips, *level)
        return current()

    def _flips(self, keys: np.ndarray, rng: np.random.Generator) -> Flips:
        task, size = self._task, self._task.n_nodes
        room = np.full(size, size) if task.local_budgets is None else task.local_budgets.astype(np.int64)
        # A flip moves a node of few neighbours most, and is of most use at a test node that is nearly lost.
        leads, weights = self._margins(self._logits(self._graph(keys))) / self._spread, np.full(size, 0.1)
        weights[task.test] += np.exp(-1.5 * np.abs(leads)) * np.where(leads > 0, 1, 0.3)
        weights = weights * (room > 0) / (1 + np.diff(task.adjacency.indptr)) ** 2 + 1e-12
        likely = rng.choice(size, 20 * size, p=weights / weights.sum())
        lists = (np.full(count, NO_NODE) for count in (2 * task.budget, size, 2 * task.budget))
        clean = (each.astype(np.int64) for each in (task.adjacency.indptr, task.adjacency.indices))
        recent = np.concatenate([*np.divmod(keys, size), likely[: 2 * task.budget]])
        flips = Flips(*lists, room, *clean, likely, recent, self._classes)  # type: ignore[call-arg]
        for slot, key in enumerate(keys):
            put(flips, slot, *divmod(key, size))
        return flips

    def _margins(self, logits: np.ndarray) -> np.ndarray:
        return margins(torch.as_tensor(logits[self._task.test]), self._task.labels[self._task.test]).numpy()

    def _graph(self, keys: np.ndarray) -> sp.csr_array:
        first, second = np.divmod(keys, self._task.n_nodes)
        ends, clean = (np.concatenate([first, second]), np.concatenate([second, first])), self._task.adjacency
        return abs(clean - sp.csr_array((np.ones(2 * len(keys), clean.dtype), ends), clean.shape))

    def _looped(self, adjacency: sp.csr_array) -> sp.csr_array:
        assert self._predictor is not None
        return canonical(self._predictor.defended.apply(adjacency) + identity(self._task.n_nodes))

    def _as_gcn(self, fit: Fit) -> on_gcn.TwoLayers | None:
        """The victim's weights, if a GCN with those weights predicts as the victim does. Who wrote it is no matter."""
        predictor, size = self._predictor, self._task.n_nodes
        assert predictor is not None
        tensors = [*predictor.network.parameters()] or [*getattr(fit.module, "parameters", list)()]
        features, defended, clean = predictor.task.features, predictor.defended, self._looped(self._task.adjacency)
        arrays = [each.detach().cpu().double().numpy() for each in tensors]
        layers = _two_layers(arrays, features.shape[1], self._task.n_classes)
        if not layers or (callable(defended.scale) and size > ALL_PAIRS_NODES):
            return None
        nodes = np.arange(size if callable(defended.scale) else 1)
        scale = np.stack([defended.weights(np.full_like(nodes, node), nodes) for node in nodes])
        graph = (clean.indptr.astype(np.int64), clean.indices.astype(np.int64), clean.data.astype(float))
        gcn = on_gcn.TwoLayers(features @ layers[0], *layers[1:], *graph, scale)  # type: ignore[call-arg]
        other = self._graph(np.arange(1, size // 2) * (size + 1) - size)  # a path through half of the nodes
        is_same = all(
            are_same_scores(gcn.logits(self._looped(each)), self._logits(each))
            for each in (self._task.adjacency, other)
        )
        return gcn if is_same else None


def _two_layers(arrays: Sequence[np.ndarray], features: int, classes: int) -> list[np.ndarray] | None:
    """W₁, b₁, W₂ and b₂, if the arrays have such shapes. A weight may be transposed, as torch keeps it."""
    weights, biases = ([each for each in arrays if each.ndim == ndim] for ndim in (2, 1))
    if len(weights) != 2 or len(biases) not in (0, 2) or len(weights + biases) < len(arrays):
        return None
    first, second = weights if len(weights[0]) == features else (each.T for each in weights)
    first_bias, second_bias = biases or (np.zeros(first.shape[1]), np.zeros(classes))
    if (first.shape, second.shape, len(second_bias)) != (
        (features, len(first_bias)),
        (len(first_bias), classes),
        classes,
    ):
        return None
    return [first, first_bias, np.ascontiguousarray(second), second_bias]
