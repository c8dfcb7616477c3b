"""`report --merge`: adds what other output folders hold to this one, and leaves those as they are."""

import sys
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from bench.core.output import write_keeping
from bench.store.database import Store
from bench.store.folder import STORE
from bench.store.tuned import TunedValues
from bench.tuning.optuna_db import add_trials, read_trials


def merge_folders(store: Store, folder: Path, others: Sequence[Path]) -> None:
    with ExitStack() as stack:
        # Every file is opened first, so that a damaged one is refused before anything has changed.
        stores = [
            stack.enter_context(closing(Store(other / STORE, may_be_empty=False, as_copy=True))) for other in others
        ]
        tuned_values = [TunedValues(other) for other in others]
        trials = [read_trials(other) for other in others]
        tuned = TunedValues(folder)
        for their_trials in trials:
            add_trials(folder, their_trials)
        for other, their_store, their_values in zip(others, stores, tuned_values, strict=True):
            tuned.merge(their_values)
            _copy_attacked_graphs(other, folder)
            _say(f"Merged {other}: {store.merge(their_store)} new runs.")
            for sentence in their_store.damage():
                _say(f"{other}: {sentence}")


def _copy_attacked_graphs(source: Path, folder: Path) -> None:
    for path in sorted(source.glob("attacks/[!.]*.npz")):  # a write that was killed leaves a hidden file
        if not _is_whole(path):
            _say(f"{path} is damaged and was not merged. The command that made it writes it again.")
            continue
        write_keeping(folder / "attacks" / path.name, path.read_bytes())


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
        return False


def _say(text: str) -> None:
    print(text, file=sys.stderr)
