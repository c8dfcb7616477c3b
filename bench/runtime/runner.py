"""Hands the pool the jobs that the store lacks, and stores each result as it arrives."""

import dataclasses
import tempfile
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from bench.core.errors import InputError
from bench.core.graph import Graph
from bench.methods.method import Method, T
from bench.methods.model import Model
from bench.runtime.jobs import AttackJob, Call, FitJob
from bench.runtime.messages import Messages
from bench.runtime.pools import Pool
from bench.runtime.reuse import Outdated, Reuse, Supplied, is_same_fit, observed
from bench.runtime.timeouts import overrun, within
from bench.runtime.trial import trial_jobs, trial_remarks
from bench.store.database import Store
from bench.store.outcomes import FAILED, OK, AttackResult, FitResult

_ATTEMPTS = 3
_FAILURES_SHOWN = 5
_OVERDUE_SECONDS, _OVERDUE_FACTOR = (
    60,
    10,
)  # a job that runs past both this time and this multiple of its estimate is named
_FITS_PER_ATTACK_STEP = 20  # an attack may take this many timeouts between saves, since it trains models
WORKER_BYTES = 4e8  # Python with torch, before any job
J = TypeVar("J", FitJob, AttackJob)


class Runner:
    def __init__(
        self, store: Store, pool: Pool, messages: Messages, timeout: float | None = None, retrain: bool = False
    ) -> None:
        self._store, self._pool, self._messages, self._timeout = store, pool, messages, timeout
        self.failures: dict[str, str] = {}  # by key; not tried again until the next command
        self.fits_done = 0
        self._diagnosed_later: set[str] = set()
        self._reuse = Reuse(store.inputs, messages, retrain)
        self._made_now: set[str] = set()  # keys

    def current(self, method: Method[T]) -> Method[T]:
        """A user's method as jobs must name it: its code also stands for the files and variables that it reads."""
        return self._reuse.current(method)

    def expect(self, jobs: Iterable[FitJob]) -> None:
        """A fit that any of these wants diagnostics of gets them when it is first trained, and is not trained twice."""
        self._diagnosed_later |= {job.key for job in jobs if job.diagnostics}

    def to_do(self, jobs: Iterable[FitJob]) -> list[FitJob]:
        unique = {job.key: job for job in jobs if job.key not in self.failures}
        return [job for job in unique.values() if not self._store.is_done(job.key, job.diagnostics, job.export)]

    def fit(self, jobs: Iterable[FitJob], title: str) -> None:
        self._check(jobs := list(jobs))
        if waiting := self.to_do(jobs):
            with self._messages.progress(title, len(waiting), "fits") as advance:
                self.fit_quietly(waiting, advance)

    def fit_quietly(self, jobs: Iterable[FitJob], advance: Callable[[int], None] = lambda _: None) -> None:
        self._check(jobs := list(jobs))

        def finish(job: FitJob, result: FitResult | str) -> bool:
            outcome = _outcome(result)
            self._made_now.add(job.key)
            if outcome.status == OK:
                self._store.save_timing(job.setting, outcome.seconds, job.cost.seconds)
            self._store.save_fits({job.key: outcome})
            if outcome.status == FAILED:
                self._failed(job, outcome.error)
            self.fits_done += 1
            advance(1)
            return True

        def call(job: FitJob) -> Call:
            return dataclasses.replace(job, diagnostics=job.diagnostics or job.key in self._diagnosed_later).call()

        self._run_all(self.to_do(jobs), call, finish, self._timeout)

    def trial(self, model: Method[Model], graph: Graph, device: str) -> dict[str, str]:
        """The remarks, by kind, that a trial of a user's model gives. Its fits are stored like any others."""
        if not model.own_code:
            return {}

        def finish(job: FitJob, result: FitResult | str) -> bool:
            self._store.save_fits({job.key: _outcome(result)})
            return True

        jobs = trial_jobs(model, graph, device)
        with suppress(InputError):  # it may be made for the real graph's sizes alone
            self._run_all([job for job in jobs if not self._store.outcome(job.key)], FitJob.call, finish, self._timeout)
        first, second = (self._store.outcome(job.key) or FitResult(FAILED) for job in jobs)
        return trial_remarks(jobs[0], first, second)

    def _check(self, jobs: Sequence[FitJob]) -> None:
        """Before a user's model reuses stored fits, the oldest is trained again. Raises `Outdated` if it differs."""
        checks, differing = [], []
        for code in self._reuse.unchecked & {job.model.code for job in jobs}:
            own = {job.key: job for job in jobs if job.model.code == code and job.key not in self._made_now}
            if key := self._store.oldest(own):
                self._messages.say(f"Checking that what is stored still holds: {own[key]}.")
                checks.append(dataclasses.replace(own[key], peak_memory=False))
                self._reuse.unchecked.remove(code)

        def finish(job: FitJob, result: FitResult | str) -> bool:
            self.fits_done += 1
            if not is_same_fit(_outcome(result), self._store.outcome(job.key) or FitResult(FAILED)):
                differing.append(self._reuse.outdate(job.model))
            return True

        self._run_all(checks, lambda job: job.call(afresh=True), finish, self._timeout)
        if differing:
            raise Outdated("\n".join(differing))

    def stored(self, job: AttackJob) -> AttackResult:
        """How far the store has this attack."""
        result = self._store.attack(job.key) or AttackResult()
        if not job.attack.instance.nested:
            return result
        share = min(1, result.served / max(1, job.budget))  # what is stored may have been made for another budget
        return dataclasses.replace(result, progress=dataclasses.replace(result.progress, done=share))

    def attack(self, jobs: Iterable[AttackJob]) -> dict[str, AttackResult]:
        """The result of each job by key: its finished flips, or the reason why there are none."""
        largest = {job.key: job for job in sorted(jobs, key=lambda job: job.budget)}
        results = {key: self.stored(job) for key, job in largest.items()}
        for key in largest.keys() & self.failures.keys():
            results[key] = dataclasses.replace(results[key], status=FAILED, error=self.failures[key])

        def left(job: AttackJob) -> float:
            """The work left, in estimated seconds: one attack's flips may cost a thousand times another's."""
            result = results[job.key]
            is_over = result.status != OK or result.served >= job.budget
            return 0 if is_over else max(1e-6, job.cost.seconds * (1 - result.progress.done))

        # The longest first, so that no worker ends up alone with one.
        if not (waiting := sorted(filter(left, largest.values()), key=lambda job: -job.cost.seconds)):
            return results
        total = sum(map(left, waiting))
        with self._messages.progress("Attacking", 100, "percent") as advance:

            def finish(job: AttackJob, result: AttackResult | str) -> bool:
                before = left(job)
                if isinstance(result, str):
                    result = dataclasses.replace(results[job.key], status=FAILED, error=result)
                results[job.key] = result
                if result.status == OK:
                    self._store.save_attack(job.key, result)
                elif result.status == FAILED:
                    self._failed(job, result.error)
                advance(100.001 * (before - left(job)) / total)  # so that rounding cannot leave it at 99
                return not left(job)

            timeout = self._timeout and _FITS_PER_ATTACK_STEP * self._timeout
            self._run_all(waiting, lambda job: job.call(results[job.key]), finish, timeout)
        return results

    def _failed(self, job: FitJob | AttackJob, error: str | None) -> None:
        self.failures[job.key] = text = error or "unknown error"
        if len(self.failures) == 1:
            self._messages.say(f"Failed: {job}\n{text.rstrip()}")
        elif len(self.failures) <= _FAILURES_SHOWN:
            self._messages.say(f"Failed: {job}: {text.rstrip().splitlines()[-1]}")

    def _run_all(
        self, jobs: Sequence[J], call: Callable[[J], Call], finish: Callable[[J, Any], bool], timeout: float | None
    ) -> None:
        """Keep the pool busy. `finish` gets each result, or the text of an error, and says whether the job is over."""
        if not jobs:
            return
        queue, deaths = deque(jobs), Counter[str]()
        running: dict[Future, tuple[J, float, Supplied]] = {}
        fitting_in_memory = self._pool.memory / (WORKER_BYTES + max(job.cost.bytes for job in jobs))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) if timeout else nullcontext("") as traces:
            while queue or running:
                room = max(1, min(self._pool.size, fitting_in_memory))
                while queue and len(running) + 1 <= room:
                    job = queue.popleft()
                    limited: Call = (within, timeout, Path(traces, job.key), job.method.loader()) if timeout else ()
                    supplied = dict(self._reuse.supplied)
                    apart: Call = (observed, Path.cwd(), supplied) if job.users_methods else ()
                    running[self._pool.submit(*apart, *limited, *call(job))] = job, time.monotonic(), supplied
                for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                    job, _, supplied = running.pop(future)
                    if future.cancelled():
                        raise ConnectionError("the scheduler went away")
                    if (error := future.exception()) is None:
                        deaths[job.key] = 0
                        result, seen = future.result() if job.users_methods else (future.result(), {})
                        if self._reuse.lacked(seen, supplied) or not finish(job, self._refusal(job, seen) or result):
                            queue.appendleft(job)
                    elif not self._pool.lost_worker(error):
                        finish(job, "".join(traceback.format_exception(error)))
                    elif timeout and (too_long := overrun(timeout, Path(traces, job.key))):
                        finish(job, too_long)
                    elif deaths[job.key] + 1 < _ATTEMPTS:
                        deaths[job.key] += 1
                        queue.appendleft(job)
                    else:
                        finish(job, f"Its worker died {_ATTEMPTS} times. Did it crash, or run out of memory?")
                for job, start, _ in running.values():
                    self._say_if_overdue(job, time.monotonic() - start)

    def _refusal(self, job: FitJob | AttackJob, seen: dict[str, str]) -> str | None:
        reasons = [self._reuse.record(method, seen) for method in job.users_methods if seen]
        return next(filter(None, reasons), None)

    def _say_if_overdue(self, job: FitJob | AttackJob, seconds: float) -> None:
        if self._timeout or seconds < _OVERDUE_SECONDS:
            return
        slowness = self._store.slowness(job.setting) if isinstance(job, FitJob) else None
        if seconds > _OVERDUE_FACTOR * job.cost.seconds * (slowness or 1):
            self._messages.say(f"Still running, long past its estimate: {job}. If it hangs, --timeout sets a limit.")


def _outcome(result: FitResult | str) -> FitResult:
    return FitResult(FAILED, error=result) if isinstance(result, str) else result
