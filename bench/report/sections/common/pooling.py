"""Several splits as one result."""

import pandas as pd

from bench.report.wording import listing
from bench.store.results import StudyResults

_ALIKE = 1.25  # splits whose training sets differ by a larger factor are different tasks


def pools(study: StudyResults) -> pd.Series:
    """For each result row, the name of its pool: the splits that are averaged together with its own."""
    rows = study.rows
    sizes = {
        (dataset, split): about["sizes"][0]
        for run in study.runs
        for dataset, graph in run["graphs"].items()
        for split, about in graph["splits"].items()
    }
    names = pd.Series("", rows.index)
    for (dataset, *_), group in rows.groupby([rows.dataset, rows.attack, rows.budget.isna()]):
        left = list(dict.fromkeys(group.split))
        while left:
            least = min(sizes[dataset, split] for split in left)
            alike = [split for split in left if sizes[dataset, split] <= _ALIKE * least]
            names[group.index[group.split.isin(alike)]] = _name(alike)
            left = [split for split in left if split not in alike]
    return names


def _name(splits: list[str]) -> str:
    if len(splits) > 4:
        return f"{len(splits)} splits from {splits[0]}"
    return f"splits {listing(sorted(splits))}" if len(splits) > 1 else f"split {splits[0]}"
