"""The manual's examples: blocks marked `file=` are saved, and those marked `test` are run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, latex_faults, results

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def follow(page, cli):
    for mark, text in re.findall(r"^```\w+ (\S+)\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.S | re.M):
        if mark.startswith("file="):
            (path := Path(mark.removeprefix("file="))).parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")
            continue
        for line in text.splitlines():
            if line.startswith("python -m bench "):
                cli(line.removeprefix("python -m bench "))
            else:
                subprocess.run([sys.executable, *line.split()[1:]], check=True)


@pytest.mark.parametrize(
    "page, out, fits",
    [
        ("own-graph.md", "reports/latest", 1),
        ("own-attack.md", "reports/latest", 4),
        ("targets-and-features.md", "reports/latest", 6),
        ("commands.md", "reports/latest", 6),
        ("tuning.md", "reports/latest", 1),
        ("threat-models.md", "reports/latest", 2),
        ("python.md", "from-python", 8),
    ],
)
@pytest.mark.slow
def test_the_examples_run(cli, page, out, fits):
    follow(page, cli)
    assert results(out).status.tolist() == ["ok"] * fits


@pytest.mark.slow
def test_a_new_defense_gets_from_tuning_to_a_table_that_compiles(cli):
    follow("own-defense.md", cli)
    assert results("nets").status.tolist() == ["ok"] * 2 and results("views").status.tolist() == ["ok"]
    mine = results("paper").query("model == 'Mine'")
    assert set(mine.query("study == 'custom'").params_source) == {"tuned here (4 trials)"}
    assert {"adaptive-Mine", "meta-pgd-Mine"} <= set(mine.attack) and mine.query("rate == 0").test_accuracy.min() > 0.3
    assert not latex_faults("paper")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-").lower() for text in headings]
