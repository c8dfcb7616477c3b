"""The tuning study's section. It opens with advice for each model, and the evidence follows."""

from bench.core.terms import NO_POINT
from bench.report.blocks import Section
from bench.report.render.styles import Palette
from bench.report.sections.tuning import budget, parameters, trade_off, transfer
from bench.report.sections.tuning.recipe import recipe, summary
from bench.report.sections.tuning.trials import Trials, all_trials
from bench.report.wording import finished, listing
from bench.store.outcomes import FAILED
from bench.store.results import StudyResults

_TERMS = {
    "setting": "One value for each parameter of a model.",
    "trial": "Training a model with one setting, and scoring it on the validation nodes.",
    "search space": "The range or the choices of each parameter that a search tries.",
    "Pareto front": "The settings that no other beats on both the clean and the attacked graph.",
}


def tuning(section: Section, study: StudyResults, palette: Palette) -> None:
    tables, styles = all_trials(study), palette.of(study)
    section.warnings += _warnings(study, tables)
    if not tables:
        return
    section.definitions = _TERMS | _parameters_by_name(tables)
    effects = {trials: parameters.effects_in(trials) for trials in tables}
    for label in dict.fromkeys(trials.label for trials in tables):
        own = [trials for trials in tables if trials.label == label]
        advice = parameters.advice_from(own, effects)
        section.summary = section.summary or summary(own, advice)
        section.findings += [
            recipe(own, advice),
            parameters.finding(own, advice),
            budget.finding(own),
            transfer.finding(own),
            trade_off.finding(own),
        ]
    section.findings += budget.comparisons(tables)
    section.findings = [finding for finding in section.findings if finding]
    section.blocks += [
        *budget.blocks(study, tables, styles),
        *parameters.blocks(study.name, effects, styles),
        *transfer.blocks(study.name, tables),
        *trade_off.blocks(study.name, tables, styles),
    ]


def _parameters_by_name(tables: list[Trials]) -> dict[str, str]:
    """What the models say of their parameters. The glossary has those that go by a symbol."""
    specs = ((name, spec) for trials in tables for name, spec in trials.variant["varied"].items())
    return {
        name: f"A parameter: {spec['help']}." for name, spec in specs if spec["symbol"] == name and spec.get("help")
    }


def _warnings(study: StudyResults, tables: list[Trials]) -> list[str]:
    rows, variants, found = study.rows, study.merged("variants"), []
    varying = {variant["model"] for variant in variants.values() if variant["varied"]}
    if spaceless := listing(
        label for label, each in variants.items() if each["random"] and each["model"] not in varying
    ):
        found.append(
            f"There is nothing to tune in {spaceless}: no free parameter has low and high, or choices. "
            "--space gives one a range."
        )
    shown = {trials.label for trials in tables}
    if lacking := listing(label for label in finished(rows[rows.point != NO_POINT]).variant if label not in shown):
        found.append(f"Too few settings of {lacking} have finished to say anything.")
    for label, own in rows[rows.point != NO_POINT].groupby("variant", sort=False):
        if failed := own.point[own.status == FAILED].nunique():
            found.append(
                f"{failed} of the {own.point.nunique()} settings of {label} failed. Each counts as a trial that was "
                "wasted, and a search that finds no other keeps the defaults."
            )
    if aimed := listing(entry["attack"] for run in study.runs for entry in run["attacks"] if entry["target"]):
        found.append(
            f"The graphs of {aimed} were aimed at a model's defaults, and at the test nodes. Other settings may look "
            "robust only because they differ from those. The tune command attacks each trial's own model instead."
        )
    return found
