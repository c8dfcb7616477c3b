"""One answer on tuning for each model: a figure, a table of its parameters, and a `tune` command."""

import json
import shlex
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bench.analysis.intervals import Effect, unit_of
from bench.analysis.sweeps import value_of
from bench.analysis.tuning import (
    FEWEST_REPLICATES,
    SAFE_LOSS,
    Change,
    enough_trials,
    first_trials,
    gains,
    is_ordered,
    is_worth_searching,
    measure_changes,
    safe_values,
)
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import Cell, Number, effect_cell, parameter_cell
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.curves import axis_positions, axis_ticks, independent_runs, means
from bench.report.sections.common.pooling import pools
from bench.report.wording import (
    amounts,
    attack_text,
    bands_text,
    finished,
    listing,
    metric_of,
    paired_text,
    percent,
    points,
    replicates_text,
    setting_text,
    value_text,
    with_panels,
)
from bench.store.outcomes import FAILED
from bench.store.records import ParameterRecord, VariantRecord
from bench.store.results import StudyResults


@dataclass(frozen=True)
class Trials:
    """One model's fits in a tuning study."""

    label: str
    variant: VariantRecord
    random: pd.DataFrame  # its finished random settings, each with its number as a `trial` of its replicate
    defaults: pd.DataFrame  # finished too
    sweeps: dict[str, pd.DataFrame]  # by parameter, with the fits that failed

    @property
    def space(self) -> dict[str, ParameterRecord]:
        return self.variant["varied"]

    def default(self, name: str) -> Any:
        held = json.loads(self.defaults.params.iloc[0]) if len(self.defaults) else {}
        return held.get(name, self.space[name].get("default"))

    def changes(self, measure: str) -> dict[str, list[Change]]:
        return measure_changes(self.defaults, {name: finished(rows) for name, rows in self.sweeps.items()}, measure)


def tuning(section: Section, study: StudyResults, palette: Palette) -> None:
    rows = with_panels(study.scored.assign(pool=pools(study)))
    rows["condition"] = (rows.panel + " at " + amounts(rows)).where(rows.rate > 0, "clean " + rows.panel)
    for trials in _all_trials(study, rows):
        changes, shares = trials.changes("test"), _importances(study, trials.label)
        table = _table(f"{study.name}-{trials.label}", trials, changes, shares)
        section.headline.append(replace(table, notes=_advice(trials)) if any(changes.values()) else table)
        section.blocks.append(section.headline[-1])
        if any(len(finished(own)) for own in trials.sweeps.values()) and len(trials.defaults):
            section.blocks.append(_figure(f"{study.name}-{trials.label}-sweeps", trials, palette))
        section.findings.append(
            _finding(trials, {name: changes[name] for name in shares.index if name in changes} | changes)
        )
    section.warnings += _warnings(study)


def _all_trials(study: StudyResults, rows: pd.DataFrame) -> list[Trials]:
    """A model's defaults and sweeps are the variants with its code and its settings, whatever they are now called."""
    variants, found = study.merged("variants"), []
    for label, variant in variants.items():
        random = rows[rows.variant == label]
        if not (variant["random"] and variant["varied"] and len(finished(random))):
            continue
        same = {key: each for key, each in variants.items() if all(each[k] == variant[k] for k in ("model", "set"))}
        defaults = rows[rows.variant.isin([key for key, each in same.items() if not each["varied"]])]
        sweeps = {
            name: rows[rows.variant == key]
            for key, each in same.items()
            if not each["random"]
            for name in each["varied"]
        }
        searches = random.groupby(["panel", unit_of(random)]).point
        random = random.assign(trial=searches.transform(lambda settings: pd.factorize(settings)[0] + 1))
        found.append(Trials(label, variant, finished(random), finished(defaults), sweeps))
    return found


def _importances(study: StudyResults, label: str) -> pd.Series:
    """Each parameter's mean share of the variance over the graphs and rates, the largest first."""
    entries = (entry for dataset in study.rows.dataset.unique() for entry in study.listed("importances", dataset))
    shares = pd.DataFrame(
        [entry["shares"] for entry in entries if entry["variant"] == label and entry.get("own_scales")]
    )
    return shares.mean().sort_values(ascending=False)


