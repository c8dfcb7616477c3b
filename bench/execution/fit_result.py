"""What a fit leaves behind."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.data.graph import Graph, Split
from bench.execution.metrics import macro_f1

OK, FAILED, NOT_APPLICABLE = "ok", "failed", "n/a"


@dataclass(frozen=True)
class FitResult:
    status: str
    seconds: float = 0.0
    error: str | None = None  # the traceback, or why the model does not apply
    train_accuracy: float | None = None
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    learns_graph: bool = False
    nodes: bytes | None = None  # packed: predictions, and which validation and test nodes are right
    diagnostics: bytes | None = None  # packed, if asked for: see `diagnose`
    learned: bytes | None = None  # packed, if asked for: the probabilities, a learned graph and feature weights
    macro_f1: float | None = None  # these two on the test nodes
    roc_auc: float | None = None
    peak_bytes: int | None = None  # if it was measured


def scored(predictions: np.ndarray, graph: Graph, split: Split, seconds: float, **kept: Any) -> FitResult:
    right = predictions == graph.labels
    train, val, test = (float(right[nodes].mean()) for nodes in (split.train, split.val, split.test))
    nodes = pack({"predictions": predictions, "val": right[split.val], "test": right[split.test]})
    f1 = macro_f1(graph.labels[split.test], predictions[split.test])
    return FitResult(OK, seconds, None, train, val, test, nodes=nodes, macro_f1=f1, **kept)


def pack(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def unpack(packed: bytes | None) -> dict[str, np.ndarray]:
    if packed is None:
        return {}
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        return dict(archive)
