"""Notices and progress, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_SECONDS = 30


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


class Messages:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, force_jupyter=False
        )
        self._said: set[str] = set()

    def say(self, text: str) -> None:
        """Print it, unless it was already said."""
        if text not in self._said:
            self._said.add(text)
            self._console.print(text, soft_wrap=True)

    @contextmanager
    def progress(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        """A bar with the time left; in a log file, a line now and then."""
        columns = (
            TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TextColumn(unit),
            TimeRemainingColumn(elapsed_when_finished=True),
        )  # fmt: skip
        options = {"console": self._console, "speed_estimate_period": 300, "refresh_per_second": 2}
        with Progress(*columns, **options) as bar:  # type: ignore[arg-type]
            task, logged = bar.add_task(title, total=total), time.monotonic()

            def advance(amount: int) -> None:
                nonlocal logged
                bar.advance(task, amount)
                if not self._console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                    logged, state = time.monotonic(), bar.tasks[0]
                    left = timedelta(seconds=state.time_remaining or 0)
                    self.say(f"{title}: {state.completed:.0f}/{total} {unit}, {left} left")

            yield advance
