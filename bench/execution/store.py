"""results.db: every fit and attack ever finished in a folder, and which of them each study asked for."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.errors import InputError
from bench.execution.fit_result import FAILED, FitResult, pack, unpack
from bench.hashing import digest

FORMAT = 2
_APPLICATION = int.from_bytes(b"RGSL")
_OUTCOME = [field.name for field in dataclasses.fields(FitResult)]
_SCHEMA = f"""
BEGIN;
CREATE TABLE fits (
    key TEXT PRIMARY KEY, status TEXT NOT NULL, seconds REAL, error TEXT, train_accuracy REAL,
    val_accuracy REAL, test_accuracy REAL, learns_graph INTEGER, nodes BLOB, diagnostics BLOB, learned BLOB
);
CREATE TABLE attacks (key TEXT PRIMARY KEY, flips BLOB NOT NULL);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, study TEXT NOT NULL, content TEXT NOT NULL, started TEXT NOT NULL,
    command TEXT NOT NULL, about TEXT NOT NULL, findings TEXT NOT NULL DEFAULT '{{}}'
);
CREATE TABLE cells (
    run INTEGER NOT NULL REFERENCES runs, dataset TEXT, attack TEXT, rate REAL, split TEXT, series TEXT,
    model TEXT, point TEXT, seed INTEGER, params TEXT, params_source TEXT, code TEXT, inputs TEXT, key TEXT
);
CREATE INDEX cells_by_run ON cells (run);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = 1;
COMMIT;
"""
# From each format to the next. A new store starts at format 1 and takes them all.
_MIGRATIONS = {
    1: """
    ALTER TABLE attacks ADD COLUMN served INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE attacks ADD COLUMN done REAL NOT NULL DEFAULT 0;
    ALTER TABLE attacks ADD COLUMN state BLOB;
    ALTER TABLE attacks ADD COLUMN warnings TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE cells ADD COLUMN stage TEXT NOT NULL DEFAULT 'poisoning';
    """,
}


@dataclasses.dataclass(frozen=True)
class Cell:
    """One fit's place in a study."""

    dataset: str
    attack: str
    rate: float
    split: str
    series: str  # the label of its line or row
    model: str
    point: str  # JSON: the swept parameters' values
    seed: int
    params: str  # JSON
    params_source: str
    code: str
    inputs: str  # hash of the attacked graph and the split
    key: str
    stage: str


@dataclasses.dataclass(frozen=True)
class AttackRow:
    """An attack as far as it has come."""

    flips: np.ndarray  # rows of (step, i, j)
    served: int  # the largest budget for which they are final
    done: float
    state: Mapping[str, np.ndarray]
    warnings: tuple[str, ...]


