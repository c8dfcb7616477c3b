"""What a sweep does not show by itself: where the other parameters are held, and where the swept one usually is."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.report.wording import listing, percent, value_text
from bench.store.results import SCENARIO, StudyResults


@dataclass(frozen=True)
class UsualValues:
    """Those that the swept parameters have when they are not swept. Pooled splits may each have their own."""

    word: str  # "tuned" or "default"
    values: dict[str, list[Any]]

    def sentences(self, varied: dict[str, Any]) -> list[str]:
        return [
            f"The {self.word} {varied[name]['symbol']} is {listing(map(value_text, values), 'or')}."
            for name, values in self.values.items()
        ]


def usual_values(study: StudyResults, rows: pd.DataFrame) -> UsualValues:
    """For one variant's rows. Empty if an earlier version stored them, which did not record these."""
    first = rows.iloc[0]
    varied = study.merged("variants")[first.variant]["varied"]
    places = set(rows[[*SCENARIO, "variant"]].itertuples(index=False, name=None))
    tuned = [
        search["entry"]["params"]
        for search in study.listed("searches", first.dataset)
        if tuple(search[key] for key in (*SCENARIO, "variant")) in places
    ]
    known = tuned or [{name: spec["default"] for name, spec in varied.items() if "default" in spec}]
    values = {name: _distinct(each[name] for each in known if name in each) for name in varied}
    return UsualValues("tuned" if tuned else "default", {name: found for name, found in values.items() if found})


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value): value for value in values}.values())  # a value may be a list


def moved_together(variants: Iterable[dict[str, Any]]) -> list[str]:
    """A sentence for each swept name that stands for several parameters."""
    specs = (spec for variant in variants for spec in variant["varied"].values() if len(spec.get("moves", ())) > 1)
    sentences = (
        f"Sweeping {spec['symbol']} moves {listing(spec['moves'])} together ({spec['help']})." for spec in specs
    )
    return list(dict.fromkeys(sentences))


def held_differently(rows: pd.DataFrame) -> list[str]:
    """A sentence for each graph on which a variant's curves differ in more than the attack, or the swept value."""
    sentences = []
    for (dataset, label), own in rows.groupby(["dataset", "variant"], sort=False):
        differing: list[str] = []
        for _, same in own.groupby(["split", "point"], sort=False):
            settings = [json.loads(params) for params in same.params.unique()]
            differing += [name for name in settings[0] if any(each.get(name) != settings[0][name] for each in settings)]
        if differing:
            sentences.append(
                f"On {dataset}, {label} has other values of {listing(differing)} at each rate or attack, since each "
                f"was tuned on its own, so its results differ in more than the attack. {_remedy(own)}"
            )
    return sentences


def _remedy(rows: pd.DataFrame) -> str:
    tuned = rows[rows.params_source != "default"]
    one_setting = f" or --params tuned:{tuned.dataset.iloc[0]}@{percent(tuned.rate.max())}" if len(tuned) else ""
    return f"--params default{one_setting} holds them the same."
