"""A working folder that shows the user's files but keeps what is written to itself."""

import itertools
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_LEVELS_UP = 4  # how far a relative path may climb
_MOST_NEIGHBOURS = 200  # in a folder above the user's; any others are linked when they are opened


class Scratch:
    """It starts as links to the entries of `home`. Whoever opens a path in it calls `prepare` first."""

    def __init__(self, top: Path, home: Path) -> None:
        above = home.parents[:_LEVELS_UP]
        self._top, self._real_top = top, above[-1] if above else home
        self._links: set[Path] = set()
        self._known: set[Path] = set()  # so that an entry that was deleted does not come back
        self.folder = top / home.relative_to(self._real_top)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._known.update(self.folder.parents, [self.folder])
        self._fill(self.folder)
        for folder in self.folder.parents[: len(above)]:
            self._fill(folder, _MOST_NEIGHBOURS)

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self._top)

    def original(self, path: Path) -> Path:
        """The user's path for which this one stands."""
        return self._real_top / path.relative_to(self._top) if self.holds(path) else path

    def prepare(self, path: Path, changes: bool, keeps_content: bool = True) -> None:
        """If the path is about to be changed, no link on the way to it is left."""
        for step in [*reversed(path.parents), path][len(self._top.parts) :]:
            original = self.original(step)
            if step not in self._known and original.exists() and not os.path.lexists(step):
                self._link(step)
            self._known.add(step)
            if step not in self._links:
                continue
            if not changes:
                return
            self._links.remove(step)
            step.unlink()
            if original.is_dir():
                step.mkdir()
                self._fill(step)
            elif keeps_content and original.is_file():
                shutil.copyfile(original, step)
            else:
                step.touch()

    def replace(self, name: str, content: bytes | None) -> None:
        """Show this content, or no file, in place of the user's file of this relative name."""
        path = Path(os.path.normpath(self.folder / name))
        self.prepare(path, changes=True, keeps_content=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True) if content is None else path.write_bytes(content)

    def _fill(self, folder: Path, most: int | None = None) -> None:
        with suppress(PermissionError), os.scandir(self.original(folder)) as entries:
            for entry in itertools.islice(entries, most):
                if (place := folder / entry.name) not in self._known:
                    self._link(place, entry.path)

    def _link(self, place: Path, original: str = "") -> None:
        original = original or str(self.original(place))
        try:
            place.symlink_to(original)
        except OSError:  # on Windows it takes a privilege
            if sys.platform == "win32" and Path(original).is_dir():
                import _winapi

                _winapi.CreateJunction(original, str(place))
            elif not _stands_in(original, place):
                return
        self._known.add(place)
        self._links.add(place)


def _stands_in(original: str, place: Path) -> bool:
    """A hard link, or from another drive a copy."""
    for make in (os.link, shutil.copyfile):
        with suppress(OSError):
            make(original, place)
            return True
    return False
