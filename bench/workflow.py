"""What the commands and the Python API do: open a session, work, and write the report."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bench.audit.audit import Audit
from bench.core.errors import InputError
from bench.store.results import COLUMNS, Results, current_results
from bench.study.attacking import attack_path, make_scenarios
from bench.study.definition import Study
from bench.study.estimates import Estimate, estimate
from bench.study.export import export
from bench.study.plan import Plan
from bench.study.provenance import describe_attack
from bench.study.scenarios import Scenario
from bench.study.session import Setup, open_session

if TYPE_CHECKING:
    from bench.report.build import Report


@dataclass(frozen=True)
class Summary:
    out: Path
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    failures: Sequence[str] = ()
    fits_trained: int = 0
    report: "Report | None" = None
    scenarios: Sequence[Scenario] = ()
    estimate: Estimate | None = None  # all that a dry run gives


class _Background(ThreadPoolExecutor):
    """Runs tasks one after the other on a thread, so that the workers need not wait for them."""

    def __init__(self, in_thread: bool) -> None:
        super().__init__(1)
        self._in_thread = in_thread  # false under --jobs 0, where fits change this process's global state
        self._tasks: list[Future] = []

    def start(self, task: Callable[[], None]) -> Future:
        """Raises the error of any earlier task that has failed."""
        _raise_errors(earlier for earlier in self._tasks if earlier.done())
        if not self._in_thread:
            task()
            return Future()
        self._tasks.append(self.submit(task))
        return self._tasks[-1]

    def finish(self) -> None:
        _raise_errors(self._tasks)


def _raise_errors(tasks: Iterable[Future]) -> None:
    for task in tasks:
        if not task.cancelled():
            task.result()


def run_studies(studies: Sequence[Study], setup: Setup) -> Summary:
    from bench.report.build import SectionCache, write_report  # `attack` needs no Matplotlib
    from bench.report.metric import find_metric, remember_metric, remembered_metric
    from bench.report.sections.set_aside import notices

    _check_spaces_are_used(studies)
    asked_metric = None if setup.metric is None else find_metric(setup.metric)
    with open_session(setup, studies) as session, _Background(in_thread=setup.jobs != 0) as background:
        metric = asked_metric or remembered_metric(session.out)
        # All studies are planned first, so that bad input shows before any work.
        plans = [(Audit if study.kind == "audit" else Plan)(session, study) for study in studies]
        fit_jobs = [job for plan in plans for job in plan.fit_jobs]
        attack_jobs = [job for plan in plans for job in plan.attack_jobs]
        expected = estimate(session, fit_jobs, attack_jobs, sections=len(plans))
        if setup.dry_run:
            return Summary(session.out, estimate=expected)
        if asked_metric:
            remember_metric(session.out, asked_metric)
        store, runner = session.store, session.runner
        runner.expect(fit_jobs)
        known = notices(current_results(store))
        report_on = partial(write_report, out=session.out, metric=metric, cache=SectionCache())

        def report_so_far(results: Results) -> None:
            report_on(results)
            session.messages.say(f"The report is at {session.out / 'index.html'}, and grows with each study.")

        try:
            next_report: Future = Future()
            for plan in plans:
                _run(plan, background)
                next_report.cancel()  # if it has not begun, since it is out of date
                if 0 < runner.fits_done < expected.fits and plan is not plans[-1]:
                    next_report = background.start(partial(report_so_far, current_results(store)))
            session.pool.close()
            background.finish()
        except KeyboardInterrupt:
            session.pool.close()
            session.messages.say("Stopping; writing the report of what is finished.")
            background.shutdown(cancel_futures=True)
            if report := report_on(current_results(store)):
                session.messages.say(f"Report so far: {report.page}")
            raise
        results = current_results(store)
        for notice in notices(results):
            if notice not in known:
                session.messages.say(notice)
        report = report_on(results)
        return Summary(session.out, _table(results, studies), list(runner.failures.values()), runner.fits_done, report)


def _check_spaces_are_used(studies: Sequence[Study]) -> None:
    with_space = [spec for study in studies for spec in study.models if spec.space]
    if with_space and not any(spec.random or spec.design for spec in with_space):
        raise InputError(
            "--space is for tune, run --study tuning and sensitivity --param all, and nothing here searches that "
            "model's space. --set gives a parameter one value, and a sweep takes --values or --range."
        )


def _table(results: Results, studies: Sequence[Study]) -> pd.DataFrame:
    """These studies' rows of results.csv, without those on an earlier graph or split of the same name."""
    names = {study.name for study in studies}
    asked = [each for each in results.studies if each.name in names]
    tables = [replace(each, rows=each.rows[~each.rows.lost_its_name]).table for each in asked]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def _run(plan: Plan | Audit, background: _Background) -> None:
    session, study = plan.session, plan.study
    run = plan.run()
    if study.varies:
        from bench.tuning.optuna_db import add_trials  # Optuna takes a second to import
        from bench.tuning.sweeps import finished_sweeps, importances

        sweeps = finished_sweeps(session, study, plan.fits)
        shares = list(map(importances, sweeps)) if study.kind == "importance" else []
        session.store.save_findings(run, {"importances": shares})
        background.start(partial(add_trials, session.out, {sweep.name: sweep.trials for sweep in sweeps}))
    if session.setup.export:
        export(session, study.name, plan.fits)


def tune_models(study: Study, trials: int, setup: Setup, joint: str | None = None) -> Summary:
    from bench.tuning.search import Request  # Optuna takes a second to import
    from bench.tuning.tuning import estimate_tuning, tune

    request = Request(trials, joint)
    with open_session(setup, [study]) as session:
        plan = Plan(session, study)
        expected = estimate_tuning(session, plan, request)
        if setup.dry_run:
            return Summary(session.out, estimate=expected)
        entries, made = tune(session, plan, request)
        table, runner = pd.DataFrame(entries), session.runner
        return Summary(session.out, table, list(runner.failures.values()), runner.fits_done, scenarios=made)


def make_attacks(study: Study, setup: Setup) -> Summary:
    with open_session(setup, [study]) as session:
        plan = Plan(session, study)
        expected = estimate(session, [], plan.attack_jobs)
        if setup.dry_run:
            return Summary(session.out, estimate=expected)
        made = [scenario for scenario in make_scenarios(session, plan.scenarios, save_all=True) if scenario.made]
        rows: list[dict[str, Any]] = [describe_attack(s) | {"file": attack_path(session, s)} for s in made]
        return Summary(session.out, pd.DataFrame(rows), list(session.runner.failures.values()), scenarios=made)
