"""The tables of results.db, and opening one of any released format."""

import sqlite3
from contextlib import closing

from bench.core.errors import InputError
from bench.store.checksums import DAMAGED, mark_damaged
from bench.store.upgrades import upgrade_runs

FORMAT = 3
_APPLICATION = int.from_bytes(b"RGSL")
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
# One that changes a row must set its checksum to NULL, unless it is DAMAGED.
_MIGRATIONS = {
    1: """
    ALTER TABLE attacks ADD COLUMN served INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE attacks ADD COLUMN done REAL NOT NULL DEFAULT 0;
    ALTER TABLE attacks ADD COLUMN state BLOB;
    ALTER TABLE attacks ADD COLUMN warnings TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE attacks ADD COLUMN moved BLOB NOT NULL DEFAULT x'';
    ALTER TABLE attacks ADD COLUMN remark TEXT NOT NULL DEFAULT '';
    ALTER TABLE fits ADD COLUMN macro_f1 REAL;
    ALTER TABLE fits ADD COLUMN roc_auc REAL;
    ALTER TABLE fits ADD COLUMN peak_bytes INTEGER;
    ALTER TABLE cells ADD COLUMN stage TEXT NOT NULL DEFAULT 'poisoning';
    ALTER TABLE cells ADD COLUMN budget INTEGER;
    ALTER TABLE cells ADD COLUMN changes TEXT NOT NULL DEFAULT 'edges';
    ALTER TABLE runs ADD COLUMN turn INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET turn = id;
    ALTER TABLE fits ADD COLUMN checksum INTEGER;
    ALTER TABLE attacks ADD COLUMN checksum INTEGER;
    ALTER TABLE runs ADD COLUMN checksum INTEGER;
    ALTER TABLE cells ADD COLUMN checksum INTEGER;
    CREATE TABLE edits (name TEXT PRIMARY KEY, label TEXT, dropped_until INTEGER NOT NULL, checksum INTEGER);
    CREATE TABLE timings (
        model TEXT, graph TEXT, code TEXT, params TEXT, seconds REAL, expected REAL,
        PRIMARY KEY (model, graph, code, params)
    );
    """,
    2: f"""
    ALTER TABLE cells RENAME COLUMN series TO variant;
    ALTER TABLE cells ADD COLUMN own_attack TEXT;
    ALTER TABLE cells ADD COLUMN val_key TEXT;
    CREATE TABLE inputs (source TEXT, code TEXT, name TEXT, hash TEXT, PRIMARY KEY (source, code, name, hash));
    UPDATE cells SET own_attack = attack, val_key = key, checksum = NULL WHERE checksum IS NOT {DAMAGED};
    """,
}


def bring_up_to_date(db: sqlite3.Connection, may_be_empty: bool) -> int:
    """Create or migrate the tables. A damaged, foreign or newer database is refused before anything is written.

    Returns the number of rows that are newly found to be damaged.
    """
    application, version, check = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version", "quick_check")
    )
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone() and not version:
        if not may_be_empty:
            raise sqlite3.DatabaseError("it is empty")
        db.executescript(_SCHEMA)
    elif application != _APPLICATION:
        raise InputError("is another program's database. Choose another folder")
    elif version > FORMAT:
        raise InputError(f"has format {version}, but this version reads up to {FORMAT}. Upgrade rgsla-bench")
    elif check != "ok":
        raise sqlite3.DatabaseError(check.splitlines()[-1])
    elif _columns(db) != _columns_of_format(version):
        raise sqlite3.DatabaseError(f"its tables are not those of format {version}")
    if version < 2:
        db.executescript(f"BEGIN; {_MIGRATIONS[1]} PRAGMA user_version = 2; COMMIT;")
    damaged = mark_damaged(db)  # before any row is rewritten, which would hide its damage
    if version < 3:
        with db:
            db.executescript(f"BEGIN; {_MIGRATIONS[2]} PRAGMA user_version = 3;")
            upgrade_runs(db)
        mark_damaged(db)
    return damaged


def _columns(db: sqlite3.Connection) -> set[tuple[bytes, bytes]]:
    """Of this program's tables; a user may have added some."""
    query = """SELECT CAST(t.name AS BLOB), CAST(c.name AS BLOB) FROM sqlite_master t, pragma_table_info(t.name) c
               WHERE t.name IN ('fits', 'attacks', 'runs', 'cells', 'edits', 'timings', 'inputs')"""
    return set(db.execute(query))


def _columns_of_format(version: int) -> set[tuple[bytes, bytes]]:
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(_SCHEMA + "".join(_MIGRATIONS[old] for old in range(1, version)))
        return _columns(model)
