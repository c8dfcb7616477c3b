"""Every form gives the same graph, says what it left unused, and fails in one line."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import bench
from bench.core.errors import InputError
from bench.data.datasets.catalogue import load_graph
from bench.data.raw import ReadOptions
from bench.data.splits.choosing import find_split
from tests.data import forms
from tests.data.forms import ADJACENCY, ARRAYS, FEATURES, FORMS, LABELS, MASKS, PAIRS, PARTS, SIZE, WITH_SPLIT
from tests.helpers import ROOT

EXPECTED = bench.load_graph(ADJACENCY, features=FEATURES, labels=LABELS)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_graph(form):
    graph = load_graph(FORMS[form]())
    assert (graph.name, graph.digest) == ("g", EXPECTED.digest)
    assert graph.node_ids.tolist() == EXPECTED.node_ids.tolist()
    assert not graph.warnings or form == "MUSAE's Twitch"
    if form in WITH_SPLIT:
        assert all(getattr(graph.split, part).tolist() == nodes.tolist() for part, nodes in PARTS.items())
    else:
        assert graph.split is None


@pytest.mark.parametrize("form", FORMS)
def test_a_truncated_file_gets_one_line(form):
    given = FORMS[form]()
    for file in [file for file in Path().rglob("*") if file.is_file()]:
        content, refused = file.read_bytes(), 0
        for length in np.linspace(0, len(content) - 2, 12).astype(int):
            file.write_bytes(content[:length])
            try:
                graph = load_graph(given)
            except InputError as error:
                assert "\n" not in str(error)
                refused += 1
            else:  # only a table can end early and still be whole
                assert file.suffix in (".csv", ".txt", ".cites", ".content") or graph.digest == EXPECTED.digest, (
                    file,
                    length,
                )
        file.write_bytes(content)
        assert refused


@pytest.mark.slow
def test_a_pt_file_opens_without_importing_pyg():
    code = "import bench, sys; print(bench.load_graph(sys.argv[1]).digest, 'torch_geometric' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, Path(FORMS["PyG 2"]()).absolute()], cwd=ROOT, capture_output=True
    )
    assert done.stdout.decode().split() == [EXPECTED.digest, "False"]


@pytest.mark.parametrize("form", ["Geom-GCN, values", "MUSAE's Facebook", "tables", "LINQS"])
def test_any_file_of_a_folder_stands_for_it(form):
    assert {load_graph(file).digest for file in Path(FORMS[form]()).iterdir()} == {EXPECTED.digest}


@pytest.mark.parametrize(
    "write, warning",
    [
        (lambda: forms.npz(**ARRAYS, embedding=FEATURES), r"Not used: 'embedding' \[12, 4\]"),
        (lambda: forms.npz(**ARRAYS, labels=LABELS), r"Not used: 'y' \[12\]. Choose with --label-column"),
        (lambda: forms.npz(edges=PAIRS, y=LABELS), "No features"),
        (lambda: forms.npz(edges=PAIRS, y=LABELS - 1), "4 nodes have a negative label"),
        (lambda: forms.npz(edges=PAIRS[PAIRS.max(1) < 5], y=LABELS, x=FEATURES), "Dropped 7 nodes.* 5 of 12"),
        (lambda: forms.tables(split=["trian", *forms.WORDS[1:]]), "1 nodes are in no part.*'trian'"),
        (lambda: forms.tables() and forms.folder({"features.npy": FEATURES}), "Files not read: features.npy"),
        (lambda: forms.tables() and forms.folder({"edges.csv": "from,to,year\n0,1,9\n0,3,9"}), "not used: 'year'"),
        (lambda: forms.network("gml", source="web"), "Not used: 'source'"),
        (FORMS["MUSAE's Twitch"], "columns not used: 'id'"),
    ],
)
def test_what_goes_unused_or_matters_is_warned_of(write, warning):
    graph = load_graph(write())
    assert re.search(warning, " ".join(graph.warnings)) and set(graph.warnings) <= set(graph.notes)
    assert graph.n_features in (0, 4)


@pytest.mark.parametrize("remarks", [["checked, twice"] * SIZE, ["see 3", *[""] * 10, "no idea"], [""] * SIZE])
def test_a_column_of_remarks_is_left_out_with_a_warning(remarks):
    graph = load_graph(forms.tables(Remarks=[f'"{text}"' for text in remarks]))
    assert graph.digest == EXPECTED.digest
    assert graph.warnings == ("Not used as features, since they hold text or nothing: 'Remarks'.",)


def test_remarks_that_read_as_numbers_are_announced():
    graph = load_graph(forms.tables(notes=["yes", "no"] * 6))
    assert graph.n_features == 5 and "Used as features, since they hold numbers: 'notes'" in graph.warnings[0]


def test_the_ends_are_found_among_further_columns_under_any_header():
    forms.tables()
    forms.folder({"edges.csv": forms.lines([("why", "citing", "cited"), *(("checked", *pair) for pair in PAIRS)])})
    graph = load_graph("g")
    assert graph.digest == EXPECTED.digest and "columns not used: 'why'" in graph.warnings[0]


def test_a_long_table_keeps_its_values_and_says_what_it_lacks():
    header = ("value", "feature_id", "node_id")
    graph = load_graph(forms.with_feature_table("target.csv", [header, (0.5, 2, 1), (-3, 0, 1), (1, 0, "Total")]))
    assert dict(graph.features.todok()) == {(1, 2): 0.5, (1, 0): -3}
    assert "'Total' on line 4" in graph.warnings[0] and "11 of the 12 nodes have no row" in graph.warnings[1]
    with pytest.raises(InputError, match=r"features\.csv: line 3 gives a node's feature a second value"):
        load_graph(forms.with_feature_table("target.csv", [header, (1, 2, 1), (5, 2, 1)]))


def test_nodes_in_no_edge_are_counted():
    forms.tables()
    forms.folder({"edges.csv": forms.lines(PAIRS[:8, ::-1])})
    for keep_all_nodes in (False, True):
        warning = load_graph("g", ReadOptions(keep_all_nodes=keep_all_nodes)).warnings[0]
        assert warning == "5 of the 12 nodes are in no edge with another node. Is the list of edges cut short?"


def test_a_lone_column_called_test_stays_a_feature():
    assert load_graph(forms.tables(test=LABELS % 2)).n_features == 5


@pytest.mark.parametrize(
    "write, message, choice",
    [
        (lambda: forms.mat(**ARRAYS, Class=LABELS % 2), "'y' and 'Class'.*--label-column", {"label_column": "y"}),
        (lambda: forms.mat(**ARRAYS, Attr=FEATURES * 2), "'x' and 'Attr'.*--feature-columns", {"feature_columns": "X"}),
        (lambda: forms.npz(**ARRAYS, net=np.eye(SIZE)), "'edge_index' and 'net'", {"edge_key": "edge_index"}),
        (lambda: forms.mat(PAP=ADJACENCY, x=FEATURES, y=LABELS), r"'PAP' \[12, 12\].*--edge-key", {"edge_key": "pap"}),
        (lambda: forms.npz(adj=PAIRS, y=LABELS, bow=FEATURES), "does 'bow' hold", {"feature_columns": ["bow"]}),
        (lambda: forms.network("gml", key="party"), "'party'.*--label-column", {"label_column": "party"}),
        (lambda: forms.linqs("ghost\t3\n"), r"--drop-unknown-edges .*\(1 of 25\)", {"drop_unknown_edges": True}),
    ],
)
def test_what_could_mean_two_things_names_the_option_that_chooses(write, message, choice):
    with pytest.raises(InputError, match=message):
        load_graph(path := write())
    assert load_graph(path, ReadOptions(**choice)).digest == EXPECTED.digest


def test_a_key_that_an_option_names_must_exist():
    with pytest.raises(InputError, match="no key 'party'"):
        load_graph(forms.npz(**ARRAYS), ReadOptions(label_column="party"))


def test_a_first_line_0_1_is_a_header_or_an_edge_only_where_that_is_plain():
    def with_edges(pairs, first_id=0):
        forms.tables(id=range(first_id, first_id + SIZE))
        return load_graph(forms.folder({"edges.csv": forms.lines(pairs)}))

    assert with_edges([(0, 1), *PAIRS]).digest == with_edges([(0, 1), *PAIRS + 1], 1).digest == EXPECTED.digest
    assert with_edges([(1, 0), *PAIRS[1:]]).digest == EXPECTED.digest
    with pytest.raises(InputError, match="could be the header that pandas writes, or an edge"):
        with_edges(PAIRS)


@pytest.mark.parametrize(
    "write",
    [
        lambda: forms.npz(**ARRAYS, idx_train=[0, 1, 2]),
        lambda: forms.tables(train_mask=MASKS["train_mask"]),
        lambda: forms.tables(split=LABELS),
        lambda: forms.tables(split=np.char.replace(forms.WORDS, "val", "tune")),
        lambda: forms.tables(split=["dev", *forms.WORDS[1:]]),
        lambda: forms.tables(subset=["train", "test"] * 6),
    ],
)
def test_a_split_that_cannot_be_used_is_replaced_only_when_asked(write):
    graph = load_graph(write())
    with pytest.raises(InputError, match="--split 0"):
        find_split(graph, None)
    assert find_split(graph, 0).digest == find_split(EXPECTED, 0).digest and graph.digest == EXPECTED.digest


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"labels-g.txt": forms.lines([("node", "label"), *enumerate(LABELS)], " ")},
        {"labels-g.txt": forms.lines([("vertex", "community"), *enumerate(LABELS)], "\t")},
        {"g.edgelist": "# Nodes: 11 Edges: 24\n# From To\n" + forms.lines(PAIRS, " ")},
        {"g.edgelist": forms.lines([(*pair, {}) for pair in PAIRS], " ")},
    ],
)
def test_an_edge_list_with_a_list_of_labels(files):
    graph = load_graph(forms.edge_list() and forms.folder(files))
    assert graph.digest == load_graph("g/g.edgelist").digest == bench.load_graph(ADJACENCY, labels=LABELS).digest


def test_dropped_citations_are_counted(cli):
    assert "Dropped 1 of 25 edges" in cli("data --drop-unknown-edges", forms.linqs("ghost\t3\n"))


def pickled(name, given=None):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(pickle.dumps(ADJACENCY, protocol=2))
    return given or name


def hdf5():
    Path("g.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return "g.mat"


@pytest.mark.parametrize(
    "write, message",
    [
        (lambda: pickled("g.pkl"), "it is a pickle"),
        (lambda: pickled("g.npz"), "it is a pickle"),
        (lambda: pickled("g.pt"), "it is a pickle"),
        (lambda: pickled("ind.cora.x"), "Planetoid's ind.* are pickles"),
        (lambda: pickled("g/ind.cora.x", "g"), "Planetoid's ind.* are pickles"),
        (lambda: forms.folder({"links.dat": "0 1"}), "it holds links.dat.*nodes.csv.*Geom-GCN.*MUSAE.*OGB.*GRB"),
        (lambda: forms.geom_gcn("feature", lambda row: row[: 2 + int(row[0])]), "has 2 cells where 3 are expected"),
        (lambda: forms.musae(("id", "target"), lambda node: (node or "Total", 1)), "'total' is not the number of"),
        (
            lambda: forms.ogb() and forms.folder({"raw/edge.csv.gz": "from,to\n0,1\n"}),
            "line 1 holds the text 'from to'",
        ),
        (hdf5, "format 7.3.*-v7"),
        (lambda: forms.mat(edges=[[1, 2], [2, 3], [3, 4]], y=LABELS), "could count from 0 or from 1"),
        (lambda: forms.mat(A=ADJACENCY, group=FEATURES), "8 of the 12 nodes have several classes"),
        (lambda: forms.mat(A=ADJACENCY, group=FEATURES * 3), "choose a column"),
        (lambda: forms.tables(label=["a", "b", "a;b"] * 4), "'a;b', which lists several classes"),
        (lambda: forms.tables(label=["[1]", "[2]", '"[1, 2]"'] * 4), "which lists several classes"),
        (lambda: forms.edge_list([*enumerate(LABELS), (3, 1)]), "line 13: node '3' has several classes"),
        (lambda: forms.edge_list([*enumerate(LABELS), (12, 1, 2)]), "line 13 has more than a node and its class"),
        (lambda: forms.tables(label=LABELS - 1), "-1, 0, 1, where a negative one could be a class"),
        (lambda: forms.npz(edges=PAIRS, y=LABELS - 2), "-2, -1, 0, where a negative one could be a class"),
        (lambda: forms.tables(label=["a", "b", "unknown"] * 4), "'unknown', on 4 nodes, may mean a class or none"),
        (lambda: forms.with_feature_table("target.csv", forms.ENTRIES), "features.csv: it needs a header"),
        (lambda: forms.edge_list() and forms.folder({"features.npy": FEATURES}), "cannot be matched to the nodes"),
        (lambda: forms.folder({"edges.csv": forms.lines(PAIRS), "labels.npy": LABELS}), "could be the header"),
        (lambda: forms.folder({"edges.npy": PAIRS, "labels.csv": "0\n" + forms.lines(LABELS[:, None])}), "row more"),
        (lambda: forms.npz(**ARRAYS, train=[0], val=[1], test=[SIZE]), "idx_test holds 12"),
        (lambda: forms.ogb(nodes=13), "13 nodes are announced, but 12 given"),
        (lambda: forms.ogb() and forms.folder({"raw/num-node-list.csv.gz": "6\n6\n"}), "it lists 2 graphs"),
    ],
)
def test_refusals_name_the_real_cause(write, message):
    with pytest.raises(InputError, match=message):
        load_graph(write())


HUGE = 300_000


def text(name, content):
    Path(name).write_text(content)
    return name


@pytest.mark.parametrize(
    "write",
    [
        lambda: forms.folder({"nodes.csv": "id,label\n" + "ragged\n" * HUGE, "edges.csv": ""}),
        lambda: forms.folder({"g.content": "ragged\n" * HUGE, "g.cites": ""}),
        lambda: forms.npz(edges=PAIRS, labels=np.full(HUGE, None)),
        lambda: forms.mat(True, A=sp.csc_array((HUGE, HUGE)), y=np.zeros(HUGE)),
        lambda: forms.pt({"edge_index": torch.tensor(PAIRS.T), "y": torch.zeros(HUGE)}),
        lambda: forms.ogb(nodes=HUGE),
        lambda: text("g.gml", "graph [" + "node [" * HUGE),
        lambda: text("g.graphml", "<node " * HUGE),
    ],
)
def test_too_large_a_graph_is_refused_with_its_size_before_it_is_parsed(write):
    with pytest.raises(InputError, match=r"300,000 nodes are past the limits"):
        load_graph(write())


def test_the_manuals_lines_convert_a_pickle():
    with Path("graph.pkl").open("wb") as file:
        pickle.dump({"adj": ADJACENCY, "features": FEATURES, "labels": LABELS}, file)
    code = re.search(r"```python\n(import pickle.*?)```", (ROOT / "docs/own-graph.md").read_text("utf-8"), re.S)[1]
    subprocess.run([sys.executable, "-c", code], check=True)
    assert load_graph("graph.mat").digest == EXPECTED.digest
