"""The paper's claims beside what was measured."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from bench.analysis.claims import Check, check_claim, overall
from bench.execution.results import StudyResults
from bench.report.blocks import Table
from bench.report.wording import finished, listing
from bench.shipped import CLAIMS

RULE = (
    "Effects are in points of test accuracy, but for the trend in α and the same-label ratio. Each has a 95% interval "
    "from a paired bootstrap over nodes and seeds. An effect is supported if it is at least one point (0.1 for α) and "
    "its interval is above zero, and not supported if its interval lies below that minimum. One marked “within” is "
    "supported if its interval lies below the margin, and not supported if above. Anything else is inconclusive, and "
    "a claim is as strong as its weakest part. Seeds share one split and one attacked graph, so the verdicts hold for "
    "this split and attack, and under this project's reading of the paper."
)


@dataclass(frozen=True)
class Claim:
    text: str
    study: str | None  # None if it has not been run
    where: str
    checks: list[Check]

    @property
    def verdict(self) -> str:
        return overall(check.verdict for check in self.checks)


def judge_claims(studies: Sequence[StudyResults]) -> list[Claim]:
    """Empty unless one of the paper's studies has been run."""
    by_name = {study.name: study for study in studies if study["order"] is not None}
    claims = []
    for claim in tomllib.loads(CLAIMS.read_text(encoding="utf-8"))["claims"]:
        if (study := by_name.get(claim["study"])) is None:
            claims.append(Claim(claim["text"], None, "", []))
            continue
        cells = finished(study.cells.assign(series=study.cells.stored_series))
        for column in ("attack", "split"):
            cells = cells[cells[column] == cells.groupby("dataset")[column].transform("first")]
        checks = check_claim(claim, cells)
        used = (
            cells
            if "trend" in claim or not checks
            else cells[cells.dataset == claim.get("dataset", cells.dataset.iloc[0])]
        )
        where = f"{listing(used.dataset)}; {listing(used.attack)}" + "; coarse" * study["coarse"] if checks else ""
        claims.append(Claim(claim["text"], study.name if checks else None, where, checks))
    return claims if any(claim.checks for claim in claims) else []


def claims_table(claims: Sequence[Claim]) -> Table:
    rows = [
        {
            "Claim": "" if place else claim.text,
            "Verdict": "" if place else claim.verdict,
            "Measured": check.what,
            "Effect": check.effect,
        }
        for claim in claims
        for place, check in enumerate(claim.checks or [Check("", "")])
    ]
    return Table("claims", f"The paper's claims, tested. {RULE}", pd.DataFrame(rows))
