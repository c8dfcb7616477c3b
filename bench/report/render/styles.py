"""One colour and marker for each model in every report. No two lines of a figure have colours that look alike."""

import colorsys
import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from bench.core.hashing import digest
from bench.store.results import StudyResults

INK, PAPER, GRID = "#262626", "#ffffff", "#dddddd"  # on the page they follow the reader's theme
# By a built-in model's place in the registry. The first seven are Okabe and Ito's with a grey, and the others were
# searched for to be as far apart as possible. All show on white and on black.
_COLOURS = (
    "#0072B2", "#009E73", "#D55E00", "#8A8A8A", "#E69F00", "#56B4E9", "#CC79A7", "#7869FF", "#A51E0F", "#5A4B87",
    "#96A500", "#3C5A4B", "#F000FF", "#00D23C", "#A5C3A5", "#B40087", "#4B00FF", "#87691E", "#1E7800", "#F0005A",
    "#C3A5FF", "#FF8778", "#A51EE1",
)  # fmt: skip
# Violet, sky blue and brown come first, since the usual comparison has nothing of those hues.
_SPARE_COLOURS = ("#7869FF", "#56B4E9", "#87691E", *reversed(_COLOURS))
_LEAST_DISTANCE = 0.12  # in Oklab, where black and white are 1 apart
_RGB_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_CONES_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])
_LUMINANCES, _DARKEST, _LIGHTEST = np.array([0.2126, 0.7152, 0.0722]), 0.135, 0.295  # for the pages of style.css
_MARKERS = "os^DvPX*<>hp"
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)))
_OWN_HUES = 12


class Palette:
    def __init__(self, studies: Sequence[StudyResults]) -> None:
        variants = {variant["model"]: variant for study in studies for variant in study.merged("variants").values()}
        self._places: dict[str, int] = {}
        for model, variant in sorted(variants.items()):
            place = variant["rank"]
            if variant.get("own_code") or place >= len(_COLOURS):  # a user's model gets its colour from its name
                place = len(_COLOURS) + int(digest(model)[:8], 16) % _OWN_HUES
            while place in self._places.values():
                place = max(place + 1, len(_COLOURS))
            self._places[model] = place

    def style(self, model: str, number: int = 0) -> dict[str, Any]:
        """Of the model's variant with this number."""
        place = self._places[model]
        colour = _COLOURS[place] if place < len(_COLOURS) else _own_colour(place - len(_COLOURS))
        return {
            "color": colour,
            "marker": _MARKERS[place % len(_MARKERS)],
            "linestyle": _DASHES[number % len(_DASHES)],
            "markerfacecolor": PAPER if number else colour,
        }

    def of(self, study: StudyResults) -> dict[str, dict[str, Any]]:
        """The style of each variant, by label."""
        models = {label: variant["model"] for label, variant in study.merged("variants").items()}
        order = list(models.values())
        return {
            label: self.style(model, order[:place].count(model)) for place, (label, model) in enumerate(models.items())
        }


def _own_colour(number: int) -> str:
    """Hues that are a golden angle apart never repeat, and neighbouring ones differ clearly."""
    channels = colorsys.hsv_to_rgb((0.9 + 0.381966 * number) % 1, 0.9, 0.85)
    return "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)


def told_apart(styles: dict[str, dict[str, Any]], shown: Collection[str]) -> dict[str, dict[str, Any]]:
    """The styles for one figure: a line that is `shown` gets a spare colour if its own looks like another's."""
    # Solid lines choose first, so that each model's first variant keeps the model's colour.
    names = sorted(filter(shown.__contains__, styles), key=lambda name: styles[name].get("linestyle", "-") != "-")
    colours: dict[str, str] = {}
    for name in names:
        if _clearance(styles[name]["color"], colours.values()) >= _LEAST_DISTANCE:
            colours[name] = styles[name]["color"]
    for name in names:
        if name not in colours:
            colours[name] = max(_SPARE_COLOURS, key=lambda spare: _clearance(spare, colours.values()))
    return styles | {name: _recoloured(styles[name], colour) for name, colour in colours.items()}


@cache
def on_any_page(colour: str) -> str:
    """As CSS, darkened for the light theme and lightened for the dark one until its contrast is 3:1."""
    shades = [np.array(to_rgb(colour)) * (1 - share) + share * np.array([[0], [1]]) for share in np.linspace(0, 1, 41)]
    dark = next(shade for shade, _ in shades if _linear(shade) @ _LUMINANCES <= _LIGHTEST)
    light = next(shade for _, shade in shades if _linear(shade) @ _LUMINANCES >= _DARKEST)
    return f"light-dark({to_hex(dark)}, {to_hex(light)})"


def _linear(channels: np.ndarray) -> np.ndarray:
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def _recoloured(style: dict[str, Any], colour: str) -> dict[str, Any]:
    return {key: colour if key.endswith("color") and value == style["color"] else value for key, value in style.items()}


def _clearance(colour: str, others: Collection[str]) -> float:
    """Its distance from the nearest of the others, up to the distance that is enough."""
    return min([_LEAST_DISTANCE, *(math.dist(_oklab(colour), _oklab(other)) for other in others)])


@cache
def _oklab(colour: str) -> list[float]:
    """In Ottosson's colour space, equal distances look about equally large."""
    return list(_CONES_TO_OKLAB @ np.cbrt(_RGB_TO_CONES @ _linear(np.array(to_rgb(colour)))))
