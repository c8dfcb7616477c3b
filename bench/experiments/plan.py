"""From a study's series and scenarios to its fits."""

import dataclasses
import itertools
import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.data.graph import Graph
from bench.errors import InputError
from bench.execution.jobs import FitJob
from bench.execution.store import Cell
from bench.experiments.limits import check_count
from bench.experiments.scenarios import Scenario
from bench.experiments.session import Session
from bench.experiments.study import Series, Study
from bench.models.params import Param
from bench.models.registry import Named, find_model


@dataclass(frozen=True)
class Line:
    """A series with its model found and its values listed."""

    label: str
    series: Series
    named: Named
    varied: dict[str, Param]
    points: list[dict[str, Any]]
    seeds: int
    tuned: bool

    def applies_to(self, graph: Graph, is_first: bool) -> bool:
        series = self.series
        return (
            (is_first or not series.first_dataset_only)
            and not (series.featureless_only and graph.n_features)
            and graph.n_nodes <= (series.max_nodes or graph.n_nodes)
        )


@dataclass(frozen=True)
class Planned:
    line: Line
    scenario: Scenario
    point: dict[str, Any]
    params_source: str
    job: FitJob

    @property
    def cell(self) -> Cell:
        job, attacked = self.job, self.job.attacked
        place = (job.graph.name, attacked.attack, attacked.rate, attacked.split.name, self.line.label, job.named.name)
        params = json.dumps(job.named.model.params)
        return Cell(
            *place,
            json.dumps(self.point),
            job.seed,
            params,
            self.params_source,
            job.named.code,
            attacked.digest,
            job.key,
        )


def find_lines(study: Study) -> list[Line]:
    lines: dict[str, Line] = {}
    for series in study.models:
        named = find_model(series.model)
        named.with_params(series.set)
        varied = dict(map(named.model.parameter, series.vary))
        _check_shape(study, series, varied)
        points = _design(varied, series.design) if series.design else _grid(series, named, varied)
        tuned = (series.params or study.params) == "tuned"
        own = {
            name: value for name, value in named.model.params.items() if value != named.model.declared()[name].default
        }
        notes = [f"{name}={value}" for name, value in (own | series.set).items()]
        notes += ["defaults"] if study.cumulative and not tuned else []
        label = series.label or named.name + (f" ({', '.join(notes)})" if notes else "")
        series = series.model_copy(update={"set": own | series.set})
        line = Line(label, series, named, varied, points, series.seeds or study.seeds, tuned)
        if (first := lines.setdefault(label, line)) is not line and (
            first.named.code,
            first.points,
            first.series.set,
        ) != (named.code, points, series.set):
            raise InputError(f"Two different series are both called {label!r}. Give one another name or label.")
    return list(lines.values())


def _check_shape(study: Study, series: Series, varied: dict[str, Param]) -> None:
    most = {"sweep": 2, "optimum": 1, "importance": math.inf}.get(study.kind, 0)
    if len(varied) > most:
        raise InputError(
            f"In {study.name}, a study of kind {study.kind!r}, a series can vary {most} parameters, not {len(varied)}."
        )
    if most and not any(other.vary for other in study.models):
        raise InputError(f"In {study.name}, a study of kind {study.kind!r}, some series needs `vary`.")
    if bool(series.design) != (study.kind == "importance" and bool(varied)):
        raise InputError(
            f"In {study.name}: `design` and `vary` go together in a study of kind 'importance', and only there."
        )


def _grid(series: Series, named: Named, varied: dict[str, Param]) -> list[dict[str, Any]]:
    given = {named.model.parameter(name)[0]: values for name, values in series.values.items()}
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


def plan_fits(session: Session, study: Study, lines: Sequence[Line], scenarios: Sequence[Scenario]) -> list[Planned]:
    """Seed by seed across the grid, so that an early stop leaves a whole, coarse picture."""
    pairs = [(line, s) for s in scenarios for line in lines if line.applies_to(s.graph, s.graph is scenarios[0].graph)]
    check_count(sum(len(line.points) * line.seeds for line, _ in pairs))
    setup, planned = session.setup, []
    for line, scenario in pairs:
        graph, attacked = scenario.graph, scenario.attacked
        values, source = session.tuned.find(line.named, graph, attacked) if line.tuned else ({}, "default")
        if line.series.others == "zero":
            values = values | {name: 0 for name, spec in line.named.model.declared().items() if spec.regulariser}
        base = line.named.with_params(values).with_params(line.series.set)
        diagnostics = study.kind == "structure" or (study.kind == "audit" and base.model.uses_edges)
        for point in line.points:
            job = FitJob(graph, attacked, base.with_params(point), 0, setup.device, diagnostics, setup.export)
            planned += [
                Planned(line, scenario, point, source, dataclasses.replace(job, seed=seed))
                for seed in range(line.seeds)
            ]
    return sorted(planned, key=lambda fit: fit.job.seed)
