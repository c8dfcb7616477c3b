"""The appendix of the searches behind the report's tuned values: their spaces, their trials and what they chose."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from bench.report.blocks import Section, Table
from bench.report.cells import Number, count_cell, parameter_cell, points_cell
from bench.report.wording import listing, percent
from bench.store.results import StudyResults


def searches_section(studies: Sequence[StudyResults]) -> Section | None:
    """None if no result uses tuned values, or if only an earlier version stored them, which recorded no searches."""
    by_model: dict[str, dict[str, tuple[dict, dict]]] = {}
    for entry, declared in (search for study in studies for search in _searches_in(study)):
        by_model.setdefault(entry["model"], {})[json.dumps(entry)] = entry, declared
    if not by_model:
        return None
    text = (
        "The searches that chose the tuned values of this report. Each began with the model's defaults, went on with "
        "Optuna's TPE, and took the best of its three best trials and the defaults on fresh seeds, by validation "
        "accuracy alone."
    )
    section = Section("searches", "Search spaces and tuned values", text)
    section.blocks.append(_spaces_table(by_model))
    section.blocks += [_values_table(model, list(found.values())) for model, found in by_model.items()]
    return section


def _searches_in(study: StudyResults) -> Iterator[tuple[dict[str, Any], dict[str, str]]]:
    """Each entry of tuned.json that a shown result uses, with its model's declared space."""
    shown = set(zip(study.rows.run, study.rows.dataset, study.rows.variant, study.rows.rate, strict=True))
    for run in study.runs:
        for search in run["searches"]:
            if (run["id"], search["dataset"], search["variant"], search["rate"]) in shown:
                variant = run["variants"][search["variant"]]
                yield search["entry"] | {"model": variant["model"]}, variant["space"]


def _space_of(entry: dict[str, Any], declared: dict[str, str]) -> dict[str, str]:
    known = declared | entry.get("space", {})
    searched = [name for name in entry["params"] if name in known and name not in entry.get("fixed", ())]
    return {name: known[name] if name in searched else "not searched" for name in entry["params"]}


def _spaces_table(by_model: dict[str, dict[str, tuple[dict, dict]]]) -> Table:
    body = []
    for model, found in by_model.items():
        spaces = [_space_of(*search) for search in found.values()]
        for name in dict.fromkeys(name for space in spaces for name in space):
            ranges = dict.fromkeys(space[name] for space in spaces if name in space)
            body.append((model, name, "; or ".join(ranges)))
    trials = listing(sorted(entry["trials"] for found in by_model.values() for entry, _ in found.values()))
    caption = f"The search space of each model. Searches had {trials} trials; “log” is a logarithmic scale."
    return Table("search-spaces", caption, ["Model", "Parameter", "Searched over"], body, folded=True, grouped_by=1)


def _values_table(model: str, searches: list[tuple[dict, dict]]) -> Table:
    records = []
    for entry, _ in searches:
        tuned_on = f"{entry['attack']} at {percent(entry['rate'])}" if entry["rate"] else "clean"
        if "joint" in entry:
            tuned_on += f", by the {entry['joint']} of {listing(entry.get('over', ()))}"
        record = {
            "Data set": entry["dataset"],
            "Split": entry["split"],
            "Tuned on": tuned_on,
            "Trials": count_cell(entry["trials"]),
            "Defaults (%)": _accuracy(entry.get("default_val_accuracy")),
            "Tuned (%)": _accuracy(entry.get("val_accuracy")),
        }
        records.append(record | {name: parameter_cell(value) for name, value in entry["params"].items()})
    caption = (
        f"The values chosen for {model}. The two accuracies are on the validation nodes, with fresh seeds; the tuned "
        "one flatters, since those nodes chose it."
    )
    return Table.of_records(f"tuned-values-{model}", caption, records, folded=True)


def _accuracy(share: float | None) -> Number:
    return Number() if share is None else points_cell(share)
