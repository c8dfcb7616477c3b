"""What the work will need, estimated before it starts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from bench.errors import InputError
from bench.execution.jobs import AttackJob, FitJob
from bench.execution.messages import duration
from bench.execution.runner import WORKER_BYTES
from bench.experiments.session import Session

MAX_FITS = 200_000
_WORTH_SAYING, _WORTH_WARNING = 60, 3600  # seconds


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

    def __str__(self) -> str:
        attacks = f" and {self.attacks:,} attacks" if self.attacks else ""
        return (
            f"{self.fits:,} fits{attacks} to do, {self.fits_done:,} fits already done: "
            f"about {duration(self.seconds)} on {self.workers} workers."
        )


def estimate(session: Session, fits: Iterable[FitJob], attacks: Iterable[AttackJob], repeats: float = 1) -> Estimate:
    """Refuses a job that cannot fit in memory, and warns before long work. Each fit counts `repeats` times."""
    unique = {job.key: job for job in fits if not job.shipped}
    check_count(round(len(unique) * repeats))
    waiting = session.runner.to_do(unique.values()) if repeats == 1 else list(unique.values())
    longest = list({job.key: job for job in sorted(attacks, key=lambda job: job.budget)}.values())
    seconds = defaultdict[str, float](float)
    slowest, slowness = 0.0, cache(session.store.slowness)
    jobs: list[FitJob | AttackJob] = [*waiting, *longest]
    for job in jobs:
        cost = job.cost
        if WORKER_BYTES + cost.bytes > session.pool.memory:
            raise InputError(
                f"{job} needs about {(WORKER_BYTES + cost.bytes) / 1e9:,.1f} GB, and this machine, container or "
                f"Slurm job has {session.pool.memory / 1e9:.1f} GB. {cost.way_out}"
            )
        if isinstance(job, FitJob):
            one = cost.seconds * slowness(job.setting)
            seconds[job.model.name] += one * repeats
        else:
            hint = ", which --flips-per-step shortens" * ("flips_per_step" in job.attack.instance.params)
            one = cost.seconds * (1 - session.runner.stored(job).progress.done)
            seconds[job.attack.name + hint] += one
        slowest = max(slowest, one)
    workers = session.pool.size
    result = Estimate(
        round(len(waiting) * repeats),
        len(unique) - len(waiting),
        len(longest),
        max(slowest, sum(seconds.values()) / workers),
        workers,
    )
    if result.seconds > _WORTH_SAYING and not session.setup.dry_run:
        session.messages.say(str(result))
    if result.seconds > _WORTH_WARNING:
        dearest = max(seconds, key=seconds.__getitem__)
        session.messages.say(
            f"Warning: this takes about {duration(result.seconds)}, most of all for {dearest}. "
            "Ctrl-C keeps what is finished; --model, --rate and --seeds ask for less."
        )
    return result