def _finding(trials: Trials, changes: dict[str, list[Change]]) -> str:
    rows = trials.random
    both = "clean and " if rows.rate.nunique() > 1 and not rows.rate.min() else ""
    over = replicates_text(rows)
    where = f"On {listing(rows.dataset)}, {both}{attack_text(rows)}"
    if not any(changes.values()):
        needed = f"each parameter swept over at least {FEWEST_REPLICATES} seeds or splits"
        return f"{where}, these fits support no advice on tuning {trials.label}. That takes {needed}."
    mattering = [trials.space[name]["symbol"] for name, own in changes.items() if any(each.matters for each in own)]
    if not mattering:
        least = points(max(change.least for own in changes.values() for change in own))
        return (
            f"{where}, nothing matters in {trials.label}, over {over}. An effect below {least} points would not count."
        )
    verb = "matters" if len(mattering) == 1 else "matter"
    return f"{where}, {listing(mattering)} {verb} in {trials.label}, over {over}."


def _table(name: str, trials: Trials, changes: dict[str, list[Change]], shares: pd.Series) -> Table:
    records = []
    for parameter in dict.fromkeys([*shares.index, *trials.space]):
        symbol, default = trials.space[parameter]["symbol"], trials.default(parameter)
        record: dict[str, Cell] = {"Parameter": parameter if symbol == parameter else f"{symbol} ({parameter})"}
        if len(shares):
            record["Importance (%)"] = Number(100 * shares.get(parameter, 0), ".0f")
        record["Default"] = parameter_cell(default)
        if own := changes.get(parameter):
            tried = [value_of(point) for point in trials.sweeps[parameter].point.unique()]
            record["Safe range"] = _range_text(safe_values(default, tried, own))
            record["A bad value costs"] = _cost_cell(own)
            record["Tuning it gains"] = _gain_cell(gains(trials.defaults, finished(trials.sweeps[parameter])))
        records.append(record)
    caption = f"The parameters of {trials.label}."
    if len(shares):
        caption += " Importance is Optuna's fANOVA share of the variance in validation accuracy among random settings."
    if any(changes.values()):
        caption += (
            f" Costs and gains are points of test {metric_of(trials.random)} against the default, with the other "
            f"parameters at theirs and {paired_text(trials.random)}. A safe value loses less than "
            f"{points(SAFE_LOSS, 0)} points on each graph and at each rate. The cost is that of the worst swept value, "
            "and the gain that of choosing among them on validation, by the mean over the rates."
        )
    return Table.of_records(name, f"{caption} {setting_text(trials.random, with_rate=True)}", records)


def _range_text(values: list[Any]) -> str:
    if len(values) > 1 and is_ordered(values):
        return f"{value_text(values[0])} to {value_text(values[-1])}"
    return listing(map(value_text, values), "or")


def _cost_cell(changes: list[Change]) -> Number:
    worst = min(changes, key=lambda change: change.effect.value)
    if worst.effect.value >= 0:
        return Number(why_missing="nothing")
    return replace(
        effect_cell(-worst.effect), is_signed=False, notes=(f"{value_text(worst.value)}, {worst.condition}",)
    )


def _gain_cell(by_panel: dict[str, Effect]) -> Number:
    if not by_panel:
        return Number()
    best = max(by_panel, key=lambda panel: by_panel[panel].value)
    return replace(effect_cell(by_panel[best]), notes=(best,) if len(by_panel) > 1 else ())


