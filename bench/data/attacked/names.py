"""Which files of attacks make one curve."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bench.core.graph import Attacked
from bench.core.hashing import digest

_RATE_AND_SEED = re.compile(r"([_-]?(\d*\.\d+%?|\d+%)(?=[_-]))?[_-]?((?<=[_-])seed[_-]?)?[\d.]+%?$", re.IGNORECASE)
_UP_TO_VERSION = re.compile(r"(.*(?<![a-z])v(er|ersion)?[_-]?\d+(\.\d+)*)?", re.IGNORECASE)


def curve_name(file: str) -> str:
    """Without a closing rate or seed, so that mine_0.05 and mine_0.1_7 are one attack. mine_v1 and mine_v2 are two."""
    stem = Path(file).stem
    version = _UP_TO_VERSION.match(stem)[0]  # type: ignore[index]
    return version + _RATE_AND_SEED.sub("", stem.removeprefix(version)) or "attack"


def told_apart(attacks: Sequence[Attacked]) -> list[Attacked]:
    """Where files have one attack's name but record different attacks, each kind is called after its first file."""
    by_name: dict[str, list[int]] = defaultdict(list)
    for place, attacked in enumerate(attacks):
        if "file" in attacked.provenance:
            by_name[attacked.attack].append(place)
    renamed = list(attacks)
    for name, places in by_name.items():
        kinds = _kinds([attacks[place] for place in places])
        labels = {kind: curve_name(attacks[places[kinds.index(kind)]].provenance["file"]) for kind in kinds}
        if len(set(labels.values())) < len(labels):
            labels = {kind: f"{label} #{number}" for number, (kind, label) in enumerate(labels.items(), 1)}
        if len(labels) > 1:
            for place, kind in zip(places, kinds, strict=True):
                renamed[place] = dataclasses.replace(attacks[place], attack=f"{labels[kind]}: {name}")
    return renamed


def _kinds(attacks: Sequence[Attacked]) -> list[str]:
    """A victim may be tuned anew for each rate, so its parameters count only if they differ at one rate."""
    records = [str(each.provenance.get("record")) for each in attacks]
    with_victim = [
        digest(record, each.provenance.get("target_params")) for record, each in zip(records, attacks, strict=True)
    ]
    places = [(each.rate, each.split.digest) for each in attacks]
    is_finer = len({*zip(places, with_victim, strict=True)}) > len({*zip(places, records, strict=True)})
    return with_victim if is_finer else records
