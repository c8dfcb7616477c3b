"""The commands, as functions."""

import inspect
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench import workflow
from bench.api.arguments import AttackLike, GraphLike, ModelLike, SplitLike, TargetsLike
from bench.core.errors import InputError, unknown
from bench.core.graph import Attacked, Graph, Split
from bench.study.definition import find_study
from bench.study.overrides import Overrides, apply_overrides, attack_study, custom_study
from bench.study.session import Setup
from bench.tuning.sensitivity import by_parameter, sensitivity_study

_THREAT_MODEL = ("local_budget", "hide_test_labels", "inductive")


def attack(
    graph: Graph,
    rate: float | str | None = None,
    method: AttackLike | None = None,
    *,
    split: SplitLike | None = None,
    target: ModelLike | None = None,
    flips_per_step: int | None = None,
    set: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    budget: int | None = None,
    targets: TargetsLike = (),
    device: str = "cpu",
    local_budget: float | str | None = None,
    hide_test_labels: bool = False,
    inductive: bool = False,
) -> Attacked:
    """The graph after an attack. `rate` is a share of the edges, as 0.1 or "10%".

    `method` is a name, a file, or an `Attack` class or instance; by default Metattack. `target` is the model that an
    aimed attack goes through; under evasion, as trained with seed 0. As in `fit`, tuned values are never used. `set` is
    as `--set`. With `out`, the attack is stored there, and resumes or is reused from there. A targeted attack, by
    default Nettack, takes `budget` flips for each of the nodes `targets` in place of a rate. `local_budget`,
    `hide_test_labels` and `inductive` are the threat model, which the result keeps.

    Example: `bench.attack(graph, "5%", "meta-pgd", target="gcn", set={"meta-pgd.iterations": 20}).adjacency`
    """
    if rate is None and budget is None:
        raise InputError("Give rate=, a share of the edges, or budget=, the flips for each target.")
    overrides = Overrides(
        datasets=_many(graph),
        models=_many(target),
        attacks=_many(method),
        splits=_many(split),
        rates=_many(rate),
        budgets=_many(budget),
        targets=_targets(targets),
        local_budget=local_budget,
        hide_test_labels=hide_test_labels,
        inductive=inductive,
        flips_per_step=flips_per_step,
        params="default",  # so that the victim is the model that `fit` trains
        set=set or {},
    )
    with tempfile.TemporaryDirectory() as scratch:
        summary = workflow.make_attacks(attack_study(overrides), Setup(Path(out or scratch), jobs=0, device=device))
    if not summary.graphs:
        raise RuntimeError("\n".join(summary.failures) or "The target does not apply to this graph.")
    return summary.graphs[-1]


def run(
    study: str | Path | None = None,
    *,
    datasets: GraphLike | Sequence[GraphLike] = (),
    models: ModelLike | Sequence[ModelLike] = (),
    attacks: AttackLike | Attacked | Sequence[AttackLike | Attacked] = (),
    splits: SplitLike | Sequence[SplitLike] = (),
    rates: float | str | Sequence[float | str] = (),
    seeds: int | None = None,
    params: str | None = None,
    set: Mapping[str, Any] | None = None,
    quick: bool = False,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    quiet: bool = False,
    shipped: bool = True,
    timeout: float | None = None,
    budgets: int | Sequence[int] = (),
    targets: TargetsLike = (),
    metric: str | None = None,
    local_budget: float | str | None = None,
    hide_test_labels: bool = False,
    inductive: bool = False,
    space: Mapping[str, Any] | None = None,
    retrain: bool = False,
) -> pd.DataFrame:
    """As `python -m bench run`: run a study, write the report, and return the study's rows of results.csv.

    Each argument is the option of the same name, and overrides what the study says. Without a study, it compares
    `models` on `datasets`. A fit that failed has `status` "failed" and raises nothing.

    Example: `bench.run(datasets="cora", models=["gcn", bench.RGSLA(alpha=0.5)], rates=[0, 0.25], seeds=3)`
    """
    overrides, setup = _request("run", locals())
    studies = apply_overrides([find_study(study) if study else custom_study(overrides)], overrides)
    return workflow.run_studies(studies, setup).table


