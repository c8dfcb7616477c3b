"""Every run and result row of a store, with the user's edits applied and name collisions resolved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.core.threat_model import ThreatModel
from bench.store.database import Edit, Store
from bench.store.records import Run

_LISTS = ("attacks", "importances", "remarks", "searches")  # of a run, whose entries name graphs, splits and variants


@dataclass(frozen=True)
class NameCollision:
    """Two different graphs or splits have one name. The earlier one is shown as `new_name`."""

    what: str
    name: str
    new_name: str


@dataclass(frozen=True)
class History:
    runs: list[Run]  # the latest last
    rows: pd.DataFrame  # in the order of their runs
    collisions: list[NameCollision]


def read_history(store: Store, edits: Mapping[str, Edit]) -> History:
    runs = store.runs()
    rows_by_run = dict(list(store.rows(run["id"] for run in runs).groupby("run")))
    runs = [run for run in runs if run["id"] in rows_by_run]
    if not runs:
        return History([], store.rows([]), [])
    graphs, splits = _Names("graph"), _Names("split")
    for run in runs:
        for dataset, graph in run["graphs"].items():
            graphs.add(dataset, graph["digest"], run["id"])
            for split, about in graph["splits"].items():
                splits.add(split, about["digest"], run["id"], within=(dataset, graph["digest"]))
    taken = {label for run in runs for label in run["variants"]}
    new_labels = {name: edit.label for name, edit in edits.items() if edit.label and edit.label not in taken}
    shown_runs, shown_rows = [], []
    for run in runs:
        rows = _with_flips(run, _with_files(run, rows_by_run[run["id"]]))
        rows = _with_threat_models(run, rows)
        run, rows = _with_drops(run, rows, edits)
        run, rows = _renamed(run, rows, graphs, splits, new_labels)
        shown_runs.append(run)
        shown_rows.append(rows)
    return History(shown_runs, pd.concat(shown_rows, ignore_index=True), graphs.collisions() + splits.collisions())


class _Names:
    """Of several contents with one name, the latest keeps it. Each earlier one is called after its first run."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._latest: dict[tuple, str] = {}
        self._first_run: dict[tuple, int] = {}

    def add(self, name: str, content: str, run: int, within: tuple = ()) -> None:
        self._latest[name, within] = content
        self._first_run[name, content, within] = min(run, self._first_run.get((name, content, within), run))

    def of(self, name: str, content: str, within: tuple = ()) -> str:
        is_latest = self._latest[name, within] == content
        return name if is_latest else f"{name} ({run_name(self._first_run[name, content, within])})"

    def collisions(self) -> list[NameCollision]:
        found = []
        for name, content, within in self._first_run:
            if (new_name := self.of(name, content, within)) != name:
                found.append(NameCollision(self._what, name, new_name))
        return found


def run_name(run: object) -> str:
    return f"run {run}"


def _with_drops(run: Run, rows: pd.DataFrame, edits: Mapping[str, Edit]) -> tuple[Run, pd.DataFrame]:
    """The run without its dropped variants, and its rows with the columns `study`, `own_code` and `dropped`."""
    dropped = {name for name, edit in edits.items() if run["turn"] <= edit.dropped_until}
    kept = {
        label: variant
        for label, variant in run["variants"].items()
        if dropped.isdisjoint([label, variant["model"], run_name(run["id"])])
    }
    own_code = {label: variant["own_code"] or "" for label, variant in run["variants"].items()}
    rows = rows.assign(study=run["study"], own_code=rows.variant.map(own_code), dropped=~rows.variant.isin(kept))
    return run | {"variants": kept}, rows


def _with_files(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the column `file`, of the row's attacked graph, and `graphs`, the hashes of all graphs at the row's rate."""
    files = {entry["digest"]: entry["provenance"].get("file", "") for entry in run["attacks"] if entry["rate"]}
    rows = rows.assign(file=[files.get(inputs, "") for inputs in rows.inputs], graphs=rows.inputs)
    for _, repeats in rows[rows.file != ""].groupby(["dataset", "attack", "rate", "split"]):
        rows.loc[repeats.index, "graphs"] = "".join(sorted(set(repeats.inputs)))
    return rows


def _with_flips(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """Adds the `flips` that the row's attack made and its `allowed_flips`. Both are NaN on a clean graph."""
    counts = {
        (entry["dataset"], entry["attack"], entry["rate"], entry["digest"]): (entry["flips"], entry["allowed_flips"])
        for entry in run["attacks"]
    }
    graphs = zip(rows.dataset, rows.attack, rows.rate, rows.inputs, strict=True)
    flips, allowed = np.array([counts.get(graph, (np.nan, np.nan)) for graph in graphs], float).T
    return rows.assign(flips=flips, allowed_flips=allowed)


def _with_threat_models(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """Adds a column for each field of the row's `ThreatModel`, and `threat_model` in words; empty for the default."""
    recorded = run["threat_models"]
    by_attack = {attack: ThreatModel(**recorded.get(attack, {})) for attack in rows.attack.unique()}
    columns = pd.DataFrame([vars(each) | {"threat_model": str(each)} for each in by_attack.values()], list(by_attack))
    return rows.join(columns.astype({"local_budget": float}), on="attack")


def _renamed(
    run: Run, rows: pd.DataFrame, graphs: _Names, splits: _Names, new_labels: Mapping[str, str]
) -> tuple[Run, pd.DataFrame]:
    """The run and its rows under the names that the report shows."""
    datasets = {name: graphs.of(name, graph["digest"]) for name, graph in run["graphs"].items()}
    split_names = {
        (dataset, split): splits.of(split, about["digest"], (dataset, graph["digest"]))
        for dataset, graph in run["graphs"].items()
        for split, about in graph["splits"].items()
    }

    def label(variant: str) -> str:
        return new_labels.get(variant, variant)

    def entry(old: dict[str, Any]) -> dict[str, Any]:
        new = old | {"dataset": datasets[old["dataset"]]}
        if "split" in old:
            new["split"] = split_names[old["dataset"], old["split"]]
        if "variant" in old:
            new["variant"] = label(old["variant"])
        if "aimed_at" in old:
            new["aimed_at"] = list(map(label, old["aimed_at"]))
        return new

    changes: Any = {key: list(map(entry, value)) for key, value in run.items() if key in _LISTS}  # type: ignore[call-overload]
    changes["variants"] = {label(old): variant for old, variant in run["variants"].items()}
    changes["graphs"] = {
        datasets[dataset]: graph | {"splits": {split_names[dataset, name]: s for name, s in graph["splits"].items()}}
        for dataset, graph in run["graphs"].items()
    }
    shown = rows.assign(
        dataset=rows.dataset.map(datasets),
        split=[split_names[place] for place in zip(rows.dataset, rows.split, strict=True)],
        variant=rows.variant.map(label),
        original_label=rows.variant,
    )
    lost_its_name = (shown.dataset != rows.dataset) | (shown.split != rows.split)
    return run | changes, shown.assign(lost_its_name=lost_its_name)
