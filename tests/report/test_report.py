import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench import workflow
from bench.cli.main import main
from bench.experiments.overrides import Overrides, apply_overrides, custom_study
from bench.experiments.session import Setup
from bench.report import assets
from tests.helpers import TINY, compile_tables, model_file, results

NAMES = ["<b>x</b>", "a_b&c%", "$x", "$x^$", "=1+1", "../x", "_[x]\\{"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Every kind of study."""
    out = tmp_path_factory.mktemp("full")
    cheap = f"--quick --dataset {TINY} --set rounds=2 --set epochs=10 --jobs 0 --out {out}"
    assert main(f"run --all {cheap} --attack dice".split()) == 0
    assert main(f"run --study audit {cheap} --split 0,1 --flips-per-step 8 --model gcn,rgsla,drop-train".split()) == 0
    return out


def test_all_draws_every_figure_of_the_paper(full):
    names = {
        "comparison",
        "baselines",
        "best-alpha",
        "alpha",
        "tau",
        "gamma",
        "theta-map",
        "structure-same-label",
        "structure-theory",
        "ablation",
        "importance",
    }
    assert {f"{name}.{form}" for name in names for form in ("png", "pdf")} <= {
        path.name for path in (full / "figures").iterdir()
    }
    text = Page(full / "index.html").text
    assert text.index("The paper's claims, tested") < text.index("Contents") and "marked coarse" in text
    assert all(
        part in text
        for part in (
            "RAUC",
            "Between splits",
            "At a training node",
            "Injected edge",
            "Self-checks",
            "Over knn-gcn",
        )
    )
    assert list(pd.read_csv(full / "results.csv"))[:12] == [
        "study",
        "dataset",
        "attack",
        "rate",
        "split",
        "model",
        "seed",
        "params",
        "val_accuracy",
        "test_accuracy",
        "seconds",
        "status",
    ]


def test_the_page_stands_alone(full):
    page = Page(full / "index.html")
    anchors = {f"#{name}" for name in page.values("id")}
    assert len(anchors) == len(page.values("id"))
    assert all(link.startswith("data:") or link in anchors for link in page.values("href") + page.values("src"))
    assert all(len(attributes["alt"]) > 40 for tag, attributes in page.tags if tag == "img")
    assert (full / "index.html").stat().st_size < 5e6


def test_a_browser_shows_it_without_errors(full, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    probe = (
        "<script>onload = () => document.title = `broken images: ${[...document.images].filter(i => "
        "!i.naturalWidth).length}, too wide: ${document.documentElement.scrollWidth > innerWidth}`</script>"
    )
    (copy := tmp_path / "index.html").write_text((full / "index.html").read_text("utf-8") + probe, "utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --enable-logging=stderr --window-size=500,900 --dump-dom"
    )
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    shown = subprocess.run(
        [chromium, *flags.split(), offline, f"--user-data-dir={tmp_path}/profile", copy.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "<title>broken images: 0, too wide: false</title>" in shown.stdout and ":CONSOLE" not in shown.stderr


def test_every_table_compiles(full):
    compiled = compile_tables(full)
    assert compiled.returncode == 0, compiled.stdout[-1000:]


def test_redrawing_needs_no_torch(full):
    script = (
        f"import sys; from bench.cli.main import main; assert main(['report', '--out', {str(full)!r}]) == 0; assert "
        "'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_only_changed_or_lost_figures_are_drawn_again(full, cli, monkeypatch):
    drawn, draw, before = [], assets._draw, (full / "index.html").read_bytes()
    monkeypatch.setattr(assets, "_draw", lambda block: drawn.append(block.name) or draw(block))
    (full / "figures/tau.pdf").unlink()
    cli("report --out", full)
    assert drawn == ["tau"] and (full / "index.html").read_bytes() == before


def test_a_small_run_has_no_empty_sections(cli):
    cli(f"run --dataset {TINY} --model gcn --rate 0 --seeds 1")
    assert Page("reports/latest/index.html").values("id") == [
        "findings",
        "study-custom",
        "data",
        "protocol",
        "provenance",
    ]


def test_one_model_under_several_attacks_makes_one_table(cli):
    output = cli(f"run --dataset {TINY} --model gcn --attack dice,random --rate 0.1,0.2 --seeds 1")
    assert output.count("by perturbation rate") == 1 and "gcn under dice" in output and "gcn under random" in output


def test_published_figures_stay_beside_one_model_under_several_attacks(paper_data, cli, monkeypatch):
    drawn, draw = [], assets._draw
    monkeypatch.setattr(assets, "_draw", lambda block: drawn.extend(block.data.series) or draw(block))
    cli("run --study baselines --dataset cora --model gcn --attack default,dice --rate 0.05 --seeds 1 --jobs 0")
    assert set(drawn) == {"gcn", "gcn, DeepRobust 0.2.11", "gcn, Jin et al. (2020)"}


def test_a_caption_names_every_command_that_its_figure_needs(cli):
    other = f"{TINY}:seed=1"
    common = "--model gcn --rate 0,0.1 --seeds 1 --set epochs=2 --attack dice --jobs 0"
    lines = [f"run {study}--dataset {name} {common}" for study in ("", "--study audit ") for name in (TINY, other)]
    for line in lines:
        cli(line)
    captions = re.findall("<figcaption.*", Path("reports/latest/index.html").read_text("utf-8"))
    assert [re.findall("<code>python -m bench (.*?)</code>", text) for text in captions] == [
        lines[:2],
        lines[2:3],
        lines[3:],
    ]


def test_users_names_stay_text_everywhere(graph, tmp_path):
    models = [
        model_file("return Fit(np.zeros(150))", path=f"m{place}.py", fields=f"name = {name!r}")
        for place, name in enumerate(NAMES)
    ]
    labels = np.array(NAMES)[np.arange(150) % len(NAMES)]
    graphs = [bench.load_graph(graph.adjacency, labels=labels, name=name) for name in NAMES]
    choices, out = Overrides(graphs, models, ["random"], rates=[0.1], seeds=1), tmp_path / "deep" / "out"
    workflow.run_studies(apply_overrides([custom_study(choices)], choices), Setup(out, jobs=0, export=True))
    page = Page(out / "index.html")
    assert all(f"On {name} at" in page.text for name in NAMES) and "b" not in [tag for tag, _ in page.tags]
    as_cells = {"'=1+1" if name == "=1+1" else name for name in NAMES}
    assert set(results(out).dataset) == set(results(out).model) == as_cells
    predictions = list((out / "predictions/custom").iterdir())
    assert len(predictions) == len(NAMES) ** 2 and set(pd.read_csv(predictions[0]).label) == as_cells
    assert list(out.parent.iterdir()) == [out] and len(list((out / "attacks").iterdir())) == len(NAMES)
    assert any(r"a\_b\&c\%" in path.read_text() for path in (out / "tables").glob("*.tex"))
    assert compile_tables(out).returncode == 0
