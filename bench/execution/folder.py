"""One command at a time owns an output folder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bench.errors import InputError
from bench.execution.store import Store

STORE = "results.db"
LATEST, SYNTHETIC = Path("reports/latest"), Path("reports/synthetic")


def find_results(out: Path | None) -> Path:
    """The folder if it holds a store; without one, the first default folder that does."""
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
        _refuse_to_overwrite(out)
        with closing(Store(out / STORE)) as store:
            yield store
    finally:
        lock.release()


def _refuse_to_overwrite(out: Path) -> None:
    """A folder without a store may be anyone's."""
    for name, mark in (("index.html", b"<title>rgsla-bench"), ("results.csv", b"study,dataset,attack,")):
        if not (out / STORE).exists() and (out / name).is_file() and mark not in (out / name).read_bytes():
            raise InputError(f"{out / name} is not this program's and would be overwritten. Choose another --out.")
