"""What a reader must install to repeat a run."""

import platform
import shutil
import subprocess
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_NAME = "rgsla-bench"
_PACKAGES = (  # those that compute any part of a result
    _NAME, "torch", "torch-geometric", "numpy", "scipy", "pandas", "scikit-learn", "faiss-cpu", "numba", "networkx",
    "optuna", "deeprobust",
)  # fmt: skip


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            found[package] = "not installed"
    return found


@cache
def commit() -> str:
    """Of the clone that this code runs from, or that it was built from. Empty if neither is known."""
    stamp = Path(__file__).parents[1] / "commit.txt"  # scripts/stamp_commit.py puts it into a built package
    return stamp.read_text().strip() if stamp.is_file() else commit_of_clone()


def commit_of_clone() -> str:
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return ""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip()
