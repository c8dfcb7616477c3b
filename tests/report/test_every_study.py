"""One report with every kind of study."""

import base64
import codecs
import html
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.cli.main import main
from bench.report.render import drawing
from tests.helpers import ROOT, TINY, latex_faults, results
from tests.report.browser import in_chromium, in_firefox, probe
from tests.report.page import Page
from tests.report.paper import fits_a_page, unlabelled_rows

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Its figures are not drawn."""
    out = tmp_path_factory.mktemp("full")
    cheap = f"--quick --dataset {TINY} --set rounds=1,gcn_steps=2,epochs=10 --jobs 0 --out {out}"
    assert main(f"run --all {cheap} --attack dice".split()) == 0
    assert main(f"run --study tuning --model rgsla,gcn {cheap} --attack dice --rate 0,0.25".split()) == 0
    attacks = "--rate 0,0.15 --flips-per-step 16 --set iterations=2,samples=1,meta-pgd.epochs=2"
    assert main(f"run --study audit {cheap} {attacks} --split 0,1 --model gcn,rgsla,drop-train".split()) == 0
    return out


@pytest.fixture(scope="module")
def drawn(full, real_draw):
    """The same folder with its figures."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "draw", real_draw)
        assert main(["report", "--out", str(full)]) == 0
    return full


