"""The command that remakes one study alone, from the options of the commands that made it among others.

A run records each option that was given with the list of its values: {"--seeds": ["3"], "--quick": []}.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from bench.store.records import Run
from bench.store.results import StudyResults

_Options = dict[str, list[str]]
_CHANGE_NO_RESULT = ("--jobs", "--scheduler", "--export", "--timeout")


@dataclass
class _Command:
    name: str
    options: _Options  # all but --dataset
    datasets: list[str]

    def can_join(self, other: "_Command") -> bool:
        """Whether the two differ only in the graphs that they name."""
        return (self.name, self.options, bool(self.datasets)) == (other.name, other.options, bool(other.datasets))

    def __str__(self) -> str:
        words = ["python", "-m", "bench", self.name]
        for flag, values in self.options.items():
            words += _option_words(flag, values) if values else [flag]
        words += _option_words("--dataset", _joined(self.datasets))
        return shlex.join(words)


def remake_commands(study: StudyResults, dataset: str | None = None) -> list[str]:
    """For one of the study's graphs, or for all. Runs that differ only in their graphs share one command."""
    commands: list[_Command | str] = []
    for run in study.runs_on(dataset) if dataset else study.runs:
        if not run.get("options"):  # it came from Python, or from a release that recorded no options
            commands.append(run["command"])
            continue
        command = _for_study_alone(run, study, dataset)
        joinable = [each for each in commands if isinstance(each, _Command) and each.can_join(command)]
        if joinable:
            joinable[0].datasets += command.datasets
        else:
            commands.append(command)
    return list(dict.fromkeys(map(str, commands)))


def _for_study_alone(run: Run, study: StudyResults, dataset: str | None) -> _Command:
    given: _Options = run["options"]["given"]
    options = {flag: values for flag, values in given.items() if flag not in _CHANGE_NO_RESULT}
    if not _uses_values_tuned_here(study):
        options.pop("--out", None)
    options.pop("--metric", None)  # the report may show another one by now
    if study.metric != "accuracy":
        options["--metric"] = [study.metric]
    if "--all" in options or len(options.get("--study", [])) > 1:
        options = _without_other_studies(options, study)
    datasets = list(options.pop("--dataset", []))
    is_among_others = dataset in [name.lower() for name in datasets] if datasets else len(run["graphs"]) > 1
    if dataset and is_among_others:
        datasets = [dataset]
    return _Command(run["options"]["command"], options, datasets)


def _uses_values_tuned_here(study: StudyResults) -> bool:
    return not study.rows.params_source.str.fullmatch("default|tuned, shipped.*").all()


def _without_other_studies(options: _Options, study: StudyResults) -> _Options:
    name = study["study"]
    as_given = next((each for each in options.get("--study", []) if Path(each).stem.lower() == name.lower()), name)
    alone = {"--study": [as_given]}
    alone |= {flag: values for flag, values in options.items() if flag not in ("--all", "--study", "--set")}
    if settings := [setting for setting in options.get("--set", []) if _applies(setting, study)]:
        alone["--set"] = settings
    return alone


def _applies(setting: str, study: StudyResults) -> bool:
    """Whether one of the study's models or attacks has this OWNER.NAME=VALUE. Run alone, it would refuse any other."""
    key = setting.partition("=")[0].strip().lower()
    owner, _, name = key.rpartition(".")
    owner = owner.rpartition(":")[2]  # the class, of file.py:Class
    methods = [(variant["model"], variant["set"]) for variant in study.merged("variants").values()]
    methods += [(entry["attack"], entry["provenance"]) for run in study.runs for entry in run["attacks"]]
    return any(method.lower().startswith(owner) and name in str(values).lower() for method, values in methods)


def _joined(datasets: list[str]) -> list[str]:
    """As one comma-separated list, unless a path has a comma of its own."""
    distinct = list(dict.fromkeys(datasets))
    if not distinct or any("," in name for name in distinct):
        return distinct
    return [",".join(distinct)]


def _option_words(flag: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
