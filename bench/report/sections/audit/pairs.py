"""Any two models of an audit, compared in the worst case and under the standard attack."""

import dataclasses

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow
from bench.report.blocks import Pairs
from bench.report.sections.common.pairs import pairs_block
from bench.report.wording import listing, percent


def audit_pairs(name: str, board: list[LeaderboardRow], rows: pd.DataFrame) -> Pairs | None:
    dataset, standard = rows.dataset.iloc[0], rows.attack.iloc[0]
    ranked = [row for row in board if row.is_ranked()]
    in_worst_case, under_standard = {}, {}
    for rate in sorted(set(rows.rate)):
        case = f"At {percent(rate)}" if rate else "Without an attack"
        if rate and ranked:
            in_worst_case[f"{dataset}, worst case", case] = pd.concat(row.worst_at(rate) for row in ranked)
        under_standard[f"{dataset}, {standard}", case] = pd.concat(row.standard_at(rate) for row in board)
    pairs = pairs_block(name, in_worst_case | under_standard)
    if pairs and (unranked := listing(row.label for row in board if not row.is_ranked())):
        reason = f"The worst cases of {unranked} are not ranked, and so not compared."
        return dataclasses.replace(pairs, caption=f"{pairs.caption} {reason}")
    return pairs
