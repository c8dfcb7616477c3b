"""Every model against every other, for the reader to choose from."""

from collections.abc import Mapping

import pandas as pd

from bench.analysis.comparisons import compare_all
from bench.analysis.intervals import Effect
from bench.report.blocks import Pairs
from bench.report.sections.common.marks import lacks_tuning
from bench.report.wording import finished, metric_of, paired_text


def pairs_block(name: str, cases: Mapping[tuple[str, str], pd.DataFrame]) -> Pairs | None:
    """`cases` has the result rows of all variants by panel and case, such as ("cora", "Under dice at 25%")."""
    records = []
    for (panel, case), rows in cases.items():
        groups = dict(list(finished(rows).groupby("variant", sort=False)))
        for (first, second), effect in compare_all(groups).items():
            if any(lacks_tuning(groups[label], rows) for label in (first, second)):
                effect = Effect(effect.value)
            records.append((panel, case, first, second, 100 * effect.value, 100 * effect.low, 100 * effect.high))
    if not records:
        return None
    rows = pd.concat(cases.values())
    caption = (
        f"The lead in points of test {metric_of(rows)}, with {paired_text(rows)} that is not corrected for looking at "
        "many pairs. One run, or a tuned model against an untuned one, gives no verdict."
    )
    columns = ["panel", "case", "first", "second", "value", "low", "high"]
    return Pairs(name, caption, pd.DataFrame(records, columns=columns))
