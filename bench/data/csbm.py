"""A contextual stochastic block model with bag-of-words features, for work without any data files."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from bench.data.cleaning import clean
from bench.data.graph import Graph
from bench.data.notes import Notes
from bench.data.raw import MAX_FEATURES, MAX_NODES, Raw, ReadOptions
from bench.errors import InputError, unknown

NAME = "csbm"
DESCRIPTION = "Synthetic, made on the spot; takes settings, as in csbm:nodes=2500:homophily=0.7:signal=0.2"
_WORDS_PER_NODE = 18
_RANGES = {
    "nodes": (50, MAX_NODES),
    "homophily": (0, 1),
    "signal": (0, 1),
    "classes": (2, 50),
    "features": (50, MAX_FEATURES),
    "degree": (2, 50),
    "seed": (0, 2**32),
}


@dataclass(frozen=True)
class Settings:
    nodes: int = 1000
    homophily: float = 0.75  # the chance that an edge stays inside its class
    signal: float = 0.25  # the chance that a word comes from the class's own vocabulary
    classes: int = 5
    features: int = 500
    degree: float = 4.0
    seed: int = 0


def from_name(name: str) -> Graph:
    values = {}
    for setting in name.split(":")[1:]:
        key, _, text = (part.strip() for part in setting.partition("="))
        if key not in _RANGES:
            raise unknown(f"setting of {NAME}", key, _RANGES)
        low, high = _RANGES[key]
        try:
            values[key] = type(getattr(Settings, key))(text)
        except ValueError:
            raise InputError(f"{NAME}'s {key} must be a number like {getattr(Settings, key)}, not {text!r}.") from None
        if not low <= values[key] <= high:
            raise InputError(f"{NAME}'s {key} must be from {low:,} to {high:,}, not {text}.")
    return generate(Settings(**values), name)


def generate(settings: Settings, name: str = NAME) -> Graph:
    rng = np.random.default_rng(settings.seed)
    size, classes = settings.nodes, settings.classes
    labels = np.arange(size) % classes

    # Every node starts an edge, so none is isolated; heavy-tailed popularity gives citation-like degrees.
    popularity = rng.pareto(2.5, size) + 1
    more = rng.choice(size, round(size * (settings.degree / 2 - 1)), p=popularity / popularity.sum())
    starts = np.concatenate([np.arange(size), more])
    leaves = rng.random(len(starts)) >= settings.homophily
    wanted = (labels[starts] + leaves * rng.integers(1, classes, len(starts))) % classes
    ends = np.empty_like(starts)
    for label in range(classes):
        members, here = np.flatnonzero(labels == label), wanted == label
        ends[here] = rng.choice(members, here.sum(), p=popularity[members] / popularity[members].sum())

    authors = np.arange(size).repeat(_WORDS_PER_NODE)
    share = settings.features // classes
    topical = labels[authors] * share + (share * rng.random(len(authors)) ** 2).astype(int)
    words = np.where(
        rng.random(len(authors)) < settings.signal, topical, rng.integers(settings.features, size=len(authors))
    )
    features = sp.csr_array((np.ones(len(words)), (authors, words)), (size, settings.features)).sign()

    described = ", ".join(f"{key} {value}" for key, value in dataclasses.asdict(settings).items())
    raw = Raw(np.column_stack([starts, ends]), labels, features, notes=Notes([f"Synthetic: {described}."]))
    return dataclasses.replace(clean(name, raw, ReadOptions(keep_all_nodes=True)), synthetic=True)
