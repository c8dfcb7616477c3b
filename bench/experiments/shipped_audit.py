"""The audits that come with the package: the flips found against the built-in models, and their predictions.

Flips are found by what was asked for, since they stay a valid attack whatever code made them. Predictions are found
by their fit's key, so those of other code are never used.
"""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.attacks.base import Progress
from bench.attacks.flips import FlipLog
from bench.data.graph import Graph, Split
from bench.data.matrices import pairs_of
from bench.execution.attacking import AttackResult
from bench.execution.fit_result import OK, FitResult, pack, scored, unpack
from bench.execution.jobs import AttackJob, FitJob
from bench.experiments.scenarios import Scenario
from bench.files import safe_name, write
from bench.hashing import digest
from bench.models.base import Model
from bench.models.methods import Method
from bench.shipped import AUDITS


class ShippedAudit:
    """Of one graph and split."""

    def __init__(self, path: Path) -> None:
        self._arrays = unpack(path.read_bytes())
        self._index = json.loads(self._arrays["index"].tobytes())
        self.seeds: int = self._index["seeds"]

    def covers(self, model: Method[Model], rates: Sequence[float]) -> bool:
        return _model_key(model) in self._index["models"] and set(rates) <= set(self._index["rates"])

    def attack(self, job: AttackJob) -> AttackResult | None:
        if not (entry := self._index["attacks"].get(_attack_key(job))):
            return None
        keys = self._arrays["flips"][slice(*entry["flips"])].astype(np.int64).cumsum()
        log = FlipLog().extended(np.column_stack(np.divmod(keys, job.graph.n_nodes)))
        return AttackResult(Progress(log, 1, warnings=tuple(entry["warnings"])), job.budget)

    def has(self, job: FitJob) -> bool:
        return job.key in self._index["fits"]

    def fit(self, job: FitJob) -> FitResult:
        entry = self._index["fits"][dataclasses.replace(job, shipped=False).key]
        if entry["status"] != OK:
            return FitResult(entry["status"], error=entry["error"])
        predictions = self._arrays["predictions"][entry["row"]].astype(np.int32)
        kept = {"learns_graph": entry["learns_graph"], "diagnostics": pack(entry["diagnostics"])}
        return scored(predictions, job.graph, job.attacked.split, entry["seconds"], **kept)


def shipped_audit(graph: Graph, split: Split) -> ShippedAudit | None:
    return _open(audit_path(graph, split))


@cache
def _open(path: Path) -> ShippedAudit | None:
    return ShippedAudit(path) if path.is_file() else None


def audit_path(graph: Graph, split: Split) -> Path:
    return AUDITS / f"{safe_name(graph.name)}-{digest(graph.digest, split.digest)[:8]}.npz"


def save_audit(path: Path, scenarios: Iterable[Scenario], fits: Iterable[tuple[FitJob, FitResult]], seeds: int) -> None:
    index: dict[str, Any] = {"seeds": seeds, "rates": [0], "models": [], "attacks": {}, "fits": {}}
    flips: list[int] = []
    for scenario in scenarios:
        if scenario.job and (key := _attack_key(scenario.job)) not in index["attacks"]:
            graph, start = scenario.graph, len(flips)
            keys = np.sort(pairs_of(graph.adjacency != scenario.attacked.adjacency) @ [graph.n_nodes, 1])
            flips += np.diff(keys, prepend=0).tolist()  # differences compress well
            index["attacks"][key] = {"flips": [start, len(flips)], "warnings": scenario.warnings}
            index["rates"] = sorted({*index["rates"], scenario.attacked.rate})
    predictions: list[np.ndarray] = []
    # Model by model, since similar rows compress best side by side.
    for job, result in sorted(fits, key=lambda fit: (fit[0].model.name, fit[0].stage, fit[0].attacked.attack)):
        if (key := dataclasses.replace(job, shipped=False).key) in index["fits"]:
            continue
        index["models"] = sorted({*index["models"], _model_key(job.model)})
        entry: dict[str, Any] = {"status": result.status, "error": result.error}
        index["fits"][key] = entry
        if result.status == OK:
            totals = {name: value.item() for name, value in unpack(result.diagnostics).items() if not value.ndim}
            entry |= {"row": len(predictions), "seconds": round(result.seconds, 2), "diagnostics": totals}
            entry |= {"learns_graph": bool(result.learns_graph)}
            predictions.append(unpack(result.nodes)["predictions"].astype(np.uint8))
    text = np.frombuffer(json.dumps(index).encode(), np.uint8)
    write(path, pack({"index": text, "flips": np.array(flips, np.uint32), "predictions": np.stack(predictions)}))


def _attack_key(job: AttackJob) -> str | None:
    is_built_in = not job.attack.own_code and not (job.target and job.target.own_code)
    return digest(job.settings, job.budget) if is_built_in else None


def _model_key(model: Method[Model]) -> str:
    return digest(model.name, model.instance.params)
