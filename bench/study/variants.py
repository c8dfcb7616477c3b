"""A study's variants, with their models loaded and the values of their sweeps listed."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.methods.method import Method, with_distinct_names
from bench.methods.model import Model
from bench.methods.params import Param
from bench.methods.space import choices_of, replaced_ranges, search_space
from bench.models.registry import find_model
from bench.store.tuned import Tuned
from bench.study.definition import Study, VariantSpec
from bench.study.designs import random_settings
from bench.study.estimates import check_count
from bench.study.kinds import KINDS

_POINTS_IN_A_RANGE = 4


@dataclass(frozen=True, eq=False)
class Variant:
    """One model with its settings: a line in a figure, or a row in a table."""

    label: str
    spec: VariantSpec
    model: Method[Model]  # with the parameters that the study sets
    varied: dict[str, Param]
    points: list[dict[str, Any]]  # the values of the varied parameters; a single empty one if none is varied
    seeds: int
    wanted_params: str  # what --params takes
    tuned: Tuned | None = None  # None until its tuned values have been looked up

    @property
    def params_source(self) -> str:
        """Where the parameters that the study does not set come from, in words."""
        return (self.tuned or Tuned()).source

    @property
    def search(self) -> dict[str, Any]:
        """The entry of tuned.json that they come from, if any."""
        return (self.tuned or Tuned()).entry

    def points_in(self, replicate: int) -> list[dict[str, Any]]:
        """Each replicate has a random search of its own, so that an interval covers the luck of the draw too."""
        is_random = self.spec.random and self.varied
        return random_settings(self.varied, self.spec.random, replicate) if is_random else self.points

    def applies_to(self, graph: Graph, is_first: bool) -> bool:
        spec = self.spec
        return (
            (is_first or not spec.first_dataset_only)
            and not (spec.featureless_only and graph.n_features)
            and graph.n_nodes <= (spec.max_nodes or graph.n_nodes)
        )

    def with_tuned(self, tuned: Tuned) -> "Variant":
        """With tuned values for the parameters that the study does not set."""
        free = {name: value for name, value in tuned.values.items() if name not in self.model.instance.given_params}
        model = self.model.with_params(free)
        return dataclasses.replace(self, model=model, tuned=tuned)


def resolve_variants(study: Study, current: Callable[[Method], Method] = lambda model: model) -> list[Variant]:
    """`current` is the runner's, if the variants are to be run."""
    by_label: dict[str, Variant] = {}
    models = with_distinct_names([current(find_model(spec.model)) for spec in study.models])
    for spec, model in zip(study.models, models, strict=True):
        if study.inductive and (spec.always or spec.reference) and not model.instance.can_be_inductive:
            continue  # the user did not ask for it, and could not leave it out
        variant = _resolve(study, spec, model)
        _add(by_label, variant)
        if spec.random and variant.varied:
            for each in _around_the_defaults(variant):
                _add(by_label, each)
    return list(by_label.values())


def _add(by_label: dict[str, Variant], variant: Variant) -> None:
    first = by_label.setdefault(variant.label, variant)
    if (first.model.code, first.points, first.spec.set) != (variant.model.code, variant.points, variant.spec.set):
        raise InputError(f"Two different models are both called {variant.label!r}. Give one another name or label.")


def _around_the_defaults(variant: Variant) -> list[Variant]:
    """What a tuning study has beside the random settings: the defaults, and a sweep of each parameter."""
    spec, model = variant.spec, variant.model.instance
    found = [dataclasses.replace(variant, label=f"{variant.label}, defaults", varied={}, points=[{}])]
    given = {model.parameter(name)[0]: values for name, values in spec.values.items() if name not in spec.space}
    for name, param in variant.varied.items():
        if name in given:
            values = [param.parse(name, value) for value in given[name]]
        elif param.low is None or param.high is None:
            values = choices_of(param)
        else:
            values = param.spaced(param.low, param.high, spec.points or _POINTS_IN_A_RANGE)
        points = [{name: value} for value in values if value != model.params.get(name)]
        label, on_grid = f"{variant.label}, {name}", spec.model_copy(update={"random": 0})
        found.append(dataclasses.replace(variant, label=label, spec=on_grid, varied={name: param}, points=points))
    return found


def _resolve(study: Study, spec: VariantSpec, model: Method[Model]) -> Variant:
    spec = spec.model_copy(update={"set": model.instance.given_params | spec.set})
    if spec.others == "zero":
        model = model.with_params({name: 0 for name, each in model.instance.declared().items() if each.regulariser})
    model = model.with_params(spec.set)
    varied = _varied(spec, model.instance)
    _check_against_kind(study, spec, varied)
    wanted_params = "default" if spec.random else spec.params or study.params
    notes = [f"{name}={value}" for name, value in spec.set.items()]
    if study.cumulative and wanted_params != "tuned":
        notes.append("defaults" if wanted_params == "default" else wanted_params)
    label = spec.label or model.name + (f" ({', '.join(notes)})" if notes else "")
    points = random_settings(varied, spec.random) if spec.random and varied else _grid(spec, model.instance, varied)
    return Variant(label, spec, model, varied, points, spec.seeds or study.seeds, wanted_params)


def _varied(spec: VariantSpec, model: Model) -> dict[str, Param]:
    if spec.random and not spec.vary:
        return search_space(model, spec.space)
    varied = dict(map(model.parameter, spec.vary))
    return varied | replaced_ranges(model, spec.space) if spec.random else varied


def _check_against_kind(study: Study, spec: VariantSpec, varied: dict[str, Param]) -> None:
    kind, where = KINDS[study.kind], f"In {study.name}, a study of kind {study.kind!r},"
    if len(varied) > kind.varies:
        raise InputError(f"{where} a model can vary {kind.varies} parameters, not {len(varied)}.")
    is_tuning = study.kind == "tuning"
    if (kind.varies and not study.varies) or (is_tuning and varied and not spec.random):
        raise InputError(f"{where} some model needs `{'random' if is_tuning else 'vary'}`.")
    if spec.random and not is_tuning:
        raise InputError(f"{where} a model cannot have `random`, which is for the kind 'tuning'.")


def _grid(spec: VariantSpec, model: Model, varied: dict[str, Param]) -> list[dict[str, Any]]:
    given = {model.parameter(name)[0]: values for name, values in spec.values.items()}
    axes = []
    for name, param in varied.items():
        values = list(dict.fromkeys(param.parse(name, value) for value in given.get(name) or param.grid()))
        if not values:
            raise InputError(f"{name} declares no range to sweep. Give --values or --range.")
        if not any(isinstance(value, str) for value in values):
            values.sort()
        if spec.points and name not in given and spec.points < len(values):
            values = [values[round(place)] for place in np.linspace(0, len(values) - 1, spec.points)]
        axes.append(values)
    check_count(math.prod(map(len, axes)))
    return [dict(zip(varied, values, strict=True)) for values in itertools.product(*axes)]
