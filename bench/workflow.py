"""What the commands and the Python API do: open a session, work, and write the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from bench.execution.results import COLUMNS, current_results
from bench.experiments.about import describe_attack
from bench.experiments.limits import Estimate, estimate
from bench.experiments.running import estimate_studies, run_study
from bench.experiments.scenarios import Scenario, attack_path, find_scenarios, make_scenarios
from bench.experiments.session import Setup, open_session
from bench.experiments.study import Study
from bench.report.build import Report, write_report


@dataclass(frozen=True)
class Done:
    out: Path
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    failures: Sequence[str] = ()
    fits_trained: int = 0
    report: Report | None = None
    scenarios: Sequence[Scenario] = ()
    estimate: Estimate | None = None  # all that a dry run gives


def run_studies(studies: Sequence[Study], setup: Setup) -> Done:
    with open_session(setup, studies) as session:
        expected = estimate_studies(session, studies)
        if setup.dry_run:
            return Done(session.out, estimate=expected)
        store, runner = session.store, session.runner
        try:
            for study in studies:
                before = runner.fits_done
                run_study(session, study)
                if runner.fits_done > before and study is not studies[-1]:
                    write_report(store, session.out)
                    session.messages.say(f"The report is at {session.out / 'index.html'}, and grows with each study.")
        except KeyboardInterrupt:
            session.pool.close()
            session.messages.say("Stopping; writing the report of what is finished.")
            if report := write_report(store, session.out):
                session.messages.say(f"Report so far: {report.page}")
            raise
        session.pool.close()
        names = {study.name for study in studies}
        tables = [results.table for results in current_results(store) if results.name in names]
        table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)
        return Done(
            session.out, table, list(runner.failures.values()), runner.fits_done, write_report(store, session.out)
        )


def tune_models(study: Study, trials: int, setup: Setup) -> Done:
    from bench.experiments.tuning import estimate_tuning, tune  # Optuna takes a second to import

    with open_session(setup, [study]) as session:
        if setup.dry_run:
            return Done(session.out, estimate=estimate_tuning(session, study, trials))
        table = pd.DataFrame(tune(session, study, trials))
        return Done(session.out, table, list(session.runner.failures.values()), session.runner.fits_done)


def make_attacks(study: Study, setup: Setup) -> Done:
    with open_session(setup, [study]) as session:
        scenarios = find_scenarios(session, study)
        expected = estimate(session, [], (s.job for s in scenarios if s.job and not s.made))
        if setup.dry_run:
            return Done(session.out, estimate=expected)
        made = [scenario for scenario in make_scenarios(session, scenarios, save_all=True) if scenario.made]
        rows: list[dict[str, Any]] = [describe_attack(s) | {"file": attack_path(session, s)} for s in made]
        return Done(session.out, pd.DataFrame(rows), list(session.runner.failures.values()), scenarios=made)
