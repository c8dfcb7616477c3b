"""What the store keeps of a fit and of an attack."""

import io
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench.core.flips import Progress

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

    def validated_by(self, other: "FitResult") -> "FitResult":
        """With the validation score of another fit of the same model, whose validation nodes were attacked."""
        if other.status != OK:
            return other
        nodes = pack(unpack(self.nodes) | {"val": unpack(other.nodes)["val"]})
        return replace(self, val_accuracy=other.val_accuracy, nodes=nodes)


@dataclass(frozen=True)
class AttackResult:
    """An attack as far as it has come."""

    progress: Progress = field(default_factory=Progress)  # its flips are a FlipLog
    served: int = 0  # the largest budget for which the flips are final
    status: str = OK
    error: str | None = None


def pack(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def unpack(packed: bytes | None) -> dict[str, np.ndarray]:
    if packed is None:
        return {}
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        return dict(archive)
