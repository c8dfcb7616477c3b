"""Running one study: its attacks, then its fits."""

from collections.abc import Sequence

from bench.execution.outcome import Outcome
from bench.experiments.about import describe_run
from bench.experiments.export import export
from bench.experiments.limits import Estimate, estimate
from bench.experiments.plan import Planned, find_lines, plan_fits
from bench.experiments.scenarios import find_scenarios, make_scenarios
from bench.experiments.session import Session
from bench.experiments.study import Study


def estimate_studies(session: Session, studies: Sequence[Study]) -> Estimate:
    """Plan all of them, so that bad input shows before any work."""
    fits, attacks = [], []
    for study in studies:
        scenarios = find_scenarios(session, study)
        fits += [fit.job for fit in plan_fits(session, study, find_lines(study), scenarios)]
        attacks += [scenario.job for scenario in scenarios if scenario.job and not scenario.made]
    return estimate(session, fits, attacks)


def run_study(session: Session, study: Study) -> None:
    lines = find_lines(study)
    scenarios = make_scenarios(session, find_scenarios(session, study))
    planned = plan_fits(session, study, lines, scenarios)
    _say_what_is_untuned(session, planned)
    about = describe_run(session, study, lines, scenarios)
    run = session.store.save_run(study.name, session.setup.command, about, [fit.cell for fit in planned])
    possible = []
    for fit in planned:
        if fit.scenario.made or not fit.job.named.model.uses_edges:
            possible.append(fit.job)
        elif stretch := fit.scenario.outcome:
            session.store.save_outcome(fit.job.key, Outcome(stretch.status, error=f"In the attack: {stretch.error}"))
    session.runner.fit(possible, study.title or study.name)
    if any(line.varied for line in lines):
        from bench.experiments.sweeps import record_sweeps  # Optuna takes a second to import

        session.store.save_findings(run, {"importances": record_sweeps(session, study.name, planned)})
    if session.setup.export:
        export(session, study.name, planned)


def _say_what_is_untuned(session: Session, planned: Sequence[Planned]) -> None:
    untuned: dict[str, dict[str, None]] = {}
    for fit in planned:
        if (
            fit.line.tuned
            and fit.params_source == "default"
            and not (fit.job.graph.n_features == 0 and not fit.job.named.model.uses_edges)
        ):
            untuned.setdefault(fit.job.graph.name, {})[fit.job.named.name] = None
    for dataset, models in untuned.items():
        session.messages.say(
            f"On {dataset}, {', '.join(models)}: defaults wherever no values were tuned for the split, attack "
            "and rate. `python -m bench tune` finds some."
        )
