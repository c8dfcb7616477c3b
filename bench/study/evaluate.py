"""The one function that runs cells. Comparisons, sweeps, tuning and the audit all call it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bench.runtime.jobs import AttackJob, FitJob
from bench.store.outcomes import OK, FitResult
from bench.study.attacking import attack_job, attack_result, attacked_graph, is_made, lacking_attacks, make_graphs
from bench.study.cases import Case, Cell
from bench.study.session import Session
from bench.study.tuned_params import tuned_for
from bench.study.variants import Variant

_SHIPPED = "shipped-"  # before the key of a fit from the package, which is stored apart from those trained here


@dataclass(frozen=True)
class Resolved:
    """A cell, with the values and the attacked graph that it has by now."""

    cell: Cell
    variant: Variant  # with its tuned values
    job: FitJob
    is_shipped: bool
    validation: "Resolved | None"  # if another fit gives its validation score

    @property
    def key(self) -> str:
        return _SHIPPED * self.is_shipped + self.job.key

    @property
    def row(self) -> dict[str, Any]:
        """As the store takes it."""
        case, model = self.cell.case, self.job.model
        return {
            "dataset": case.graph.name,
            "attack": case.name,
            "own_attack": "" if case.is_transfer_to(self.variant) else case.own_name or case.name,
            "rate": case.rate,
            "split": case.split.name,
            "stage": case.stage,
            "budget": case.per_target,
            "changes": case.changes,
            "variant": self.variant.label,
            "model": model.name,
            "point": json.dumps(self.cell.point),
            "seed": self.cell.seed,
            "params": json.dumps(model.instance.params),
            "params_source": self.variant.params_source,
            "code": model.code,
            "inputs": self.job.attacked.digest,
            "key": self.key,
            "val_key": (self.validation or self).key,
        }


def evaluate(
    session: Session,
    cells: Sequence[Cell],
    progress: str | Callable[[float], None],
    record: Callable[[Sequence[Resolved]], None] | None = None,
) -> pd.DataFrame:
    """Make the attacked graphs that are lacking, then the fits. Returns what `look_up` then gives.

    `progress` is the title of a new bar, or advances the caller's. `record` is called before the first fit.
    """
    make_graphs(session, (each.aimed for cell in cells for each in (cell, cell.for_validation)))
    fits = [resolve(session, cell) for cell in cells]
    if record:
        record(fits)
    jobs, known = [], {}
    for fit in _with_validation(fits):
        if fit.is_shipped:
            if fit.key not in known and not session.store.is_done(fit.key):
                known[fit.key] = session.shipped.fit(fit.job)
        elif is_made(fit.job.attacked) or not fit.job.is_reached:
            jobs.append(fit.job)
        elif attack := attack_job(session, fit.cell.aimed):  # it failed, and the fit fails with it
            result = attack_result(session, attack)
            known[fit.key] = FitResult(result.status, error=f"In the attack: {result.error}")
    session.store.save_fits(known)
    # Seed by seed, so that an interrupted run has every model and rate. Evasion comes last and model by model, so
    # that a worker finds the model that it needs already trained.
    jobs.sort(key=lambda job: (job.evades, job.seed, job.model.code if job.evades else ""))
    if isinstance(progress, str):
        session.runner.fit(jobs, progress)
    else:
        progress(len(cells) - len(session.runner.to_do(jobs)))
        session.runner.fit_quietly(jobs, progress)
    return look_up(session, fits)


def resolve(session: Session, cell: Cell) -> Resolved:
    setup, case = session.setup, cell.aimed
    variant = cell.case.victim if case.is_aimed_at(cell.variant) else tuned_for(session, cell.variant, case)
    assert variant is not None
    peak_memory = cell.seed == 0 and not cell.point  # all that a comparison's table of costs needs
    job = FitJob(
        case.graph, attacked_graph(session, case), variant.model.with_params(cell.point), cell.seed, setup.device,
        cell.diagnostics, setup.export, case.stage, peak_memory,
    )  # fmt: skip
    # Shipped fits hold no probabilities, so --export trains the models that the user asked for.
    is_shipped = (variant.spec.reference or not setup.export) and session.shipped.has_fit(job)
    validation = (
        None if cell.for_validation is cell else resolve(session, replace(cell.for_validation, variant=variant))
    )
    return Resolved(cell, variant, job, is_shipped, validation)


def look_up(session: Session, fits: Sequence[Resolved]) -> pd.DataFrame:
    """A row for each, in their order, with the `fit` itself. The scores are NaN unless it has finished."""

    def outcome(fit: Resolved) -> FitResult:
        stored = session.store.outcome(fit.key)
        return stored or (session.shipped.fit(fit.job) if fit.is_shipped else FitResult("missing"))

    rows = []
    for fit in fits:
        result = outcome(fit)
        if fit.validation and result.status == OK:
            result = result.validated_by(outcome(fit.validation))
        scores = {name: getattr(result, name) for name in ("status", "val_accuracy", "test_accuracy", "seconds")}
        rows.append(fit.row | scores | {"threat_model": str(fit.cell.case.threat_model), "fit": fit})
    return pd.DataFrame(rows).astype({"val_accuracy": float, "test_accuracy": float}) if rows else pd.DataFrame()


def jobs_of(session: Session, cells: Sequence[Cell]) -> tuple[list[FitJob], list[AttackJob]]:
    """What `evaluate` may have to run, for estimates."""
    fits = _with_validation([resolve(session, cell) for cell in cells])
    return [fit.job for fit in fits if not fit.is_shipped], lacking_attacks(session, (fit.cell.aimed for fit in fits))


def graph_is_free(session: Session, case: Case) -> bool:
    """Whether its attack costs no work in any output folder."""
    job = attack_job(session, case)
    return job is not None and session.shipped.attack(job) is not None


def _with_validation(fits: Sequence[Resolved]) -> list[Resolved]:
    return [*fits, *(fit.validation for fit in fits if fit.validation)]
