"""The Python interface. `bench` exports all of it."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bench import workflow
from bench.data import catalogue
from bench.data.cleaning import ReadOptions, clean
from bench.data.graph import Attacked, Graph, Split
from bench.data.readers.arrays import from_arrays, from_deeprobust
from bench.data.readers.pyg import from_pyg
from bench.data.splits import find_split
from bench.errors import InputError
from bench.execution.fitting import predictions_of, seeded_task
from bench.execution.pools import alone
from bench.experiments.choices import Choices, apply_choices, attack_study, custom_study
from bench.experiments.session import Setup
from bench.experiments.study import find_study
from bench.models.base import Fit, Model
from bench.models.registry import find_model

ModelLike = str | Model | type[Model]
GraphLike = str | Path | Graph
SplitLike = int | str | Path | Split


def load_graph(
    source: Any,
    *,
    features: Any = None,
    labels: Any = None,
    name: str = "graph",
    id_column: str | None = None,
    label_column: str | None = None,
    feature_columns: Sequence[str] | None = None,
    keep_all_nodes: bool = False,
    scale_features: bool = False,
) -> Graph:
    """A cleaned graph from a name, a path, a PyG `Data`, a DeepRobust `Dataset`, or an adjacency matrix.

    An adjacency matrix needs `labels` and may have `features`. `name` is for graphs from memory.
    """
    options = ReadOptions(id_column, label_column, feature_columns, keep_all_nodes, scale_features)
    if labels is not None and not isinstance(source, str | Path):
        return clean(name, from_arrays(source, features, labels), options)
    if features is not None or labels is not None:
        raise InputError("features= and labels= go with an adjacency matrix, which needs labels=.")
    if isinstance(source, str | Path):
        return catalogue.load_graph(source, options)
    if hasattr(source, "edge_index"):
        return clean(name, from_pyg(source), options)
    if hasattr(source, "adj") and hasattr(source, "idx_train"):
        return clean(name, from_deeprobust(source), options)
    raise InputError(f"Cannot make a graph of a {type(source).__name__}. An adjacency matrix needs labels= too.")


def attack(
    graph: Graph,
    rate: float | str,
    method: str | Path = "metattack",
    *,
    split: SplitLike | None = None,
    target: ModelLike | None = None,
    flips_per_step: int | None = None,
    out: str | Path | None = None,
) -> Attacked:
    """The graph's edges after an attack. `target` is the defense that `adaptive` aims at.

    With `out`, the attack is stored there, and resumes or is reused from there.
    """
    choices = Choices([graph], _many(target), [method], _many(split), [rate], flips_per_step=flips_per_step)
    with tempfile.TemporaryDirectory() as scratch:
        done = workflow.make_attacks(attack_study(choices), Setup(Path(out or scratch), jobs=0))
    if not done.scenarios:
        raise RuntimeError("\n".join(done.failures) or "The target does not apply to this graph.")
    return done.scenarios[-1].attacked


def fit(
    model: ModelLike,
    graph: Graph,
    attacked: Attacked | None = None,
    *,
    split: SplitLike | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> Fit:
    """Train one model in this process, on the attacked edges if there are any. Nothing is stored."""
    chosen = attacked.split if attacked and split is None else find_split(graph, split)
    if attacked and (attacked.split.digest != chosen.digest or attacked.adjacency.shape != graph.adjacency.shape):
        raise InputError("This attack was aimed at another graph or split. Leave split= out to use its own.")
    instance = find_model(model).model
    task = seeded_task(instance, graph, chosen, (attacked or graph).adjacency, seed, device)
    result = alone(instance.fit, task)
    predictions_of(result, task)
    return result


def run(
    study: str | Path | None = None,
    *,
    datasets: GraphLike | Sequence[GraphLike] = (),
    models: ModelLike | Sequence[ModelLike] = (),
    attacks: str | Path | Attacked | Sequence[str | Path | Attacked] = (),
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
) -> pd.DataFrame:
    """As `python -m bench run`: run a study, write the report, and return the study's rows of results.csv."""
    lists = [_many(given) for given in (datasets, models, attacks, splits, rates)]
    choices = Choices(*lists, seeds=seeds, params=params, set=set or {}, quick=quick)  # type: ignore[misc, arg-type]
    studies = apply_choices([find_study(study) if study else custom_study(choices)], choices)
    setup = Setup(Path(out) if out else None, jobs, scheduler, device, command="bench.run(…)", quiet=quiet)
    done = workflow.run_studies(studies, setup)
    return done.table


def _many(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str) or not hasattr(given, "__len__") else list(given)
