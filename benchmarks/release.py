"""`run --all` from an empty folder, at a released commit and in this checkout, one after the other.

Options that it does not know, such as --seeds 2, go to both runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

CHECKOUT = Path(__file__).parent.parent
RELEASE = "ce6b785"


def source_at(commit: str, scratch: Path) -> Path:
    (folder := scratch / "source").mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def run_all(source: Path, options: list[str], folder: Path) -> tuple[float, pd.Series]:
    """The whole command's seconds, and those of its fits by model."""
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", "bench", "run", "--all", "--out", str(folder), *options]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(source)}, check=True, capture_output=True)
    seconds = time.perf_counter() - start
    return seconds, pd.read_csv(folder / "results.csv").drop_duplicates("key").groupby("model").seconds.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--keep", type=Path, help="a new folder in which both runs stay")
    known, options = parser.parse_known_args()
    if data := os.environ.get("BENCH_DATA"):
        os.environ["BENCH_DATA"] = str(Path(data).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        released, runs = source_at(known.commit, Path(scratch)), (known.keep or Path(scratch)).resolve()
        before, fits_before = run_all(released, options, runs / "released")
        print(f"{known.commit}: {before:.0f} s", flush=True)
        now, fits_now = run_all(CHECKOUT.resolve(), options, runs / "now")
    print(f"This checkout: {now:.0f} s, {now / before:.0%} of that")
    print(pd.DataFrame({known.commit: fits_before, "now": fits_now}).round().to_string())


if __name__ == "__main__":
    main()
