"""One small graph, and a function for each form that writes it and returns the path to give."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import scipy.io
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

SIZE = 12
PAIRS = np.array([(node, (node + step) % SIZE) for node in range(SIZE) for step in (1, 3)])
ADJACENCY = sp.csr_array((np.ones(len(PAIRS)), tuple(PAIRS.T)), (SIZE, SIZE))
FEATURES = np.array([[(node + 1) >> bit & 1 for bit in range(4)] for node in range(SIZE)], float)
LABELS = np.arange(SIZE) % 3
PARTS = {"train": np.arange(3), "val": np.arange(3, 6), "test": np.arange(6, SIZE)}
MASKS = {f"{part}_mask": np.isin(np.arange(SIZE), nodes) for part, nodes in PARTS.items()}
WORDS = np.repeat(list(PARTS), [len(nodes) for nodes in PARTS.values()])
SHUFFLED = np.random.default_rng(0).permutation(SIZE)
ENTRIES = np.array([(node, column, 1) for node in SHUFFLED for column in np.flatnonzero(FEATURES[node])])
ARRAYS = {"edge_index": PAIRS.T, "x": FEATURES, "y": LABELS}


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def folder(files, given="g"):
    for name, content in files.items():
        (path := Path("g", name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
        elif isinstance(content, dict):
            np.savez(path, **content)
        else:
            (sp.save_npz if sp.issparse(content) else np.save)(path, content)
    return given


def npz(**arrays):
    np.savez("g.npz", **arrays)
    return "g.npz"


def mat(compress=False, **arrays):
    scipy.io.savemat("g.mat", arrays, do_compression=compress)
    return "g.mat"


def pt(content, path="g.pt", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path, **options)
    return path


def tensors():
    return {key: torch.tensor(array) for key, array in (ARRAYS | MASKS).items()}


def old_data():
    data = Data.__new__(Data)  # PyG 1 kept the tensors, and None for those not given, as plain attributes
    vars(data).update(tensors(), edge_attr=None, pos=None)
    return data


def csr(prefix, matrix):
    return {prefix + part: getattr(sp.csr_array(matrix), part) for part in ("data", "indices", "indptr", "shape")}


def tables(**more):
    columns = {"id": range(SIZE), "label": LABELS, **{f"f{k}": FEATURES[:, k] for k in range(4)}, **more}
    nodes = lines([columns, *zip(*columns.values(), strict=True)])
    return folder({"nodes.csv": nodes, "edges.csv": lines([("source", "target"), *PAIRS])})


def edge_list(labels=None):
    return folder({"g.edgelist": lines(PAIRS, " "), "labels-g.txt": lines(labels or enumerate(LABELS), " ")})


def linqs(more=""):
    content = lines([(node, *FEATURES[node], LABELS[node]) for node in range(SIZE)], "\t")
    return folder({"g.content": content, "g.cites": lines(PAIRS, "\t") + more})


def geom_gcn(header, listed, **more):
    rows = [(node, ",".join(str(int(item)) for item in listed(FEATURES[node])), LABELS[node]) for node in SHUFFLED]
    nodes, edges = lines([("node_id", header, "label"), *rows], "\t"), lines([("node_id",) * 2, *PAIRS], "\t")
    return folder({"out1_node_feature_label.txt": nodes, "out1_graph_edges.txt": edges, **more})


def musae(header, row, index=int):
    features = {str(node): [*map(index, np.flatnonzero(FEATURES[node]))] for node in SHUFFLED}
    target, edges = lines([header, *map(row, [*SHUFFLED, 0])]), lines([("from", "to"), *PAIRS])
    return folder({"m_target.csv": target, "m_edges.csv": edges, "m_features.json": json.dumps(features)})


def with_feature_table(labels_file, rows):
    labels, edges = lines([("id", "target"), *enumerate(LABELS)]), lines([("id_1", "id_2"), *PAIRS])
    return folder({labels_file: labels, "edges.csv": edges, "features.csv": lines(rows)})


def ogb(given="g", nodes=SIZE):
    raw = {"edge": PAIRS, "node-feat": FEATURES, "node-label": LABELS[:, None]}
    raw |= {"num-node-list": [[nodes]], "num-edge-list": [[len(PAIRS)]]}
    split = dict(zip(("train", "valid", "test"), PARTS.values(), strict=True))
    files = {f"raw/{name}.csv.gz": lines(rows) for name, rows in raw.items()}
    return folder(files | {f"split/time/{name}.csv.gz": lines(part[:, None]) for name, part in split.items()}, given)


def grb():
    index = {f"index_{part}": nodes for part, nodes in PARTS.items()}
    files = {"adj.npz": ADJACENCY, "features.npz": {"data": FEATURES}, "labels.npz": {"data": LABELS}}
    return folder(files | {"index.npz": index})


def network(suffix, kind=nx.Graph, key="value", **more):
    graph = kind()
    for node in range(SIZE):
        columns = {f"f{k}": float(FEATURES[node, k]) for k in range(4)}
        graph.add_node(node, **{key: int(LABELS[node])}, split=str(WORDS[node]), **columns, **more)
    graph.add_edges_from(PAIRS.tolist() * 2)
    getattr(nx, f"write_{suffix}")(graph, path := Path(f"g.{suffix}"))
    path.write_text(path.read_text().replace("multigraph 1", ""))  # Newman's files repeat edges unannounced
    return str(path)


WITH_SPLIT = {
    "tables with masks": lambda: tables(**MASKS),
    "tables with a split column": lambda: tables(Split=np.char.upper(WORDS)),
    "tables with dev": lambda: tables(split=np.char.replace(WORDS, "val", "dev")),
    "tables with a split of another name": lambda: tables(set=WORDS),
    "tables with full-width words": lambda: tables(split=np.char.replace(WORDS, "t", "ｔ")),
    "npz as PyG names it": lambda: npz(**ARRAYS, **MASKS),
    "npz with indices": lambda: npz(**ARRAYS, **{f"idx_{part}": nodes for part, nodes in PARTS.items()}),
    "mat from 1": lambda: mat(edges=PAIRS + 1.0, X=FEATURES, gnd=LABELS + 1, **{k: v + 1 for k, v in PARTS.items()}),
    "mat from 0": lambda: mat(edge_index=PAIRS.T, node_feat=FEATURES, label=LABELS, **MASKS),
    "PyG 2": lambda: pt((Data(**tensors()), None), "g/processed/data.pt"),
    "PyG's dictionary": lambda: pt((tensors(), None, Data), "g/geom_gcn/processed/data.pt"),
    "PyG 1": lambda: pt((old_data(), {"y": torch.tensor([0, SIZE])})),
    "PyG 1 on torch 1.5": lambda: pt(old_data(), _use_new_zipfile_serialization=False),
    "Geom-GCN with a split": lambda: geom_gcn("feature", list, **{"g_split_0.6_0.2_0.npz": MASKS}),
    "OGB": ogb,
    "OGB's raw": lambda: ogb("g/raw"),
    "OGB, saved again": lambda: ogb() and folder({"raw/node-feat.csv.gz": lines(FEATURES, ";").replace("\n", ";\r\n")}),
    "OGB, decimal commas": lambda: ogb() and folder({"raw/node-feat.csv.gz": lines(FEATURES, ";").replace(".", ",")}),
    "GRB": grb,
    "GML": lambda: network("gml"),
    "GML, directed and repeated": lambda: network("gml", nx.MultiDiGraph),
    "GraphML": lambda: network("graphml", key="label"),
    "GraphML, directed and repeated": lambda: network("graphml", nx.MultiDiGraph, "class"),
}
FORMS = WITH_SPLIT | {
    "tables": tables,
    "tables from savetxt": lambda: tables() and folder({"edges.csv": lines(np.char.mod("%.18e", PAIRS), " ")}),
    "LINQS": linqs,
    "npz, CSR": lambda: npz(**csr("adj_", ADJACENCY), **csr("attr_", FEATURES), labels=LABELS),
    "npz, dense": lambda: npz(adj_matrix=ADJACENCY.toarray(), node_attr=FEATURES, node_label=LABELS),
    "npy files": lambda: folder({"edges.npy": PAIRS, "feats.npy": FEATURES, "labels.npy": LABELS}),
    "mat, sparse": lambda: mat(True, Network=ADJACENCY, Attributes=sp.csc_array(FEATURES), Label=LABELS[:, None] + 1),
    "mat, one-hot": lambda: mat(A=ADJACENCY.toarray(), group=sp.csc_array(np.eye(3)[LABELS]), fea=FEATURES),
    "Geom-GCN, values": lambda: geom_gcn("feature", list),
    "Geom-GCN, indices": lambda: geom_gcn("feature", np.flatnonzero),
    "Geom-GCN's film": lambda: geom_gcn("feature(feature_amount:3)", np.flatnonzero),
    "MUSAE's Twitch": lambda: musae(("id", "mature", "new_id"), lambda node: (node + 900, LABELS[node], node)),
    "MUSAE, features in long form": lambda: with_feature_table(
        "target.csv", [("node_id", "feature_id", "value"), *ENTRIES]
    ),
    "MUSAE, features without values": lambda: with_feature_table("target.csv", [("node", "feature"), *ENTRIES[:, :2]]),
    "tables, features in long form": lambda: with_feature_table(
        "nodes.csv", [("id", "word", "count"), *((n, "abcd"[k], v) for n, k, v in ENTRIES)]
    ),
    "tables, features in a wide table": lambda: with_feature_table(
        "nodes.csv", [("id", *"abcd"), *((n, *FEATURES[n]) for n in SHUFFLED)]
    ),
    "MUSAE, indices as floats": lambda: musae(("id", "target"), lambda node: (node, LABELS[node]), float),
    "MUSAE, indices as text": lambda: musae(("id", "target"), lambda node: (node, LABELS[node]), str),
    "MUSAE's Facebook": lambda: musae(("id", "page_type"), lambda node: (node, "abc"[LABELS[node]])),
}
