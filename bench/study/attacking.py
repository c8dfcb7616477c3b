"""A case's attacked graph: looking it up, running the attack where it is lacking, and saving it in attacks/."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.core.graph import Attacked
from bench.core.hashing import digest
from bench.core.terms import FEATURES, LABELS
from bench.data.attacked.files import save_attacked
from bench.runtime.jobs import AttackJob
from bench.store.outcomes import AttackResult
from bench.study.cases import Case
from bench.study.session import Session


@dataclass(frozen=True, eq=False)
class _Unmade(Attacked):
    """Stands in for a graph whose attack has not finished, so that its fits can be counted and shown."""

    @cached_property
    def digest(self) -> str:
        return digest(self.provenance, self.rate)


def attack_job(session: Session, case: Case) -> AttackJob | None:
    """None if the case's graph is clean or given."""
    if not (case.attack and case.rate):
        return None
    target, seed = case.victim.model if case.victim else None, case.victim_seed or 0
    how = (case.per_target or 0, session.setup.device, case.threat_model, case.start)
    job = AttackJob(case.graph, case.split, case.name, case.attack, case.budget, target, seed, *how)
    if case.is_quick and not session.shipped.attack(job):
        return replace(job, attack=replace(job.attack, instance=job.attack.instance.quick()))
    return job


def attack_result(session: Session, job: AttackJob) -> AttackResult:
    """As far as the attack has come, in the package or in the output folder, or why it stopped in this command."""
    if audited := session.shipped.attack(job):  # the shipped fits belong to these very flips
        return audited
    own = session.attack_results.get(job.key) or session.runner.stored(job)
    return own if own.served >= job.budget else session.shipped.split_attack(job) or own


def attacked_graph(session: Session, case: Case) -> Attacked:
    if not (job := attack_job(session, case)):
        return case.given or case.clean
    place = (job.key, case.graph.name, case.rate, case.name, case.split.name, case.threat_model)
    if place in session.attacked_graphs:
        return session.attacked_graphs[place]
    result, graph = attack_result(session, job), case.graph
    features = graph.features if case.changes == FEATURES else None
    unmade = _Unmade(
        case.name, case.rate, graph.adjacency, case.split, {"job": job.key}, (), case.per_target, features,
        threat_model=case.threat_model, labels=graph.labels if case.changes == LABELS else None,
    )  # fmt: skip
    if result.served < job.budget:
        return unmade
    log, changed = result.progress.flips, dict[str, Any]()
    if case.changes == LABELS:
        changed["labels"] = graph.labels.copy()
        changed["labels"][log.rows[:, 1]] = log.rows[:, 2]
    elif features is None:
        changed["adjacency"] = log.up_to_budget(min(job.budget, log.reached)).apply(graph.adjacency)
    else:
        changed["features"] = log.apply_to_features(features)
    changed["provenance"] = job.provenance | {"stage": job.attack.instance.stage}
    changed["provenance"] |= {"target_code": job.target.code} if job.target else {}
    session.attacked_graphs[place] = Attacked(**vars(unmade) | changed)
    return session.attacked_graphs[place]


def is_made(attacked: Attacked) -> bool:
    return not isinstance(attacked, _Unmade)


def lacking_attacks(session: Session, cases: Iterable[Case]) -> list[AttackJob]:
    unmade = (case for case in dict.fromkeys(cases) if not is_made(attacked_graph(session, case)))
    return [job for case in unmade if (job := attack_job(session, case))]


def make_graphs(session: Session, cases: Iterable[Case], save_all: bool = False) -> None:
    """Run the attacks that are lacking, and write their graphs. `save_all` also writes published and given ones."""
    cases = list(dict.fromkeys(cases))
    results = session.runner.attack(lacking_attacks(session, cases))
    session.attack_results.update(results)
    for attacked, case in {attacked_graph(session, case): case for case in cases}.items():
        job = attack_job(session, case)
        is_own_stage = job is not None and job.attack.instance.stage == case.stage
        if is_made(attacked) and (save_all or (is_own_stage and case.is_saved)):
            if session.saved_graphs.get(path := attack_path(session, case)) != attacked.digest:
                save_attacked(path, case.graph, attacked)
                session.saved_graphs[path] = attacked.digest
            if job:
                _comment_on(session, job, case.rate, is_new=job.key in results)


def _comment_on(session: Session, job: AttackJob, rate: float, is_new: bool) -> None:
    say, progress = session.messages.say, attack_result(session, job).progress
    if not job.budget:
        say(f"On {job.graph.name}, a rate of {100 * rate:g}% rounds to no flips.")
    if progress.flips.reached < 0.9 * job.budget:
        say(f"{job}: it stopped after {progress.flips.reached:,}.")
    if progress.remark and is_new:
        say(f"{job.name} on {job.graph.name} at {100 * rate:g}% went {progress.remark}.")
    for warning in progress.warnings:
        say(f"Warning: {job.name} on {job.graph.name}: {warning}.")


def attack_path(session: Session, case: Case) -> Path:
    return session.out / "attacks" / f"{case.stem}.npz"
