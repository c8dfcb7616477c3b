"""Writing files so that a reader never meets half of one, and users' text stays text."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bench.core.hashing import digest

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+(e[+-]?\d+)?$)")


def safe_name(text: str) -> str:
    """A file name for any text. Text that had to change gets a hash, so that names stay distinct."""
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip(".-")[:80]
    return plain if plain == text and text else f"{plain or 'x'}-{digest(text)[:6]}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".part-{path.name}")  # a fixed name, so a rerun clears what a kill left
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: bytes | str) -> None:
    data = content.encode() if isinstance(content, str) else content
    if not (path.is_file() and path.read_bytes() == data):
        with replacing(path) as scratch:
            scratch.write_bytes(data)


def csv_text(table: pd.DataFrame) -> str:
    """CSV in which a leading apostrophe keeps spreadsheets from running text as a formula."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    safe = table.astype(object).map(inert).rename(columns=inert)
    return safe.to_csv(index=False, lineterminator="\n")
