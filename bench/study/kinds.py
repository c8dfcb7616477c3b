"""What each kind of study is."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """`report/sections/` has a section for each."""

    varies: float = 0  # the most parameters that a variant may vary
    any_model: bool = False  # whether --model may bring models that the study does not list
    keeps_references: bool = False  # whether the models that --model leaves out stay, for comparison
    transfers: bool = False  # whether models also meet the attacks that are aimed at the others
    diagnostics: bool = False  # whether every fit describes the graph that it used
    per_target: bool = True  # whether it takes targeted attacks


KINDS = {
    "comparison": Kind(transfers=True, any_model=True),
    "sweep": Kind(varies=2),
    "optimum": Kind(varies=1, per_target=False),
    "tuning": Kind(varies=math.inf, any_model=True, per_target=False),
    "ablation": Kind(),
    "structure": Kind(diagnostics=True, per_target=False),
    "audit": Kind(transfers=True, any_model=True, keeps_references=True, per_target=False),
}
