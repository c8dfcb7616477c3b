"""SQLite checks its pages but not what they hold, so each row carries a checksum.

A damaged row stays where it is, with a mark that keeps every query from reading it.
"""

import io
import json
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

DAMAGED = -1
SOUND = f"checksum IS NOT {DAMAGED}"
_TABLES = ("fits", "attacks", "runs", "cells", "edits")
_JSON = ("about", "findings", "point", "params", "warnings")
_PACKED = ("nodes", "diagnostics", "learned", "state")


def seal(db: sqlite3.Connection, table: str, column: str, value: object) -> None:
    """Give the rows that were just written their checksums."""
    rows = _rows(db, table, f"{column} = ?", value)
    _save(db, table, [(_checksum(values), rowid) for rowid, _, values in rows])


def mark_damaged(db: sqlite3.Connection) -> int:
    """Returns how many damaged rows it found. A row from a format without checksums gets one, if it can be read."""
    found = 0
    for table in _TABLES:
        changes = []
        for rowid, stored, values in _rows(db, table):
            actual = _checksum(values)
            if stored is None and all(map(_is_readable, values, values.values())):
                changes.append((actual, rowid))
            elif stored != actual:
                changes.append((DAMAGED, rowid))
        with db:
            _save(db, table, changes)
            if damaged := sum(checksum == DAMAGED for checksum, _ in changes):
                db.execute(f"REINDEX {table}")  # the damage may lie in a key
        found += damaged
    return found


def describe_damage(db: sqlite3.Connection) -> list[str]:
    query = f"""SELECT variant, dataset, rate, seed FROM fits LEFT JOIN cells ON cells.key = fits.key AND cells.{SOUND}
                WHERE NOT fits.{SOUND} GROUP BY fits.rowid"""
    found = [
        f"The stored fit of {label} on {dataset} at {100 * rate:g}%, seed {seed}," if label else "A stored fit"
        for label, dataset, rate, seed in db.execute(query)
    ]
    found += ["A stored attack" for _ in db.execute(f"SELECT 1 FROM attacks WHERE NOT {SOUND}")]
    lines = [f"{what} is damaged and is not used. The command that asked for it makes it anew." for what in found]
    query = f"""SELECT id, CAST(command AS BLOB) FROM runs
                WHERE NOT {SOUND} OR id IN (SELECT run FROM cells WHERE NOT {SOUND})"""
    lines += [
        f"The record of run {run} is damaged, so the report may lack its results. Its fits are kept, and its command "
        f"shows them again: {command.decode(errors='replace')}"
        for run, command in db.execute(query)
    ]
    edits = db.execute(f"SELECT 1 FROM edits WHERE NOT {SOUND}")
    return lines + ["A stored --drop or --relabel is damaged and is not used. Give it again." for _ in edits]


def _save(db: sqlite3.Connection, table: str, checksums: list[tuple[int, int]]) -> None:
    db.executemany(f"UPDATE {table} SET checksum = ? WHERE rowid = ?", checksums)


def _rows(db: sqlite3.Connection, table: str, where: str = "1", *values: object) -> Iterator[tuple[int, Any, dict]]:
    """Each sound row's id, its stored checksum and its other values. Text stays bytes, since it may be damaged."""
    db.text_factory = bytes
    try:
        rows = db.execute(f"SELECT rowid, * FROM {table} WHERE {where} AND {SOUND}", values)
        columns = [column[0] for column in rows.description[1:]]
        for rowid, *row in rows:
            by_column = dict(zip(columns, row, strict=True))
            yield rowid, by_column.pop("checksum"), by_column
    finally:
        db.text_factory = str


def _checksum(row: dict[str, Any]) -> int:
    return zlib.crc32(b"\0".join(value if isinstance(value, bytes) else repr(value).encode() for value in row.values()))


def _is_readable(column: str, value: object) -> bool:
    if not isinstance(value, bytes) or column in ("flips", "moved"):
        return True
    try:
        if column in _PACKED:
            return zipfile.ZipFile(io.BytesIO(value)).testzip() is None
        text = value.decode()
        return column not in _JSON or json.loads(text) is not None
    except (ValueError, EOFError, RuntimeError, OSError, zipfile.BadZipFile, zlib.error):
        return False