def tune(*, trials: int = 30, joint: str | None = None, **options: Any) -> pd.DataFrame:
    """As `python -m bench tune`: search on validation accuracy, and return what was chosen.

    `options` are `run`'s arguments, such as `datasets`, `models`, `rates`, `space` and `out`. `joint` is "mean" or
    "worst". There is a row for each model, graph, split, attack and rate, whose `params` is a dict of the values.
    Later runs with the same `out` use them.

    Example: `bench.tune(datasets="cora", models="rgsla", rates=[0, 0.25], joint="mean").params[0]`
    """
    without = ("study", "seeds", "params", "quick", "shipped", "metric")
    overrides, setup = _request("tune", _arguments_of_run("tune", options, without))
    [study] = apply_overrides([custom_study(overrides)], overrides)
    return workflow.tune_models(study, trials, setup, joint).table


def sensitivity(
    param: str | Sequence[str],
    *,
    values: Sequence[Any] | Mapping[str, Sequence[Any]] = (),
    range: Sequence[float] | Mapping[str, Sequence[float]] = (),
    points: int | None = None,
    others: str = "kept",
    **options: Any,
) -> pd.DataFrame:
    """As `python -m bench sensitivity`: sweep one parameter, two, or "all", and write the report.

    `values` is a list and `range` is (low, high); for two parameters, each is a dict by name. `options` are `run`'s
    arguments. Returns the sweep's rows of results.csv, with one more column for each swept parameter.

    Example: `bench.sensitivity("tau", values=[0.5, 1, 2], datasets="cora").groupby("tau").val_accuracy.mean()`
    """
    overrides, setup = _request("sensitivity", _arguments_of_run("sensitivity", options, ("study", "shipped")))
    study = sensitivity_study(_many(param), by_parameter(values), by_parameter(range), points, others, overrides)
    table = workflow.run_studies([study], setup).table
    swept = pd.DataFrame(map(json.loads, table.point))
    return table.join(swept.rename(columns=lambda name: f"{name}_swept" if name in table else name))


def _arguments_of_run(function: str, options: Mapping[str, Any], without: Sequence[str]) -> dict[str, Any]:
    """All of `run`'s arguments, with these in place of the defaults."""
    defaults = {name: argument.default for name, argument in inspect.signature(run).parameters.items()}
    known = [name for name in defaults if name not in without]
    for name in options:
        if name not in known:
            raise unknown(f"argument of bench.{function}", name, known)
    return defaults | dict(options)


def _request(function: str, given: Mapping[str, Any]) -> tuple[Overrides, Setup]:
    """`run`'s arguments as what to do, and where and how."""
    what = {name: given[name] for name in ("seeds", "params", "quick", "shipped", *_THREAT_MODEL)}
    what |= {name: _many(given[name]) for name in ("datasets", "models", "attacks", "splits", "rates", "budgets")}
    overrides = Overrides(
        targets=_targets(given["targets"]), set=given["set"] or {}, space=given["space"] or {}, **what
    )
    how = {name: given[name] for name in ("jobs", "scheduler", "device", "quiet", "timeout", "metric", "retrain")}
    return overrides, Setup(Path(given["out"]) if given["out"] else None, command=f"bench.{function}(…)", **how)


def _targets(given: TargetsLike) -> list[Any]:
    """The targets as one entry of a study's list, since a mask has a meaning only as a whole."""
    return [given] if isinstance(given, str | Path) or len(given) else []


def _many(given: Any) -> list[Any]:
    """An argument that takes one value or several, as a list. Graphs and splits are taken as they are now."""
    if given is None:
        return []
    values = [given] if isinstance(given, str | dict) or not hasattr(given, "__len__") else given
    return [value.snapshot() if isinstance(value, Graph | Split | Attacked) else value for value in values]
