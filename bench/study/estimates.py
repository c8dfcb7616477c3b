"""What the work will need, estimated before it starts."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from bench.attacks.pgd.attack import GradientAttack
from bench.attacks.registry import ATTACKS
from bench.core.errors import InputError
from bench.models.gcn import GCN
from bench.runtime.jobs import AttackJob, FitJob
from bench.runtime.messages import duration
from bench.runtime.runner import WORKER_BYTES
from bench.study.machine_speed import machine_slowness
from bench.study.session import Session

MAX_FITS = 200_000
_WORTH_MEASURING, _WORTH_SAYING, _WORTH_WARNING = 30, 60, 3600  # seconds
_SECTION_SECONDS = 2.5  # for the statistics and figures of one study


def check_count(fits: int) -> None:
    if fits > MAX_FITS:
        raise InputError(
            f"This asks for at least {fits:,} fits, past the limit of {MAX_FITS:,} a command. "
            "Use fewer seeds, values or trials, or split it into several commands."
        )


@dataclass(frozen=True)
class Estimate:
    fits: int
    fits_done: int
    attacks: int
    seconds: float
    workers: int
    advice: str = ""

    def __str__(self) -> str:
        attacks = f" and {self.attacks:,} attacks" if self.attacks else ""
        return (
            f"{self.fits:,} fits{attacks} to do, {self.fits_done:,} fits already done: "
            f"about {duration(self.seconds)} on {self.workers} workers.{self.advice}"
        )


def estimate(
    session: Session, fits: Iterable[FitJob], attacks: Iterable[AttackJob], repeats: float = 1, sections: int = 0
) -> Estimate:
    """Refuses a job that cannot fit in memory, and warns before long work.

    Each fit counts `repeats` times, and the report gets so many new `sections`.
    """
    unique = {job.key: job for job in fits}
    check_count(round(len(unique) * repeats))
    waiting = session.runner.to_do(unique.values()) if repeats == 1 else list(unique.values())
    longest = list({job.key: job for job in sorted(attacks, key=lambda job: job.budget)}.values())
    seconds = defaultdict[str, float](float)
    slowest, slowness = 0.0, cache(session.store.slowness)
    jobs: list[FitJob | AttackJob] = [*waiting, *longest]
    is_short = repeats * sum(job.cost.seconds for job in jobs) < _WORTH_MEASURING
    machine = 1.0 if is_short else machine_slowness()
    too_long: AttackJob | None = None
    for job in jobs:
        cost = job.cost
        if WORKER_BYTES + cost.bytes > session.pool.memory:
            raise InputError(
                f"{job} needs about {(WORKER_BYTES + cost.bytes) / 1e9:,.1f} GB, and this machine, container or "
                f"Slurm job has {session.pool.memory / 1e9:.1f} GB. {cost.way_out}{_other_attack(session, job)}"
            )
        if isinstance(job, FitJob):
            one = cost.seconds * (slowness(job.setting) or machine)
            seconds[job.model.name] += one * repeats
        else:
            hint = ", which --flips-per-step shortens" if "flips_per_step" in job.attack.instance.params else ""
            one = cost.seconds * machine * (1 - session.runner.stored(job).progress.done)
            seconds[job.attack.name + hint] += one
            too_long = job if one > max(slowest, _WORTH_WARNING) else too_long
        slowest = max(slowest, one)
    workers = session.pool.size
    drawing = machine * _SECTION_SECONDS * sections if jobs else 0
    result = Estimate(
        round(len(waiting) * repeats),
        len(unique) - len(waiting),
        len(longest),
        max(slowest, sum(seconds.values()) / workers) + drawing,
        workers,
        _other_attack(session, too_long),
    )
    if result.seconds > _WORTH_SAYING and not session.setup.dry_run:
        session.messages.say(str(result))
    if result.seconds > _WORTH_WARNING:
        slowest_method = max(seconds, key=seconds.__getitem__)
        session.messages.say(
            f"Warning: this takes about {duration(result.seconds)}, most of all for {slowest_method}. "
            "Ctrl-C keeps what is finished; --model, --rate and --seeds ask for less."
        )
    return result


def _other_attack(session: Session, job: FitJob | AttackJob | None) -> str:
    """Names the first gradient attack, poisoning before evasion, that this machine can finish in the job's place."""
    if not isinstance(job, AttackJob) or job.per_target:
        return ""
    others = {name: attack() for name, attack in ATTACKS.items() if issubclass(attack, GradientAttack)}
    targets = [job.target.instance, GCN()] if job.target else [GCN()]
    for target, (name, other) in itertools.product(targets, others.items()):
        if other.changes == job.attack.instance.changes and other.can_aim_at(target):
            cost = other.cost(job.graph, job.split, job.budget, target)
            if cost.seconds < _WORTH_WARNING and WORKER_BYTES + cost.bytes < session.pool.memory:
                aim = job.target.name if job.target and target is targets[0] else "gcn"
                return (
                    f" In place of {job.name}, --attack {name} ({other.stage}) can finish: "
                    f"about {duration(cost.seconds)} against {aim}."
                )
    return ""
