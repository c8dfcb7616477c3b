"""What a reader needs to repeat the results: versions, commands, parameters and hashes."""

import json
from collections.abc import Sequence

import pandas as pd

from bench.core.terms import NO_POINT
from bench.report.blocks import Section, Table
from bench.report.wording import amount_text, listing, percent, value_text
from bench.store.results import StudyResults

_HASH_DIGITS = 12


def provenance_section(studies: Sequence[StudyResults]) -> Section:
    runs = (run for study in studies for run in study.runs)
    versions = listing(f"{name} {version}" for run in runs for name, version in run["versions"].items())
    section = Section("provenance", "Provenance", f"{_how_to_install(studies)} Versions: {versions}.")
    section.blocks += [_runs_table(studies), _parameters_table(studies), _hashes_table(studies)]
    return section


def _how_to_install(studies: Sequence[StudyResults]) -> str:
    latest = max(studies, key=lambda study: study["turn"]).runs[-1]
    commit, is_dirty, _ = latest.get("commit", "").partition("-dirty")
    torch = latest["versions"]["torch"].partition("+")[0]
    if commit:
        edits = ", with edits that were not committed" if is_dirty else ""
        origin = f"The latest results were made with commit {commit} of rgsla-bench{edits}."
        step = f"run “git checkout {commit}” in a clone"
    else:
        origin = "The commit that made the latest results was not recorded."
        step = f"take a copy of rgsla-bench {latest['versions']['rgsla-bench']}"
    text = f"{origin} To install that version, {step}, and there “pip install . torch=={torch}”."
    if len({run.get("commit", "") for study in studies for run in study.runs}) > 1:
        text += " Earlier results come from other commits, which the table of commands names."
    return text


def _runs_table(studies: Sequence[StudyResults]) -> Table:
    records = [
        {
            "Run": str(run["id"]),
            "Study": study.name,
            "Started": run["started"].replace("T", " ").replace("+00:00", " UTC"),
            "Command": run["command"],
            "Device": run["device"],
            "Commit": run.get("commit") or "–",
            "Code": run["edition"][:_HASH_DIGITS],
        }
        for study in studies
        for run in study.runs
    ]
    caption = (
        "The commands behind this report. tables/parameters.csv has each model's code, and hashes.csv each graph's."
    )
    return Table.of_records("runs", caption, records, folded=True, literal=True)


def _parameters_table(studies: Sequence[StudyResults]) -> Table:
    body = []
    fixed = pd.concat(study.rows[study.rows.point == NO_POINT] for study in studies)
    for _, same in fixed.groupby(["dataset", "variant", "code", "params_source", "params"], sort=False):
        body.append(_parameters_row(same.iloc[0], sorted(set(same.rate))))
    for study in studies:
        swept = study.rows[study.rows.point != NO_POINT].drop_duplicates(["dataset", "variant", "rate"])
        body += [_parameters_row(row, [row.rate]) for _, row in swept.iterrows()]
    caption = "The code and the parameters of every model, and where those came from."
    header = ["Data set", "Model", "Code", "Rates", "Source", "Parameters"]
    return Table("parameters", caption, header, list(dict.fromkeys(body)), is_on_page=False, literal=True)


def _parameters_row(row: pd.Series, rates: list[float]) -> tuple[str, ...]:
    values = json.loads(row.params) | dict.fromkeys(json.loads(row.point), "swept")
    rates_text = ", ".join(map(percent, rates))
    return row.dataset, row.variant, row.code[:_HASH_DIGITS], rates_text, row.params_source, _settings(values)


def _hashes_table(studies: Sequence[StudyResults]) -> Table:
    body = []
    for study in studies:
        for name, graph in study.merged("graphs").items():
            body.append((name, "graph", graph["digest"], ""))
            body += [(name, f"split {split}", about["digest"], "") for split, about in graph["splits"].items()]
            for entry in study.listed("attacks", name):
                amount = amount_text(entry["rate"], entry.get("budget"), entry.get("changes", ""))
                what = f"{entry['attack']} at {amount}, split {entry['split']}, {entry['flips']:,} flips"
                body.append((name, what, entry["digest"], _settings(entry["provenance"])))
    caption = "Content hashes of the graphs, splits and attacked graphs."
    header = ["Data set", "What", "Hash", "Origin"]
    return Table("hashes", caption, header, list(dict.fromkeys(body)), is_on_page=False, literal=True)


def _settings(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in values.items())
