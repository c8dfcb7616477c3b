"""The attacked graphs that a study needs: which they are, and getting them."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.attacks.base import Attack
from bench.attacks.registry import ATTACKS, find_attack
from bench.data.attacked import budget, read_attacked, save_attacked
from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import canonical
from bench.data.published import PUBLISHED_RATES, has_published_attack, published_attack
from bench.data.readers.npz import open_npz
from bench.errors import InputError, reading, unknown
from bench.execution.attacking import AttackResult
from bench.execution.jobs import AttackJob
from bench.experiments.session import Session
from bench.files import safe_name
from bench.hashing import digest
from bench.models.methods import Method
from bench.terms import (
    EDGES,
    EITHER,
    EVASION,
    FEATURES,
    POISONING,
    PUBLISHED,
    PUBLISHED_NETTACK,
    TARGETS,
    TEST_NODES,
    flips_a_target,
)

DEFAULT = "default"  # the published graphs where they exist, else Metattack, or Nettack for targets
_KINDS_OF_ATTACK = {
    "stage": (POISONING, EVASION),
    "changes": (EDGES, FEATURES),
    "scores": (TEST_NODES, TARGETS, EITHER),
}


@dataclass(frozen=True, eq=False)
class Unmade(Attacked):
    """Stands in for a graph that its attack has not reached, so that its fits can be counted and shown."""

    @cached_property
    def digest(self) -> str:
        return digest(self.provenance, self.rate)


@dataclass(frozen=True)
class Scenario:
    """One attacked graph, and the stage at which models meet it."""

    graph: Graph
    attacked: Attacked
    job: AttackJob | None = None  # if this package makes the graph
    stage: str = POISONING
    aimed_at: tuple[str, ...] = ()  # the labels of the series that are its target
    seed: int | None = None  # if it is aimed at the model that this seed trains
    shipped: bool = False  # whether it is the same everywhere: clean, published, or from the package
    result: AttackResult | None = None  # its job's
    changes: str = EDGES  # what the attacks on its curve change
    repeat: str = ""  # tells it from other files of its attack at its rate

    @property
    def made(self) -> bool:
        return not isinstance(self.attacked, Unmade)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.result.progress.warnings if self.result else ()

    @property
    def remark(self) -> str:
        return self.result.progress.remark if self.result else ""

    @property
    def stem(self) -> str:
        """For file names. The split is named unless it is the graph's default."""
        attacked, own = self.attacked, self.graph.split
        parts = [self.graph.name, attacked.attack, f"{attacked.rate:g}"]
        if attacked.budget is not None:
            parts[-1] = f"budget-{attacked.budget}"
        if (split := attacked.split.name.removesuffix("-targets")) != (own.name if own else "0"):
            parts.append(f"split-{split}")
        if self.repeat:
            parts.append(self.repeat)
        if self.seed:
            parts.append(f"seed-{self.seed}")
        return "_".join(map(safe_name, parts))

    def advanced(self, result: AttackResult) -> "Scenario":
        job, old, log = self.job, self.attacked, result.progress.flips
        assert job is not None
        if result.served < job.budget:
            return dataclasses.replace(self, result=result)
        adjacency, features = job.graph.adjacency, old.features
        if features is None:
            adjacency = log.up_to_budget(min(job.budget, log.reached)).apply(adjacency)
        else:
            features = log.apply_to_features(job.graph.features)
        attacked = Attacked(old.attack, old.rate, adjacency, old.split, job.provenance, (), old.budget, features)
        return dataclasses.replace(self, attacked=attacked, result=result)

    def at_other_stage(self) -> "Scenario":
        stage = POISONING if self.stage == EVASION else EVASION
        attacked = dataclasses.replace(self.attacked, attack=f"{self.attacked.attack} as {stage}")
        return dataclasses.replace(self, attacked=attacked, stage=stage, seed=None)


def name_in(given: Any) -> str | None:
    return given.strip().lower() if isinstance(given, str) else None


def attack_in(given: Any) -> Method[Attack] | None:
    """The attack that an entry of a study's `attacks` names; None if it names graphs that are already made."""
    if isinstance(given, dict):
        if set(given) - {"set"} != {"attack"} or not (attack := attack_in(given["attack"])):
            raise InputError(f'An attack with parameters is written {{ attack = "NAME", set = {{ … }} }}, not {given}.')
        return attack.with_params(given.get("set", {}))
    if isinstance(given, Attacked | Path):
        return None
    if isinstance(given, str) and name_in(given) not in ATTACKS:
        published = (PUBLISHED, PUBLISHED_NETTACK)
        if name_in(given) in (DEFAULT, *published) or (Path(given).expanduser().exists() and given[-3:] != ".py"):
            return None
        if not given.rpartition(":")[2].isidentifier() or ":" not in given:
            raise unknown("attack", given, [*published, *ATTACKS], ", file.py:Class, or the path of an attacked graph")
    method = find_attack(given)
    for field, valid in _KINDS_OF_ATTACK.items():
        if (value := getattr(method.instance, field)) not in valid:
            raise InputError(f"{method.name}.{field} must be {' or '.join(map(repr, valid))}, not {value!r}.")
    kind = method.instance
    if kind.changes == FEATURES and (kind.stage, kind.scores, kind.nested) != (POISONING, TEST_NODES, False):
        raise InputError(f"{method.name} changes features, so it must leave stage, scores and nested as they are.")
    if kind.scores != TEST_NODES and kind.nested:
        raise InputError(f"{method.name} has a budget for each target, so it cannot be nested.")
    return method


