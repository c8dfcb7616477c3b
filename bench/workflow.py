"""What the commands and the Python API do: open a session, work, and write the report."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bench.audit.audit import Audit
from bench.core.errors import InputError, unknown
from bench.core.graph import Attacked
from bench.data.attacked.provenance import made_for
from bench.isolation.running import ONE_JOB
from bench.runtime.reuse import Outdated
from bench.store.records import AttackRecord
from bench.store.results import COLUMNS, Results, current_results
from bench.study.attacking import attack_path, attacked_graph, is_made, lacking_attacks, make_graphs
from bench.study.cases import Case, Cell
from bench.study.definition import Study
from bench.study.estimates import Estimate, estimate
from bench.study.evaluate import evaluate, jobs_of
from bench.study.expand import applicable, expand, find_cases
from bench.study.export import export
from bench.study.provenance import describe_attack
from bench.study.recording import Recorder, announce_remarks
from bench.study.session import Session, Setup, open_session
from bench.study.variants import Variant, resolve_variants

if TYPE_CHECKING:
    from bench.report.build import Report


@dataclass(frozen=True)
class Summary:
    out: Path
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    failures: Sequence[str] = ()
    fits_trained: int = 0
    report: "Report | None" = None
    attacks: Sequence[AttackRecord] = ()
    graphs: Sequence[Attacked] = ()  # those that `make_attacks` made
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
        self._tasks.append(self.submit(_in_own_folder, task))
        return self._tasks[-1]

    def finish(self) -> None:
        _raise_errors(self._tasks)


def _in_own_folder(task: Callable[[], None]) -> None:
    with ONE_JOB:  # trying a user's model changes this process's working folder
        task()


def _raise_errors(tasks: Iterable[Future]) -> None:
    for task in tasks:
        if not task.cancelled():
            task.result()


class _Plan:
    """A study, and the cells that it is expected to have."""

    def __init__(self, session: Session, study: Study) -> None:
        self.session, self._study, self.name = session.for_study(study), study, study.name
        self._variants = variants = resolve_variants(study, session.runner.current)
        announce_remarks(session, study, variants)
        self._record = Recorder(self.session, study, variants)
        self._audit = Audit(self.session, study, variants) if study.kind == "audit" else None
        self.cells = self._audit.expected_cells() if self._audit else expand(self.session, study, variants)

    def run(self, background: _Background, on_first_answer: Callable[[], None]) -> None:
        session, study, record = self.session, self._study, self._record
        if not (self.cells or self._audit):
            return
        title = study.title or study.name
        announce_remarks(session, study, self._variants, with_trial=True)
        rows = self._audit.run(record, on_first_answer) if self._audit else evaluate(session, self.cells, title, record)
        if rows.empty or record.run is None:
            return
        if study.varies:
            from bench.tuning.optuna_db import add_trials  # Optuna takes a second to import
            from bench.tuning.sweeps import finished_sweeps, importances

            sweeps = finished_sweeps(study, rows)
            if study.kind == "tuning":
                session.store.save_findings(record.run, {"importances": importances(sweeps)})
            background.start(partial(add_trials, session.out, {sweep.name: sweep.trials for sweep in sweeps}))
        if session.setup.export:
            export(session, study.name, list(rows.fit))


def run_studies(studies: Sequence[Study], setup: Setup) -> Summary:
    from bench.report.metric import find_metric

    _check_spaces_are_used(studies)
    asked_metric = None if setup.metric is None else find_metric(setup.metric)
    with open_session(setup, studies) as session, _Background(in_thread=setup.jobs != 0) as background:
        return _until_current(session, partial(_run_studies, session, studies, asked_metric, background))


def _until_current(session: Session, work: Callable[[], Summary]) -> Summary:
    """A user's model that fails its checking fit gets new keys, so the work is planned anew. That happens once."""
    while True:
        try:
            return work()
        except Outdated as reason:
            session.messages.say(str(reason))


