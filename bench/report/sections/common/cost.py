"""The time and memory that each model's training takes."""

import pandas as pd

from bench.core.terms import POISONING
from bench.report.blocks import Table
from bench.report.cells import Number, count_cell


def cost_table(name: str, done: pd.DataFrame) -> Table | None:
    # Under evasion, one training serves many graphs.
    trained = done[(done.stage == POISONING) | (done.rate == 0)].drop_duplicates(["variant", "key"])
    body = [
        (
            str(dataset),
            str(label),
            Number(own.seconds.mean(), ".2f", own.seconds.std() if len(own) > 1 else None),
            count_cell(own.peak_bytes.max() / 1e6),
        )
        for dataset, on_graph in trained.groupby("dataset", sort=False)
        for label, own in on_graph.groupby("variant", sort=False)
    ]
    if not body:
        return None
    caption = (
        "What a fit costs: its mean time ± standard deviation on one thread, and the most main memory that any fit "
        "with seed 0 added to a warm worker. Both are as measured when the fit was made, beside whatever else ran."
    )
    return Table(name, caption, ["Data set", "Model", "Seconds", "Peak memory (MB)"], body, folded=True)
