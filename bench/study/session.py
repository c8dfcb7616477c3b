"""What one command holds while it works: the graphs, the folder, the store and the workers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from bench.core.errors import InputError, MissingData
from bench.core.graph import Attacked, Graph
from bench.data.datasets import csbm
from bench.data.datasets.catalogue import PAPER_GRAPHS, load_graph
from bench.data.datasets.published import published_attacks
from bench.data.raw import ReadOptions
from bench.runtime.messages import Messages
from bench.runtime.pools import LocalPool, Pool
from bench.runtime.runner import Runner
from bench.store.database import Store
from bench.store.folder import LATEST, STORE, SYNTHETIC, open_folder
from bench.store.outcomes import AttackResult
from bench.store.records import Command
from bench.store.tuned import TunedValues
from bench.study.definition import Study
from bench.study.shipped import Shipped

_LONGEST_TIMEOUT = 100_000


@dataclass(frozen=True)
class Setup:
    """Where and how the work is done. Only `read` and the kind of device can change a result."""

    out: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "cpu"
    export: bool = False
    dry_run: bool = False
    retrain: bool = False  # whether users' methods run again, whatever is stored
    read: ReadOptions = field(default_factory=ReadOptions)
    command: str = "Python"
    quiet: bool = False
    timeout: float | None = None  # seconds for one fit
    metric: str | None = None  # that the report shows; by default the one that the folder's report had
    options: Command | None = None  # of `command`, as parsed; None from Python

    @property
    def options_beside_a_study(self) -> dict[str, list[str]]:
        """As they are typed, those that can change a result and that a study's file cannot hold."""
        chosen = {name: value for name, value in vars(self.read).items() if value not in (None, False)}
        chosen |= {} if self.device == "cpu" else {"device": self.device}
        lists = {name: value if isinstance(value, list | tuple) else [value] for name, value in chosen.items()}
        return {f"--{name.replace('_', '-')}": [] if v == [True] else list(v) or ["none"] for name, v in lists.items()}


class Graphs:
    """Loads each graph once. A study that names none gets those of the paper's graphs that are available."""

    def __init__(self, read: ReadOptions, messages: Messages) -> None:
        self._read, self._messages = read, messages
        self._loaded: dict[str, Graph] = {}
        self._missing: dict[str, str] = {}
        self.warning = ""  # about missing data, for the terminal and the report
        self.fell_back = False

    def of(self, study: Study) -> list[Graph]:
        graphs = [self._load(source) for source in study.datasets] or self._available(study)
        by_name: dict[str, Graph] = {}
        for graph in graphs:
            if by_name.setdefault(graph.name, graph).digest != graph.digest:
                raise InputError(f"Two different data sets are called {graph.name!r}. Rename one.")
        chosen = list(by_name.values())[: 1 if study.first_dataset_only else None]
        for graph in chosen:
            for warning in graph.warnings:
                self._messages.say(f"{graph.name}: {warning}")
        return chosen

    def _load(self, source: Any) -> Graph:
        if isinstance(source, Graph):
            return source
        if str(source) not in self._loaded:
            self._loaded[str(source)] = load_graph(source, self._read)
        return self._loaded[str(source)]

    def _available(self, study: Study) -> list[Graph]:
        graphs: list[Graph] = []
        for name in PAPER_GRAPHS:
            if name in self._missing or (graphs and study.first_dataset_only):
                continue
            try:
                is_new = name not in self._loaded
                graph = self._load(name)
                if is_new and "default" in study.attacks and not study.splits:
                    published_attacks(graph)  # raises MissingData if they cannot be had
                graphs.append(graph)
            except MissingData as error:
                self._missing[name] = str(error)
        if self._missing:
            names, reason = ", ".join(self._missing), next(iter(self._missing.values()))
            if graphs:
                self.warning = f"The rest run without {names}. {reason}"
            else:
                self.warning = f"These results are on synthetic data ({csbm.NAME}), for want of {names}. {reason}"
            self._messages.say(self.warning)
        self.fell_back |= not graphs
        return graphs or [self._load(csbm.NAME)]


@dataclass(frozen=True)
class Session:
    setup: Setup
    out: Path
    graphs: Graphs
    store: Store
    pool: Pool
    runner: Runner
    tuned: TunedValues
    messages: Messages
    shipped: Shipped
    attack_results: dict[str, AttackResult] = field(default_factory=dict)  # of the attacks that it has run, by key
    attacked_graphs: dict[tuple, Attacked] = field(default_factory=dict)  # a cache
    saved_graphs: dict[Path, str] = field(default_factory=dict)  # the hash of each that it has written

    def for_study(self, study: Study) -> "Session":
        """With those results of the package that the study may use."""
        shipped = Shipped(self.messages.say, study.shipped, study.shipped and study.kind == "audit")
        return replace(self, shipped=shipped, attacked_graphs={})


@contextmanager
def open_session(setup: Setup, studies: Sequence[Study]) -> Iterator[Session]:
    messages = Messages(setup.quiet)
    _check_device(setup)
    _check_timeout(setup)
    graphs = Graphs(setup.read, messages)
    for study in studies:
        graphs.of(study)
    out = setup.out or (SYNTHETIC if graphs.fell_back else LATEST)
    with ExitStack() as stack:
        # A timeout ends the process that trains, so that must be a worker and not this one.
        pool: Pool = LocalPool(1 if setup.timeout and setup.jobs == 0 else setup.jobs)
        if setup.scheduler:
            from bench.runtime.cluster import ClusterPool

            pool = ClusterPool(setup.scheduler, messages)
        stack.callback(pool.close)
        leaves_no_trace = setup.dry_run and not (out / STORE).exists()
        store = stack.enter_context(closing(Store(None)) if leaves_no_trace else open_folder(out))
        if store.newly_damaged:
            for line in store.damage():
                messages.say(line)
        runner = Runner(store, pool, messages, setup.timeout, setup.retrain)
        yield Session(setup, out, graphs, store, pool, runner, TunedValues(out), messages, Shipped(messages.say))


def _check_timeout(setup: Setup) -> None:
    if setup.timeout is not None and not 0.001 <= setup.timeout <= _LONGEST_TIMEOUT:
        raise InputError(f"--timeout takes from 0.001 to {_LONGEST_TIMEOUT:,} seconds, not {setup.timeout:g}.")
    if setup.timeout and setup.scheduler:
        raise InputError("--timeout ends a job by ending its worker, so it needs local ones. Leave --scheduler out.")


def _check_device(setup: Setup) -> None:
    try:
        kind = torch.device(setup.device).type
    except RuntimeError:
        kind = ""
    if kind not in ("cpu", "cuda"):
        raise InputError(f"--device takes cpu, cuda or cuda:N, not {setup.device!r}.")
    if kind == "cuda" and not setup.scheduler and (torch.device(setup.device).index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"--device {setup.device}: this torch finds {torch.cuda.device_count()} GPUs. Use --device cpu."
        )
