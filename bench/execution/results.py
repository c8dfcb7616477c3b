"""What a store currently says: the latest results of each study, with nothing stale beside them."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.execution.store import Store
from bench.terms import EVASION

SCENARIO = ["dataset", "attack", "rate", "split"]
COLUMNS = [
    "study", *SCENARIO, "model", "seed", "params", "val_accuracy", "test_accuracy", "seconds", "status",
    "series", "point", "params_source", "train_accuracy", "key", "stage",
]  # fmt: skip


@dataclass(frozen=True)
class StudyResults:
    """One study. `runs` are those that its cells come from, oldest first."""

    name: str
    runs: list[dict[str, Any]]
    cells: pd.DataFrame

    def __getitem__(self, key: str) -> Any:
        return self.runs[-1][key]

    def merged(self, key: str) -> dict[str, Any]:
        return {name: value for run in self.runs for name, value in run[key].items()}

    def runs_on(self, dataset: str) -> list[dict[str, Any]]:
        """Those that a data set's cells come from."""
        ids = set(self.cells.run[self.cells.dataset == dataset])
        return [run for run in self.runs if run["id"] in ids]

    def listed(self, key: str, dataset: str) -> list[dict[str, Any]]:
        """The entries about a data set, from the runs that its cells come from."""
        return [entry for run in self.runs_on(dataset) for entry in run.get(key, []) if entry["dataset"] == dataset]

    @property
    def table(self) -> pd.DataFrame:
        """The rows of results.csv."""
        done = self.cells[self.cells.status != "missing"]
        return done.assign(study=self.name)[COLUMNS].reset_index(drop=True)


def current_results(store: Store) -> list[StudyResults]:
    """In the order of `run --all`, then in that of their first runs."""
    studies: dict[str, list[dict[str, Any]]] = {}
    for run in store.runs():
        studies.setdefault(run["study"], []).append(run)
    results = [_current(store, name, runs) for name, runs in studies.items()]
    return sorted((r for r in results if len(r.cells)), key=lambda study: study["order"] or 10**6)


def _current(store: Store, name: str, runs: list[dict[str, Any]]) -> StudyResults:
    latest = runs[-1]
    alike = ("kind", "device") + (() if latest["cumulative"] else ("coarse",))
    runs = [run for run in runs if all(run[key] == latest[key] for key in alike)]
    if not latest["cumulative"]:
        runs = [run for run in runs if _asked_for(run) == _asked_for(latest)]
        newest = {dataset: run["id"] for run in runs for dataset in run["graphs"]}
        runs = [run for run in runs if run["id"] in newest.values()]
    cells = store.cells(run["id"] for run in runs)
    graphs = {(run["id"], dataset): about for run in runs for dataset, about in run["graphs"].items()}
    places = list(zip(cells.run, cells.dataset, cells.split, strict=True))
    cells["graph"] = [graphs[run, dataset]["digest"] for run, dataset, _ in places]
    cells["nodes_split"] = [graphs[run, dataset]["splits"][split]["digest"] for run, dataset, split in places]
    own_code = {(run["id"], label): line.get("own_code") or "" for run in runs for label, line in run["lines"].items()}
    cells["own_code"] = [own_code[place] for place in zip(cells.run, cells.series, strict=True)]
    cells["has_own_code"] = cells.own_code != ""
    # Within each of these groups, only what agrees with the newest cell stays.
    agreements = [
        (["dataset"], "graph" if latest["cumulative"] else "run"),
        (["dataset", "split"], "nodes_split"),
        (["model", "has_own_code"], "own_code"),
        ([*SCENARIO, "series", "point"], "code"),
        ([*SCENARIO, "series", "point"], "params"),
    ]
    for group, column in agreements:
        cells = cells[cells[column] == cells.groupby(group)[column].transform("last")]
    cells = _with_earlier_attacks_apart(cells).drop_duplicates([*SCENARIO, "series", "point", "seed"], keep="last")
    return StudyResults(name, [run for run in runs if run["id"] in set(cells.run) or run is latest], cells)


def _asked_for(run: dict[str, Any]) -> dict[str, Any]:
    return {label: (line["model"], line["set"], list(line["varied"])) for label, line in run["lines"].items()}


def _with_earlier_attacks_apart(cells: pd.DataFrame) -> pd.DataFrame:
    """Where an attack now gives another graph than in an earlier run, that run's curve gets its own name."""
    trained = (cells.series + cells.seed.astype(str)).where(cells.stage == EVASION, "")  # each has its own graph
    differs = cells.inputs != cells.groupby([*(cells[key] for key in SCENARIO), trained]).inputs.transform("last")
    earlier = differs.groupby([cells.run, cells.dataset, cells.attack]).transform("any")
    return cells.assign(attack=cells.attack.where(~earlier, cells.attack + " (run " + cells.run.astype(str) + ")"))
