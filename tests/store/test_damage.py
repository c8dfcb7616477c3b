"""One wrong byte in results.db."""

import shutil
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from tests.helpers import ROOT, TINY, model_file, query, results

FIRST_FIT = "(SELECT key FROM cells ORDER BY rowid LIMIT 1)"


def flip_a_byte(path, sql):
    """In the file itself, in the middle of the value that the query finds."""
    [(value,)] = query(path, f"{sql} LIMIT 1")
    value, content = value.encode() if isinstance(value, str) else value, bytearray(Path(path).read_bytes())
    middle = value[len(value) // 2 :][:60]
    start = content.index(middle)
    while start >= 0:  # free pages may hold copies
        content[start] ^= 0x80
        start = content.find(middle, start)
    Path(path).write_bytes(content)


@pytest.mark.parametrize(
    "damage, message, fits",
    [
        (f"UPDATE fits SET test_accuracy = 0.99 WHERE key = {FIRST_FIT}", "at 0%, seed 0, is damaged", 1),
        (f"UPDATE fits SET nodes = substr(nodes, 2) WHERE key = {FIRST_FIT}", "The stored fit of Mine on csbm", 1),
        ("UPDATE cells SET params = CAST(x'ff' AS TEXT) WHERE rowid = 1", "The record of run 1 is damaged", 0),
        ("SELECT about FROM runs", "shows them again: python -m bench run --dataset", 0),
        ("SELECT flips FROM attacks", "A stored attack is damaged", 0),
    ],
)
@pytest.mark.slow
def test_a_damaged_row_is_named_and_made_anew(cli, damage, message, fits):
    run = f"run --dataset {TINY} --attack dice --rate 0,0.1 --seeds 1 --model"
    cli(line := f"{run} {model_file('return Fit(np.zeros(150))')}")
    before = results()
    (flip_a_byte if damage.startswith("SELECT") else query)("reports/latest/results.db", damage)
    output = cli(line)
    assert message in output and f"Trained {fits + 1} fits" in output  # one checks that the stored ones still hold
    assert_frame_equal(results(), before)
    assert "damaged" not in cli(line)


def test_damage_in_a_format_without_checksums_costs_one_fit(cli):
    out = Path(shutil.copytree(ROOT / "tests/store/format1", "out"))
    before = results(out)
    (out / "results.csv").unlink()
    query(out / "results.db", f"UPDATE fits SET nodes = substr(nodes, 1, 99) WHERE key = '{before.key[0]}'")
    assert "is damaged" in cli("report --out out") and "is damaged" in (out / "index.html").read_text("utf-8")
    assert results(out).key.tolist() == before.key[before.key != before.key[0]].tolist()
