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
from bench.report.wording import counted, finished, listing, replicates_text
from bench.store.results import StudyResults

RULE = (
    "Effects are in points of test accuracy, but for the trend in α and the same-label ratio, with paired 95% t "
    "intervals. An effect is supported if it is at least one point (0.1 for α) and its interval is above zero, and not "
    "supported if its interval lies below that minimum. One marked “within” is supported if its interval lies below "
    "the margin, and not supported if above. Anything else is inconclusive, and a claim is as strong as its weakest "
    "part. A verdict from seeds holds for their split alone."
)
_PROVISIONAL = {SUPPORTED: "leans yes", NOT_SUPPORTED: "leans no", INCONCLUSIVE: "needs full run"}
QUICK_RULE = "A quick run settles no claim. Its verdicts only lean one way, and a claim about a sweep needs a full run."


@dataclass(frozen=True)
class Claim:
    """One claim on one graph."""

    text: str
    dataset: str = ""
    study: str | None = None  # None if it has not been run
    attack: str = ""
    checks: Sequence[Check] = ()
    quick: bool = False
    shortfall: str = ""  # a sentence, if its attack did not use the whole budget
    uses_defaults: bool = False  # whether any of its models was not tuned
    is_tuned: bool = False  # whether any was
    replicates: str = ""  # such as "10 splits"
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
            attack, shortfall = rows.attack.iloc[0], shortfall_text(rows)
            sides = (side for test in claim.get("tests", []) for side in test["plus"] + test["minus"])
            variants = {side["variant"] for side in sides} or set(rows.variant)
            is_default = rows.params_source[rows.variant.isin(variants)] == "default"
            tuning = bool(is_default.any()), not is_default.all()
            place = claim["text"], str(dataset), study.name, attack
            yield Claim(*place, checks, study["quick"], shortfall, *tuning, replicates_text(rows))


def claims_section(claims: Sequence[Claim]) -> Section:
    section = Section("claims", "The paper's claims, tested")
    if claims:
        section.findings.append(_finding(claims))
        section.blocks.append(_table(claims))
    return section


def _finding(claims: Sequence[Claim]) -> str:
    tested = [claim for claim in claims if claim.checks]
    texts = list(dict.fromkeys(claim.text for claim in tested))
    supported, refuted = [], []
    for text in texts:
        verdicts = {each.dataset: overall(c.verdict for c in each.checks) for each in tested if each.text == text}
        if graphs := listing(dataset for dataset, verdict in verdicts.items() if verdict == NOT_SUPPORTED):
            refuted.append(f"“{text}” on {graphs}")
        elif set(verdicts.values()) == {SUPPORTED}:
            supported.append(f"“{text}”")
    is_quick = any(claim.quick for claim in tested)
    for_it, against_it = ("lean towards", "lean against") if is_quick else ("support", "do not support")
    sentences = [
        f"This report tests {len(texts)} of the paper's {len({claim.text for claim in claims})} claims, over "
        f"{listing((claim.replicates for claim in tested), 'or')}."
    ]
    if supported:
        sentences.append(f"The results {for_it} {listing(supported)}.")
    if refuted:
        sentences.append(f"The results {against_it} {'; '.join(refuted)}.")
    if unsettled := len(texts) - len(supported) - len(refuted):
        sentences.append(f"They leave {counted(unsettled, 'claim')} open on at least one graph.")
    return " ".join(sentences)


def _params_text(claims: Sequence[Claim]) -> str:
    if not any(claim.is_tuned for claim in claims):
        return "default parameters"
    with_defaults = len({claim.text for claim in claims if claim.uses_defaults})
    return f"tuned parameters (defaults in {counted(with_defaults, 'claim')})" if with_defaults else "tuned parameters"


def _table(claims: Sequence[Claim]) -> Table:
    body = [
        (each.text, each.dataset, each.verdict, each.replicates, check.what, effect_cell(check.effect, check.in_points))
        for claim in claims
        for each in filter(None, (claim, claim.beside))
        for check in each.checks or [Check("", "")]
    ]
    attacks = listing(claim.attack for claim in claims if claim.attack)
    caption = f"The paper's claims, tested under {attacks} with {_params_text(claims)}. {RULE}"
    if any(claim.quick for claim in claims):
        caption += f" {QUICK_RULE}"
    for shortfall in dict.fromkeys(claim.shortfall for claim in claims if claim.shortfall):
        caption += f" {shortfall}"
    return Table("claims", caption, ["Claim", "Data set", "Verdict", "Over", "Measured", "Effect"], body, grouped_by=1)
