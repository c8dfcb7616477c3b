"""The report of small runs."""

import html
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bench
from bench import workflow
from bench.report import build
from bench.study.overrides import Overrides, apply_overrides, custom_study
from bench.study.session import Setup
from tests.helpers import TINY, latex_faults, model_file, query, results
from tests.report.page import Page

NAMES = ["<b>x</b>", "a_b&c%", "$x", "$x^$", "=1+1", "../x", "_[x]\\{", "β≥é图"]


@pytest.mark.slow
def test_a_growing_report_makes_each_section_once_and_equals_a_fresh_one(cli, monkeypatch):
    made, section = [], build._section
    monkeypatch.setattr(build, "_section", lambda study, *rest: made.append(study.name) or section(study, *rest))
    cli(f"run --study tau,ablation --quick --dataset {TINY} --attack dice --set rounds=1,gcn_steps=1")
    assert made == ["tau", "ablation"]
    grown = Path("reports/latest/index.html").read_bytes()
    cli("report")
    assert Path("reports/latest/index.html").read_bytes() == grown


def remake_commands():
    captions = re.findall("<figcaption.*", Path("reports/latest/index.html").read_text("utf-8"))
    return [list(map(html.unescape, re.findall("<code>python -m bench (.*?)</code>", text))) for text in captions]


def test_a_captions_command_repeats_a_users_study_although_its_file_is_gone(cli):
    Path("my study.toml").write_text('models = ["mlp"]')
    cli(f"run --dataset={TINY} --rate=0 --seeds 1 --set=mlp.epochs=2 --export --study", "my study.toml")
    Path("my study.toml").unlink()
    [[command]] = remake_commands()
    cli(f"{command} --out again")
    compared = ["dataset", "params", "seed", "test_accuracy"]
    assert results("again")[compared].equals(results()[compared])


def test_a_repeat_with_other_words_for_the_same_request_reuses_its_run(cli):
    line = f"run --dataset {TINY} --model gcn --set epochs=1 --seeds 1 --rate"
    for rest in ("0", "0", "0% --device cpu"):
        cli(f"{line} {rest}")
    assert query("reports/latest/results.db", "SELECT id FROM runs") == [(1,)]


def test_a_report_on_other_models_has_no_empty_section_and_does_not_mention_rgsla(cli):
    cli(f"run --dataset {TINY} --model gcn --rate 0 --seeds 1")
    page = Page("reports/latest/index.html")
    assert [about["id"] for tag, about in page.tags if tag == "section"] == ["study-custom", "appendix"]
    assert not re.search("rgsla(?!-bench)|the paper", page.text, re.IGNORECASE)


def test_one_model_under_several_attacks_makes_one_table(cli):
    output = cli(f"run --dataset {TINY} --model gcn --attack dice,random --rate 0.1,0.2 --seeds 1")
    assert output.count("by perturbation rate") == 1 and "gcn under dice" in output and "gcn under random" in output


def test_published_figures_stay_beside_one_model_under_several_attacks(paper_data, cli):
    cli("run --study baselines --dataset cora --model gcn --attack default,dice --rate 0.05 --seeds 1 --jobs 0")
    assert set(pd.read_csv("reports/latest/figures/baselines.csv").series) == {
        "gcn",
        "gcn, DeepRobust 0.2.11",
        "gcn, Jin et al. (2020)",
    }


@pytest.mark.slow
def test_a_caption_joins_the_commands_that_its_figure_needs(cli):
    graphs = [TINY, f"{TINY}:seed=1"]
    common = "--model gcn --rate 0.1 --seeds 1 --set epochs=2 --attack dice"
    for study, name in itertools.product(("", "--study audit "), graphs):
        cli(f"run {study}--dataset {name} {common} --jobs 0")
    assert remake_commands() == [
        [f"run {common} --dataset {','.join(graphs)}"],
        *([f"run --study audit {common} --dataset {name}"] for name in graphs),
    ]


@pytest.mark.slow
@pytest.mark.figures
def test_labels_are_mathematics_on_request_and_stay_so(cli):
    cli(f"run --dataset {TINY} --model gcn,mlp --rate 0 --seeds 1")
    table = Path("reports/latest/tables/custom-paper.tex")
    cli("report --relabel", r"gcn=Ours, $\beta_1$")
    assert r"\$\textbackslash{}beta" in table.read_text().replace(r"\allowbreak{}", "")
    as_text = Path("reports/latest/figures/custom.pdf").read_bytes()
    cli("report --math")
    assert r"Ours, $\beta_1$" in table.read_text() and not latex_faults("reports/latest")
    assert Path("reports/latest/figures/custom.pdf").read_bytes() != as_text
    cli(f"run --dataset {TINY} --model gcn,mlp --rate 0 --seeds 2")
    assert r"Ours, $\beta_1$" in table.read_text()
    assert "--math cannot set" in cli("report --math --relabel", "gcn=$x^$", status=2)


@pytest.mark.slow
@pytest.mark.figures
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
    assert all(f" on {name} by " in page.text for name in NAMES)
    assert "<b>x" not in (out / "index.html").read_text("utf-8")
    as_cells = {"'=1+1" if name == "=1+1" else name for name in NAMES}
    assert set(results(out).dataset) == set(results(out).model) == as_cells
    predictions = list((out / "predictions/custom").iterdir())
    assert len(predictions) == len(NAMES) ** 2 and set(pd.read_csv(predictions[0]).label) == as_cells
    assert list(out.parent.iterdir()) == [out] and len(list((out / "attacks").iterdir())) == len(NAMES)
    assert any(r"a\_b\&c\%" in path.read_text() for path in (out / "tables").glob("*.tex"))
    assert not latex_faults(out)