def _run_studies(
    session: Session, studies: Sequence[Study], asked_metric: str | None, background: _Background
) -> Summary:
    from bench.report.build import SectionCache, write_report  # `attack` needs no Matplotlib
    from bench.report.metric import display_of, remember
    from bench.report.sections.set_aside import notices

    display = display_of(session.out, asked_metric)
    # All studies are planned first, so that bad input shows before any work.
    plans = [_Plan(session, study) for study in studies]
    jobs = [jobs_of(plan.session, plan.cells) for plan in plans]
    fit_jobs = [job for fits, _ in jobs for job in fits]
    expected = estimate(session, fit_jobs, [job for _, attacks in jobs for job in attacks], sections=len(plans))
    if session.setup.dry_run:
        return Summary(session.out, estimate=expected)
    if asked_metric:
        remember(session.out, display)
    store, runner = session.store, session.runner
    runner.expect(fit_jobs)
    known = notices(current_results(store))
    report_on = partial(write_report, out=session.out, display=display, cache=SectionCache())

    def report_so_far(results: Results) -> None:
        report_on(results)
        session.messages.say(f"The report is at {session.out / 'index.html'}, and grows with each study.")

    def first_answer(name: str) -> None:
        def say(results: Results) -> None:
            if (report := report_on(results)) and name in report.sections:
                for text in (text for part in report.sections[name].parts.values() for text in part.provisional):
                    session.messages.say(f"Provisional, before the attacks on it: {text}. See {report.page}.")

        background.start(partial(say, current_results(store)))

    try:
        next_report: Future = Future()
        for plan in plans:
            plan.run(background, partial(first_answer, plan.name))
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
    if with_space and not any(spec.random for spec in with_space):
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


def tune_models(study: Study, trials: int, setup: Setup, joint: str | None = None) -> Summary:
    from bench.tuning.search import JOINT_SCORES  # Optuna takes a second to import
    from bench.tuning.tuning import estimate_tuning, tune

    if trials < 1:
        raise InputError(f"--trials must be at least 1, not {trials}.")
    if joint is not None and joint not in JOINT_SCORES:
        raise unknown("score for --joint", str(joint), JOINT_SCORES)

    def work() -> Summary:
        session, variants, cases = _cases_of(opened, study.changed(params="default"))
        expected = estimate_tuning(session, variants, cases, trials, joint)
        if setup.dry_run:
            return Summary(session.out, estimate=expected)
        announce_remarks(session, study, variants, with_trial=True)
        entries, shared = tune(session, variants, cases, trials, joint)
        attacks, runner = [describe_attack(session, case) for case in shared], session.runner
        failures = list(runner.failures.values())
        return Summary(session.out, pd.DataFrame(entries), failures, runner.fits_done, attacks=attacks)

    with open_session(setup, [study]) as opened:
        return _until_current(opened, work)


def make_attacks(study: Study, setup: Setup) -> Summary:
    with open_session(setup, [study]) as opened:
        session, variants, cases = _cases_of(opened, study)
        cases = [Cell(case, case.victim or variants[0], seed=0).aimed for case in cases]
        expected = estimate(session, [], lacking_attacks(session, cases))
        if setup.dry_run:
            return Summary(session.out, estimate=expected)
        make_graphs(session, cases, save_all=True)
        made = [case for case in cases if is_made(attacked_graph(session, case))]
        table = pd.DataFrame({**describe_attack(session, case), "file": attack_path(session, case)} for case in made)
        graphs = [made_for(case.graph, attacked_graph(session, case)) for case in made]
        return Summary(session.out, table, list(session.runner.failures.values()), graphs=graphs)


def _cases_of(session: Session, study: Study) -> tuple[Session, list[Variant], list[Case]]:
    session, variants = session.for_study(study), resolve_variants(study, session.runner.current)
    announce_remarks(session, study, variants)
    return session, variants, find_cases(session, study, applicable(session, study, variants))