def _figure(name: str, trials: Trials, palette: Palette) -> Figure:
    frames, axes, marks = [], {}, {}
    for parameter, rows in trials.sweeps.items():
        spec, default = trials.space[parameter], trials.default(parameter)
        fits = pd.concat([trials.defaults, finished(rows)])
        values = [default] * len(trials.defaults) + [value_of(point) for point in finished(rows).point]
        shown = [value if is_ordered(values) else value_text(value) for value in values]
        title, x_label = spec["symbol"], "Value (log scale)" if spec["log"] else "Value"
        frames.append(fits.assign(panel=title, variant=fits.condition, x_label=x_label, x=pd.array(shown, object)))
        positions = axis_positions(list(dict.fromkeys(shown)), spec["log"])
        axes[title], marks[title] = axis_ticks(positions), [(positions[shown[0]], "")]
    fits, metric = pd.concat(frames), metric_of(trials.random)
    data = means(independent_runs(fits.assign(value=100 * fits.score)))
    styles = {each: palette.style(trials.variant["model"], place) for place, each in enumerate(fits.condition.unique())}
    caption = (
        f"Test {metric} of {trials.label} against each parameter, with the others at their defaults. A dotted line "
        f"marks the default. {bands_text(trials.defaults)} {setting_text(fits)}"
    )
    options = {"styles": styles, "axes": axes, "marks": marks, "small": len(axes) > 3}
    return Figure(name, caption, plots.curves, data, f"Test {metric} (%)", options)


def _advice(trials: Trials) -> list[str]:
    """The command rests on validation accuracy alone. The test nodes only tell what its trials are worth."""
    count = enough_trials(trials.defaults, trials.random)
    worth = [
        f"{effect_cell(gain)} points on {panel}{'' if gain.low > 0 else ', which is no clear gain'}"
        for panel, gain in gains(trials.defaults, first_trials(trials.random, count)).items()
    ]
    text = f"Give {trials.label} {count} trials."
    if worth:
        text += f" Against its defaults, so many random trials gain {'; '.join(worth)}."
    if note := trials.variant["note"]:
        text += f" {note}."
    searched = [name for name, own in trials.changes("val").items() if _is_searched(trials, name, own)]
    held = [name for name in trials.space if searched and name not in searched and name in trials.sweeps]
    what = listing(trials.space[name]["symbol"] for name in trials.space if name not in held)
    rest = ", and keeps the other defaults" if held else ""
    return [text, f"Going by validation alone, this command searches {what}{rest}: {_command(trials, count, held)}"]


def _is_searched(trials: Trials, name: str, changes: list[Change]) -> bool:
    """A sweep may go beyond the search space, where no search would go."""
    spec, rows = trials.space[name], finished(trials.sweeps[name])

    def is_inside(value: Any) -> bool:
        return value in spec["range"] if spec["has_choices"] else spec["range"][0] <= value <= spec["range"][1]

    inside = rows.loc[[is_inside(value_of(point)) for point in rows.point]]
    return is_worth_searching(trials.defaults, inside, [change for change in changes if is_inside(change.value)])


def _command(trials: Trials, count: int, held: list[str]) -> str:
    variant, rates = trials.variant, sorted(set(trials.random.rate))
    model = f"YOUR_FILE.py:{variant['model'].rpartition(':')[2]}" if variant["own_code"] else variant["model"]
    words = ["--dataset", "YOUR_GRAPH", "--model", model, "--rate", ",".join(map(percent, rates))]
    words += ["--joint", "mean"] * (len(rates) > 1) + ["--trials", str(count)]
    for name, spec in trials.space.items():
        values = list(map(value_text, spec["range"]))
        declared = ", ".join(values) if spec["has_choices"] else " to ".join(values) + ", log" * spec["log"]
        if name not in held and declared != variant["space"].get(name):  # the study had a --space of its own
            typed = ",".join(values) if spec["has_choices"] else ":".join(values) + ":log" * spec["log"]
            words += ["--space", f"{name}={typed}"]
    if fixed := variant["set"] | {name: trials.default(name) for name in held}:
        words += [word for name, value in fixed.items() for word in ("--set", f"{name}={value}")]
    return f"python -m bench tune {shlex.join(words)}"


def _warnings(study: StudyResults) -> list[str]:
    rows, variants, found = study.rows, study.merged("variants"), []
    varying = {variant["model"] for variant in variants.values() if variant["varied"]}
    if spaceless := listing(label for label, each in variants.items() if each["model"] not in varying):
        found.append(
            f"There is nothing to tune in {spaceless}: no free parameter has low and high, or choices. "
            "--space gives one a range."
        )
    for model, own in rows[rows.status == FAILED].groupby("model", sort=False):
        found.append(f"{own.point.nunique()} settings of {model} failed. None of them is chosen, or counts as safe.")
    return found
