"""optuna.db: a copy of the searches and sweeps for Optuna's own tools. Only finished trials are written."""

import copy
import dataclasses
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy.exc import OperationalError

from bench.core.errors import InputError
from bench.core.files import replacing
from bench.methods.params import Param
from bench.methods.space import choices_of, nearest_within

Space = dict[str, BaseDistribution]
_FILE = "optuna.db"
_REMEDY = "Move it away: running its searches and sweeps again rebuilds it from results.db."
_CONSTRAINTS = "constraints"  # the system attribute by which Optuna knows a trial to be infeasible
_TABLES = {"studies", "trials", "trial_params", "trial_values", "trial_user_attributes"}


def _storage(path: Path) -> RDBStorage:
    # The path is kept out of the URL, where ? and % would have a meaning.
    return RDBStorage("sqlite:///optuna.db", engine_kwargs={"creator": lambda: sqlite3.connect(path, timeout=60)})


class _Damaged(Exception):
    """`open_optuna` turns it into a message that names the file."""


@contextmanager
def open_optuna(out: Path) -> Iterator[RDBStorage]:
    path = out / _FILE
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        if not path.exists():
            with replacing(path) as scratch:  # its tables are made in many transactions
                for leftover in out.glob(f"{scratch.name}*"):
                    leftover.unlink()
                _storage(scratch).engine.dispose()
        _check(path)
        try:
            storage = _storage(path)
        except RuntimeError as error:  # another version of Optuna wrote it
            raise InputError(f"{path}: {error} The file is untouched. {_REMEDY}") from None
        try:
            yield storage
        finally:
            storage.engine.dispose()
    except _Damaged:
        raise InputError(f"{path} is damaged. {_REMEDY}") from None
    except (sqlite3.OperationalError, OperationalError, optuna.exceptions.StorageInternalError) as error:
        if _is_about_the_tables(error):
            raise InputError(f"{path} is damaged. {_REMEDY}") from None
        raise OSError(f"cannot write {path}") from error


def _is_about_the_tables(error: BaseException | None) -> bool:
    """SQLite gives a missing column its general error code, and a full or locked disk codes of their own."""
    while error and not isinstance(error, sqlite3.Error):
        error = error.__cause__
    return isinstance(error, sqlite3.Error) and error.sqlite_errorcode == sqlite3.SQLITE_ERROR


def _check(path: Path) -> None:
    """Optuna would take a file that has lost its tables for a new one."""
    with closing(sqlite3.connect(path)) as db:
        try:
            is_whole = db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        except sqlite3.OperationalError:  # the disk's fault, not the file's
            raise
        except (sqlite3.DatabaseError, UnicodeDecodeError):
            raise _Damaged from None
    if not is_whole or not tables >= _TABLES:
        raise _Damaged


def stored_trials(storage: RDBStorage, name: str) -> list[FrozenTrial]:
    return _checked_trials(storage, name) if name in optuna.get_all_study_names(storage) else []


def write_study(storage: RDBStorage, name: str, trials: Sequence[FrozenTrial]) -> None:
    """Make these the study's trials. Optuna changes no finished trial, so a study that differs is written anew."""

    def content(trial: FrozenTrial) -> tuple:
        return trial.user_attrs["params"], trial.value, trial.system_attrs.get(_CONSTRAINTS)

    stored = stored_trials(storage, name)
    if list(map(content, stored)) != list(map(content, trials[: len(stored)])):
        optuna.delete_study(study_name=name, storage=storage)
        stored = []
    sampler = optuna.samplers.RandomSampler()  # never asked; the default one is slow to import
    study = optuna.create_study(
        storage=storage, study_name=name, direction="maximize", sampler=sampler, load_if_exists=True
    )
    study.add_trials(trials[len(stored) :])


def _checked_trials(storage: RDBStorage, name: str) -> list[FrozenTrial]:
    try:
        trials = storage.get_all_trials(storage.get_study_id_from_name(name), deepcopy=False)
    except (ValueError, LookupError, TypeError, AssertionError):  # what Optuna raises on rows that it cannot decode
        raise _Damaged from None
    for trial in trials:  # each holds its parameters twice
        if "params" not in trial.user_attrs or not trial.params.items() <= trial.user_attrs["params"].items():
            raise _Damaged
    return trials


