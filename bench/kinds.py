"""What each kind of study is."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """`report/<name>.py` draws each."""

    varies: float = 0  # the most parameters that a series may vary
    design: bool = False  # whether they follow a quasi-random design
    any_model: bool = False  # whether --model may bring models that the study does not list
    diagnostics: bool = False  # whether every fit describes the graph that it used
    worst_case: bool = False  # whether each model, with one setting, meets every graph and is scored on its worst
    per_target: bool = True  # whether it takes targeted attacks


KINDS = {
    "comparison": Kind(any_model=True),
    "sweep": Kind(varies=2),
    "optimum": Kind(varies=1, per_target=False),
    "importance": Kind(varies=math.inf, design=True),
    "ablation": Kind(),
    "structure": Kind(diagnostics=True, per_target=False),
    "audit": Kind(any_model=True, worst_case=True, per_target=False),
}
