"""What the user chose, and the studies that follow from it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bench.errors import InputError, unknown
from bench.experiments.budgets import default_attack
from bench.experiments.scenarios import DEFAULT, attack_in, name_in
from bench.experiments.study import PAPER_RATES, Series, Study, make_study, shipped_studies
from bench.kinds import KINDS
from bench.models.methods import Method
from bench.models.params import Param
from bench.models.registry import find_model
from bench.terms import PUBLISHED_NETTACK, TARGETS

_USUAL_MODELS = ("gcn", "gat", "rgsla", "mlp")
_MAX_POINTS = 1000


@dataclass(frozen=True)
class Overrides:
    """Each overrides what a study says; an empty one leaves it alone."""

    datasets: Sequence[Any] = ()
    models: Sequence[Any] = ()
    attacks: Sequence[Any] = ()
    splits: Sequence[Any] = ()
    rates: Sequence[Any] = ()
    seeds: int | None = None
    params: str | None = None
    flips_per_step: int | None = None
    set: Mapping[str, Any] = field(default_factory=dict)  # "owner.parameter", or "parameter" for all that have it
    quick: bool = False
    shipped: bool = True
    budgets: Sequence[Any] = ()
    targets: Sequence[Any] = ()


def apply_overrides(studies: Sequence[Study], overrides: Overrides) -> list[Study]:
    chosen = [changed for study in studies if (changed := _apply(study, overrides))]
    if not chosen:
        own = dict.fromkeys(str(series.model) for study in studies for series in study.models)
        raise InputError(f"This study is about {', '.join(own)}; --model can only pick among those.")
    # In the audit the references stay as they were shipped.
    models = [series.model for study in chosen for series in study.models if series.always or not series.reference]
    attacks = [attack for study in chosen for given in study.attacks if (attack := _settable_attack(study, given))]
    owners = {key: _owners(key, [(model, find_model(model)) for model in models], attacks) for key in overrides.set}

    def values_for(method: Method) -> dict[str, Any]:
        meant = {key.rpartition(".")[2]: value for key, value in overrides.set.items() if method.code in owners[key]}
        method.with_params(meant)
        specs = {name: method.instance.parameter(name) for name in meant}
        return {known: spec.parse(known, meant[name]) for name, (known, spec) in specs.items()}

    def set_series(series: Series) -> Series:
        if series.reference and not series.always:
            return series
        values = values_for(find_model(series.model))
        # A label stands for what its series sets, so it must show what the user changed.
        changed = [f"{name}={value}" for name, value in values.items() if series.set.get(name, value) != value]
        return _noted(series, changed).model_copy(update={"set": values | series.set | values})

    def set_attack(study: Study, given: Any) -> Any:
        attack = _settable_attack(study, given)
        return attack.with_params(values) if attack and (values := values_for(attack)) else given

    return [
        study.changed(models=list(map(set_series, study.models)), attacks=[set_attack(study, a) for a in study.attacks])
        for study in chosen
    ]


def _settable_attack(study: Study, given: Any) -> Method | None:
    """The published graphs have no parameters, so one that is set makes the default attack the generated one."""
    return default_attack(study) if name_in(given) == DEFAULT else attack_in(given)


def _owners(key: str, models: list[tuple[Any, Method]], attacks: list[Method]) -> set[str]:
    """The codes of the models, or else of the attacks, that a key of --set is meant for."""
    owner, _, name = key.rpartition(".")
    everyone = [*models, *((attack.name, attack) for attack in attacks)]
    named = [method for _, method in everyone if method.name == owner] or [
        method
        for given, method in everyone
        if owner.lower() in ("", method.name.lower(), type(method.instance).__name__.lower(), str(given).lower())
    ]
    if not named:
        raise unknown("model or attack in --set", owner, sorted({method.name for _, method in everyone}))
    having = [method for method in named if _has(method, name)]
    if not having and owner:
        named[0].instance.parameter(name)
    if not having:
        raise unknown("parameter", name, dict.fromkeys(each for method in named for each in method.instance.settable()))
    return {method.code for method in [method for method in having if method not in attacks] or having}


def _has(method: Method, name: str) -> bool:
    try:
        return bool(method.instance.parameter(name))
    except InputError:
        return False


def _noted(series: Series, notes: Sequence[str]) -> Series:
    if not (series.label and notes):
        return series
    return series.model_copy(update={"label": f"{series.label} ({', '.join(notes)})"})


def _apply(study: Study, overrides: Overrides) -> Study | None:
    study = study.coarsened() if overrides.quick else study
    names = ("datasets", "attacks", "splits", "rates", "seeds", "params", "flips_per_step", "budgets", "targets")
    if overrides.rates and (overrides.budgets or overrides.targets or _is_only_targeted(study, overrides)):
        raise InputError("A targeted attack takes --budget, the flips for each target, in place of --rate.")
    fields = {name: value for name in names if (value := getattr(overrides, name)) not in (None, (), [])}
    if overrides.attacks:
        fields["feature_rate"] = None
    if overrides.datasets:
        fields["first_dataset_only"] = False
    models = study.models
    if overrides.seeds is not None:
        models = [series.model_copy(update={"seeds": None}) for series in models]
    if overrides.params:
        models = [
            _noted(series, [overrides.params] * (series.params not in (None, overrides.params))).model_copy(
                update={"params": None}
            )
            for series in models
        ]
    if overrides.models and not study.cumulative:
        models = _chosen_series(study, models, overrides)
        if not models or (study.varies and not any(series.vary for series in models)):
            return None
    return study.changed(models=models, shipped=study.shipped and overrides.shipped, **fields)


def _is_only_targeted(study: Study, overrides: Overrides) -> bool:
    return bool(study.budgets) or all(
        attack.instance.scores == TARGETS if (attack := attack_in(given)) else name_in(given) == PUBLISHED_NETTACK
        for given in overrides.attacks or study.attacks
    )


def _chosen_series(study: Study, own: list[Series], overrides: Overrides) -> list[Series]:
    """The study's series for the models that the user chose, each with the user's own instance."""
    kind, wanted = KINDS[study.kind], [(find_model(model), model) for model in overrides.models]
    has_references = kind.worst_case and study.shipped and overrides.shipped and not overrides.attacks
    chosen = []
    for series in own:
        name = find_model(series.model).name
        if matches := [(method, model) for method, model in wanted if method.name == name]:
            for method, model in matches:
                given = method.instance.given_params
                labelled = _noted(series, [f"{key}={value}" for key, value in given.items()])
                kept = {key: value for key, value in series.set.items() if key not in given}
                chosen.append(labelled.model_copy(update={"model": model, "set": kept}))
        elif series.always:
            chosen.append(series.model_copy(update={"reference": has_references}))
        elif has_references:
            chosen.append(series.model_copy(update={"reference": True, "params": "default"}))
    if kind.any_model and not study.published:
        names = {find_model(series.model).name for series in own}
        chosen += [Series(model=model) for method, model in wanted if method.name not in names]
        chosen.sort(key=lambda series: not find_model(series.model).instance.uses_edges)  # floors last
    return chosen


def paper_studies() -> list[Study]:
    return [study for study in shipped_studies().values() if study.order is not None]


def custom_study(overrides: Overrides) -> Study:
    """The comparison that `run` makes when no study is named."""
    fields = {
        "name": "custom",
        "title": "Comparison",
        "models": list(overrides.models or _USUAL_MODELS),
        "cumulative": True,
    }
    return make_study(fields)


def attack_study(overrides: Overrides) -> Study:
    """The scenarios that `attack` makes; its models are only targets."""
    attack = "nettack" if overrides.budgets or overrides.targets else "metattack"
    study = custom_study(overrides).changed(attacks=[attack], rates=PAPER_RATES[1:], seeds=1)
    return apply_overrides([study if overrides.models else study.changed(models=["rgsla"])], overrides)[0]


@dataclass(frozen=True)
class Sweep:
    params: Sequence[str]
    values: Sequence[str] = ()  # each "1,2,3" or "name=1,2,3"
    ranges: Sequence[str] = ()  # each "low:high" or "name=low:high"
    points: int | None = None
    others: str = "kept"


def sensitivity_study(sweep: Sweep, overrides: Overrides) -> Study:
    if len(overrides.models) > 1:
        raise InputError("sensitivity takes one --model at a time.")
    if sweep.points is not None and not 2 <= sweep.points <= _MAX_POINTS:
        raise InputError(f"--points must be from 2 to {_MAX_POINTS}, not {sweep.points}.")
    given = overrides.models[0] if overrides.models else "rgsla"
    model = find_model(given)
    series: dict[str, Any] = {"model": given, "others": sweep.others}
    if [name.lower() for name in sweep.params] == ["all"]:
        if sweep.values or sweep.ranges:
            raise InputError("--param all uses the declared search space; it takes no --values or --range.")
        vary = [name for name, spec in model.instance.declared().items() if spec.searched]
        if not vary:
            raise InputError(f"{model.name} declares no search space. Give a parameter low and high, or choices.")
        series |= {"vary": vary, "design": sweep.points or 64, "quick": {"design": 16}}
        kind, subject, title = "importance", "all", f"Importance of the parameters of {model.name}"
    else:
        specs = dict(map(model.instance.parameter, sweep.params))
        if not 1 <= len(specs) <= 2:
            raise InputError(f"--param takes one name, two names or all, not {', '.join(sweep.params)!r}.")
        values = _given_values(sweep, specs)
        series |= {"vary": list(specs), "values": values, "points": sweep.points or (5 if len(specs) == 2 else None)}
        if sweep.points:
            series["values"] = {name: _respaced(spec, sweep.points) for name, spec in specs.items()} | values
        symbols = " and ".join(spec.symbol or name for name, spec in specs.items())
        kind, subject, title = "sweep", "-".join(specs), f"Sensitivity of {model.name} to {symbols}"
    if sweep.others == "zero":
        subject, title = f"{subject}-alone", f"{title}, the other regularisers at zero"
    name = f"sensitivity-{model.name}-{subject}"
    fields = {"name": name, "title": title, "kind": kind, "models": [series], "rates": [0.25], "seeds": 3}
    study = make_study(fields | {"first_dataset_only": True})
    return apply_overrides([study], dataclasses.replace(overrides, models=()))[0]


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
