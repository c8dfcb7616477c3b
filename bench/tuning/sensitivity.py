"""The study that the `sensitivity` command runs."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.core.errors import InputError, unknown
from bench.methods.params import Param
from bench.models.registry import find_model
from bench.study.definition import Study, make_study
from bench.study.overrides import Overrides, apply_overrides

_MAX_POINTS = 1000
ByParameter = Mapping[str, Sequence[Any]]  # the name may be "" if only one is swept


def from_texts(texts: Sequence[str], separator: str) -> dict[str, list[str]]:
    """Values or ranges as they are typed: "1,2,3" or "name=1,2,3", and "low:high" or "name=low:high"."""
    named = (text.rpartition("=") for text in texts)
    return {name: [part for part in body.split(separator) if part.strip()] for name, _, body in named}


def by_parameter(given: Any) -> dict[str, list[Any]]:
    """Values or ranges from Python: a list, or a dict of lists."""
    lists = dict(given) if isinstance(given, Mapping) else {"": given}
    for each in lists.values():
        if isinstance(each, str) or not isinstance(each, Iterable):
            raise InputError(f"values= takes a list and range= takes (low, high), or dicts of such; not {each!r}.")
    return {name: values for name, each in lists.items() if (values := list(each))}


def sensitivity_study(
    params: Sequence[str],
    values: ByParameter,
    ranges: ByParameter,
    points: int | None,
    others: str,
    overrides: Overrides,
) -> Study:
    if len(overrides.models) > 1:
        raise InputError("sensitivity takes one --model at a time.")
    if points is not None and not 2 <= points <= _MAX_POINTS:
        raise InputError(f"--points must be from 2 to {_MAX_POINTS}, not {points}.")
    given = overrides.models[0] if overrides.models else "rgsla"
    model = find_model(given)
    variant: dict[str, Any] = {"model": given, "others": others}
    if [name.lower() for name in params] == ["all"]:
        if values or ranges:
            raise InputError("--param all uses the search space; it takes no --values or --range, but --space.")
        vary = [name for name, spec in model.instance.declared().items() if spec.searched]
        if not vary and not overrides.space:
            raise InputError(f"{model.name} declares no search space. Give a parameter low and high, or choices.")
        vary = vary or [key.rpartition(".")[2] for key in overrides.space]
        variant |= {"vary": vary, "random": points or 15, "quick": {"random": 3}}
        kind, subject, title = "tuning", "all", f"The parameters of {model.name}"
    else:
        specs = dict(map(model.instance.parameter, params))
        if not 1 <= len(specs) <= 2:
            raise InputError(f"--param takes one name, two names or all, not {', '.join(params)!r}.")
        values = _given_values(values, ranges, points, specs)
        variant |= {"vary": list(specs), "values": values, "points": points or (5 if len(specs) == 2 else None)}
        if points:
            variant["values"] = {name: _respaced(spec, points) for name, spec in specs.items()} | dict(values)
        symbols = " and ".join(spec.symbol or name for name, spec in specs.items())
        kind, subject, title = "sweep", "-".join(specs), f"Sensitivity of {model.name} to {symbols}"
    if others == "zero":
        subject, title = f"{subject}-alone", f"{title}, the other regularisers at zero"
    name = f"sensitivity-{model.name}-{subject}"
    fields = {"name": name, "title": title, "kind": kind, "models": [variant], "rates": [0.25], "seeds": 5}
    study = make_study(fields | {"shipped_splits": 5, "first_dataset_only": True})
    return apply_overrides([study], dataclasses.replace(overrides, models=()))[0]


def _respaced(spec: Param, points: int) -> list[Any]:
    grid = spec.grid()
    if spec.choices or not spec.numeric or not grid:
        return grid
    return spec.spaced(float(grid[0]), float(grid[-1]), points)


def _given_values(
    listed: ByParameter, ranges: ByParameter, points: int | None, specs: dict[str, Param]
) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for is_range, given in ((False, listed), (True, ranges)):
        for owner, parts in given.items():
            text = (":" if is_range else ",").join(map(str, parts))
            if not owner and len(specs) > 1:
                raise InputError(f"With two parameters, say which is meant: {next(iter(specs))}={text}.")
            name = next((name for name in specs if owner.strip().lower() in ("", name.lower())), None)
            if name is None:
                raise unknown("swept parameter", owner, specs)
            parsed = [specs[name].parse(name, part) for part in parts]
            values[name] = _spaced(specs[name], parsed, points or 7, text) if is_range else parsed
    return values


def _spaced(spec: Param, bounds: list[Any], points: int, text: str) -> list[Any]:
    if len(bounds) != 2 or any(isinstance(bound, str) for bound in bounds) or bounds[0] >= bounds[1]:
        raise InputError(f"--range takes LOW:HIGH, such as 0.1:10, not {text!r}.")
    return spec.spaced(bounds[0], bounds[1], points)
