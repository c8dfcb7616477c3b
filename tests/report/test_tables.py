"""One table's CSV and LaTeX."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.analysis.intervals import Effect
from bench.report.blocks import Table
from bench.report.cells import BEST, Number, count_cell, effect_cell, percent_cell
from bench.report.render.latex import latex_table
from bench.report.render.spreadsheet import spreadsheet
from bench.report.render.tex_text import escape
from tests.helpers import latex_faults
from tests.report.paper import unlabelled_rows

TABLE = Table(
    "t",
    "",
    ["Model", "Rate", "Test", "Change", "Flips"],
    [
        [
            "a",
            percent_cell(0.05),
            Number(77.94, sd=0.86, is_upper_bound=True, notes=("2 of 3",), signs="†"),
            effect_cell(Effect(-0.137, -0.15, 0.002)),
            replace(count_cell(1267), mark=BEST),
        ],
        ["7", percent_cell(0.125), Number(why_missing="n/a"), effect_cell(None), Number(2.5e-6, "g")],
    ],
)


def test_cells_are_written_for_people():
    assert [list(map(str, row)) for row in TABLE.rows] == [
        ["a", "5%", "≤ 77.9 ± 0.9 (2 of 3)†", "-13.7 [-15.0, +0.2]", "1,267"],
        ["7", "12.5%", "n/a", "–", "2.5e-06"],
    ]
    assert str(effect_cell(Effect(-1e-5, -1e-4, 0))) == "+0.0 [+0.0, +0.0]"
    assert r"\textbf{1,267}" in latex_table(TABLE, "t")


def test_a_spreadsheet_gets_plain_numbers():
    assert spreadsheet(TABLE).to_dict("list") == {
        "Model": ["a", "7"],
        "Rate (%)": ["5", "12.5"],
        "Test": ["77.9", ""],
        "Test sd": ["0.9", ""],
        "Test note": ["at most; (2 of 3)†", "n/a"],
        "Change": ["-13.7", ""],
        "Change low": ["-15.0", ""],
        "Change high": ["0.2", ""],
        "Flips": ["1267", "2.5e-06"],
        "Flips note": ["best", ""],
    }


def test_a_label_that_looks_like_a_number_stays_text():
    table = Table("t", "", ["Data set", "Model"], [["g", "1,000 (5%)"], ["g", "+2"]])
    assert spreadsheet(table).to_dict("list") == {"Data set": ["g", "g"], "Model": ["1,000 (5%)", "+2"]}
    assert table.numeric == [False, False]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_any_table_fits_and_loses_no_cell(seed):
    rng, letters = np.random.default_rng(seed), list("aeimwMW01%_$&\\{^βΔ≥é图-/" + " " * 3)

    def text(longest):
        return "".join(rng.choice(letters, rng.integers(1, longest)))

    Path("tables").mkdir()
    for number in range(8):
        rows, longest = rng.choice([1, 12, 90]), rng.choice([8, 30, 150])
        columns = {f"{text(20)}{place}": [text(longest) for _ in range(rows)] for place in range(rng.integers(1, 4))}
        scores = {
            f"{text(25)}{place}": [
                Number(row + place / 100, ".2f", 0.1, mark="" if row else BEST) for row in range(rows)
            ]
            for place in range(number * 2)
        }
        columns |= scores
        latex = latex_table(
            Table("", text(400), list(columns), list(zip(*columns.values(), strict=True))), f"t{number}"
        )
        assert all(escape(str(cell)) in latex for cells in scores.values() for cell in cells)
        assert not unlabelled_rows(latex)
        Path(f"tables/{number}.tex").write_text(latex, "utf-8")
    assert not latex_faults(".")


@pytest.mark.parametrize("labels, first_cells", [(3, "Cora & 5 & GCN & "), (2, "1 & ")])
def test_every_part_of_a_cut_table_tells_its_rows_apart(labels, first_cells):
    names = itertools.product(["Cora", "Citeseer"], map(str, range(5, 25)), ["GCN", "GAT"])
    rows = [[*each[:labels], *[Number(77.7, sd=1.1)] * 12] for each in names]
    latex = latex_table(Table("t", "", [f"c{place}" for place in range(labels + 12)], rows, grouped_by=1), "t")
    assert latex.count(f"\\midrule\n{first_cells}") > 1 and "continued" in latex and not unlabelled_rows(latex)


def test_the_main_table_of_six_models_is_one_tabular_that_fills_its_width():
    header = ["Data set", "Rate", "GCN", "GAT", "RGSLA", "MLP", "kNN-GCN", "Feature-Kernel"]
    rows = [["Citeseer", percent_cell(0.25), *[Number(77.7, sd=10.1, mark=BEST)] * 6]]
    latex = latex_table(Table("t", "", header, rows, grouped_by=1), "t")
    assert latex.count(r"\begin{tabular*}{\linewidth}") == latex.count(r"\toprule") == 1


def test_words_stay_whole_and_fractions_are_set():
    assert escape("Perturbation ½") == r"Perturbation $\frac{1}{2}$"
