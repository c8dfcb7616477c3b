import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from bench import InputError, load_graph
from bench.data.splits.choosing import find_split
from tests.helpers import results

NODES = "id,label,x,y2\nann,cat,0.5,-1\nbob,dog,1.25,0\ncy,cat,0,2\ndi,,3,1\n"
EDGES = "source,target\nann,bob\nbob,cy\ncy,di\n"
FEATURES = np.array([[0.5, -1], [1.25, 0], [0, 2], [3, 1]])
PAIRS, LABELS = np.array([[0, 1], [1, 2], [2, 3]]), np.array([0, 1, 0, -1])
ADJACENCY = sp.csr_matrix((np.ones(3), PAIRS.T), (4, 4))


def tables(nodes=NODES, edges=EDGES, names=("nodes.csv", "edges.csv"), **options):
    Path("g").mkdir(exist_ok=True)
    for name, text in zip(names, (nodes, edges), strict=True):
        Path("g", name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_graph("g", **options)


def assert_is_the_example(graph):
    np.testing.assert_array_equal(graph.features.toarray(), FEATURES)
    np.testing.assert_array_equal(graph.adjacency.toarray(), (ADJACENCY + ADJACENCY.T).toarray())
    np.testing.assert_array_equal(graph.labels, LABELS)


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SAVED_AS = {
    "clean": str,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,\n\n"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "upper-case header": header(str.upper),
    "title": lambda text: "My graph 2024\n\n" + text,
    "title in a padded row": lambda text: "My graph,,,\nExported,2024\n" + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "pandas index": lambda text: "".join(
        f"{place - 1 if place else ''},{line}\n" for place, line in enumerate(text.splitlines())
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(form):
    graph = tables(SAVED_AS[form](NODES), SAVED_AS[form](EDGES))
    assert_is_the_example(graph)
    assert (graph.node_ids.tolist(), graph.class_names) == (["ann", "bob", "cy", "di"], ("cat", "dog"))


@pytest.mark.parametrize(
    "edges",
    [
        "ann,bob\nbob,cy\ncy,di", "citing,cited\nann,bob\nbob,cy\ncy,di", "ANN bob\nbob  cy\ncy di\n",
        "Links\nciting,cited\nann,bob\nbob,cy\ncy,di", "Links\nMade today\nann,bob\nbob,cy\ncy,di",
        "kind,Target,Source,weight\nx,bob,ann,2\nx,cy,bob,1\nx,di,cy,1\nx,di,ann,0",
    ],
)  # fmt: skip
def test_edges_with_any_header_or_none(edges):
    assert_is_the_example(tables(edges=edges, names=("Nodes.TSV", "EDGES.csv")))


def test_an_accent_is_the_same_in_both_its_encodings():
    assert_is_the_example(tables(NODES.replace("cy", "c\u00e9"), EDGES.replace("cy", "ce\u0301")))


def test_columns_can_be_chosen():
    nodes = NODES.replace("id,label", "who,kind")
    graph = tables(nodes, id_column="Who", label_column="kind", feature_columns=["y2"])
    assert graph.features.toarray().ravel().tolist() == [-1, 0, 2, 1]
    assert tables(feature_columns=[]).features is None
    assert abs(tables(scale_features=True).features).max(axis=0).toarray().tolist() == [1, 1]


@pytest.mark.parametrize(
    "nodes, edges, message",
    [
        (NODES, EDGES + "cy,eve\n", "edges.csv: line 5: node 'eve' is not in nodes.csv"),
        (NODES, "ann,eve\n" + EDGES[14:], "edges.csv: line 1: node 'eve'"),
        (NODES, "source,target\neve,fay\n" + EDGES[14:], "edges.csv: line 2: node 'eve'"),
        (NODES, "ann\n" + EDGES[14:], "edges.csv: line 1 has 1 cells"),
        (NODES, EDGES + "ann", "edges.csv: line 5 has 1 cells"),
        (NODES, "0,ann,bob\n1,bob,cy\n", "edges.csv: line 1 has 3 columns"),
        (NODES, "", "edges.csv: the file is empty"),
        (NODES.replace("1.25", "NaN"), EDGES, "nodes.csv: line 3, column 'x': 'NaN' is not"),
        (NODES.replace("1.25", "tall"), EDGES, "nodes.csv: line 3, column 'x': 'tall' is not"),
        (NODES.replace("1.25", ""), EDGES, "nodes.csv: line 3, column 'x': '' is not"),
        (NODES.replace("1.25", '"1,250"'), EDGES, "line 3, column 'x': '1,250' has a comma while"),
        (NODES.replace(",", ";").replace("0.5", "7").replace("1.25", "1.250"), EDGES, "may be a decimal or thousands"),
        (NODES + "bob,dog,1,1\n", EDGES, "nodes.csv: line 6: node 'bob' is already on line 3"),
        (NODES[:-4], EDGES, "nodes.csv: line 5 has 3 cells where 4"),
        (NODES.partition("\n")[2], EDGES, "nodes.csv: no header"),
        (NODES.replace("y2", "class"), EDGES, "both 'label' and 'class'"),
        (NODES.replace("cy,cat", "cy,Cat"), EDGES, "line 4: the labels 'Cat' and 'cat' differ only"),
        (NODES.replace("cy,cat", "cy,cat."), EDGES, "line 4: the labels 'cat.' and 'cat' differ only"),
        (NODES.replace("di,", "di,N/A"), EDGES, "line 5: the label 'N/A' may mean"),
        (NODES.replace("dog", "dög").encode("cp1252"), EDGES, "nodes.csv: .* not UTF-8"),
        (NODES.encode("utf-16-le"), EDGES, "nodes.csv: .* not UTF-8"),
    ],
)
def test_a_bad_table_gets_one_line_with_file_place_and_cause(nodes, edges, message):
    with pytest.raises(InputError, match=message) as error:
        tables(nodes, edges)
    assert "\n" not in str(error.value)


def test_linqs():
    Path("g.content").write_text(
        "".join(
            f"n{i}\t{x}\t{y}\t{c if c >= 0 else 'NaN'}\n"
            for i, ((x, y), c) in enumerate(zip(FEATURES, LABELS, strict=True))
        )
    )
    Path("g.cites").write_text("n0 n1\nn1 n2\nn2 n3\n")
    for path in ("g.content", "g.cites", "."):
        assert_is_the_example(load_graph(path))


CSR = {
    f"{prefix}_{part}": getattr(matrix, part)
    for prefix, matrix in (("adj", ADJACENCY), ("attr", sp.csr_matrix(FEATURES)))
    for part in ("data", "indices", "indptr", "shape")
} | {"labels": LABELS}
EDGE_LIST = {"node_features": FEATURES, "node_labels": LABELS, "edges": PAIRS}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    "arrays", [CSR, EDGE_LIST, EDGE_LIST | {"edges": PAIRS.T}, CSR | {"node_names": np.array([Trap()] * 4)}]
)
def test_npz_layouts(arrays):
    np.savez("g.npz", **arrays)
    assert_is_the_example(load_graph("g.npz"))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    "arrays, message",
    [
        (CSR | {"labels": np.array([Trap()] * 4)}, "'labels' is pickled"),
        (CSR | {"labels": LABELS[:3]}, r"shape \(4, 4\), but there are 3 labels"),
        (CSR | {"adj_shape": (10**9, 10**9)}, "1,000,000,000 nodes .* past the limits"),
        (CSR | {"adj_indices": [1, 2, 9]}, "not a CSR matrix"),
        (EDGE_LIST | {"edges": PAIRS * 10**9}, "edge 0 names node 1000000000"),
        (EDGE_LIST | {"node_features": FEATURES[:3]}, r"features have shape \(3, 2\)"),
        (EDGE_LIST | {"node_features": np.where(FEATURES == 2, np.nan, FEATURES)}, "feature 1 of node '2' is nan"),
        (EDGE_LIST | {"node_labels": LABELS / 2}, "label 0.5 is not a class"),
        (EDGE_LIST | {f"{part}_masks": np.ones((2, 4), bool) for part in ("train", "val", "test")}, "must not overlap"),
        ({"x": FEATURES}, "expected the keys"),
    ],
)
def test_bad_archives(arrays, message):
    np.savez("g.npz", **arrays)
    with pytest.raises(InputError, match=f"g.npz: .*{message}"):
        load_graph("g.npz")
    assert not Path("unpickled").exists()


def pyg():
    return Data(x=torch.tensor(FEATURES), edge_index=torch.tensor(PAIRS.T), y=torch.tensor(LABELS))


@pytest.mark.parametrize("content", [pyg(), (pyg(), None), (pyg().to_dict(), None, Data)])
def test_pyg_files(content):
    torch.save(content, "g.pt")
    assert_is_the_example(load_graph("g.pt"))


def test_a_pyg_file_is_never_unpickled():
    torch.save({"y": Trap()}, "g.pt")
    with pytest.raises(InputError, match="unsafe to load"):
        load_graph("g.pt")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("name", ["g.npz", "g.pt"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_truncated_files(name, share):
    np.savez("g.npz", **CSR)
    torch.save(pyg(), "g.pt")
    os.truncate(name, int(Path(name).stat().st_size * share))
    with pytest.raises(InputError, match=f"{name}: the file is truncated"):
        load_graph(name)


def test_graphs_from_memory():
    assert_is_the_example(load_graph(ADJACENCY, features=sp.csr_matrix(FEATURES), labels=LABELS))
    assert_is_the_example(load_graph(ADJACENCY.toarray(), features=FEATURES, labels=["a", "b", "a", None]))
    assert_is_the_example(load_graph(pyg()))
    dataset = SimpleNamespace(adj=ADJACENCY, features=FEATURES, labels=LABELS, idx_train=[2], idx_val=[1], idx_test=[0])
    assert_is_the_example(graph := load_graph(dataset))
    assert graph.split.train.tolist() == [2]


@pytest.mark.parametrize("parts", [{}, dict.fromkeys(["idx_train", "idx_val", "idx_test"])])
def test_a_data_set_object_without_a_split_gets_a_drawn_one(graph, parts):
    loaded = load_graph(SimpleNamespace(adj=graph.adjacency, features=graph.features, labels=graph.labels, **parts))
    assert loaded.digest == graph.digest and find_split(loaded, None).digest == find_split(graph, 0).digest


@pytest.mark.parametrize("key", ["__class__", "class"])
def test_a_pickled_tag_is_not_taken_for_the_labels(key):
    np.savez("g.npz", edge_index=PAIRS.T, node_attr=FEATURES, node_label=LABELS, **{key: np.array(Trap())})
    assert_is_the_example(graph := load_graph("g.npz"))
    assert graph.warnings[0].startswith(f"Not used: {key!r}.") and not Path("unpickled").exists()


def test_a_real_deeprobust_dataset(paper_data):
    from bench.models.adapters.deeprobust_calls import load

    dataset = load("data").Dataset(str(paper_data), "polblogs", seed=0)
    assert load_graph(dataset).digest == load_graph("polblogs").digest


@pytest.mark.parametrize(
    "name, options, counts",
    [
        ("cora_gnn_benchmark.npz", "", "2,485 nodes, 5,069 edges, 1,433 features, 7 classes"),
        ("chameleon_filtered.npz", "", "890 nodes, 8,854 edges, 2,325 features, 5 classes"),
        ("texas.npz", "", "183 nodes, 279 edges, 1,703 features, 5 classes"),
        ("texas_pyg.pt", "--split 0", "183 nodes, 279 edges, 1,703 features, 5 classes"),
        ("cornell", "", "183 nodes, 277 edges, 1,703 features, 5 classes"),
        ("cornell", "--keep-all-nodes", "195 nodes, 283 edges, 1,703 features, 5 classes"),
        ("twitch-ptbr", "--id-column new_id --label-column mature", "1,912 nodes, 31,299 edges, 3 features, 2 classes"),
        ("musae-ptbr", "", "1,912 nodes, 31,299 edges, 3,169 features, 2 classes"),
        ("geom-gcn-texas", "", "183 nodes, 279 edges, 1,703 features, 5 classes"),
        ("texas.mat", "", "183 nodes, 279 edges, 1,703 features, 5 classes"),
        ("grb-cora", "--keep-all-nodes", "2,680 nodes, 5,148 edges, 302 features, 7 classes"),
        ("polbooks.gml", "", "105 nodes, 441 edges, no features, 3 classes"),
    ],
)
@pytest.mark.slow
def test_samples_go_through_attack_training_and_report(samples, cli, name, options, counts):
    assert counts in cli(f"data {options}", samples / name)
    rate = 5 / int(counts.split()[2].replace(",", ""))
    cli(
        f"run {options} --model gcn,rgsla --set rgsla.rounds=3 --set gcn.epochs=10 --seeds 1 --rate {rate} --dataset",
        samples / name,
    )
    assert results()[["attack", "status"]].values.tolist() == [["metattack", "ok"]] * 2
