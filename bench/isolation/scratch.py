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
        self.folder = top / home.relative_to(self._real_top)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._prepared: set[Path] = set()  # so that an entry that was deleted does not come back
        self._stand_ins: dict[Path, Path] = {}  # where there are no symbolic links
        self._fill(self.folder, home)
        for folder, original in zip(self.folder.parents, above, strict=False):
            self._fill(folder, original, _MOST_NEIGHBOURS)

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self._top)

    def original(self, path: Path) -> Path:
        """The user's path for which this one stands."""
        return self._real_top / path.relative_to(self._top) if self.holds(path) else path

    def prepare(self, path: Path, changes: bool, keeps_content: bool = True) -> None:
        """If the path is about to be changed, no link on the way to it is left."""
        for step in [*reversed(path.parents), path][len(self._top.parts) :]:
            if step.parent in self.folder.parents and step not in self._prepared:
                self._prepared.add(step)
                if self.original(step).exists():
                    self._link(step, self.original(step))
            if changes and (original := self._stand_ins.pop(step, None) or self._target_of(step)):
                step.unlink(missing_ok=True)
                if original.is_dir():
                    step.mkdir()
                    self._fill(step, original)
                elif original.is_file():
                    shutil.copy(original, step) if keeps_content or step != path else step.touch()

    def replace(self, name: str, content: bytes | None) -> None:
        """Show this content, or no file, in place of the user's file of this relative name."""
        path = Path(os.path.normpath(self.folder / name))
        self.prepare(path, changes=True, keeps_content=False)
        path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def _target_of(self, path: Path) -> Path | None:
        """If it is a link that leads out."""
        return path.resolve() if path.is_symlink() and not self.holds(path.resolve()) else None

    def _fill(self, folder: Path, original: Path, most: int | None = None) -> None:
        with suppress(PermissionError), os.scandir(original) as entries:
            for entry in itertools.islice(entries, most):
                self._link(folder / entry.name, original / entry.name)

    def _link(self, place: Path, original: Path) -> None:
        try:
            place.symlink_to(original)
        except FileExistsError:
            return
        except OSError:  # on Windows a symbolic link takes a privilege
            for make in (_junction,) if original.is_dir() else (os.link, shutil.copyfile):
                with suppress(OSError):
                    make(original, place)
                    self._stand_ins[place] = original
                    return


def _junction(original: Path, place: Path) -> None:
    if sys.platform != "win32":
        raise OSError("Only Windows has junctions.")
    import _winapi

    _winapi.CreateJunction(str(original), str(place))
