"""Where jobs run on this machine. `cluster` has the same interface."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

import loky
import psutil
import torch
from loky.process_executor import BrokenProcessPool
from threadpoolctl import threadpool_limits

from bench.isolation.running import ONE_JOB
from bench.runtime.memory_limit import memory_limit
from bench.runtime.worker_cache import WorkerCache

_WORKER_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    # glibc would hand every large temporary back to the system and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # large pages, for products that jump about in memory
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(2 << 30),  # loky would take the workers' caches for a leak
}
_PR_SET_PDEATHSIG = 1


class Pool(Protocol):
    @property
    def size(self) -> int:
        """How many jobs it should be given at once."""

    @property
    def memory(self) -> float:
        """The bytes that all its workers may use together."""

    def submit(self, function: Callable[..., Any], *args: Any) -> Future: ...

    def lost_worker(self, error: BaseException) -> bool:
        """Whether this error of a future means that its worker died, and the job deserves another."""

    def close(self) -> None: ...


def single_threaded(function: Callable[..., Any], *args: Any) -> Any:
    """Call on one thread, while no other job runs in this process, since seeds and the working folder are global."""
    with ONE_JOB, threadpool_limits(1):
        threads = torch.get_num_threads()
        dtype = torch.get_default_dtype()
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float32)
        torch.set_flush_denormal(True)  # weights that decay to subnormal floats slow a fit severalfold
        try:
            with torch.enable_grad():  # on leaving, it undoes whatever a model switched
                return function(*args)
        finally:
            torch.set_default_dtype(dtype)
            torch.set_flush_denormal(False)
            torch.set_num_threads(threads)


def _start_worker(driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    if sys.platform == "linux":  # the thread below never runs while native code holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))

    def exit_with_driver() -> None:
        try:
            process = psutil.Process(driver)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    threading.Thread(target=exit_with_driver, daemon=True).start()


class LocalPool:
    """One executor for each worker, so that a worker's death costs only its own job. 0 workers: in-process."""

    def __init__(self, workers: int | None) -> None:
        self._in_process = workers == 0
        self.size = loky.cpu_count() if workers is None else max(1, workers)
        self.memory = memory_limit()
        self._latest: dict[loky.ProcessPoolExecutor, Future] = {}
        self._caches: dict[loky.ProcessPoolExecutor, WorkerCache] = {}
        self._other_threads = set(threading.enumerate())

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        if self._in_process:
            future: Future = Future()
            future.set_result(single_threaded(function, *args))
            return future
        for executor in [executor for executor, future in self._latest.items() if future.done()]:
            try:
                return self._give(executor, function, args)
            except BrokenProcessPool:
                del self._latest[executor], self._caches[executor]
                executor.shutdown(kill_workers=True)
        executor = loky.ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT
        )
        return self._give(executor, function, args)

    def _give(self, executor: loky.ProcessPoolExecutor, function: Callable[..., Any], args: tuple) -> Future:
        last = self._latest.get(executor)
        if last is None or last.cancelled() or last.exception():  # a call that failed may never have arrived
            self._caches[executor] = WorkerCache()
        self._latest[executor] = executor.submit(single_threaded, *self._caches[executor].call(function, args))
        return self._latest[executor]

    def lost_worker(self, error: BaseException) -> bool:
        return isinstance(error, BrokenProcessPool)

    def close(self) -> None:
        while self._latest:
            self._latest.popitem()[0].shutdown(kill_workers=True)
        # loky does not wait for these. One that Python's exit cuts short leaves a semaphore, and a warning of a leak.
        for thread in set(threading.enumerate()) - self._other_threads:
            if thread.name == "QueueFeederThread":
                thread.join(timeout=1)
