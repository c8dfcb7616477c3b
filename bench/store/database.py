"""results.db: every fit and attack ever finished in a folder, and which of them each study asked for."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.core.errors import InputError
from bench.core.flips import FlipLog, Progress
from bench.core.hashing import digest
from bench.store.checksums import SOUND, describe_damage, seal
from bench.store.inputs import InputLog
from bench.store.outcomes import FAILED, OK, AttackResult, FitResult, pack, unpack
from bench.store.records import Run, StudyRecord
from bench.store.schema import bring_up_to_date

_OUTCOME = [field.name for field in dataclasses.fields(FitResult)]
_NUMERIC = (
    "budget", "seconds", "train_accuracy", "val_accuracy", "test_accuracy", "macro_f1", "roc_auc", "peak_bytes",
)  # fmt: skip
_RUN = "study, content, started, command, about, findings"
# A row of `cells` gives one fit its place in a study.
_ROW = (
    "dataset", "attack", "rate", "split",
    "variant",  # its label
    "model",
    "point",  # JSON: the swept parameters' values
    "seed",
    "params",  # JSON
    "params_source", "code",
    "inputs",  # hash of the attacked graph and the split
    "key", "stage",
    "budget",  # flips for each target, if only those are scored
    "changes",
    "own_attack",  # the attack's name without its victim; empty for a transfer, which was aimed at another model
    "val_key",  # of the fit that gives its validation score: its own, or one whose validation nodes were attacked
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Edit:
    """What the user asked the report to do with a name."""

    label: str | None = None
    dropped_until: int = 0  # the last turn that it is left out of


class Store:
    """Each write is one transaction, so a kill at any moment leaves a whole store."""

    def __init__(self, path: Path | None, may_be_empty: bool = True, as_copy: bool = False) -> None:
        """Without a path, an empty store in memory. With `as_copy`, a temporary copy that leaves the file as it is."""
        try:
            self._db = sqlite3.connect("" if as_copy else path or ":memory:")
        except sqlite3.OperationalError:
            raise InputError(f"{path} cannot be opened as a file. Check it, or choose another --out.") from None
        try:
            if path and as_copy:
                with closing(sqlite3.connect(path)) as original:
                    original.backup(self._db)
            self.newly_damaged = bring_up_to_date(self._db, may_be_empty)
        except (InputError, sqlite3.DatabaseError, UnicodeDecodeError) as error:
            self._db.close()
            if isinstance(error, sqlite3.OperationalError):  # the disk's fault, not the file's
                raise
            cause = error if isinstance(error, InputError) else f"is damaged ({error}). Restore it from a copy"
            otherwise = "leave its folder out of --merge" if as_copy else "move it away to start anew"
            raise InputError(f"{path} {cause}, or {otherwise}. The file is untouched.") from None
        self.inputs = InputLog(self._db)

    def close(self) -> None:
        self._db.close()

    def is_done(self, key: str, diagnostics: bool = False, export: bool = False) -> bool:
        query = f"""SELECT 1 FROM fits WHERE key = ? AND {SOUND} AND (status = 'n/a' OR status = 'ok'
                   AND (NOT ? OR diagnostics IS NOT NULL) AND (NOT ? OR learned IS NOT NULL))"""
        return self._db.execute(query, (key, diagnostics, export)).fetchone() is not None

    def outcome(self, key: str) -> FitResult | None:
        row = self._db.execute(f"SELECT {', '.join(_OUTCOME)} FROM fits WHERE key = ? AND {SOUND}", (key,)).fetchone()
        return row and FitResult(*row)

    def oldest(self, keys: Iterable[str]) -> str | None:
        """The one of these fits that was finished first, if any was."""
        query = f"SELECT rowid, key FROM fits WHERE key = ? AND status != '{FAILED}' AND {SOUND}"
        return min((row for key in keys for row in self._db.execute(query, (key,))), default=(0, None))[1]

    def save_fits(self, outcomes: Mapping[str, FitResult]) -> None:
        with self._db:
            for key, outcome in outcomes.items():
                self._save_outcome(key, outcome)

    def _save_outcome(self, key: str, outcome: FitResult) -> None:
        old = self.outcome(key)
        if old and old.status != FAILED:  # it was trained again for its diagnostics or for --export
            diagnostics, learned = outcome.diagnostics or old.diagnostics, outcome.learned or old.learned
            outcome = dataclasses.replace(old, diagnostics=diagnostics, learned=learned)
        marks = ", ?" * len(_OUTCOME)
        self._db.execute(f"REPLACE INTO fits VALUES (?{marks}, NULL)", (key, *dataclasses.astuple(outcome)))
        seal(self._db, "fits", "key", key)

    def save_timing(self, setting: tuple[str, str, str, str], seconds: float, expected: float) -> None:
        """`setting` is a fit's model, graph, code and parameters; `expected` is what its model said it would take."""
        query = """INSERT INTO timings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (model, graph, code, params)
                   DO UPDATE SET seconds = seconds + excluded.seconds, expected = expected + excluded.expected"""
        self._db.execute(query, (*setting, seconds, expected))  # committed with its fit

    def slowness(self, setting: tuple[str, str, str, str]) -> float | None:
        """Measured over expected time, in this model's most similar fits, if it has any."""
        query = """SELECT total(seconds) / total(expected), graph = ?2, code = ?3, params = ?4
                   FROM timings WHERE model = ?1 GROUP BY 2, 3, 4 ORDER BY 2 DESC, 3 DESC, 4 DESC"""
        row = self._db.execute(query, setting).fetchone()
        return row[0] if row else None

    def attack(self, key: str) -> AttackResult | None:
        query = f"SELECT flips, served, done, state, warnings, moved, remark FROM attacks WHERE key = ? AND {SOUND}"
        if not (row := self._db.execute(query, (key,)).fetchone()):
            return None
        flips, served, done, state, warnings, moved, remark = row
        log = FlipLog(np.frombuffer(flips, "<i8").reshape(-1, 3), np.frombuffer(moved, "<f4"))
        return AttackResult(Progress(log, done, unpack(state), tuple(json.loads(warnings)), remark), served)

    def save_attack(self, key: str, result: AttackResult) -> None:
        progress = result.progress
        flips, moved = progress.flips.rows.astype("<i8").tobytes(), progress.flips.values.astype("<f4").tobytes()
        state = pack(dict(progress.state)) if progress.state else None
        values = (
            key,
            flips,
            result.served,
            progress.done,
            state,
            json.dumps(progress.warnings),
            moved,
            progress.remark,
        )
        with self._db:
            self._db.execute("REPLACE INTO attacks VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", values)
            seal(self._db, "attacks", "key", key)

    def save_run(self, study: str, command: str, about: StudyRecord, result_rows: Sequence[Mapping[str, Any]]) -> int:
        """Record what a study asks for, before it is done. An exact repeat only makes its run the latest again."""
        rows = list(map(itemgetter(*_ROW), result_rows))
        # Options such as --jobs change no result, so they do not make a run a different one.
        content = digest({key: value for key, value in about.items() if key != "options"}, rows)
        query = f"""SELECT id FROM runs WHERE study = ? AND content = ? AND {SOUND}
                    AND (SELECT count(*) FROM cells WHERE run = id AND {SOUND}) >= ?
                    AND NOT EXISTS (SELECT 1 FROM cells WHERE run = id AND NOT {SOUND})"""
        now = datetime.now(UTC)
        with self._db:
            if same := self._db.execute(query, (study, content, len(rows))).fetchone():
                run = same[0]
                self._make_latest(run)
            else:
                started = now.isoformat(timespec="seconds")
                run = self._insert_run((study, content, started, command, json.dumps(about), "{}"), rows)
            self._update_findings(run, {"last_asked": now.timestamp()})  # by this a merge knows a repeat
        return run

    @property
    def last_turn(self) -> int:
        """Runs are ordered by turn: a new run takes the next one, and so does a run that is repeated."""
        query = f"""SELECT max(turn) FROM (SELECT turn FROM runs WHERE {SOUND}
                    UNION SELECT dropped_until FROM edits WHERE {SOUND})"""
        return self._db.execute(query).fetchone()[0] or 0

    def _insert_run(self, values: Sequence[str], rows: Sequence[tuple]) -> int:
        query = f"INSERT INTO runs ({_RUN}, turn) VALUES (?, ?, ?, ?, ?, ?, ?)"
        run = self._db.execute(query, (*values, self.last_turn + 1)).lastrowid
        assert run is not None
        seal(self._db, "runs", "id", run)
        self._insert_rows(run, rows)
        return run

    def _update_run(self, run: int, column: str, value: object) -> None:
        self._db.execute(f"UPDATE runs SET {column} = ? WHERE id = ?", (value, run))
        seal(self._db, "runs", "id", run)

    def _make_latest(self, run: int) -> None:
        self._update_run(run, "turn", self.last_turn + 1)

    def add_rows(self, run: int, result_rows: Sequence[Mapping[str, Any]]) -> None:
        """Add the rows that a run asks for after it has seen its first results, as an audit does."""
        with self._db:
            self._add_missing_rows(run, map(itemgetter(*_ROW), result_rows))

    def _add_missing_rows(self, run: int, rows: Iterable[tuple]) -> bool:
        """Returns whether there were any."""
        known = set(self._stored_rows(run))
        missing = [row for row in rows if row not in known]
        self._insert_rows(run, missing)
        return bool(missing)

    def _stored_rows(self, run: int) -> list[tuple]:
        query = f"SELECT {', '.join(_ROW)} FROM cells WHERE run = ? AND {SOUND} ORDER BY rowid"
        return self._db.execute(query, (run,)).fetchall()

    def _insert_rows(self, run: int, rows: Sequence[tuple]) -> None:
        query = f"INSERT INTO cells (run, {', '.join(_ROW)}) VALUES (?{', ?' * len(_ROW)})"
        self._db.executemany(query, [(run, *row) for row in rows])
        seal(self._db, "cells", "run", run)

    def save_findings(self, run: int, findings: dict[str, Any]) -> None:
        with self._db:
            self._update_findings(run, findings)

    def _findings(self, run: int) -> dict[str, Any]:
        """What was added to a run's record after its start."""
        return json.loads(self._db.execute("SELECT findings FROM runs WHERE id = ?", (run,)).fetchone()[0])

    def _update_findings(self, run: int, findings: dict[str, Any]) -> None:
        self._update_run(run, "findings", json.dumps(self._findings(run) | findings))

    def runs(self) -> list[Run]:
        """The latest last."""
        names = ("id", "turn", "study", "started", "command")
        rows = self._db.execute(f"SELECT {', '.join(names)}, about, findings FROM runs WHERE {SOUND} ORDER BY turn")
        return [
            dict(zip(names, values, strict=True)) | json.loads(about) | json.loads(findings)
            for *values, about, findings in rows
        ]

    def rows(self, runs: Iterable[int]) -> pd.DataFrame:
        """These runs' cells with their outcomes; the status of a fit still to do is `missing`."""
        outcome = ", ".join(name for name in _OUTCOME if name not in ("status", "learned"))
        query = f"""SELECT run, cells.{", cells.".join(_ROW)}, coalesce(status, 'missing') AS status, {outcome}
                    FROM cells LEFT JOIN fits ON fits.key = cells.key AND fits.{SOUND}
                    WHERE run IN ({", ".join(map(str, runs))}) AND cells.{SOUND} ORDER BY cells.rowid"""
        rows = pd.read_sql(query, self._db).astype(dict.fromkeys(_NUMERIC, float) | {"error": object})
        for row in rows[(rows.val_key != rows.key) & (rows.status == OK)].itertuples():
            if validation := self.outcome(row.val_key):
                scores = self.outcome(row.key).validated_by(validation)  # type: ignore[union-attr]
            else:
                scores = FitResult("missing")
            for name in ("status", "error", "val_accuracy", "test_accuracy", "nodes"):
                rows.loc[row.Index, name] = getattr(scores, name)
        return rows

    def edits(self) -> dict[str, Edit]:
        return {name: Edit(*edit) for name, *edit, _ in self._db.execute(f"SELECT * FROM edits WHERE {SOUND}")}

    def save_edits(self, edits: Mapping[str, Edit]) -> None:
        with self._db:
            for name, edit in edits.items():
                self._db.execute("REPLACE INTO edits VALUES (?, ?, ?, NULL)", (name, *dataclasses.astuple(edit)))
                seal(self._db, "edits", "name", name)

    def damage(self) -> list[str]:
        """A sentence for each damaged row that has not been made anew."""
        return describe_damage(self._db)

    def merge(self, other: "Store") -> int:
        """Add what this store lacks of another. Returns the number of new runs.

        The other's runs that are new, or that were repeated or finished since the last merge, count as the latest.
        """
        if names := self.inputs.conflicts(other.inputs):
            raise InputError(
                f"The folders hold results of one model with different contents of {', '.join(names)}, so they "
                "cannot be merged. Run it again in one of them."
            )
        for (key,) in other._db.execute(f"SELECT key FROM attacks WHERE {SOUND}"):
            theirs, ours = other.attack(key), self.attack(key)
            if theirs and (not ours or (theirs.served, theirs.progress.done) > (ours.served, ours.progress.done)):
                self.save_attack(key, theirs)
        with self._db:
            self.inputs.merge(other.inputs)
            for key, *outcome, _ in other._db.execute(f"SELECT * FROM fits WHERE {SOUND}"):
                self._save_outcome(key, FitResult(*outcome))
            runs = other._db.execute(f"SELECT id, {_RUN} FROM runs WHERE {SOUND} ORDER BY turn")
            return sum(self._merge_run(values, other._stored_rows(run)) for run, *values in runs)

    def _merge_run(self, values: Sequence[str], rows: list[tuple]) -> bool:
        """Returns whether the run is new here."""
        study, content, started, *_, findings = values
        query = f"SELECT started, id FROM runs WHERE study = ? AND content = ? AND {SOUND}"
        same_request = dict(self._db.execute(query, (study, content)).fetchall())
        if started in same_request:
            run, theirs = same_request[started], json.loads(findings)
            ours = self._findings(run)
            was_repeated = theirs.get("last_asked", 0) > ours.get("last_asked", 0)
            if self._add_missing_rows(run, rows) or was_repeated:
                self._make_latest(run)
            self._update_findings(run, theirs if was_repeated else theirs | ours)
            return False
        run = self._insert_run(values, rows)
        # It may be an unfinished copy of a run that was finished here, and which it now replaces.
        for earlier in same_request.values():
            self._add_missing_rows(run, self._stored_rows(earlier))
            self._update_findings(run, self._findings(earlier) | self._findings(run))
        return True
