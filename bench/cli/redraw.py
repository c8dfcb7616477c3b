"""The `report` command."""

import sys
from collections.abc import Sequence
from pathlib import Path

from bench.core.errors import InputError
from bench.report.build import write_report
from bench.report.metric import display_of, find_metric, remember
from bench.report.sections.set_aside import notices
from bench.store.edits import edit_report
from bench.store.folder import LATEST, STORE, find_results, open_folder
from bench.store.results import current_results


def redraw(
    out: Path | None,
    merge: Sequence[Path],
    drop: Sequence[str],
    relabel: Sequence[str],
    restore: Sequence[str],
    given_metric: str | None,
    as_math: bool | None,
) -> None:
    asked_metric = None if given_metric is None else find_metric(given_metric)
    folder = (out or LATEST) if merge else find_results(out)
    for other in merge:
        if not (other / STORE).is_file():
            raise InputError(f"There are no results in {other}. --merge takes folders that were given as --out.")
    with open_folder(folder) as store:
        display = display_of(folder, asked_metric, as_math)
        if merge:
            from bench.cli.merging import merge_folders  # it imports torch and Optuna

            merge_folders(store, folder, merge)
        edit_report(store, drop, relabel, restore)
        results = current_results(store)
        for notice in notices(results):
            print(notice, file=sys.stderr)
        if not (written := write_report(results, folder, display)) and not merge:
            raise InputError(f"{folder} holds no study yet. `run` or `sensitivity` makes one.")
        if asked_metric or as_math is not None:  # last, since a label may be no valid mathematics
            remember(folder, display)
    if written:
        print(f"Report: {written.page}")
