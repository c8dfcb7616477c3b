"""An audit's attackers: what each may do and knows, and which attack gave a worst case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow, leaderboard
from bench.analysis.robustness import EITHER_STAGE
from bench.core.hashing import digest
from bench.core.terms import EVASION, POISONING, PUBLISHED
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel
from bench.report.wording import listing, percent

_WHEN = {POISONING: "before training (poisoning)", EVASION: "at test time (evasion)"}


@dataclass(frozen=True)
class Attacker:
    """One threat model of an audit, with the models' results under it."""

    board: list[LeaderboardRow]
    attacks: Sequence[dict[str, Any]]  # the entries of its attacked graphs
    threat_model: ThreatModel = DEFAULT_THREAT_MODEL
    name: str = "attacker"
    audit: str = ""  # the name of its study and graph, which tells it from the other attackers of a page

    @property
    def stages(self) -> list[str]:
        return [stage for stage in self.board[0].worst if stage != EITHER_STAGE]

    @property
    def powers(self) -> str:
        """To follow "an attacker who"."""
        knows_model = any(entry["target"] for entry in self.attacks)
        knows_labels = any(map(_knows_test_labels, self.attacks))
        when = " or ".join(_WHEN[stage] for stage in self.stages)
        if (share := self.threat_model.local_budget) is None:
            text = f"flips any node pairs {when}"
        else:
            text = f"flips node pairs {when}, at each node at most {percent(share)} as many as it has edges"
        if any(map(_is_recorded, self.attacks)):
            text = f"knows {_knowledge('the model' if knows_model else None, knows_labels)}, and {text}"
        return f"{text}, in the inductive setting" if self.threat_model.inductive else text

    def cause(self, worst: pd.DataFrame) -> str:
        """The attack behind a worst case, with its own rate if that is below the budget."""
        causes = []
        for row in worst.itertuples():
            if not row.cause_rate:
                causes.append("none")
            elif row.cause_rate == row.rate:
                causes.append(str(row.attack))
            else:
                causes.append(f"{row.attack} at {percent(row.cause_rate)}")
        return listing(causes) or "–"

    def anchor(self, row: LeaderboardRow, budget: float, stage: str = EITHER_STAGE) -> str:
        """Of this worst case's row in the table of causes. Empty if it has none."""
        worst = row.worst_at(budget, stage)
        if row.edge_free or not budget or not len(worst):
            return ""
        if stage == EITHER_STAGE:
            stage = self.stage_of(worst)
        return f"cause-{digest(self.audit, self.name, row.label, stage, float(budget))[:12]}"

    def stage_of(self, worst: pd.DataFrame) -> str:
        """The stage that gave a worst case. EITHER_STAGE if it is poisoning on one split and evasion on another."""
        stages = set(worst.stage[worst.cause_rate > 0]) or {self.stages[0]}
        return str(stages.pop()) if len(stages) == 1 else EITHER_STAGE


def find_attackers(
    rows: pd.DataFrame,
    variants: dict[str, Any],
    attacks: list[dict[str, Any]],
    audit: str = "",
    keepers: Collection[str] = (),
) -> list[Attacker]:
    """The strongest may use every attack. One follows for each narrower threat model that has an aimed attack."""
    if not (board := leaderboard(rows, variants, attacks, keepers)):
        return []
    widest = _widest_threat_model(rows)
    is_aimed = rows.attack.isin([entry["attack"] for entry in attacks if entry.get("aimed_at")])
    narrower = rows.threat_model[is_aimed & (rows.threat_model != str(widest))].unique()
    attackers = [Attacker(board, attacks, widest, "strongest attacker" if len(narrower) else "attacker", audit)]
    is_unaffected = (rows.rate == 0) | rows.variant.isin([row.label for row in board if row.edge_free])
    for words in narrower:
        own = rows[rows.threat_model == words]
        own_attacks = [entry for entry in attacks if entry["attack"] in set(own.attack)]
        own_board = leaderboard(rows[is_unaffected | (rows.threat_model == words)], variants, own_attacks, keepers)
        name = "restricted attacker" if len(narrower) == 1 else f"attacker with {words}"
        attackers += [Attacker(own_board, own_attacks, _widest_threat_model(own), name, audit)] if own_board else []
    return attackers


def _widest_threat_model(rows: pd.DataFrame) -> ThreatModel:
    """The one with only those limits that all the rows have."""
    local_budget = None if rows.local_budget.isna().any() else float(rows.local_budget.max())
    return ThreatModel(local_budget, bool(rows.knows_test_labels.any()), bool(rows.inductive.all()))


def _knowledge(victim: str | None, knows_test_labels: bool) -> str:
    if victim:
        return f"{victim} and the test labels" if knows_test_labels else f"{victim} but no test label"
    return "the test labels but no model" if knows_test_labels else "no model and no test label"


def _is_recorded(entry: dict[str, Any]) -> bool:
    """False for a file of the user's."""
    return bool(entry.get("about")) or entry["attack"].startswith(PUBLISHED)


def _knows_test_labels(entry: dict[str, Any]) -> bool:
    return bool((entry.get("about") or {}).get("knows_test_labels"))
