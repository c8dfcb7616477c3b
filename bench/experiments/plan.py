"""From a study to its fits. The estimate and the run both read this plan."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.execution.jobs import AttackJob, FitJob
from bench.execution.store import Cell
from bench.experiments.attack_grid import find_scenarios
from bench.experiments.entrants import Entrant, Entrants
from bench.experiments.estimates import check_count
from bench.experiments.scenarios import Scenario
from bench.experiments.series import ResolvedSeries, resolve_series
from bench.experiments.session import Session
from bench.experiments.shipped_audit import shipped_audit
from bench.experiments.study import Study
from bench.kinds import KINDS
from bench.terms import FEATURES, PICKING_SEED, POISONING


@dataclass(frozen=True)
class PlannedFit:
    series: ResolvedSeries
    scenario: Scenario
    point: dict[str, Any]
    params_source: str
    job: FitJob

    @property
    def cell(self) -> Cell:
        job, attacked = self.job, self.job.attacked
        return Cell(
            job.graph.name, attacked.attack, attacked.rate, attacked.split.name, self.series.label, job.model.name,
            json.dumps(self.point), job.seed, json.dumps(job.model.instance.params), self.params_source,
            job.model.code, attacked.digest, job.key, job.stage, attacked.budget, self.scenario.changes,
        )  # fmt: skip


@dataclass(frozen=True)
class Plan:
    session: Session
    study: Study
    entrants: Entrants
    series: list[ResolvedSeries]
    scenarios: list[Scenario]
    fits: list[PlannedFit] = dataclasses.field(default_factory=list)

    @property
    def attacks(self) -> list[AttackJob]:
        """Those still to run."""
        return [scenario.job for scenario in self.scenarios if scenario.job and not scenario.made]

    def on(self, scenarios: list[Scenario]) -> "Plan":
        """With the fits on these scenarios, seed by seed, so that an early stop leaves a whole, coarse picture."""
        meetings = list(self._meetings(scenarios))
        check_count(sum(len(entrant.series.points) * len(seeds) for entrant, _, seeds in meetings))
        fits = [fit for meeting in meetings for fit in self.fits_of(*meeting)]
        return dataclasses.replace(self, scenarios=scenarios, fits=sorted(fits, key=lambda fit: fit.job.seed))

    def _meetings(self, scenarios: Sequence[Scenario]) -> Iterator[tuple[Entrant, Scenario, list[int]]]:
        standard: dict[tuple[str, str], str] = {}  # the first attack on each graph and split
        for scenario in scenarios:
            graph, attacked = scenario.graph, scenario.attacked
            is_standard = standard.setdefault((graph.name, attacked.split.name), attacked.attack) == attacked.attack
            for entrant in self.entrants.on(graph, attacked.split):
                seeds = [seed for seed in range(entrant.seeds) if scenario.seed in (None, seed)]
                if KINDS[self.study.kind].worst_case:
                    seeds = _audit_seeds(entrant, scenario, is_standard, seeds)
                yield entrant, scenario, seeds

    def fits_of(self, entrant: Entrant, scenario: Scenario, seeds: Sequence[int]) -> Iterator[PlannedFit]:
        kind, setup, series = KINDS[self.study.kind], self.session.setup, entrant.series
        graph, attacked = scenario.graph, scenario.attacked
        model, source = entrant.model, entrant.params_source
        if series.tuned and not kind.worst_case:
            trained_on = (
                attacked if scenario.stage == POISONING else dataclasses.replace(attacked, adjacency=graph.adjacency)
            )
            values, source = self.session.tuned.find(series.model, graph, trained_on)
            model = series.with_values(values)
        # An audit explains each defense once under each attack, at the highest rate.
        explains = kind.worst_case and model.instance.uses_edges and attacked.rate == max(self.study.rates)
        explains &= scenario.changes != FEATURES
        shipped = shipped_audit(graph, attacked.split) if kind.worst_case and self.study.shipped else None
        for point in series.points:
            at_point = model.with_params(point)
            for seed in seeds:
                diagnostics = kind.diagnostics or (explains and seed == 0)
                job = FitJob(graph, attacked, at_point, seed, setup.device, diagnostics, setup.export, scenario.stage)
                if shipped and shipped.has(job) and (entrant.from_shipped or not setup.export):
                    job = dataclasses.replace(job, shipped=True, export=False)
                yield PlannedFit(series, scenario, point, source, job)


def _audit_seeds(entrant: Entrant, scenario: Scenario, is_standard: bool, fresh: list[int]) -> list[int]:
    """A model meets every graph with one seed. Fresh seeds score the standard attack, and those aimed at it."""
    if entrant.optional and not (entrant.from_shipped and scenario.shipped):
        return []
    if scenario.changes == FEATURES and scenario.attacked.rate:  # no part of the worst case, so nothing is picked
        return fresh if not scenario.aimed_at or entrant.label in scenario.aimed_at else []
    if not (scenario.attacked.rate and entrant.model.instance.uses_edges):
        return fresh if is_standard else []
    job = scenario.job
    is_aimed = entrant.label in scenario.aimed_at and job is not None and job.attack.instance.stage == scenario.stage
    return fresh * (is_standard or is_aimed) + [PICKING_SEED] * (scenario.seed in (None, PICKING_SEED))


def make_plan(session: Session, study: Study) -> Plan:
    series = resolve_series(study)
    entrants = Entrants(session, study, series)
    return Plan(session, study, entrants, series, []).on(find_scenarios(session, study, entrants))
