"""Carrying out a plan: its attacks, then its fits."""

from collections.abc import Sequence

from bench.analysis.robustness import picks
from bench.execution.fit_result import FitResult
from bench.experiments.export import export
from bench.experiments.plan import Plan, PlannedFit
from bench.experiments.provenance import describe_run
from bench.experiments.scenarios import make_scenarios
from bench.experiments.session import Session
from bench.experiments.shipped_audit import shipped_audit
from bench.experiments.tuned import STALE
from bench.kinds import KINDS
from bench.terms import PICKING_SEED


def execute(session: Session, plan: Plan) -> list[PlannedFit]:
    """Returns all the fits that it asked for."""
    study, scenarios = plan.study, make_scenarios(session, plan.scenarios)
    if plan.attacks:  # keys and tuned values depend on the graphs, which exist only now
        plan = plan.on(scenarios)
    fits = plan.fits
    _say_what_is_untuned(session, fits)
    labels = {fit.series.label for fit in fits}
    series = [each for each in plan.series if each.label in labels or not each.spec.reference]
    about = describe_run(session, study, series, scenarios)
    run = session.store.save_run(study.name, session.setup.command, about, [fit.cell for fit in fits])
    _fit(session, fits, study.title or study.name)
    if KINDS[study.kind].worst_case:
        worst = _on_the_worst_graphs(session, plan, run)
        session.store.add_cells(run, [fit.cell for fit in worst])
        _fit(session, worst, "Scoring each model's worst graphs with fresh seeds")
        fits = fits + worst
    if study.varies:
        from bench.experiments.sweeps import record_sweeps  # Optuna takes a second to import

        session.store.save_findings(run, {"importances": record_sweeps(session, study.name, fits)})
    if session.setup.export:
        export(session, study.name, fits)
    return fits


def _fit(session: Session, fits: Sequence[PlannedFit], title: str) -> None:
    possible, known = [], {}
    for fit in fits:
        job, attack = fit.job, fit.scenario.result
        if job.shipped:
            if not session.store.is_done(job.key) and (shipped := shipped_audit(job.graph, job.attacked.split)):
                known[job.key] = shipped.fit(job)
        elif fit.scenario.made or not job.is_reached:
            possible.append(job)
        elif attack:
            known[job.key] = FitResult(attack.status, error=f"In the attack: {attack.error}")
    session.store.save_fits(known)
    # Evasion last and model by model, so that a worker finds the model that it needs already trained.
    possible.sort(key=lambda job: (job.evades, job.seed, job.model.code * job.evades))
    session.runner.fit(possible, title)


def _on_the_worst_graphs(session: Session, plan: Plan, run: int) -> list[PlannedFit]:
    picked = picks(session.store.cells([run]))
    places = set(zip(picked.dataset, picked.split, picked.series, picked.attack, picked.rate, strict=True))
    scored = {(*_place(fit), fit.job.seed) for fit in plan.fits}
    worst: list[PlannedFit] = []
    for fit in plan.fits:
        if fit.job.seed == PICKING_SEED and _place(fit) in places:
            entrants = plan.entrants.on(fit.job.graph, fit.job.attacked.split)
            entrant = next(entrant for entrant in entrants if entrant.series is fit.series)
            seeds = [seed for seed in range(entrant.seeds) if (*_place(fit), seed) not in scored]
            worst += plan.fits_of(entrant, fit.scenario, seeds)
    return worst


def _place(fit: PlannedFit) -> tuple[str, str, str, str, float]:
    attacked = fit.job.attacked
    return fit.job.graph.name, attacked.split.name, fit.series.label, attacked.attack, attacked.rate


def _say_what_is_untuned(session: Session, fits: Sequence[PlannedFit]) -> None:
    untuned: dict[str, dict[str, None]] = {}
    for fit in fits:
        graph, model = fit.job.graph, fit.job.model
        if fit.series.tuned and fit.params_source == "default" and (graph.n_features or model.instance.uses_edges):
            untuned.setdefault(graph.name, {})[model.name] = None
        if fit.params_source.startswith(STALE):
            session.messages.say(
                f"Warning: {model.name} was edited after it was tuned. It runs with those values, marked as stale; "
                "`python -m bench tune` finds new ones."
            )
    for dataset, models in untuned.items():
        session.messages.say(
            f"On {dataset}, {', '.join(models)}: defaults wherever no values were tuned for the split, attack "
            "and rate. `python -m bench tune` finds some."
        )