def is_published(graph: Graph, splits: Sequence[Split], rates: Sequence[float]) -> bool:
    return all(has_published_attack(graph, split) for split in splits) and set(rates) <= {0, *PUBLISHED_RATES}


def clean_scenario(graph: Graph, split: Split, name: str, targeted: bool = False, **fields: Any) -> Scenario:
    clean = Attacked(name, 0.0, graph.adjacency, split, budget=0 if targeted else None)
    return Scenario(graph, clean, shipped=True, **fields)


def published_scenario(graph: Graph, split: Split, rate: float) -> Scenario:
    if not rate:
        return clean_scenario(graph, split, PUBLISHED)
    return Scenario(graph, published_attack(graph, split, rate), shipped=True)


def job_scenario(session: Session, job: AttackJob, rate: float, **fields: Any) -> Scenario:
    """As far as the store already has it."""
    graph, attack = job.graph, job.attack.instance
    features = graph.features if attack.changes == FEATURES else None
    unmade = Unmade(job.name, rate, graph.adjacency, job.split, {"job": job.key}, (), job.per_target or None, features)
    scenario = Scenario(graph, unmade, job, attack.stage, changes=attack.changes, **fields)
    return scenario.advanced(session.runner.stored(job))


def standard_graphs(session: Session, graph: Graph, split: Split, rates: Sequence[float]) -> Iterator[Attacked]:
    """Those of the standard attack that exist at these rates: published, or generated in this folder."""
    for rate in rates:
        if is_published(graph, [split], [rate]) or not rate:
            yield published_scenario(graph, split, rate).attacked
        job = AttackJob(graph, split, "metattack", find_attack("metattack"), budget(graph, rate))
        if rate and (scenario := job_scenario(session, job, rate)).made:
            yield scenario.attacked


def given_scenarios(
    session: Session, graph: Graph, given: Any, splits: list[Split], with_clean: bool, targets: Sequence[Any]
) -> list[Scenario]:
    """An attacked graph from a file or from Python."""
    if len(splits) > 1:
        raise InputError("An attacked graph belongs to one split. Give one --split, or none.")
    if isinstance(given, Attacked):
        if given.adjacency.shape != graph.adjacency.shape or (splits and not given.matches(splits[0])):
            raise InputError(f"This attack was aimed at another graph or split than those given for {graph.name}.")
        attacked = given
    else:
        path = Path(given).expanduser()
        attacked = read_attacked(path, graph, splits[0] if splits else None, targets)
        session.messages.say(f"{path.name}: {_amount(attacked)}; split {attacked.split.name}.")
    changes = EDGES if attacked.features is None else FEATURES
    clean = clean_scenario(graph, attacked.split, attacked.attack, attacked.budget is not None, changes=changes)
    return [clean] * with_clean + [Scenario(graph, attacked, changes=changes)]


def _amount(attacked: Attacked) -> str:
    if attacked.features is not None:
        return f"it changes {100 * attacked.rate:g}% of the features' non-zero entries"
    if attacked.budget is not None:
        return (
            f"it makes {flips_a_target(attacked.budget)}, and only the {len(attacked.split.test):,} targets are scored"
        )
    return f"its flips make a rate of {100 * attacked.rate:g}%"


def make_scenarios(session: Session, scenarios: Sequence[Scenario], save_all: bool = False) -> list[Scenario]:
    """Run the attacks that are lacking, and write those made here, or all, to attacks/."""
    results = session.runner.attack(s.job for s in scenarios if s.job and not s.made)
    done = [s.advanced(results[s.job.key]) if s.job and not s.made else s for s in scenarios]
    for scenario in (scenario for scenario in done if scenario.made):
        job, attacked = scenario.job, scenario.attacked
        if save_all or (job and job.name == attacked.attack):
            _keep_other_graph(session, attack_path(session, scenario), attacked)
            save_attacked(attack_path(session, scenario), scenario.graph, attacked)
        if job and not job.budget:
            session.messages.say(f"On {job.graph.name}, a rate of {100 * attacked.rate:g}% rounds to no flips.")
        if job and scenario.result and (flips := scenario.result.progress.flips.reached) < 0.9 * job.budget:
            session.messages.say(f"{job}: it stopped after {flips:,}.")
        if job and scenario.remark and not scenario.shipped:
            session.messages.say(f"{job.name} on {job.graph.name} at {100 * attacked.rate:g}% went {scenario.remark}.")
        for warning in scenario.warnings:
            session.messages.say(f"Warning: {job and job.name} on {scenario.graph.name}: {warning}.")
    return done


def _keep_other_graph(session: Session, path: Path, attacked: Attacked) -> None:
    """A graph of the same name, or another setting of the target, gives the same file name."""
    try:
        with reading(path):
            stored = open_npz(path)
            earlier = digest(canonical(stored.take("features_*" if attacked.features is not None else "matrix")))
    except (InputError, KeyError):
        return  # there is no attacked graph to lose
    if earlier != digest(attacked.adjacency if attacked.features is None else attacked.features):
        kept = path.replace(path.with_stem(f"{path.stem}_earlier-{earlier[:6]}"))
        session.messages.say(f"{path} held another attacked graph, which is now {kept.name}.")


def attack_path(session: Session, scenario: Scenario) -> Path:
    return session.out / "attacks" / f"{scenario.stem}.npz"
