"""Which settings, splits and seeds a study tries."""

from typing import Any

import numpy as np

from bench.attacks.built_ins import DEFAULT
from bench.core.errors import InputError
from bench.core.graph import Graph, Split
from bench.core.hashing import digest
from bench.core.threat_model import DEFAULT_THREAT_MODEL
from bench.data.splits.choosing import find_splits, shipped_splits
from bench.methods.params import Param
from bench.methods.space import choices_of, value_at
from bench.study.definition import PAPER_RATES, Study
from bench.study.estimates import check_count


def splits_of(study: Study, graph: Graph) -> list[Split]:
    """Those that were asked for, or else the shipped ones if they cost no attack. Empty for the graph's default."""
    are_free = (
        study.shipped
        and shipped_splits(graph)
        and all(isinstance(attack, str) and attack.lower() in (DEFAULT, "metattack") for attack in study.attacks)
        and study.threat_model == DEFAULT_THREAT_MODEL
        and not (study.budgets or study.targets)
        and (study.flips_per_step or 1) == 1
        and max(study.rates) <= max(PAPER_RATES)
    )
    return find_splits(graph, study.splits or range(study.shipped_splits if are_free else 0))


def random_settings(space: dict[str, Param], count: int, replicate: int = 0) -> list[dict[str, Any]]:
    """Independent draws, as a random search makes them.

    Each parameter has its own random stream. So a longer search begins with a shorter one and reuses its fits, and
    changing one parameter's range leaves the others' values as they were.
    """
    check_count(count)
    for name, spec in space.items():
        if spec.low is None and not choices_of(spec):
            raise InputError(f"{name} declares no range to search. Leave it out of `vary`.")
    draws = {name: np.random.default_rng(int(digest(name), 16) + replicate).random(count).tolist() for name in space}
    return [{name: value_at(spec, draws[name][trial]) for name, spec in space.items()} for trial in range(count)]
