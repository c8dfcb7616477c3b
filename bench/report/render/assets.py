"""figures/ and tables/: each block as files, and as data URIs that make the page self-contained."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd
from markupsafe import Markup
from pydantic import TypeAdapter, ValidationError

from bench.core.files import csv_text, safe_name, write
from bench.core.hashing import digest, package_digest
from bench.core.output import OutputFolder
from bench.report.blocks import Block, Figure, Pairs, Table
from bench.report.render import drawing
from bench.report.render.latex import latex_table
from bench.report.render.names import ProperNames
from bench.report.render.spreadsheet import spreadsheet

# By the file's suffix.
_OFFERED = {
    ".pdf": ("PDF", "application/pdf"),
    ".csv": ("CSV", "text/csv;charset=utf-8"),
    ".tex": ("LaTeX", "text/x-tex;charset=utf-8"),
}


@dataclass(frozen=True)
class Published:
    anchor: str  # its id in the page, such as table-data
    downloads: list[tuple[str, str, str]]  # label, file name and data URI
    drawings: list[Markup]  # of a figure: the wide one, then the narrow


class Assets:
    """A manifest has hashes of each file's inputs and content, so that only changed figures are drawn again."""

    def __init__(self, folder: OutputFolder, names: ProperNames, as_math: bool) -> None:
        self._folder, self._out, self._names, self._as_math = folder, folder.out, names, as_math
        self._written: set[Path] = set()
        self._manifest = folder.out / ".assets.json"
        self._before: dict[str, tuple[str, str]] = {}
        self._now: dict[str, tuple[str, str]] = {}
        self._taken: set[tuple[type, str]] = set()
        self._csv_names: set[str] = set()
        with suppress(OSError, ValidationError):  # without a sound manifest, every figure is drawn again
            self._before = TypeAdapter(dict[str, tuple[str, str]]).validate_json(self._manifest.read_bytes())

    def publish(self, block: Block) -> Published:
        """Write the block's files, and return what the page needs of them."""
        name, kind = self._free_name(block), type(block).__name__.lower()
        csv = self._free_csv(name, kind)
        inputs = ""  # only figures are dear enough to be kept
        if isinstance(block, Table):
            latex = latex_table(self._names.in_table(block), name, self._as_math)
            contents = {f"tables/{csv}": _csv(spreadsheet(block)), f"tables/{name}.tex": latex.encode()}
        elif isinstance(block, Pairs):
            contents = {f"tables/{csv}": _csv(block.data.rename(columns={"value": "lead of first"}).round(2))}
        else:
            inputs, contents = self._figure_files(block, name, csv)
        downloads = []
        for relative, content in contents.items():
            self._written.add(self._folder.write(relative, content))
            self._now[relative] = (inputs, digest(content))
            if (path := PurePosixPath(relative)).suffix in _OFFERED and not path.stem.endswith(".1col"):
                downloads.append(_download(path, content))
        drawings = [contents.get(f".figures/{name}{ending}") for ending in (".svg", ".1col.svg")]
        return Published(f"{kind}-{name}", sorted(downloads), [Markup(svg.decode()) for svg in drawings if svg])

    def _figure_files(self, figure: Figure, name: str, csv: str) -> tuple[str, dict[str, bytes]]:
        """A hash of all that the drawing depends on, and the files."""
        data = _csv(figure.data.rename(columns={"value": figure.value}).round(8))
        texts = self._names(figure.data.select_dtypes(exclude="number").astype(str).drop_duplicates().to_csv())
        inputs = digest(package_digest(), name, csv, figure.plot.__name__, data, figure.options, texts, self._as_math)
        drawn = self._unchanged(inputs)
        if f".figures/{name}.svg" not in drawn:
            drawn = drawing.draw(figure, name, self._names, self._as_math)
        return inputs, drawn | {f"figures/{csv}": data}

    def _free_name(self, block: Block) -> str:
        """Names are joined from users' words, so two can coincide; some file systems ignore their case too."""
        name = first = safe_name(re.sub(r"[ ,():=-]+|\.(?=1col|part\d)", "-", block.name).strip("-"))
        number = 1
        while (type(block), name.lower()) in self._taken:
            number += 1
            name = f"{first}-{number}"
        self._taken.add((type(block), name.lower()))
        return name

    def _free_csv(self, name: str, kind: str) -> str:
        """Downloads share one folder. So if a figure has ablation.csv, the table after it gets ablation-table.csv."""
        while name.lower() in self._csv_names:
            name += f"-{kind}"
        self._csv_names.add(name.lower())
        return f"{name}.csv"

    def _unchanged(self, inputs: str) -> dict[str, bytes]:
        """The files that were drawn from these inputs, if all are still as they were written."""
        hashes = {path: made for path, (source, made) in self._before.items() if source == inputs}
        contents = {path: (self._out / path).read_bytes() for path in hashes if (self._out / path).is_file()}
        return contents if {path: digest(content) for path, content in contents.items()} == hashes else {}

    def finish(self) -> None:
        """Remove the files of blocks that the report no longer has, unless someone has edited them."""
        for folder in ("figures", ".figures", "tables"):
            for path in (self._out / folder).glob("*"):
                if path not in self._written and self._folder.is_unedited(path):
                    path.unlink()
        write(self._manifest, json.dumps(self._now, sort_keys=True))


def _download(path: PurePosixPath, content: bytes) -> tuple[str, str, str]:
    label, media_type = _OFFERED[path.suffix]
    if part := re.search(r"\.part(\d+)$", path.stem):
        label += f", part {part[1]}"
    return label, path.name, f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _csv(frame: pd.DataFrame) -> bytes:
    return csv_text(frame).encode("utf-8-sig")  # without the mark, Excel garbles α and ±
