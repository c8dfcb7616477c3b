"""The most memory that a fit adds to its worker."""

import ctypes
import dataclasses
import importlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from bench.store.outcomes import FitResult

_PAUSE_SECONDS = 0.01


def with_peak_memory(load: Callable[[], object], fit: Callable[..., FitResult], *args: Any) -> FitResult:
    with suppress(Exception, SystemExit):  # its imports do not count, and the fit reports their errors
        load()
    importlib.import_module("sklearn.metrics")  # nor does that of the scoring
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)  # or the fit would reuse, unseen, what earlier ones freed
    process, is_over = psutil.Process(), threading.Event()
    start = peak = _private_bytes(process)

    def watch() -> None:
        nonlocal peak
        while not is_over.wait(_PAUSE_SECONDS):
            peak = max(peak, _private_bytes(process))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        result = fit(*args)
    finally:
        is_over.set()
        watcher.join()
    return dataclasses.replace(result, peak_bytes=max(peak, _private_bytes(process)) - start)


def _private_bytes(process: psutil.Process) -> int:
    """Without the pages of libraries, which a worker's first fit reads in."""
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)
