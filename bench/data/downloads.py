"""The published files: looked for in BENCH_DATA, else downloaded, and verified either way."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pooch

from bench.errors import InputError, MissingData

_TIMEOUT_SECONDS = (4, 30)  # to connect, and between bytes


@dataclass(frozen=True)
class Source:
    name: str
    sha256: str
    url: str


@cache
def sources() -> dict[str, Source]:
    lines = (line.split() for line in Path(__file__).with_name("sources.txt").read_text().splitlines())
    return {name: Source(name, checksum.removeprefix("sha256:"), url) for name, checksum, url in lines}


def data_folder() -> Path:
    return Path(os.environ.get("BENCH_DATA") or pooch.os_cache("rgsla-bench")).expanduser()


def fetch(source: Source) -> Path:
    folder = data_folder()
    path = folder / source.name
    mirror = os.environ.get("BENCH_MIRROR")
    url = f"{mirror.rstrip('/')}/{source.name}" if mirror else source.url
    remedy = f"Get it from {source.url} and put it in {folder}, or set BENCH_DATA or BENCH_MIRROR."
    if path.is_file():
        if pooch.file_hash(str(path)) != source.sha256:  # it may be the user's own, so it stays
            raise InputError(f"{path} has the wrong checksum, so it is not the published file. {remedy}")
        return path
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(
            url, source.sha256, source.name, folder, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        )
    except (OSError, ValueError) as error:
        cause = type(error).__name__ if isinstance(error, OSError) else "wrong checksum"
        raise MissingData(f"Could not download {source.name} from {url} ({cause}). {remedy}") from None
    return path
