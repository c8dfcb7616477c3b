"""Which files and environment variables the results of a user's method come from."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping

Inputs = dict[str, set[str]]  # by name, the hashes that were seen; several if it changed while the method ran


class InputLog:
    """`source` identifies a method's code alone. `code`, which enters keys, stands for that code with its inputs."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def of(self, source: str) -> dict[str, Inputs]:
        """By code, the latest first."""
        found: dict[str, Inputs] = defaultdict(dict)
        query = "SELECT code, name, hash FROM inputs WHERE source = ? ORDER BY name != '', rowid DESC"
        for code, name, value in self._db.execute(query, (source,)):
            found[code].setdefault(name, set()).add(value)
        return {code: {name: each for name, each in inputs.items() if name} for code, inputs in found.items()}

    def add(self, source: str, code: str, seen: Mapping[str, str]) -> None:
        """A row without a name records that the code exists, and when it came."""
        with self._db:
            rows = [(source, code, *each) for each in [("", ""), *seen.items()]]
            self._db.executemany("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?)", rows)

    def conflicts(self, other: "InputLog") -> list[str]:
        """The inputs that had other contents there, for results that would share their keys with ours."""
        ours: dict[tuple[str, str], set[str]] = defaultdict(set)
        theirs: dict[tuple[str, str], set[str]] = defaultdict(set)
        for log, hashes in ((self, ours), (other, theirs)):
            for code, name, value in log._db.execute("SELECT code, name, hash FROM inputs"):
                hashes[code, name].add(value)
        return sorted({key[1] for key in ours.keys() & theirs.keys() if ours[key].isdisjoint(theirs[key])})

    def merge(self, other: "InputLog") -> None:
        rows = other._db.execute("SELECT * FROM inputs ORDER BY rowid")
        self._db.executemany("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?, ?)", rows)
