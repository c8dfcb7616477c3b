"""Where the shipped studies are: inside the package in a wheel, beside it in a clone."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
STUDIES = _PACKAGE / "studies" if (_PACKAGE / "studies").is_dir() else _PACKAGE.parent / "studies"
CLAIMS = STUDIES / "paper" / "claims.toml"
TUNED = STUDIES / "paper" / "tuned.json"
SPLITS = STUDIES / "paper" / "splits"
AUDITS = STUDIES / "paper" / "audits"
