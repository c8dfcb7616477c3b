"""What the user chose, and the studies that follow from it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.errors import InputError, unknown
from bench.experiments.study import PAPER_RATES, Series, Study, make_study, shipped_studies
from bench.models.params import Param
from bench.models.registry import find_model

_USUAL_MODELS = ("gcn", "gat", "rgsla", "mlp")
_MAX_POINTS = 1000


@dataclass(frozen=True)
class Choices:
    """Each overrides what a study says; an empty one leaves it alone."""

    datasets: Sequence[Any] = ()
    models: Sequence[Any] = ()
    attacks: Sequence[Any] = ()
    splits: Sequence[Any] = ()
    rates: Sequence[Any] = ()
    seeds: int | None = None
    params: str | None = None
    flips_per_step: int | None = None
    set: Mapping[str, Any] = field(default_factory=dict)  # "model.parameter", or "parameter" for all that have it
    quick: bool = False


def apply_choices(studies: Sequence[Study], choices: Choices) -> list[Study]:
    chosen = [changed for study in studies if (changed := _apply(study, choices))]
    if not chosen:
        own = dict.fromkeys(str(series.model) for study in studies for series in study.models)
        raise InputError(f"This study is about {', '.join(own)}; --model can only pick among those.")
    names = {find_model(series.model).name for study in chosen for series in study.models}
    unused = set(choices.set) - {
        key for study in chosen for series in study.models for key in _settings_for(series, choices)
    }
    for key in sorted(unused):
        owner, _, name = key.rpartition(".")
        if owner:
            raise unknown("model in --set", owner, sorted(names))
        known = (
            name for study in chosen for series in study.models for name in find_model(series.model).model.settable()
        )
        raise unknown("parameter", name, dict.fromkeys(known))
    return [study.changed(models=[_with_settings(series, choices) for series in study.models]) for study in chosen]


def _apply(study: Study, choices: Choices) -> Study | None:
    study = study.coarsened() if choices.quick else study
    names = ("datasets", "attacks", "splits", "rates", "seeds", "params", "flips_per_step")
    fields = {name: value for name in names if (value := getattr(choices, name)) not in (None, (), [])}
    if choices.datasets:
        fields["first_dataset_only"] = False
    models = study.models
    if choices.seeds is not None:
        models = [series.model_copy(update={"seeds": None}) for series in models]
    if choices.models and not study.cumulative:
        wanted = {find_model(model).name: model for model in choices.models}
        own = {find_model(series.model).name for series in models}
        models = [series for series in models if series.always or find_model(series.model).name in wanted]
        if study.kind in ("comparison", "audit") and not study.published:
            models += [Series(model=model) for name, model in wanted.items() if name not in own]
            models.sort(key=lambda series: not find_model(series.model).model.uses_edges)  # floors last
        if not models or any(series.vary for series in study.models) > any(series.vary for series in models):
            return None
    return study.changed(models=models, **fields)


def _settings_for(series: Series, choices: Choices) -> dict[str, str]:
    """The keys of `choices.set` that are meant for this series, with the parameter that each names."""
    named, found = find_model(series.model), {}
    for key in choices.set:
        owner, _, name = key.rpartition(".")
        try:
            if owner.lower() in ("", named.name.lower(), type(named.model).__name__.lower(), str(series.model).lower()):
                found[key] = named.model.parameter(name)[0]
        except InputError:
            if owner:
                raise
    return found


def _with_settings(series: Series, choices: Choices) -> Series:
    named = find_model(series.model)
    given = {name: choices.set[key] for key, name in _settings_for(series, choices).items()}
    named.with_params(given)
    values = {name: named.model.settable()[name].parse(name, value) for name, value in given.items()}
    # What a series sets is what its label stands for, so it wins.
    return series.model_copy(update={"set": values | series.set})


def paper_studies() -> list[Study]:
    return [study for study in shipped_studies().values() if study.order is not None]


def custom_study(choices: Choices) -> Study:
    """The comparison that `run` makes when no study is named."""
    fields = {
        "name": "custom",
        "title": "Comparison",
        "models": list(choices.models or _USUAL_MODELS),
        "cumulative": True,
    }
    return make_study(fields)


def attack_study(choices: Choices) -> Study:
    """The scenarios that `attack` makes; its models are only targets."""
    study = custom_study(choices).changed(attacks=["metattack"], rates=PAPER_RATES[1:])
    return apply_choices([study if choices.models else study.changed(models=["rgsla"])], choices)[0]


@dataclass(frozen=True)
class Sweep:
    params: Sequence[str]
    values: Sequence[str] = ()  # each "1,2,3" or "name=1,2,3"
    ranges: Sequence[str] = ()  # each "low:high" or "name=low:high"
    points: int | None = None
    others: str = "kept"


def sensitivity_study(sweep: Sweep, choices: Choices) -> Study:
    if len(choices.models) > 1:
        raise InputError("sensitivity takes one --model at a time.")
    if sweep.points is not None and not 2 <= sweep.points <= _MAX_POINTS:
        raise InputError(f"--points must be from 2 to {_MAX_POINTS}, not {sweep.points}.")
    given = choices.models[0] if choices.models else "rgsla"
    named = find_model(given)
    series: dict[str, Any] = {"model": given, "others": sweep.others}
    if [name.lower() for name in sweep.params] == ["all"]:
        if sweep.values or sweep.ranges:
            raise InputError("--param all uses the declared search space; it takes no --values or --range.")
        vary = [name for name, spec in named.model.declared().items() if spec.searched]
        if not vary:
            raise InputError(f"{named.name} declares no search space. Give a parameter low and high, or choices.")
        series |= {"vary": vary, "design": sweep.points or 64, "quick": {"design": 16}}
        kind, subject, title = "importance", "all", f"Importance of the parameters of {named.name}"
    else:
        specs = dict(map(named.model.parameter, sweep.params))
        if not 1 <= len(specs) <= 2:
            raise InputError(f"--param takes one name, two names or all, not {', '.join(sweep.params)!r}.")
        values = _given_values(sweep, specs)
        series |= {"vary": list(specs), "values": values, "points": sweep.points or (5 if len(specs) == 2 else None)}
        if sweep.points:
            series["values"] = {name: _respaced(spec, sweep.points) for name, spec in specs.items()} | values
        symbols = " and ".join(spec.symbol or name for name, spec in specs.items())
        kind, subject, title = "sweep", "-".join(specs), f"Sensitivity of {named.name} to {symbols}"
    if sweep.others == "zero":
        subject, title = f"{subject}-alone", f"{title}, the other regularisers at zero"
    name = f"sensitivity-{named.name}-{subject}"
    fields = {"name": name, "title": title, "kind": kind, "models": [series], "rates": [0.25], "seeds": 3}
    study = make_study(fields | {"first_dataset_only": True})
    return apply_choices([study], dataclasses.replace(choices, models=()))[0]


def _respaced(spec: Param, points: int) -> list[Any]:
    grid = spec.grid()
    if spec.choices or not spec.numeric or not grid:
        return grid
    return spec.spaced(float(grid[0]), float(grid[-1]), points)


def _given_values(sweep: Sweep, specs: dict[str, Param]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for is_range, text in [*((False, text) for text in sweep.values), *((True, text) for text in sweep.ranges)]:
        owner, _, body = text.rpartition("=")
        if not owner and len(specs) > 1:
            raise InputError(f"With two parameters, say which is meant: {next(iter(specs))}={text}.")
        name = next((name for name in specs if owner.strip().lower() in ("", name.lower())), None)
        if name is None:
            raise unknown("swept parameter", owner, specs)
        spec = specs[name]
        parts = [spec.parse(name, part) for part in body.split(":" if is_range else ",") if part.strip()]
        if is_range and (len(parts) != 2 or any(isinstance(part, str) for part in parts) or parts[0] >= parts[1]):
            raise InputError(f"--range takes LOW:HIGH, such as 0.1:10, not {body!r}.")
        values[name] = spec.spaced(parts[0], parts[1], sweep.points or 7) if is_range else parts
    return values
