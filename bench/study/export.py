"""--export: predictions and probabilities under the original node ids, and the graphs that models learned.

predictions/STUDY and graphs/STUDY hold the files of one command. Those of an earlier command are moved aside.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bench.core.files import csv_text, safe_name, write
from bench.store.outcomes import OK, FitResult, pack, unpack
from bench.study.evaluate import Resolved
from bench.study.session import Session

_LONGEST_NAME = 200


def export(session: Session, study_name: str, fits: Sequence[Resolved]) -> None:
    predictions, graphs = (session.out / kind / safe_name(study_name) for kind in ("predictions", "graphs"))
    # The files are made twice, to compare and to write, because together they may not fit in memory.
    if _hold_other_files([predictions, graphs], _files(session, fits, predictions, graphs)):
        moved = " and ".join(map(str, _move_aside([predictions, graphs])))
        session.messages.say(f"An earlier command exported other files for {study_name}. They are now in {moved}.")
    for path, content in _files(session, fits, predictions, graphs):
        write(path, content)


def _hold_other_files(folders: Sequence[Path], files: Iterable[tuple[Path, bytes]]) -> bool:
    """Whether the folders have a file that is not among these, or that has another content."""
    present = {path for folder in folders for path in folder.glob("[!.]*")}
    if not present:
        return False
    unchanged = {path for path, content in files if path in present and path.read_bytes() == content}
    return unchanged != present


def _move_aside(folders: Sequence[Path]) -> list[Path]:
    """Rename those that exist, all with the first number that is free. Returns their new paths."""
    for number in itertools.count(1):
        targets = {folder: folder.with_name(f"{folder.name}_earlier-{number}") for folder in folders}
        if not any(target.exists() for target in targets.values()):
            break
    return [folder.rename(target) for folder, target in targets.items() if folder.exists()]


def _files(session: Session, fits: Sequence[Resolved], predictions: Path, graphs: Path) -> Iterator[tuple[Path, bytes]]:
    for fit in fits:
        outcome = session.store.outcome(fit.key)
        if outcome is None or outcome.status != OK:
            continue
        name, graph = _file_name(fit), fit.job.graph
        learned = unpack(outcome.learned)
        table = _predictions(fit, outcome, learned.pop("probabilities", None))
        yield predictions / f"{name}.csv", csv_text(table).encode()
        if learned:
            header = {"format": b"csr", "shape": graph.adjacency.shape, "node_ids": graph.node_ids}
            yield graphs / f"{name}.npz", pack(header | learned)


def _file_name(fit: Resolved) -> str:
    parts = [fit.variant.label, *(f"{name}-{value}" for name, value in fit.cell.point.items()), f"seed{fit.job.seed}"]
    name = "_".join([fit.cell.aimed.stem, *map(safe_name, parts)])
    return name if len(name) < _LONGEST_NAME else safe_name(name)


def _predictions(fit: Resolved, outcome: FitResult, probabilities: np.ndarray | None) -> pd.DataFrame:
    graph, split = fit.job.graph, fit.job.attacked.split
    classes = np.array([*graph.class_names, ""])  # an unlabelled node's -1 picks the last
    role = np.full(graph.n_nodes, "", dtype=object)
    role[split.train], role[split.val], role[split.test] = "train", "val", "test"
    predicted = classes[unpack(outcome.nodes)["predictions"]]
    table = pd.DataFrame({"id": graph.node_ids, "split": role, "label": classes[graph.labels], "prediction": predicted})
    if probabilities is None:
        return table
    columns = [f"p_{name}" for name in graph.class_names]
    return pd.concat([table, pd.DataFrame(probabilities, columns=columns)], axis=1)
