"""figures/ and tables/: each block as files, and as data URIs that make the page self-contained."""

import base64
import io
import json
import re
import warnings
from contextlib import suppress
from pathlib import Path

import matplotlib

from bench.files import csv_text, safe_name, write
from bench.hashing import digest
from bench.report import plots
from bench.report.blocks import Figure, Table
from bench.report.latex import latex_table
from bench.sources import source_digest

_TYPES = {
    ".png": "image/png",
    ".pdf": "application/pdf",
    ".csv": "text/csv;charset=utf-8",
    ".tex": "text/x-tex;charset=utf-8",
}


class Assets:
    """A manifest holds what each file was made from, so that only changed figures are drawn again."""

    def __init__(self, out: Path) -> None:
        self._out, self._manifest = out, out / ".assets.json"
        self._before: dict[str, list[str]] = {}
        self._now: dict[str, list[str]] = {}
        self._taken: set[tuple[type, str]] = set()
        with suppress(OSError, ValueError):
            self._before = json.loads(self._manifest.read_bytes())

    def files(self, block: Table | Figure) -> dict[str, tuple[str, str]]:
        """The file name and data URI of each form of a block, by suffix."""
        name = self._free_name(block)
        if isinstance(block, Table):
            inputs = ""
            contents = {
                f"tables/{name}.csv": csv_text(block.frame).encode(),
                f"tables/{name}.tex": latex_table(block).encode(),
            }
        else:
            inputs = digest(
                source_digest(plots.__name__), block.plot.__name__, block.data.to_csv(index=False), block.options
            )
            paths = [f"figures/{name}.png", f"figures/{name}.pdf"]
            contents = self._unchanged(paths, inputs) or dict(zip(paths, _draw(block), strict=True))
        result = {}
        for relative, content in contents.items():
            write(path := self._out / relative, content)
            self._now[relative] = [inputs, digest(content)]
            result[path.suffix] = (path.name, f"data:{_TYPES[path.suffix]};base64,{base64.b64encode(content).decode()}")
        return result

    def _free_name(self, block: Table | Figure) -> str:
        """Names are joined from users' words, so two can coincide; some file systems ignore their case too."""
        name = first = safe_name(re.sub(r"[ ,():=-]+", "-", block.name).strip("-"))
        number = 1
        while (type(block), name.lower()) in self._taken:
            number += 1
            name = f"{first}-{number}"
        self._taken.add((type(block), name.lower()))
        return name

    def _unchanged(self, paths: list[str], inputs: str) -> dict[str, bytes]:
        contents = {path: (self._out / path).read_bytes() for path in paths if (self._out / path).is_file()}
        same = all(path in contents and self._before.get(path) == [inputs, digest(contents[path])] for path in paths)
        return contents if same else {}

    def finish(self) -> None:
        """Remove the files of blocks that the report no longer has, unless someone has edited them."""
        for folder in ("figures", "tables"):
            for path in (self._out / folder).glob("*"):
                relative = f"{folder}/{path.name}"
                dropped = relative in self._before and relative not in self._now
                if dropped and self._before[relative][1] == digest(path.read_bytes()):
                    path.unlink()
        write(self._manifest, json.dumps(self._now))


def _draw(block: Figure) -> tuple[bytes, bytes]:
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = block.plot(block.data.reset_index(drop=True), **block.options)
        figure.savefig(png, format="png", dpi=130)
        figure.set_layout_engine("none")  # the layout is settled, and is half the work
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
