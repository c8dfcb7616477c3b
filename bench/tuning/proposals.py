"""The next setting to try, by Optuna's TPE, and which trials to give up, by its pruners."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.pruners import PercentilePruner, ThresholdPruner
from optuna.trial import FrozenTrial, TrialState, create_trial

from bench.methods.params import Param
from bench.methods.space import rounded, unit_coordinates
from bench.tuning.optuna_db import finished_trial, search_distribution

_RANDOM_TRIALS = 8
_KEPT_PERCENT = 33  # a trial goes on while it is among so many of those that finished
_DRAWS = 10  # the most proposals for one trial, while they fall beside failed ones
Setting = dict[str, Any]


def propose(space: dict[str, Param], history: Sequence[FrozenTrial], seed: int) -> Setting:
    """From the trials so far.

    TPE passes over failed trials, and so takes a region that always fails for one that is unexplored. It is therefore
    told that they scored 0, and a proposal whose nearest earlier trial failed is drawn again.
    """
    distributions = {name: search_distribution(spec) for name, spec in space.items()}
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for each in history:
        value = 0.0 if each.state == TrialState.FAIL else each.value
        study.add_trial(finished_trial(each.user_attrs["params"], distributions, value, steps=each.intermediate_values))
    for _ in range(_DRAWS):
        trial = study.ask(distributions)
        setting = {name: _readable(space[name], value) for name, value in trial.params.items()}
        if not _is_beside_a_failure(space, history, setting):
            break
        study.tell(trial, state=TrialState.FAIL)
    return setting


def is_hopeless(history: Sequence[FrozenTrial], scores: dict[int, float], finalists: int, is_bound: bool) -> bool:
    """From a trial's score after each step so far. One that bounds the final score must reach a finalist's."""
    finished = [trial for trial in history if trial.value is not None]
    if len(finished) <= finalists:
        return False
    least = sorted(trial.value or 0 for trial in finished[1:])[-finalists]
    step = max(scores)
    pruner = ThresholdPruner(lower=least) if is_bound else PercentilePruner(_KEPT_PERCENT, n_startup_trials=0)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler())
    study.add_trials(finished)
    return pruner.prune(study, create_trial(state=TrialState.RUNNING, intermediate_values={step: scores[step]}))


def _readable(spec: Param, value: Any) -> Any:
    return rounded(spec, value) if spec.low is not None and isinstance(value, float) else value


def _is_beside_a_failure(space: dict[str, Param], history: Sequence[FrozenTrial], setting: Setting) -> bool:
    if all(trial.state != TrialState.FAIL for trial in history):
        return False
    *earlier, proposed = unit_coordinates(space, [*(trial.user_attrs["params"] for trial in history), setting])
    nearest = int(np.linalg.norm(np.array(earlier) - proposed, axis=1).argmin())
    return history[nearest].state == TrialState.FAIL
