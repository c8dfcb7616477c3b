"""The one interface between the harness and a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from bench.core.graph import Graph
from bench.core.task import Task
from bench.methods.configurable import Configurable


@dataclass(frozen=True, eq=False)
class Fit:
    """What a model returns. Only `scores` is needed, as in `Fit(logits)`."""

    scores: Any  # [n, classes] logits or probabilities, or [n] class indices; NumPy or torch
    graph: sp.csr_array | None = None  # the weighted adjacency that it used, if not the one it was given
    feature_weights: np.ndarray | None = None  # [d], if it weighs the features
    # The trained torch.nn.Module, with the weights that were scored. It is left out when a Fit is pickled.
    module: Any = field(default=None, kw_only=True, repr=False)
    # Set by `bench.fit`: [d], what each column of the graph's features was divided by. None if nothing was.
    feature_scale: np.ndarray | None = field(default=None, kw_only=True, repr=False)
    # For attacks, set by the shared training loop: the trained model on other edges.
    predict: Callable[..., Any] | None = field(default=None, kw_only=True, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"module": None, "predict": None}


@dataclass(frozen=True)
class Cost:
    """A rough need of one job on one laptop core, for estimates and early refusals."""

    seconds: float
    bytes: float
    way_out: str = "Use a smaller graph or fewer features."


@dataclass(frozen=True)
class Model(Configurable):
    """A node classifier or a defense. Subclass it as a frozen dataclass, declare fields with `param`, write `fit`.

        @dataclass(frozen=True)
        class Majority(bench.Model):
            def fit(self, task):
                most = np.bincount(task.labels[task.train]).argmax()
                return bench.Fit(np.full(task.n_nodes, most))

    One that also has `defended(self, task) -> Defended` can be attacked through the graph that it uses, and one
    with `predict_on(self, fit, task)`, which returns the trained model's scores on another graph, by evasion.
    A plain `torch.nn.Module` class needs none of this, and is taken wherever a model is.
    """

    uses_edges: ClassVar[bool] = True  # if false, it gets no edges, and one fit serves every attack
    predicts_slowly: ClassVar[bool] = False  # if true, new edges cost it much work, and evasion tries fewer graphs

    def fit(self, task: Task) -> Fit:
        """Train on the task, and score every node."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(self, task) -> Fit.")

    @property
    def is_pretrained(self) -> bool:
        """Whether `fit` only loads weights, so that poisoning has no meaning for it."""
        return False

    @property
    def can_be_inductive(self) -> bool:
        """Whether `fit` learns nothing from the nodes in `task.absent`, and only validates on those in `task.val`."""
        return False

    def remarks(self, graph: Graph) -> dict[str, str]:
        """What a reader should know of it on this graph: for each kind, the sentence that follows the model's name."""
        return {}

    def cost(self, graph: Graph) -> Cost:
        """A rough need of one fit, for estimates and early refusals."""
        entries = graph.n_nodes + graph.adjacency.nnz + graph.n_feature_entries
        return Cost(0.15 + 2.5e-6 * entries, 100 * entries + 4000 * graph.n_nodes)
