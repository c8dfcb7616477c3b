"""The parameters of a user's class, and the short form in which it may declare their search space."""

import dataclasses
import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from torch import nn

from bench.core.errors import InputError, unknown
from bench.methods.model import Model
from bench.methods.params import Param, param
from bench.models.adapters.plain_module import own_fit
from bench.models.adapters.plain_module.constructor import UNSET, free_arguments, free_options, is_plain
from bench.models.adapters.plain_module.inputs import ADJACENCIES
from bench.models.adapters.plain_module.options import parsed_defaults
from bench.models.adapters.plain_module.signature import SPARSE, forms_of


def parameters_of(module: type, base: type[Model]) -> dict[str, Param]:
    """The shared loop's, which `base` declares; those that say how the class is called; and its own."""
    specs = base.declared()
    if own_fit.has_fit(module):  # the shared loop's have no effect on it, unless they are its own too
        specs = {name: dataclasses.replace(spec, tune=False) for name, spec in specs.items()}
    if own_fit.has_fit(module) and issubclass(module, nn.Module):
        specs["loop"] = Param("own", choices=("own", "shared"), tune=False, help="the loop that trains it")
    if SPARSE in forms_of(module):
        specs["adjacency"] = Param("symmetric", choices=tuple(ADJACENCIES), tune=False, help="the matrix that it gets")
    for name, spec in own_parameters(module).items():
        if name in specs:
            specs[name] = specs[name] if spec.untyped and spec.default != 0 else spec
        elif name == "version" or not hasattr(base, name):  # a field must not hide a method
            specs[name] = spec
    return _with_search_space(module, specs)


def own_parameters(module: type) -> dict[str, Param]:
    """The keywords of its `fit`, the options that it reads from an `args`, and its constructor's arguments."""
    keywords = own_fit.fit_keywords(module) if own_fit.has_fit(module) else []
    arguments, options = free_arguments(module), free_options(module)
    required = [each.name for each in arguments if each.default is each.empty]
    scripts = parsed_defaults(module, [*options, *required])
    specs = {each.name: _declaration(each.default, each.annotation) for each in keywords}
    specs |= {name: _declaration(scripts[name]) if name in scripts else Param(UNSET, untyped=True) for name in options}
    for each in arguments:
        default = scripts.get(each.name) if each.default is inspect.Parameter.empty else each.default
        specs[each.name] = _declaration(default, each.annotation)
    return specs


def decoded(params: Mapping[str, Any], specs: Mapping[str, Param]) -> dict[str, Any]:
    """With lists and dicts in place of the text that stands for them."""
    values = dict(params)
    for name, value in params.items():
        if specs[name].untyped and isinstance(value, str) and value.startswith(("[", "{")):
            with suppress(ValueError):
                values[name] = json.loads(value)
    return values


def _declaration(default: Any, annotation: Any = None) -> Param:
    if isinstance(default, list | tuple) and all(map(is_plain, default)):
        return Param(json.dumps(default), untyped=True)
    if not is_plain(default):
        return Param(None, untyped=True)  # None leaves it to the module
    if type(default) is int and annotation in (float, "float"):
        return Param(float(default))
    return Param(default, untyped=type(default) is not bool and default == 0)  # as in dropout=0


def _with_search_space(module: type, specs: dict[str, Param]) -> dict[str, Param]:
    """The parameters' declarations, with what the module's `search_space` says of them."""
    if not isinstance(spaces := getattr(module, "search_space", {}), Mapping):
        raise InputError(f"{module.__name__}.search_space must be a dict, as in {{'dropout': (0.0, 0.8)}}.")
    searched = {}
    for name, space in spaces.items():
        if name not in specs:
            raise unknown(f"parameter in {module.__name__}.search_space", name, specs)
        searched[name] = _searched(f"{module.__name__}.search_space[{name!r}]", specs[name], space)
    return specs | searched


def _searched(where: str, spec: Param, space: object) -> Param:
    """A list is the choices; (low, high) or (low, high, "log") is a range; `param(…)` says everything."""
    match space:
        case dataclasses.Field():
            return space.metadata["param"]
        case list([_, *_]):
            spec = dataclasses.replace(spec, low=None, high=None, tune=True, untyped=True)
            choices = tuple(spec.parse(where, choice) for choice in space)
            default = choices[0] if spec.default in (None, UNSET) else spec.default
            return dataclasses.replace(spec, default=default, choices=choices)
        case tuple([int() | float() as low, int() | float() as high, *scale]) if scale in ([], ["log"]):
            ranged = param(low if spec.default in (None, UNSET) else spec.default, low=low, high=high, log=bool(scale))
            changes = {"default": ranged.default, "low": low, "high": high, "log": bool(scale), "choices": ()}
            return dataclasses.replace(spec, **changes, tune=True, untyped=False)
    raise InputError(f'{where} must be a list of choices, (low, high) or (low, high, "log"), not {space!r}.')
