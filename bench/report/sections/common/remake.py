"""The command that remakes one study alone."""

import shlex
from collections import defaultdict
from pathlib import Path

from bench.store.records import Run, definition_name
from bench.store.results import StudyResults


def remake_commands(study: StudyResults, out: Path, dataset: str | None = None) -> list[str]:
    """For one of the study's graphs, or for all. Runs that differ only in the graphs that they name share one."""
    datasets: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for run in study.runs_on(dataset) if dataset else study.runs:
        command, named = _command(run, study, out, dataset)
        datasets[command, bool(named)] += named
    return [f"{command} {_dataset_option(named)}".strip() for (command, _), named in datasets.items()]


def _command(run: Run, study: StudyResults, out: Path, dataset: str | None) -> tuple[str, list[str]]:
    """Without its --dataset, and the graphs that this would name."""
    if not (recorded := run["options"]):
        return run["command"], []
    options = {flag: values for flag, values in recorded["given"].items() if flag not in ("--out", "--metric")}
    if run["uses_folder"]:
        options["--out"] = [str(out)]
    if study.metric != "accuracy":
        options["--metric"] = [study.metric]
    datasets = options.pop("--dataset", [])
    is_among_others = dataset in [name.lower() for name in datasets] if datasets else len(run["graphs"]) > 1
    if run["definition"] and options.get("--study") == [saved := definition_name(run["study"], run["definition"])]:
        options["--study"] = [str(out / saved)]
    elif dataset and is_among_others:
        datasets = [dataset]
    words = ["python", "-m", "bench", recorded["command"]]
    for flag, values in options.items():
        words += [word for value in values for word in (flag, value)] or [flag]
    return shlex.join(words), datasets


def _dataset_option(datasets: list[str]) -> str:
    """As one comma-separated list, unless a path has a comma of its own."""
    names = list(dict.fromkeys(datasets))
    lists = names if any("," in name for name in names) else [",".join(names)]
    return shlex.join(word for each in lists if each for word in ("--dataset", each))
