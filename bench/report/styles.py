"""One colour and marker for each model throughout a report; its variants differ in their dashes."""

from collections.abc import Sequence
from typing import Any

from bench.execution.results import StudyResults

# Okabe and Ito's colour-blind-safe set without its yellow, then Paul Tol's muted set.
_COLOURS = (
    "#0072B2", "#009E73", "#D55E00", "#777777", "#E69F00", "#56B4E9", "#CC79A7", "#000000",
    "#332288", "#999933", "#882255", "#CC6677", "#AA4499", "#117733", "#44AA99",
)  # fmt: skip
_MARKERS = "os^DvPX*<>hp"
_DASHES = ("-", "--", ":", "-.")
_FIXED = 5  # the first models keep their colours in every report


class Palette:
    def __init__(self, studies: Sequence[StudyResults]) -> None:
        ranks = {line["model"]: line["rank"] for study in studies for line in study.merged("lines").values()}
        others = sorted((model for model in ranks if ranks[model] >= _FIXED), key=ranks.__getitem__)
        self._places = ranks | {model: _FIXED + place for place, model in enumerate(others)}

    def style(self, model: str, variant: int = 0) -> dict[str, Any]:
        place = self._places[model]
        return {
            "color": _COLOURS[place % len(_COLOURS)],
            "marker": _MARKERS[place % len(_MARKERS)],
            "linestyle": _DASHES[variant % len(_DASHES)],
            "markerfacecolor": "white" if variant else _COLOURS[place % len(_COLOURS)],
        }

    def of(self, study: StudyResults) -> dict[str, dict[str, Any]]:
        """By series."""
        models = {label: line["model"] for label, line in study.merged("lines").items()}
        order = list(models.values())
        return {
            label: self.style(model, order[:place].count(model)) for place, (label, model) in enumerate(models.items())
        }