@pytest.mark.figures
def test_all_draws_every_figure_of_the_paper(drawn):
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
    }
    assert list(drawn.glob("figures/tuning-*-sweeps.png"))
    assert {f"{name}.{form}" for name in names for form in ("png", "pdf")} <= {
        path.name for path in (drawn / "figures").iterdir()
    }
    text = Page(drawn / "index.html").text
    assert (
        text.index("Figure 1.") < text.index("Table 1.") < text.index("The paper has no code") < text.index("Figure 2.")
    )
    assert all(
        part in text
        for part in (
            "RAUC",
            "Between splits",
            "At a training node",
            "Injected edge",
            "Self-checks",
        )
    )
    assert list(pd.read_csv(drawn / "results.csv"))[:12] == [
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


@pytest.mark.figures
def test_the_page_stands_alone(drawn):
    page = Page(drawn / "index.html")
    anchors = {f"#{name}" for name in page.values("id")}
    assert len(anchors) == len(page.values("id"))
    assert all(link.startswith("data:") or link in anchors for link in page.values("href") + page.values("src"))
    assert all(len(attributes["aria-label"]) > 40 for _, attributes in page.tags if attributes.get("role") == "img")
    assert (drawn / "index.html").stat().st_size < 5e6


@pytest.fixture(scope="module", params=[in_chromium, in_firefox])
def seen(drawn, tmp_path_factory, request):
    return probe(drawn / "index.html", tmp_path_factory.mktemp("browser"), request.param)


@pytest.mark.parametrize("medium", ["phone", "laptop", "paper"])
@pytest.mark.figures
def test_a_browser_cuts_nothing_off(seen, medium):
    assert seen["faults"][medium] == {"hidden": 0, "clipped": 0, "cut": [], "cut_tables": [], "too_wide": False}


@pytest.mark.figures
def test_the_first_screen_has_the_main_figure_and_who_wins(seen):
    assert seen["winners_end"] <= 800


@pytest.mark.figures
def test_a_linked_row_is_in_view_with_its_header(seen):
    header, row = seen["linked"]
    assert -1 <= header["top"] < header["bottom"] <= row["top"] + 1 < 800


def test_every_section_of_a_quick_run_is_provisional(full):
    titles = re.findall("<h2>(.*?)</h2>", (full / "index.html").read_text("utf-8"))
    assert [title for title in titles if "provisional" not in title] == ["Appendix"]


@pytest.mark.figures
def test_keys_and_touch_reach_every_value_of_a_figure(seen, drawn):
    alphas = pd.read_csv(drawn / "figures/alpha.csv").x.dropna().unique()
    readings = seen["readings"]
    assert [text.splitlines()[0] for text in readings["by_keys"]] == [f"α: {alpha:g}" for alpha in sorted(alphas)]
    assert readings["by_touch"] == readings["by_keys"] and (readings["tab_index"], readings["after_escape"]) == (0, "")


@pytest.mark.figures
def test_a_reader_compares_two_models_either_way_round(seen, drawn):
    means = 100 * results(drawn).query("study == 'comparison'").groupby(["model", "rate"]).test_accuracy.mean()
    forward, backward = (np.array(re.findall(r": (\S+) points \[(\S+),\s(\S+)\]", t), float) for t in seen["leads"])
    assert forward[:, 0] == pytest.approx((means["gcn"] - means["gat"]).to_numpy(), abs=0.051)
    assert (backward == -forward[:, [0, 2, 1]]).all()
    assert seen["after_back"] == seen["leads"][0]


def test_an_audits_pairs_are_the_differences_of_its_worst_cases(full):
    [pairs] = full.glob("tables/audit-*-pairs.csv")
    leads = pd.read_csv(pairs).query("panel.str.endswith('strongest attacker') and case == 'At 15%'")
    worst = pd.read_csv(pairs.with_name(pairs.name.replace("-pairs", "-summary")), index_col=0)["Worst case"]
    expected = leads["first"].map(worst) - leads["second"].map(worst)
    assert len(leads) > 2 and leads["lead of first"].tolist() == pytest.approx(expected.tolist(), abs=0.11)


@pytest.mark.figures
def test_a_worst_case_links_to_the_row_with_its_attack(full):
    page = (full / "index.html").read_text("utf-8")
    rows = re.findall(r'<tr id="(cause-\w+)">(.*?)</tr>', page, re.S)
    assert len(dict(rows)) == len(rows) and all('"Its attack"' in row for _, row in rows)
    links = re.findall(r'data-label="([^"]+)"[^>]*><a href="#(cause-\w+)">(.*?)</a>', page)
    assert "Worst case" in {column for column, _, _ in links}
    for column, anchor, figure in links:
        assert figure in dict(rows)[anchor] or column.startswith("Break-even")


def test_the_attack_on_the_features_has_its_own_table(full):
    [table] = full.glob("tables/audit-*-features.csv")
    fits = results(full).query("study == 'audit' and model == 'gcn' and changes == 'features' and rate > 0")
    assert pd.read_csv(table).Attacked[0] == pytest.approx(100 * fits.test_accuracy.mean(), abs=0.051)


def test_every_figure_fits_a_page_with_its_caption(drawn):
    assert (drawn / "figures/comparison.1col.pdf").exists()
    assert not [path.name for path in drawn.glob("figures/*.pdf") if not fits_a_page(path.read_bytes())]


def test_every_row_of_every_latex_table_is_labelled(full):
    assert not {path.name: rows for path in full.glob("tables/*.tex") if (rows := unlabelled_rows(path.read_text()))}


def test_each_download_has_its_own_name_and_is_that_file_on_disk(full):
    links = [attributes for _, attributes in Page(full / "index.html").tags if "download" in attributes]
    names = [link["download"] for link in links]
    assert len(names) == len(set(names)) and {"ablation.csv", "ablation-table.csv", "ablation.tex"} <= set(names)
    on_disk = {path.name: path.read_bytes() for path in full.glob("[ft]*/*")}
    assert all(base64.b64decode(link["href"].partition(",")[2]) == on_disk[link["download"]] for link in links)


def test_a_section_has_at_most_one_open_table(full):
    """That on tuning has one for each of its two models."""
    sections = (full / "index.html").read_text("utf-8").partition('<section id="appendix">')[0].split("<section")
    assert {section.count('<div class="table"') for section in sections if "study-tuning" not in section} == {0, 1}


def test_the_provenance_names_the_commit(full):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a clone")
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True)[:12]
    assert f"made with commit {head}" in Page(full / "index.html").text
    assert pd.read_csv(full / "tables/runs.csv", dtype=str).Commit.str.startswith(head).all()


@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
def test_every_table_fits_a_plain_article(full, columns):
    assert not latex_faults(full, columns)
    usual = (full / "tables/comparison-paper.tex").read_text()
    assert r"\label{tab:comparison-paper}" in usual and all(name in usual for name in ("GCN", "GAT", "RGSLA"))
    assert "kNN-GCN" in usual


