"""Transferred poisoning is tried in full at one rate only."""

import re
from pathlib import Path

import pytest

from bench.audit.audit import PROMISING, screening_rate
from bench.core.terms import PICKING_SEED
from tests.helpers import TINY, results

ATTACKS = ", ".join(f'{{ attack = "dice", set = {{ seed = {seed} }} }}' for seed in range(6))
STUDY = f"""
kind = "audit"
datasets = ["{TINY}"]
rates = [0, 0.1, 0.3]
seeds = 1
attacks = ["random", {ATTACKS}]
models = [{{ model = "gcn", set = {{ epochs = 2 }} }}]
"""


@pytest.mark.parametrize("rates, rate", [([0, 0.01, 0.05, 0.25], 0.05), ([0.25, 0.15, 0], 0.15), ([0], 0)])
def test_the_screening_rate_is_the_nearest_to_five_percent(rates, rate):
    assert screening_rate(rates) == rate


@pytest.mark.slow
def test_only_the_most_harmful_attacks_are_tried_at_the_other_rates(cli):
    Path("s.toml").write_text(STUDY)
    [planned] = re.findall(r"(\d+) fits and", cli("run --study s.toml --dry-run"))
    cli("run --study s.toml")
    table = results()
    is_transferred = table.attack != "random"
    screened, later = (table[is_transferred & (table.seed == PICKING_SEED) & (table.rate == r)] for r in (0.1, 0.3))
    assert len(screened) == 6
    assert set(later.attack) == set(screened.nsmallest(PROMISING, "test_accuracy").attack)
    assert int(planned) == len(table[~is_transferred | (table.seed == PICKING_SEED)])
    assert "0 fits to do" in cli("run --study s.toml --dry-run")


def test_only_an_audit_takes_low_rates(cli):
    Path("s.toml").write_text('models = ["gcn"]\nlow_rates = [0.01]')
    assert "list them in rates" in cli("run --study s.toml", status=2)
