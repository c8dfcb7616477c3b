"""Two fits of a user's model on a small graph, before any work, that show what would make its figures false."""

import numpy as np
import scipy.sparse as sp
from scipy.special import bdtrc

from bench.core.graph import Attacked, Graph, Split
from bench.core.matrices import canonical, undirected
from bench.core.terms import IGNORES_SEED, TRAINS_ON_VALIDATION
from bench.methods.method import Method
from bench.methods.model import Model
from bench.runtime.jobs import FitJob
from bench.runtime.reuse import is_same_fit
from bench.store.outcomes import OK, FitResult

_CLIQUE = 4  # nodes
_CLIQUES = (12, 40, 8)  # at least, for training, validation and test
_FEWEST_FEATURES = 60  # with fewer, a model could not learn the cliques' classes by heart
_LEVEL = 1e-5  # low, since an honest model may pick the best of thousands of checkpoints on the validation nodes


def trial_jobs(model: Method[Model], like: Graph, device: str) -> list[FitJob]:
    graph, split = _noise(like.n_features and max(like.n_features, _FEWEST_FEATURES), len(like.class_names))
    return [FitJob(graph, Attacked("", 0, graph.adjacency, split), model, seed, device) for seed in (0, 1)]


def trial_remarks(job: FitJob, first: FitResult, second: FitResult) -> dict[str, str]:
    """Nothing is claimed of a model that cannot run on the small graph."""
    if first.status != OK or second.status != OK:
        return {}
    remarks = {}
    if is_same_fit(first, second):
        remarks[IGNORES_SEED] = "gives the same result for every seed, and identical runs count as one"
    accuracy = ((first.val_accuracy or 0) + (second.val_accuracy or 0)) / 2
    cliques, chance = len(job.attacked.split.val) // _CLIQUE, 1 / len(job.graph.class_names)
    if bdtrc(int(accuracy * cliques) - 1, cliques, chance) < _LEVEL:
        remarks[TRAINS_ON_VALIDATION] = (
            f"trains on the validation labels: it gets {accuracy:.0%} of them right when they are random, where chance "
            f"is {chance:.0%}. The other models do not, so it is not ranked against them"
        )
    return remarks


def _noise(features: int, classes: int) -> tuple[Graph, Split]:
    """A ring of cliques. Each has its own features and a random class, which only its own labels can tell."""
    rng, counts = np.random.default_rng(0), [classes * -(-count // classes) for count in _CLIQUES]
    labels = np.concatenate([rng.permutation(count) % classes for count in counts]).repeat(_CLIQUE)
    nodes = np.arange(size := len(labels))
    cliques = sp.kron(sp.eye_array(sum(counts)), np.triu(np.ones((_CLIQUE, _CLIQUE)), 1), "csr").nonzero()
    first, second = np.hstack([cliques, [nodes, np.roll(nodes, 1)]])
    adjacency = undirected(first, second, size)
    x = None
    if features:
        shared = rng.integers(features, size=(sum(counts), 10)).repeat(_CLIQUE, axis=0)
        columns = np.hstack([shared, rng.integers(features, size=(size, 1))]).ravel()
        x = canonical(sp.csr_array((np.ones(len(columns)), (nodes.repeat(11), columns)), (size, features))).sign()
    train, val, test = np.split(nodes, _CLIQUE * np.cumsum(counts[:2]))
    split = Split("trial", train, val, test)
    return Graph("trial", adjacency, x, labels, nodes, tuple(map(str, range(classes)))), split
