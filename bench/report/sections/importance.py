"""How much of the variance in accuracy each parameter explains."""

from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.sweeps import spread_and_noise
from bench.core.terms import NO_POINT
from bench.report.blocks import Figure, Section, Table
from bench.report.cells import Number
from bench.report.render import plots
from bench.report.render.styles import Palette
from bench.report.sections.common.conditions import place_text
from bench.report.sections.tuning.trials import defaults_label
from bench.report.wording import finished, params_text, points, seeds_text, setting_text, value_text, with_panels
from bench.store.results import StudyResults


def importance(section: Section, study: StudyResults, palette: Palette) -> None:
    done = finished(with_panels(study.rows, by_rate=True))
    drawn = []
    swept = done[done.point != NO_POINT]
    for (panel, label), group in swept.groupby(["panel", "variant"], sort=False):
        varied = study.merged("variants")[label]["varied"]
        entry = _stored_importances(study, group.iloc[0])
        shares: dict[str, float] = entry.get("shares", {})
        title = str(panel) if swept.variant.nunique() == 1 else f"{panel}, {label}"
        if shares and not entry.get("own_scales") and any(spec["log"] for spec in varied.values()):
            section.warnings.append(
                f"On {title}, an earlier version understated the parameters on a log scale. Run the study again."
            )
        drawn += [(title, spec["symbol"], 100 * shares[name]) for name, spec in varied.items() if name in shares]
        defaults = done[(done.panel == panel) & (done.variant == defaults_label(study, str(label)))]
        spread, noise = spread_and_noise(group, defaults)
        place = f"{place_text(group)}, across settings of {label} with {params_text(group)} for the rest"
        _add_finding_or_warning(section, place, spread, noise, varied, shares)
    if not drawn:
        return
    data = pd.DataFrame(drawn, columns=["panel", "name", "value"])
    design = "random" if study.merged("variants")[label].get("random") else "quasi-random"
    caption = (
        "fANOVA: the share of the variance in validation accuracy that each parameter explains alone, from "
        f"{swept.point.nunique()} {design} settings with {seeds_text(swept)} each. The rest is interaction and "
        f"noise. {setting_text(done, with_rate=True)}"
    )
    options = {"colour": palette.of(study)[label]["color"]}
    section.blocks.append(Figure(study.name, caption, plots.effects, data, "Share of variance (%)", options))
    section.blocks.append(_table(study.name, data, varied))


def _stored_importances(study: StudyResults, row: pd.Series) -> dict[str, Any]:
    """The entry for the sweep that this result row belongs to. Empty if its run was interrupted before the end."""
    for entry in study.listed("importances", row.dataset):
        if all(entry[key] == row[key] for key in ("variant", "attack", "rate", "split")):
            return entry
    return {}


def _add_finding_or_warning(
    section: Section, place: str, spread: float, noise: float, varied: dict[str, Any], shares: dict[str, float]
) -> None:
    sizes = (
        f"validation accuracy varies by {points(spread)} points between settings and by {points(noise)} between "
        "seeds (standard deviations)"
    )
    if np.isnan(noise):
        section.warnings.append(f"On {place}, one seed cannot tell the spread between settings from seed noise.")
    elif not spread > noise:
        section.warnings.append(
            f"On {place}, the spread is no larger than seed noise, so the shares mean little: {sizes}."
        )
    elif shares:
        top = max(shares, key=lambda name: shares[name])
        section.findings.append(
            f"On {place}, {varied[top]['symbol']} matters most, with {points(shares[top], 0)}% of the variance; "
            f"{sizes}."
        )


def _table(name: str, data: pd.DataFrame, varied: dict[str, Any]) -> Table:
    ranges = "; ".join(map(_range_text, varied.values()))
    caption = f"Share of the variance (%). The shares hold for these ranges, each on its own scale: {ranges}."
    shares = data.pivot_table(index="name", columns="panel", values="value", sort=False)
    body = [[symbol, *map(Number, values)] for symbol, *values in shares.itertuples()]
    return Table(name, caption, ["Parameter", *shares.columns], body, headline=True)


def _range_text(spec: dict[str, Any]) -> str:
    text = f"{spec['symbol']} {'–'.join(map(value_text, spec['range']))}"
    return f"{text} (log)" if spec["log"] else text
