"""How a folder's report is shown. report.json keeps that, until a command asks for something else."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from bench.core.errors import InputError, unknown
from bench.core.output import OutputFolder
from bench.core.terms import METRICS
from bench.data.io.named_arrays import normalised_name

_FILE = "report.json"


def find_metric(given: str) -> str:
    names = {normalised_name(name): name for name in METRICS} | {"acc": "accuracy", "f1": "macro-f1", "auc": "roc-auc"}
    if normalised_name(given) not in names:
        raise unknown("metric", given, METRICS)
    return names[normalised_name(given)]


@dataclass(frozen=True)
class Display:
    metric: str = "accuracy"
    math: bool = False  # whether $...$ in labels is mathematics


def display_of(out: Path, metric: str | None = None, math: bool | None = None) -> Display:
    """What the folder remembers, except where something else is asked for."""
    path, asked = (
        out / _FILE,
        {key: value for key, value in {"metric": metric, "math": math}.items() if value is not None},
    )
    try:
        stored = json.loads(path.read_bytes()) if path.exists() else vars(Display())
        display = Display(find_metric(str(stored["metric"])), stored.get("math") is True)
    except (ValueError, KeyError, TypeError):
        if not metric:
            raise InputError(
                f"{path} is damaged: it should name the report's metric. "
                "Move it away, or give --metric to write it anew."
            ) from None
        display = Display()
    return replace(display, **asked)  # type: ignore[arg-type]


def remember(out: Path, display: Display) -> None:
    OutputFolder(out).replace(_FILE, json.dumps(vars(display)) + "\n")
