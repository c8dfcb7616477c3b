"""One command at a time owns an output folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bench.core.errors import InputError
from bench.core.output import OutputFolder
from bench.store.database import Store

STORE = "results.db"
LATEST, SYNTHETIC = Path("reports/latest"), Path("reports/synthetic")
_MADE_FROM_THE_STORE = ("index.html", "results.csv", "tuned.json", "optuna.db", "attacks")


def find_results(out: Path | None) -> Path:
    """The given folder, or else the first default folder, provided that it holds a store."""
    for folder in [out] if out else [LATEST, SYNTHETIC]:
        if (folder / STORE).is_file():
            return folder
    raise InputError(f"There are no results in {out or LATEST}. Run something first, or give their folder with --out.")


@contextmanager
def open_folder(out: Path) -> Iterator[Store]:
    """The folder's store, under a lock that the system drops if this process dies."""
    lock = FileLock(out / ".lock", blocking=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another command is using {out}. Wait for it, or choose another --out.") from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot use {out} as a folder ({error.strerror}). Choose another --out.") from None
    try:
        is_new = not (out / STORE).exists()
        if is_new:
            OutputFolder(out).disown()
        # A first command that was killed at once leaves an empty store too, but nothing beside it.
        may_be_empty = is_new or not any((out / name).exists() for name in _MADE_FROM_THE_STORE)
        with closing(Store(out / STORE, may_be_empty)) as store, _saying_what_is_kept(out):
            yield store
    finally:
        lock.release()


@contextmanager
def _saying_what_is_kept(out: Path) -> Iterator[None]:
    """Tells the user after an error whether results are kept. Writes to a deleted file may even seem to succeed."""
    opened = (out / STORE).stat()

    def check() -> None:
        if not (out / STORE).is_file() or not os.path.samestat(opened, (out / STORE).stat()):
            raise FileNotFoundError(
                f"{out / STORE} was deleted or moved while the command ran, so its results are no longer there. "
                "Move it back to go on from it; otherwise the same command starts anew"
            ) from None

    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        check()
        error.add_note("What was finished is kept, and the same command goes on from there.")
        raise
    except KeyboardInterrupt:
        check()
        raise
    check()