def read_trials(out: Path) -> dict[str, list[FrozenTrial]]:
    """Those of every study in a folder, by the study's name."""
    if not (out / _FILE).exists():
        return {}
    with open_optuna(out) as storage:
        return {name: _checked_trials(storage, name) for name in optuna.get_all_study_names(storage)}


def add_trials(out: Path, trials_by_study: Mapping[str, Sequence[FrozenTrial]]) -> None:
    """Add the trials that a folder lacks. A study's name holds a hash of its inputs, so one name is one study."""
    if not trials_by_study:
        return
    with open_optuna(out) as storage:
        for name, trials in trials_by_study.items():
            stored = stored_trials(storage, name)
            ours, theirs = ([trial.user_attrs["params"] for trial in each] for each in (stored, trials))
            is_extended = theirs[: len(ours)] == ours  # then the final round of the longer search counts
            new = [trial for trial, params in zip(trials, theirs, strict=True) if params not in ours]
            write_study(storage, name, trials if is_extended else stored + new)


def with_choice(trials: Sequence[FrozenTrial], chosen: int | None) -> list[FrozenTrial]:
    """So that this trial is the study's `best_trial`, although others may have scored more with the search's one seed.

    Those did not hold up on fresh seeds. They keep their values, and are marked as infeasible.
    """
    marked = list(map(copy.copy, trials))
    for number, trial in enumerate(marked if chosen is not None else ()):
        is_rejected = number != chosen and (trial.value or 0) >= (trials[chosen or 0].value or 0)
        trial.system_attrs = {_CONSTRAINTS: [float(is_rejected)]}
    return marked


def search_distribution(spec: Param) -> BaseDistribution:
    if spec.low is None or spec.high is None:
        return CategoricalDistribution(choices_of(spec))
    if isinstance(spec.default, int):
        return IntDistribution(int(spec.low), int(spec.high), log=spec.log)
    return FloatDistribution(spec.low, spec.high, log=spec.log)


def distribution_holding(spec: Param, value: Any) -> BaseDistribution:
    """The search's distribution, widened if this value lies outside it."""
    if nearest_within(spec, value) == value:
        return search_distribution(spec)
    if spec.low is None or spec.high is None:
        return CategoricalDistribution([*choices_of(spec), value])
    if isinstance(value, int | float):
        low, high = min(spec.low, value), max(spec.high, value)
        spec = dataclasses.replace(spec, low=low, high=high, log=spec.log and low > 0)
    return search_distribution(spec)


def grid_distribution(spec: Param, values: Sequence[Any]) -> BaseDistribution:
    if any(isinstance(value, str | bool) for value in values):
        return CategoricalDistribution(list(dict.fromkeys(values)))
    if isinstance(spec.default, int):
        return IntDistribution(min(values), max(values))
    return FloatDistribution(min(values), max(values), log=spec.log and min(values) > 0)


def finished_trial(
    params: Mapping[str, Any],
    space: Space,
    value: float | None,
    seconds: float = 0,
    steps: dict[int, float] | None = None,
    **attributes: Any,
) -> FrozenTrial:
    """One that ends now, after so many seconds. Only the attribute `params` holds a value outside the space.

    Without a value it failed, or was pruned if it has scores for some `steps`.
    """
    inside = {}
    for name, distribution in space.items():
        if isinstance(distribution, CategoricalDistribution):
            fits = params[name] in distribution.choices
        else:
            fits = not isinstance(params[name], str) and distribution.low <= params[name] <= distribution.high  # type: ignore[attr-defined]
        if fits:
            inside[name] = distribution
    trial = create_trial(
        state=TrialState.COMPLETE if value is not None else TrialState.PRUNED if steps else TrialState.FAIL,
        intermediate_values=steps,
        value=value,
        params={name: params[name] for name in inside},
        distributions=inside,
        user_attrs={"params": dict(params), **attributes},
    )
    trial.datetime_complete = datetime.now()
    trial.datetime_start = trial.datetime_complete - timedelta(seconds=seconds)
    return trial
