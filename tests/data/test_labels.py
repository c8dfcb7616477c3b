"""Labels that are not classes, and stray words among them."""

import numpy as np
import pytest

from bench import InputError, load_graph
from tests.data import forms


def from_memory(graph, labels):
    return load_graph(graph.adjacency, labels=labels, features=graph.features)


def from_tables(graph, labels):
    nodes = forms.lines([("id", "label", "x"), *((node, label, node % 7) for node, label in enumerate(labels))])
    return load_graph(
        forms.folder({"nodes.csv": nodes, "edges.csv": forms.lines(np.transpose(graph.adjacency.nonzero()))})
    )


def with_label(labels, text):
    return [text if node == 5 else str(label) for node, label in enumerate(labels)]


@pytest.mark.parametrize("load", [from_memory, from_tables])
@pytest.mark.parametrize("word", ["unknown", "N/A", "?"])
def test_a_word_for_missing_among_numbers_is_no_label(graph, load, word):
    loaded = load(graph, with_label(graph.labels * 5, word))
    assert loaded.class_names == ("0", "5", "10")
    assert loaded.labels.tolist() == [-1 if node == 5 else label for node, label in enumerate(graph.labels)]
    assert f"{word!r} was taken to mean no label, on 1 nodes such as '5'" in loaded.warnings[0]


@pytest.mark.parametrize("load", [from_memory, from_tables])
def test_any_other_stray_word_among_numbers_is_refused_with_its_node(graph, load):
    with pytest.raises(InputError, match="node '5' has the label 'about 2'"):
        load(graph, with_label(graph.labels, "about 2"))
    assert load(graph, np.array(["1", "2", "3+"])[graph.labels]).class_names == ("1", "2", "3+")


def test_a_name_on_one_node_is_a_class_with_a_warning(graph):
    loaded = from_tables(graph, with_label(np.array(["cat", "dog", "eel"])[graph.labels], "caat"))
    assert "caat" in loaded.class_names and "'caat' (node '5')" in loaded.warnings[0]


@pytest.mark.parametrize("load", [from_memory, from_tables])
def test_a_count_is_refused_as_the_label(graph, load):
    counts = np.random.default_rng(0).integers(10, 200, graph.n_nodes)
    with pytest.raises(InputError, match=f"take {len(set(counts))} values on 150 nodes.*look like a count"):
        load(graph, counts)
    named = load(graph, [f"c{count}" for count in counts])
    assert len(named.class_names) == len(set(counts)) and "Is this the column" in named.warnings[0]


def test_many_small_classes_and_a_long_tail_are_still_classes(graph):
    assert len(from_memory(graph, np.arange(150) % 25).class_names) == 25
    assert len(from_memory(graph, np.r_[np.arange(138) % 4 + 2005, 1990:2002]).class_names) == 16