@pytest.mark.figures
def test_a_figures_data_are_the_means_of_its_fits_and_show_on_hover(drawn):
    plotted = pd.read_csv(drawn / "figures/alpha.csv").fillna({"x": -1}).set_index(["series", "x"])["Test accuracy (%)"]
    fits = results(drawn).query("study == 'alpha'")
    alphas = [json.loads(point).get("alpha", -1) for point in fits.point]
    assert plotted.to_dict() == pytest.approx((100 * fits.groupby(["series", alphas]).test_accuracy.mean()).to_dict())
    hovers = re.findall("<title>(α: 0.9.*?)</title>", (drawn / "index.html").read_text("utf-8"), re.DOTALL)
    assert f"GAT (epochs=10): {plotted['gat (epochs=10)', -1]:.1f}" in hovers[0]


def test_no_table_leaves_display_text_where_a_spreadsheet_wants_numbers(full):
    for path in (full / "tables").glob("*.csv"):
        assert path.read_bytes().startswith(codecs.BOM_UTF8)
        assert not re.search(r"\d ± \d|\d \[[+-]|'[+-]\d|≤", path.read_text("utf-8")), path.name


@pytest.mark.parametrize("name", ["baselines", "tau", "gamma", "ablation"])
@pytest.mark.figures
def test_a_captions_command_remakes_its_figure_alone(drawn, cli, name):
    section = (drawn / "index.html").read_text("utf-8").partition(f'<section id="study-{name}">')[2]
    cli(html.unescape(re.findall("<code>python -m bench (.*?)</code>", section)[0]), "--jobs", 0)
    assert {path.stem for path in Path("reports/latest/figures").glob("*.png")} == {name}
    for file in (f"figures/{name}.csv", f"figures/{name}.png"):
        assert Path("reports/latest", file).read_bytes() == (drawn / file).read_bytes()


def test_a_quick_run_settles_no_claim(full):
    verdicts = set(pd.read_csv(full / "tables/claims.csv").Verdict)
    assert "needs full run" in verdicts and verdicts <= {"needs full run", "leans yes", "leans no", "not tested"}


def test_the_table_of_all_graphs_says_once_how_many_seeds_it_has(cli):
    Path("c.toml").write_text(f"""
        seeds = 2
        datasets = ["{TINY}", "csbm:nodes=120"]
        models = ["gcn", {{ model = "mlp", seeds = 1, first_dataset_only = true }}]
    """)
    cli("run --study c.toml --attack dice --rate 0 --set epochs=2 --jobs 0")
    assert Path("reports/latest/tables/c-paper.tex").read_text().count("standard deviation over") == 1


def test_each_term_is_defined_once_and_each_block_numbered(full):
    page = (full / "index.html").read_text("utf-8")
    terms = pd.read_csv(full / "tables/terms.csv").Name
    assert terms.is_unique and {"gcn", "drop-train", "dice", "meta-pgd", "RAUC", "evasion", "τ of rgsla"} <= set(terms)
    for kind, tag in (("Figure", "<figure "), ("Table", '<div class="table"')):
        assert re.findall(rf"<b>{kind} (\d+)\.", page) == [str(number + 1) for number in range(page.count(tag))]


@pytest.mark.figures
def test_redrawing_needs_no_torch(drawn):
    script = (
        f"import sys; from bench.cli.main import main; assert main(['report', '--out', {str(drawn)!r}]) == 0; assert "
        "'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.figures
def test_only_changed_or_lost_figures_are_drawn_again(drawn, cli, monkeypatch):
    plotted, draw, before = [], drawing.draw, (drawn / "index.html").read_bytes()
    monkeypatch.setattr(drawing, "draw", lambda block, *rest: plotted.append(block.name) or draw(block, *rest))
    (drawn / "figures/tau.pdf").unlink()
    cli("report --out", drawn)
    assert plotted == ["tau"] and (drawn / "index.html").read_bytes() == before