class Store:
    """Each write is one transaction, so a kill at any moment leaves a whole store."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, an empty store in memory."""
        self._db = sqlite3.connect(path or ":memory:")
        try:
            self._open()
        except (InputError, sqlite3.DatabaseError) as error:
            self._db.close()
            if isinstance(error, sqlite3.OperationalError):  # the disk's fault, not the file's
                raise
            cause = error if isinstance(error, InputError) else f"is damaged ({error}). Restore it"
            raise InputError(f"{path} {cause}, or choose another --out. The file is untouched.") from None

    def _open(self) -> None:
        application, version, check = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "quick_check")
        )
        if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone() and not version:
            self._db.executescript(_SCHEMA)
        elif application != _APPLICATION:
            raise InputError("is another program's database. Move it")
        elif version > FORMAT:
            raise InputError(f"has format {version}, but this version reads up to {FORMAT}. Upgrade rgsla-bench")
        elif check != "ok":
            raise sqlite3.DatabaseError(check.splitlines()[-1])
        for old in range(max(1, version), FORMAT):
            self._db.executescript(f"BEGIN; {_MIGRATIONS[old]} PRAGMA user_version = {old + 1}; COMMIT;")

    def close(self) -> None:
        self._db.close()

    def is_done(self, key: str, diagnostics: bool = False, export: bool = False) -> bool:
        query = """SELECT 1 FROM fits WHERE key = ? AND (status = 'n/a' OR status = 'ok'
                   AND (NOT ? OR diagnostics IS NOT NULL) AND (NOT ? OR NOT learns_graph OR learned IS NOT NULL))"""
        return self._db.execute(query, (key, diagnostics, export)).fetchone() is not None

    def outcome(self, key: str) -> FitResult | None:
        row = self._db.execute(f"SELECT {', '.join(_OUTCOME)} FROM fits WHERE key = ?", (key,)).fetchone()
        return row and FitResult(*row)

    def save_fits(self, outcomes: Mapping[str, FitResult]) -> None:
        with self._db:
            for key, outcome in outcomes.items():
                self._save_outcome(key, outcome)

    def _save_outcome(self, key: str, outcome: FitResult) -> None:
        if (old := self.outcome(key)) and old.status != FAILED:  # done again, to keep more of it
            diagnostics, learned = outcome.diagnostics or old.diagnostics, outcome.learned or old.learned
            outcome = dataclasses.replace(old, diagnostics=diagnostics, learned=learned)
        marks = ", ?" * len(_OUTCOME)
        self._db.execute(f"REPLACE INTO fits VALUES (?{marks})", (key, *dataclasses.astuple(outcome)))

    def attack(self, key: str) -> AttackRow | None:
        query = "SELECT flips, served, done, state, warnings FROM attacks WHERE key = ?"
        if not (row := self._db.execute(query, (key,)).fetchone()):
            return None
        flips, served, done, state, warnings = row
        rows = np.frombuffer(flips, "<i8").reshape(-1, 3)
        return AttackRow(rows, served, done, unpack(state), tuple(json.loads(warnings)))

    def save_attack(self, key: str, row: AttackRow) -> None:
        state = pack(dict(row.state)) if row.state else None
        values = (key, row.flips.astype("<i8").tobytes(), row.served, row.done, state, json.dumps(row.warnings))
        with self._db:
            self._db.execute("REPLACE INTO attacks VALUES (?, ?, ?, ?, ?, ?)", values)

    def save_run(self, study: str, command: str, about: dict[str, Any], cells: Sequence[Cell]) -> int:
        """Record what a study asks for, before it is done. An exact repeat of its last run adds nothing."""
        rows = [tuple(vars(cell).values()) for cell in cells]
        content = digest(about, rows)
        last = self._db.execute("SELECT id, content FROM runs WHERE study = ? ORDER BY id DESC", (study,)).fetchone()
        if last and last[1] == content:
            return last[0]
        with self._db:
            run = self._db.execute(
                "INSERT INTO runs (study, content, started, command, about) VALUES (?, ?, ?, ?, ?)",
                (study, content, datetime.now(UTC).isoformat(timespec="seconds"), command, json.dumps(about)),
            ).lastrowid
            assert run is not None
            self._insert_cells(run, rows)
        return run

    def add_cells(self, run: int, cells: Sequence[Cell]) -> None:
        """Those that a run asks for once it has seen its first results."""
        known = {row[1:] for row in self._db.execute("SELECT * FROM cells WHERE run = ?", (run,))}
        with self._db:
            self._insert_cells(run, [row for cell in cells if (row := dataclasses.astuple(cell)) not in known])

    def _insert_cells(self, run: int, rows: Sequence[tuple]) -> None:
        marks = ", ?" * len(dataclasses.fields(Cell))
        self._db.executemany(f"INSERT INTO cells VALUES (?{marks})", [(run, *row) for row in rows])

    def save_findings(self, run: int, findings: dict[str, Any]) -> None:
        with self._db:
            self._db.execute("UPDATE runs SET findings = ? WHERE id = ?", (json.dumps(findings), run))

    def runs(self) -> list[dict[str, Any]]:
        """Oldest first."""
        names = ("id", "study", "started", "command")
        rows = self._db.execute(f"SELECT {', '.join(names)}, about, findings FROM runs ORDER BY id")
        return [dict(zip(names, row, strict=False)) | json.loads(row[-2]) | json.loads(row[-1]) for row in rows]

    def cells(self, runs: Iterable[int]) -> pd.DataFrame:
        """These runs' cells with their outcomes; the status of a fit still to do is `missing`."""
        outcome = [name for name in _OUTCOME if name not in ("status", "learned")]
        query = f"""SELECT cells.*, coalesce(status, 'missing') AS status, {", ".join(outcome)}
                    FROM cells LEFT JOIN fits USING (key)
                    WHERE run IN (SELECT value FROM json_each(?)) ORDER BY cells.rowid"""
        numeric = dict.fromkeys(["seconds", "train_accuracy", "val_accuracy", "test_accuracy"], float)
        return pd.read_sql(query, self._db, params=(json.dumps(list(runs)),)).astype(numeric)
