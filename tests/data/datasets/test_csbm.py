"""The synthetic graph."""

import pytest

import bench
from bench.core.errors import InputError
from bench.data.datasets.catalogue import load_graph
from bench.study.provenance import describe_graph


def test_the_synthetic_graph_follows_its_settings():
    graph = load_graph("csbm:nodes=600:homophily=0.4")
    assert graph.n_nodes == 600 and describe_graph(graph, [])["homophily"] == pytest.approx(0.4, abs=0.05)
    assert (
        graph.digest
        == load_graph("csbm:homophily=0.4:nodes=600").digest
        != load_graph("csbm:nodes=600:homophily=0.4:seed=1").digest
    )
    weak, strong = (load_graph(f"csbm:nodes=300:signal={signal}") for signal in (0, 0.6))
    accuracies = [(bench.fit("mlp", each).scores.argmax(1) == each.labels).mean() for each in (weak, strong)]
    assert accuracies[0] < 0.4 and accuracies[1] > 0.8
    with pytest.raises(InputError, match="nodes must be from 50 to"):
        load_graph("csbm:nodes=1000000000")
