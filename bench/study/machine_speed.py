"""How fast this machine is. Laptops and servers differ by a factor of three, which no fixed estimate can cover."""

import time
from functools import cache

from bench.core.task import Task
from bench.data.datasets import csbm
from bench.data.splits.choosing import find_split
from bench.models.gcn import GCN
from bench.runtime.pools import single_threaded

_LIKE_CORA = csbm.Settings(nodes=2500, features=1400, classes=7)


@cache
def machine_slowness() -> float:
    """Measured over expected time, in one GCN fit of about a third of a second."""
    graph = csbm.generate(_LIKE_CORA)
    task = Task.of(graph, find_split(graph, 0), graph.adjacency)
    single_threaded(GCN(epochs=1).fit, task)  # torch sets itself up on its first use
    start = time.perf_counter()
    single_threaded(GCN().fit, task)
    return (time.perf_counter() - start) / GCN().cost(graph).seconds
