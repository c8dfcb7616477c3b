"""Which parameters are worth tuning, and over what range. All of it is estimated from validation accuracy."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.tunability import Profile, Tunability, tunability
from bench.methods.params import Param
from bench.methods.space import space_text
from bench.report.blocks import Figure, Table
from bench.report.cells import parameter_cell, points_cell
from bench.report.render import plots
from bench.report.render.canvas import Styles
from bench.report.sections.tuning.budget import is_worth_tuning
from bench.report.sections.tuning.trials import A_POINT, Trials
from bench.report.wording import listing, points, value_text

MAIN_PARAMETERS = 3  # the order of the rest changes with the settings that were drawn
_SETTINGS_PER_PARAMETER = 4
_LEAST_EXPLAINED = 0.4
_RULED_OUT = 2 * A_POINT  # the estimates are not good to a point, and a new graph differs
Effects = dict[Trials, Tunability | None]


@dataclass(frozen=True)
class Advice:
    """On one parameter, from all the graphs and rates at which its effect could be estimated."""

    name: str
    spec: Param
    default: Any
    gain: float  # the most that leaving it at its default clearly costs, or 0
    where: str  # the graph and rate at which it costs that
    worst_loss: float  # the most that a bad value clearly costs, or 0
    worst_where: str  # the graph and rate at which it costs that
    is_harmless: bool  # whether no value costs a point anywhere
    kept: list[Any]  # the values that a search should keep; empty if it should keep all


def effects_in(trials: Trials) -> Tunability | None:
    """None if there are too few settings, if they hardly differ, or if their accuracies cannot be predicted."""
    done, space, default = trials.table[~trials.table.failed], trials.space, trials.default_setting
    if len(done) < _SETTINGS_PER_PARAMETER * len(space) or not is_worth_tuning(trials):
        return None
    settings = [*map(json.loads, done.index), *[default] * len(trials.defaults)]
    found = tunability(space, settings, np.concatenate([done.val, trials.defaults.val_accuracy]), default)
    return found if found.explained >= _LEAST_EXPLAINED else None


def _least_effect(trials: Trials, name: str) -> float:
    """The settings share their seeds, but another size of layer draws other weights, which may merely be lucky."""
    spec = trials.space[name]
    is_discrete = spec.low is None or isinstance(spec.default, int)
    return max(A_POINT, 2 * trials.seed_noise) if is_discrete else A_POINT


def advice_from(tables: list[Trials], effects: Effects) -> list[Advice]:
    """For one model, with the parameter that matters the most first."""
    known = {trials: found for trials in tables if (found := effects[trials])}
    names = tables[0].space if known else ()
    advice = [_advice(name, {trials: found.profiles[name] for trials, found in known.items()}) for name in names]
    return sorted(advice, key=lambda each: -each.worst_loss)


def _advice(name: str, profiles: dict[Trials, Profile]) -> Advice:
    def clear(trials: Trials, effect: float) -> float:
        return effect if effect >= _least_effect(trials, name) else 0

    gains = {trials: clear(trials, profile.gain) for trials, profile in profiles.items()}
    losses = {trials: clear(trials, profile.worst_loss) for trials, profile in profiles.items()}
    is_harmless = all(profile.worst_loss < A_POINT for profile in profiles.values())
    top, worst = max(gains, key=gains.__getitem__), max(losses, key=losses.__getitem__)
    spec, default, kept = top.space[name], top.default_setting[name], _kept(name, profiles)
    return Advice(name, spec, default, gains[top], top.where, losses[worst], worst.where, is_harmless, kept)


def _kept(name: str, profiles: dict[Trials, Profile]) -> list[Any]:
    """The values that are good at some graph and rate. One at which any value will do must not widen the range."""
    places: list[int] = []
    for trials, profile in profiles.items():
        margin = max(_RULED_OUT, _least_effect(trials, name))
        if profile.worst_loss >= margin:
            places += map(profile.values.index, profile.within(margin))
    if places and profile.is_ordered:
        places = list(range(min(places), max(places) + 1))
    if len(set(places)) == 1 and trials.space[name].low is not None:  # a range needs two ends
        places = [max(0, places[0] - 1), min(places[0] + 1, len(profile.values) - 1)]
    kept = [profile.values[place] for place in sorted(set(places))]
    return kept if len(kept) < len(profile.values) else []


def finding(tables: list[Trials], advice: list[Advice]) -> str:
    label = tables[0].label
    if not advice:
        return _why_no_advice(tables) if any(map(is_worth_tuning, tables)) else ""
    sentences = []
    if mattering := [each for each in advice if each.worst_loss]:
        sentences.append(losses_text(label, mattering))
    sentences += [
        f"It pays to tune {each.spec.symbol}: leaving it at {value_text(each.default)} costs {points(each.gain)} "
        f"points on {each.where}."
        for each in advice
        if each.gain
    ]
    if not all(each.gain for each in advice):
        which = "any other parameter" if any(each.gain for each in advice) else f"any one parameter of {label}"
        sentences.append(f"Leaving {which} at its default costs less than a point here, or no more than seed noise.")
    if harmless := listing(each.spec.symbol for each in advice if each.is_harmless):
        sentences.append(f"Within the search space, {harmless} made no difference of a point.")
    return " ".join(sentences)


def losses_text(label: str, mattering: list[Advice]) -> str:
    """With the graph and rate of the largest losses, since one of them alone may decide what matters most."""
    losses = []
    for place, each in enumerate(mattering):
        unit = "" if place else " points of validation accuracy"
        where = f" (on {each.worst_where})" if place < MAIN_PARAMETERS else ""
        losses.append(f"{points(each.worst_loss)}{unit} for {each.spec.symbol}{where}")
    return f"In {label}, {mattering[0].spec.symbol} matters most: a bad value costs up to {listing(losses)}."


def _why_no_advice(tables: list[Trials]) -> str:
    label, needed = tables[0].label, _SETTINGS_PER_PARAMETER * len(tables[0].space)
    most = max((~each.table.failed).sum() for each in tables)
    reason = f"it takes {needed} settings, and there are {most}" if most < needed else "their effects drown in noise"
    return f"These results cannot say what range to search for each parameter of {label}: {reason}."


def blocks(name: str, effects: Effects, styles: Styles) -> list[Figure | Table]:
    known = {trials: found for trials, found in effects.items() if found}
    found: list[Figure | Table] = []
    for label in dict.fromkeys(trials.label for trials in known):
        own = {trials: each for trials, each in known.items() if trials.label == label}
        explained = listing(f"{points(each.explained, 0)}% on {trials.where}" for trials, each in own.items())
        method = (
            "These are estimates in points of validation accuracy, with the other parameters at their defaults, from a "
            f"Gaussian process that was fitted to the random settings. Of the variance among settings that it has not "
            f"seen, it explains {explained}. The settings share their seeds, so a difference between choices, such as "
            f"layer sizes, may be luck up to {points(2 * max(trials.seed_noise for trials in own))} points."
        )
        found += [_figure(f"{name}-{label}-parameters", own, method, styles[label]["color"])]
        found += [_table(f"{name}-{label}-ranges", own, method)]
    return found


def _figure(name: str, effects: dict[Trials, Tunability], method: str, colour: str) -> Figure:
    drawn = [
        (trials.where, trials.space[parameter].symbol, 100 * profile.gain, 100 * profile.worst_loss)
        for trials, found in effects.items()
        for parameter, profile in found.profiles.items()
    ]
    data = pd.DataFrame(drawn, columns=["panel", "name", "value", "high"]).assign(low=0.0)
    caption = (
        f"What each parameter of {next(iter(effects)).label} costs against its best value: the dot is its default, and "
        f"the line ends at the worst value in its search space. {method}"
    )
    return Figure(name, caption, plots.effects, data, "Points lost", {"colour": colour})


def _table(name: str, effects: dict[Trials, Tunability], method: str) -> Table:
    body = []
    first = next(iter(effects))
    for parameter, spec in first.space.items():
        title = parameter if spec.symbol == parameter else f"{spec.symbol} ({parameter})"
        for trials, found in effects.items():
            profile = found.profiles[parameter]
            known = (title, space_text(spec), parameter_cell(first.default_setting[parameter]), trials.where)
            good = span_text(spec, profile.within(A_POINT), "to")
            body.append((*known, good, points_cell(profile.gain), points_cell(profile.worst_loss)))
    header = ["Parameter", "Space", "Default", "Graph", "Within a point", "Default costs", "Worst costs"]
    caption = f"The range of each parameter of {first.label} that is within a point of its best value. {method}"
    return Table(name, caption, header, body, folded=True, grouped_by=3)


def span_text(spec: Param, values: list[Any], word: str) -> str:
    if spec.low is None or len(values) == 1:
        *most, last = map(value_text, values)
        return f"{', '.join(most)} or {last}" if most else last
    return f"{value_text(values[0])} {word} {value_text(values[-1])}"
