"""A study's series with their models found and their values listed."""

import itertools
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.data.graph import Graph
from bench.errors import InputError
from bench.experiments.estimates import check_count
from bench.experiments.nameless_code import nameless_code
from bench.experiments.study import Series, Study
from bench.kinds import KINDS
from bench.models.base import Model
from bench.models.methods import Method
from bench.models.params import Param
from bench.models.registry import find_model


@dataclass(frozen=True)
class ResolvedSeries:
    label: str
    spec: Series
    model: Method[Model]
    varied: dict[str, Param]
    points: list[dict[str, Any]]
    seeds: int
    tuned: bool

    def applies_to(self, graph: Graph, is_first: bool) -> bool:
        spec = self.spec
        return (
            (is_first or not spec.first_dataset_only)
            and not (spec.featureless_only and graph.n_features)
            and graph.n_nodes <= (spec.max_nodes or graph.n_nodes)
        )

    def with_values(self, tuned: dict[str, Any]) -> Method[Model]:
        """Its model with these tuned values, wherever the series itself says nothing."""
        if self.spec.others == "zero":
            tuned = tuned | {name: 0 for name, spec in self.model.instance.declared().items() if spec.regulariser}
        return self.model.with_params(tuned).with_params(self.spec.set)


def resolve_series(study: Study) -> list[ResolvedSeries]:
    found: dict[str, ResolvedSeries] = {}
    for spec in study.models:
        model = find_model(spec.model)
        model.with_params(spec.set)
        nameless_code(model)  # now, while its file is the one that was loaded
        varied = dict(map(model.instance.parameter, spec.vary))
        _check_shape(study, spec, varied)
        points = _design(varied, spec.design) if spec.design else _grid(spec, model.instance, varied)
        tuned = (spec.params or study.params) == "tuned"
        spec = spec.model_copy(update={"set": model.instance.given_params | spec.set})
        notes = [f"{name}={value}" for name, value in spec.set.items()]
        notes += ["defaults"] if study.cumulative and not tuned else []
        label = spec.label or model.name + (f" ({', '.join(notes)})" if notes else "")
        series = ResolvedSeries(label, spec, model, varied, points, spec.seeds or study.seeds, tuned)
        first = found.setdefault(label, series)
        if (first.model.code, first.points, first.spec.set) != (model.code, points, spec.set):
            raise InputError(f"Two different series are both called {label!r}. Give one another name or label.")
    return list(found.values())


def _check_shape(study: Study, series: Series, varied: dict[str, Param]) -> None:
    kind, where = KINDS[study.kind], f"In {study.name}, a study of kind {study.kind!r},"
    if len(varied) > kind.varies:
        raise InputError(f"{where} a series can vary {kind.varies} parameters, not {len(varied)}.")
    if kind.varies and not any(other.vary for other in study.models):
        raise InputError(f"{where} some series needs `vary`.")
    if bool(series.design) != (kind.design and bool(varied)):
        raise InputError(
            f"In {study.name}: `design` and `vary` go together in a study of kind 'importance', and only there."
        )


def _grid(series: Series, model: Model, varied: dict[str, Param]) -> list[dict[str, Any]]:
    given = {model.parameter(name)[0]: values for name, values in series.values.items()}
    axes = []
    for name, spec in varied.items():
        values = list(dict.fromkeys(spec.parse(name, value) for value in given.get(name) or spec.grid()))
        if not values:
            raise InputError(f"{name} declares no range to sweep. Give --values or --range.")
        if not any(isinstance(value, str) for value in values):
            values.sort()
        if series.points and name not in given and series.points < len(values):
            values = [values[round(place)] for place in np.linspace(0, len(values) - 1, series.points)]
        axes.append(values)
    check_count(math.prod(map(len, axes)))
    return [dict(zip(varied, values, strict=True)) for values in itertools.product(*axes)]


def _design(varied: dict[str, Param], count: int) -> list[dict[str, Any]]:
    """A scrambled Sobol design over the search space."""
    from scipy.stats import qmc

    check_count(count)
    with warnings.catch_warnings(action="ignore"):  # it prefers powers of two
        cube = qmc.Sobol(len(varied), seed=0).random(count)

    def value(name: str, spec: Param, share: float) -> Any:
        if spec.low is not None and spec.high is not None:
            number = (
                spec.low * (spec.high / spec.low) ** share if spec.log else spec.low + share * (spec.high - spec.low)
            )
            return round(number) if isinstance(spec.default, int) else float(f"{number:.4g}")
        if not (options := spec.grid()):
            raise InputError(f"{name} declares no range, so it has no importance. Leave it out of `vary`.")
        return options[int(share * len(options))]

    return [
        {name: value(name, spec, share) for (name, spec), share in zip(varied.items(), row, strict=True)}
        for row in cube
    ]
