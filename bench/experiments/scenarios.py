"""The attacked graphs that a study needs: which they are, and getting them."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from bench.attacks.base import Attack
from bench.attacks.registry import ATTACKS, find_attack
from bench.data.attacked import budget, read_attacked, save_attacked
from bench.data.catalogue import PUBLISHED, PUBLISHED_RATES, has_published_attack, published_attack
from bench.data.graph import Attacked, Graph, Split
from bench.data.matrices import canonical
from bench.errors import InputError, reading, unknown
from bench.execution.attacking import AttackResult
from bench.execution.jobs import AttackJob
from bench.experiments.session import Session
from bench.files import safe_name
from bench.hashing import digest
from bench.models.methods import Method
from bench.terms import EVASION, POISONING

DEFAULT = "default"  # the published graphs where they exist, else Metattack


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

    @property
    def made(self) -> bool:
        return not isinstance(self.attacked, Unmade)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.result.progress.warnings if self.result else ()

    @property
    def stem(self) -> str:
        """For file names. The split is named unless it is the graph's default."""
        attacked, own = self.attacked, self.graph.split
        parts = [self.graph.name, attacked.attack, f"{attacked.rate:g}"]
        if attacked.split.name != (own.name if own else "0"):
            parts.append(f"split-{attacked.split.name}")
        if self.seed:
            parts.append(f"seed-{self.seed}")
        return "_".join(map(safe_name, parts))

    def advanced(self, result: AttackResult) -> "Scenario":
        job, old, log = self.job, self.attacked, result.progress.flips
        assert job is not None
        if result.served < job.budget:
            return dataclasses.replace(self, result=result)
        adjacency = log.up_to_budget(min(job.budget, log.reached)).apply(job.graph.adjacency)
        attacked = Attacked(old.attack, old.rate, adjacency, old.split, job.provenance)
        return dataclasses.replace(self, attacked=attacked, result=result)

    def at_other_stage(self) -> "Scenario":
        stage = POISONING if self.stage == EVASION else EVASION
        attacked = dataclasses.replace(self.attacked, attack=f"{self.attacked.attack} as {stage}")
        return dataclasses.replace(self, attacked=attacked, stage=stage, seed=None)


def attack_in(given: Any) -> Method[Attack] | None:
    """The attack that an entry of a study's `attacks` names; None if it names graphs that are already made."""
    if isinstance(given, dict):
        if set(given) - {"set"} != {"attack"} or not (attack := attack_in(given["attack"])):
            raise InputError(f'An attack with parameters is written {{ attack = "NAME", set = {{ … }} }}, not {given}.')
        return attack.with_params(given.get("set", {}))
    if isinstance(given, Attacked | Path):
        return None
    if isinstance(given, str) and given.strip().lower() not in ATTACKS:
        if given.strip().lower() in (DEFAULT, PUBLISHED) or (Path(given).expanduser().exists() and given[-3:] != ".py"):
            return None
        if not given.rpartition(":")[2].isidentifier() or ":" not in given:
            raise unknown("attack", given, [PUBLISHED, *ATTACKS], ", file.py:Class, or the path of an attacked graph")
    method = find_attack(given)
    if method.instance.stage not in (POISONING, EVASION):
        raise InputError(f"{method.name}.stage must be {POISONING!r} or {EVASION!r}, not {method.instance.stage!r}.")
    return method


def is_published(graph: Graph, splits: Sequence[Split], rates: Sequence[float]) -> bool:
    return all(has_published_attack(graph, split) for split in splits) and set(rates) <= {0, *PUBLISHED_RATES}


def clean_scenario(graph: Graph, split: Split, name: str, stage: str = POISONING) -> Scenario:
    return Scenario(graph, Attacked(name, 0.0, graph.adjacency, split), stage=stage, shipped=True)


def published_scenario(graph: Graph, split: Split, rate: float) -> Scenario:
    if not rate:
        return clean_scenario(graph, split, PUBLISHED)
    return Scenario(graph, published_attack(graph, split, rate), shipped=True)


def job_scenario(session: Session, job: AttackJob, rate: float, **fields: Any) -> Scenario:
    """As far as the store already has it."""
    unmade = Unmade(job.name, rate, job.graph.adjacency, job.split, {"job": job.key})
    return Scenario(job.graph, unmade, job, job.attack.instance.stage, **fields).advanced(session.runner.stored(job))


def standard_graphs(session: Session, graph: Graph, split: Split, rates: Sequence[float]) -> Iterator[Attacked]:
    """Those of the standard attack that exist at these rates: published, or generated in this folder."""
    for rate in rates:
        if is_published(graph, [split], [rate]) or not rate:
            yield published_scenario(graph, split, rate).attacked
        job = AttackJob(graph, split, "metattack", find_attack("metattack"), budget(graph, rate))
        if rate and (scenario := job_scenario(session, job, rate)).made:
            yield scenario.attacked


def given_scenarios(
    session: Session, graph: Graph, given: Any, splits: list[Split], with_clean: bool
) -> list[Scenario]:
    """An attacked graph from a file or from Python."""
    if len(splits) > 1:
        raise InputError("An attacked graph belongs to one split. Give one --split, or none.")
    if isinstance(given, Attacked):
        if given.adjacency.shape != graph.adjacency.shape or (splits and splits[0].digest != given.split.digest):
            raise InputError(f"This attack was aimed at another graph or split than those given for {graph.name}.")
        attacked = given
    else:
        path = Path(given).expanduser()
        attacked = read_attacked(path, graph, splits[0] if splits else None)
        session.messages.say(
            f"{path.name}: its flips make a rate of {100 * attacked.rate:g}%; split {attacked.split.name}."
        )
    return [clean_scenario(graph, attacked.split, attacked.attack)] * with_clean + [Scenario(graph, attacked)]


def make_scenarios(session: Session, scenarios: Sequence[Scenario], save_all: bool = False) -> list[Scenario]:
    """Run the attacks that are lacking, and write those made here, or all, to attacks/."""
    results = session.runner.attack(s.job for s in scenarios if s.job and not s.made)
    done = [s.advanced(results[s.job.key]) if s.job and not s.made else s for s in scenarios]
    for scenario in (scenario for scenario in done if scenario.made):
        job, attacked = scenario.job, scenario.attacked
        if save_all or (job and job.name == attacked.attack):
            _keep_other_edges(session, attack_path(session, scenario), attacked)
            save_attacked(attack_path(session, scenario), scenario.graph, attacked)
        if job and not job.budget:
            session.messages.say(f"On {job.graph.name}, a rate of {100 * attacked.rate:g}% rounds to no flips.")
        if job and scenario.result and (flips := scenario.result.progress.flips.reached) < 0.9 * job.budget:
            session.messages.say(f"{job}: it stopped after {flips:,}.")
        for warning in scenario.warnings:
            session.messages.say(f"Warning: {job and job.name} on {scenario.graph.name}: {warning}.")
    return done


def _keep_other_edges(session: Session, path: Path, attacked: Attacked) -> None:
    """A graph of the same name, or another setting of the target, gives the same file name."""
    try:
        with reading(path):
            earlier = digest(canonical(sp.load_npz(path)))
    except (InputError, KeyError):
        return  # there is no attacked graph to lose
    if earlier != digest(attacked.adjacency):
        kept = path.replace(path.with_stem(f"{path.stem}_earlier-{earlier[:6]}"))
        session.messages.say(f"{path} held another attacked graph, which is now {kept.name}.")


def attack_path(session: Session, scenario: Scenario) -> Path:
    return session.out / "attacks" / f"{scenario.stem}.npz"
