"""The paper's claims beside what was measured."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.analysis.claims import INCONCLUSIVE, NOT_SUPPORTED, SUPPORTED, Check, check_claim, overall
from bench.core.paths import CLAIMS
from bench.report.blocks import Section, Table
from bench.report.cells import effect_cell
from bench.report.sections.common.pooling import pools
from bench.report.shortfall import shortfall_text
from bench.report.wording import finished, listing, points, replicates_text
from bench.store.results import StudyResults

_RULE = (
    "Each part of each claim. Effects are in points of test accuracy, but for the trend in α and the same-label ratio, "
    "with paired 95% t intervals. An effect is supported if it is at least one point (0.1 for α) and its interval is "
    "above zero, and not supported if its interval lies below that minimum. One marked “within” is supported if its "
    "interval lies below the margin, and not supported if above. A claim is as strong as its weakest part."
)
_PROVISIONAL = {SUPPORTED: "leans yes", NOT_SUPPORTED: "leans no", INCONCLUSIVE: "needs full run"}


@dataclass(frozen=True)
class Claim:
    """One claim on one graph."""

    text: str
    dataset: str = ""
    attack: str = ""
    checks: Sequence[Check] = ()  # empty if its study has not been run
    quick: bool = False
    shortfall: str = ""  # a sentence, if its attack did not use the whole budget
    replicates: str = ""  # such as "10 splits"
    params: str = ""  # "tuned", "default" or "mixed"
    beside: "Claim | None" = None  # the same claim in its second study, which has the published split

    @property
    def verdict(self) -> str:
        verdict = overall(check.verdict for check in self.checks)
        return _PROVISIONAL.get(verdict, verdict) if self.quick else verdict


def judge_claims(studies: Sequence[StudyResults]) -> list[Claim]:
    """Empty unless one of the paper's studies has been run."""
    by_name = {study.name: study for study in studies if study["order"] is not None}
    claims = []
    for claim in tomllib.loads(CLAIMS.read_text(encoding="utf-8"))["claims"]:
        names = [name for name in (claim["study"], claim.get("beside")) if name in by_name]
        judged: dict[str, Claim] = {}
        for each in (each for name in names for each in _on_each_graph(claim, by_name[name])):
            first = judged.get(each.dataset)
            judged[each.dataset] = replace(first, beside=each) if first else each
        claims += list(judged.values()) or [Claim(claim["text"], claim.get("dataset", ""))]
    return claims if any(claim.checks for claim in claims) else []


def _on_each_graph(claim: dict[str, Any], study: StudyResults) -> Iterator[Claim]:
    """Judged on each graph's first attack and pool of splits. The claims know the variants by their original labels."""
    scored = replace(study, metric="accuracy").scored
    done = finished(scored.assign(variant=scored.original_label, pool=pools(study)))
    for dataset, rows in done.groupby("dataset", sort=False):
        for column in ("attack", "pool"):
            rows = rows[rows[column] == rows[column].iloc[0]]
        checks = check_claim(claim, rows, study["quick"])
        if any(check.effect for check in checks):
            named = {side["variant"] for test in claim.get("tests", []) for side in test["plus"] + test["minus"]}
            is_default = rows.params_source[rows.variant.isin(named or rows.variant)] == "default"
            params = "default" if is_default.all() else "mixed" if is_default.any() else "tuned"
            how = (study["quick"], shortfall_text(rows), replicates_text(rows), params)
            yield Claim(claim["text"], str(dataset), rows.attack.iloc[0], checks, *how)


def claims_section(claims: Sequence[Claim], studies: Sequence[StudyResults]) -> Section:
    tested = [claim for claim in claims if claim.checks]
    records = []
    for text in dict.fromkeys(claim.text for claim in tested):
        own = {claim.dataset: claim for claim in tested if claim.text == text}
        verdicts = {each.dataset: own[each.dataset].verdict if each.dataset in own else "" for each in tested}
        record = {"Claim": text, **verdicts, "Over": listing((each.replicates for each in own.values()), "or")}
        if any(claim.beside for claim in tested):
            record["On the published split"] = listing(each.beside.verdict for each in own.values() if each.beside)
        records.append(record | {"Parameters": listing((each.params for each in own.values()), "or")})
    caption = " ".join(
        [f"The verdicts, under {listing(claim.attack for claim in tested)}.", *{c.shortfall for c in tested}]
    )
    parts = [
        (each.text, each.dataset, each.verdict, each.replicates, check.what, effect_cell(check.effect, check.in_points))
        for claim in claims
        for each in filter(None, (claim, claim.beside))
        for check in each.checks or [Check("", "")]
    ]
    header = ["Claim", "Data set", "Verdict", "Over", "Measured", "Effect"]
    section = Section("claims", "The paper's claims", quick=any(claim.quick for claim in claims))
    section.blocks = [
        Table.of_records("verdicts", caption, records),
        Table("claims", _RULE, header, parts, folded=True),
    ]
    section.box = _reading(studies)
    return section


def _reading(studies: Sequence[StudyResults]) -> str:
    unpruned = ""
    for rows in (finished(study.rows) for study in studies if study["order"] is not None):
        if len(rows := rows[rows.params.str.contains('"prune": "none"')]):
            dataset = rows.dataset.iloc[0]
            scores = rows[rows.dataset == dataset].groupby("point").test_accuracy.mean()
            span = listing((points(scores.min(), 0), points(scores.max(), 0)), "to")
            unpruned = f" Without that, it scores {span}% on {dataset} in the sweep of τ below."
    return (
        "The paper has no code, so these verdicts hold for our reading of it. We prune the learned graph to each "
        f"node's nearest neighbours while rgsla trains.{unpruned} On a graph without features we let it compare the "
        "nodes' adjacency rows, which is our own extension."
    )
