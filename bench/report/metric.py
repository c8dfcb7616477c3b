"""The metric that a folder's report shows. report.json keeps it, until a command asks for another."""

import json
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


def remembered_metric(out: Path) -> str:
    path = out / _FILE
    if not path.exists():
        return "accuracy"
    try:
        return find_metric(str(json.loads(path.read_bytes())["metric"]))
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged: it should name the report's metric. Move it away, or give --metric to write it anew."
        ) from None


def remember_metric(out: Path, metric: str) -> None:
    OutputFolder(out).replace(_FILE, json.dumps({"metric": metric}) + "\n")
