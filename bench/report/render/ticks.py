"""Tick labels that are short, and that do not run into each other."""

import re
from collections.abc import Sequence

import numpy as np

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_NUMBER = re.compile(r"\d+(\.\d+)?(e[+-]\d+)?")
_SMALL = 0.001
_TEXT_HEIGHT = 1.6  # in widths of a character


def tick_texts(texts: Sequence[str]) -> list[str]:
    """On an axis that has very small numbers, all fractions become powers of ten: 3·10⁻⁵ for 3e-05."""
    fractions = {text: float(text) for text in texts if _NUMBER.fullmatch(text) and 0 < float(text) < 1}
    if min(fractions.values(), default=1) > _SMALL:
        return list(texts)
    return [_as_power(fractions[text]) if text in fractions else text for text in texts]


def _as_power(value: float) -> str:
    factor, _, exponent = f"{value:.2e}".partition("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(factor) == 1 else f"{float(factor):g}·{power}"


def thinned(positions: Sequence[float], texts: Sequence[str], across: float) -> dict[float, str]:
    """The ticks by position. If even upright labels would overlap, only those are kept that fit side by side."""
    ticks = sorted(zip(positions, texts, strict=True))
    if len(ticks) < 2 or np.diff(sorted(positions)).min() / np.ptp(positions) * across >= _TEXT_HEIGHT:
        return dict(ticks)
    kept = [ticks[0]]
    for position, text in ticks[1:]:
        last_position, last_text = kept[-1]
        room = (position - last_position) / np.ptp(positions) * across
        if not tick_angle([last_position, position], [last_text, text], room):
            kept.append((position, text))
    return dict(kept)


def tick_angle(positions: Sequence[float], texts: Sequence[str], across: float) -> int:
    """In degrees. `across` is how many characters fit between the first tick and the last."""
    if len(positions) < 2:
        return 0
    room = np.diff(positions) / np.ptp(positions) * across  # between neighbouring ticks
    lengths = [len(text) - 0.4 * len(re.findall("[·⁻⁰¹²³⁴-⁹]", text)) for text in texts]  # those are narrow
    if (room >= np.convolve(lengths, [0.5, 0.5], "valid") + 1).all():
        return 0
    return 45 if room.min() >= 2.5 else 90
