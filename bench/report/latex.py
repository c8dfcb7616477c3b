"""Tables as booktabs LaTeX that pdflatex compiles with no other package."""

from bench.report.blocks import BEST, TIED, Table

_GREEK = {"α": "alpha", "γ": "gamma", "ε": "varepsilon", "θ": "theta", "λ": "lambda", "τ": "tau"}
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
        "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$", "–": "--", "‖": r"$\|$", "₂": "$_2$", "\n": " ",
        "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "¶": r"\P{}", "“": "``", "”": "''",
    }
)  # fmt: skip
_MARKS = {BEST: r"\textbf{%s}", TIED: r"\underline{%s}", "": "%s"}


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def latex_table(table: Table) -> str:
    header = " & ".join(escape(str(name)) for name in table.frame.columns)
    body = (" & ".join(_MARKS[mark] % escape(text) for text, mark in row) + r" \\" for row in table.rows)
    alignment = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escape(table.caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule", header + r" \\", r"\midrule", *body, r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]  # fmt: skip
    return "\n".join(lines) + "\n"
