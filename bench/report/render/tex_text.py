"""Any text as LaTeX that pdflatex sets with no package, and about how wide it comes out."""

import re
import unicodedata
from functools import cache

MATH = re.compile(r"(\$[^$]+\$)")
_SYMBOLS = {
    "≤": "leq", "≥": "geq", "±": "pm", "×": "times", "÷": "div", "·": "cdot", "≈": "approx", "≠": "neq", "∞": "infty",
    "→": "to", "←": "leftarrow", "∘": "circ", "√": "surd", "∈": "in", "‖": "|", "ε": "varepsilon", "λ": "lambda",
    "Λ": "Lambda", "µ": "mu", "ς": "varsigma", "ℓ": "ell",
}  # fmt: skip
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{symbol: f"$\\{name}$" for symbol, name in _SYMBOLS.items()},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδζηθικμνξπρστυφχψω"},
    **{letter: f"$\\{unicodedata.name(letter).split()[-1].title()}$" for letter in "ΓΔΘΞΠΣΥΦΨΩ"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{sign: f"$^{digit}$" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{sign: "$\\frac{{{}}}{{{}}}$".format(*unicodedata.normalize("NFKC", sign).split("⁄")) for sign in "½⅓⅔¼¾⅛"},
    **{letter: letter for letter in "ßøØæÆœŒłŁ"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
    "−": "$-$", "–": "--", "—": "---", "…": r"\dots{}", "°": r"$^\circ$", "\n": " ", "\t": " ", "\xa0": "~",
    "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "¶": r"\P{}", "“": "``", "”": "''", "‘": "`", "’": "'",
}  # fmt: skip
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LONGEST_WORD = 14  # characters; a longer one, such as a path, may break after its punctuation
_PIECE = re.compile(r"[A-Za-z]{1,20}[^A-Za-z]?|[^A-Za-z]{1,6}")  # and a longer run of letters is no word


def escape(text: str, math: bool = False) -> str:
    """With `math`, what stands between two dollar signs is left as it is."""
    parts = MATH.split(text) if math else [text]
    escaped = (part if place % 2 else re.sub(r"[^ ]+", _word, part) for place, part in enumerate(parts))
    return re.sub(r"(?<=\d) \$\\pm\$ ([\d.]+)", r"{\\tiny$\\pm$\1}", "".join(escaped))


def _word(match: re.Match) -> str:
    word = unicodedata.normalize("NFC", match[0])
    written = r"\allowbreak{}".join("".join(map(_character, piece)) for piece in _pieces(word))
    return written.replace("--", "-{}-") if "--" in word else written  # such as --quick, which is no dash


def _pieces(word: str) -> list[str]:
    """The pieces of a word between which a line may break."""
    if not all(map(_can_be_set, word)):
        return list(word)
    return _PIECE.findall(word) if max(map(len, word.split("-"))) > _LONGEST_WORD else [word]


@cache
def _can_be_set(character: str) -> bool:
    return not _character(character).startswith("(U+")


@cache
def _character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and letter.isprintable() and set(accents) <= _ACCENTS.keys() and len(accents) < 2):
        return f"(U+{ord(character):04X})"  # pdflatex has no glyph for it
    return f"\\{_ACCENTS[accents[0]]}{{{letter}}}" if accents else letter


def width(text: str) -> float:
    """In points at \\footnotesize, in Computer Modern, which is wider than Times. Never too low."""
    spreads = re.findall(r"(?<=\d) ± ([\d.]+)", text)  # which are set tiny
    return sum(map(_character_width, re.sub(r"(?<=\d) ± [\d.]+", "", text))) + sum(
        5.5 + 3 * len(each) for each in spreads
    )


def unbreakable_width(text: str) -> float:
    parts = (part for word in text.split() for piece in _pieces(word) for part in piece.split("-"))
    return max((width(part + "-") for part in parts), default=0)


@cache
def _character_width(character: str) -> float:
    if not _can_be_set(character):
        return 45
    for characters, points in ((" .,:;!'|ijlf[]", 2.9), ("()rstI-", 3.5), ("mw%+=<>&#@±×≤≥−", 7.2), ("MW—…→←∞", 9)):
        if character in characters:
            return points
    if character in "0123456789aceogz/_":
        return 4.3
    return 4.8 if character.islower() and character.isascii() else 6.8
