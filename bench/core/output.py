"""Writing into an output folder, which may also hold the user's own files and edits. None of those is ever lost."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from bench.core.files import write
from bench.core.hashing import digest

_UNKNOWN = "?"  # in place of a hash: the name is this program's, but what it wrote there is not known


def write_keeping(path: Path, content: bytes) -> None:
    """Write a file that cannot simply be made again. Any other content that has its name is kept beside it."""
    if path.is_file() and (earlier := path.read_bytes()) != content:
        copy = path.with_stem(f"{path.stem}_earlier-{digest(earlier)[:6]}")
        write_keeping(copy, earlier)
        print(f"{path} held something else, which is now {copy.name}.", file=sys.stderr)
    write(path, content)


class OutputFolder:
    """The files that follow from the store. `.written` has a line with the hash and the name of each version."""

    def __init__(self, out: Path) -> None:
        self.out, self._record = out, out / ".written"
        self._versions: dict[str, set[str]] = {}
        with suppress(FileNotFoundError):
            for line in self._record.read_text("utf-8", "replace").splitlines():
                version, _, name = line.partition(" ")
                self._versions.setdefault(name, set()).add(version)
        if "index.html" not in self._versions:
            self._adopt_report()

    def write(self, name: str, content: bytes | str) -> Path:
        """As `replace`, but a user's own file of this name stays, and NAME_generated is written. Returns the path."""
        path = self.out / name
        if name in self._versions or not os.path.lexists(path):
            return self.replace(name, content)
        beside = path.with_stem(f"{path.stem}_generated")
        if not beside.exists():
            print(f"{path} is not this program's and stays as it is. See {beside.name}.", file=sys.stderr)
        return self.write(self._name(beside), content)

    def replace(self, name: str, content: bytes | str) -> Path:
        """Overwrite only what this program wrote. A file that was edited since is kept as NAME_earlier-HASH."""
        path, data = self.out / name, content.encode() if isinstance(content, str) else content
        self._note(name, digest(data))  # first, so that a kill leaves no file that looks like a user's
        (write if self.is_unedited(path) else write_keeping)(path, data)
        return path

    def is_unedited(self, path: Path) -> bool:
        versions = self._versions.get(self._name(path))
        return bool(versions and path.is_file() and digest(path.read_bytes()) in versions)

    def disown(self) -> None:
        """Treat every file as edited, since the store that could make it again is gone."""
        if self._versions:
            self._versions = {name: {_UNKNOWN} for name in self._versions}
            write(self._record, "".join(f"{_UNKNOWN} {name}\n" for name in self._versions))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.out).as_posix()

    def _note(self, name: str, version: str) -> None:
        if version not in self._versions.setdefault(name, set()):
            self._versions[name].add(version)
            self.out.mkdir(parents=True, exist_ok=True)
            with self._record.open("a", encoding="utf-8") as record:
                record.write(f"{version} {name}\n")

    def _adopt_report(self) -> None:
        """A report without the record is an earlier version's, or was copied without its hidden files."""
        page = self.out / "index.html"
        if not page.is_file() or b"<title>rgsla-bench" not in page.read_bytes():
            return
        try:
            versions = {name: made for name, (_, made) in json.loads((self.out / ".assets.json").read_bytes()).items()}
        except (OSError, ValueError, TypeError, AttributeError):
            files = (path for folder in ("figures", ".figures", "tables") for path in self.out.glob(f"{folder}/*"))
            versions = {self._name(path): _UNKNOWN for path in files}
        for name, version in (versions | {"results.csv": _UNKNOWN, "index.html": _UNKNOWN}).items():
            self._note(name, version)
