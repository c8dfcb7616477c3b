"""The attacked graphs that a study needs: which they are, and getting them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.attacks.flips import FlipLog
from bench.attacks.metattack import Tactics
from bench.data.attacked import budget, read_attacked, save_attacked
from bench.data.catalogue import PUBLISHED, PUBLISHED_RATES, has_published_attack, published_attack
from bench.data.graph import Attacked, Graph, Split
from bench.data.splits import find_split
from bench.errors import InputError, unknown
from bench.execution.attacking import Stretch
from bench.execution.jobs import Attack, AttackJob
from bench.experiments.session import Session
from bench.experiments.study import Study
from bench.files import safe_name
from bench.hashing import digest
from bench.models.registry import Named, find_model

ATTACKS = {
    PUBLISHED: "The graphs that Jin et al. made with Metattack for the published splits, at 5 to 25%",
    "metattack": "Meta-Self with the exact meta-gradient, on any graph, split and rate",
    "adaptive": "Metattack on the graph that a defense really uses, once for each model that says which",
    "dice": "Control: deletes edges within classes and adds edges between them",
    "random": "Control: flips random pairs",
}
# benchmarks/tactics.py measures these. One flip a step is no stronger, and far slower.
_EDGES_PER_ADAPTIVE_FLIP = 600
_STEPS_PER_REFRESH = 12


@dataclass(frozen=True, eq=False)
class Unmade(Attacked):
    """Stands in for a graph that its attack has not reached, so that its fits can be counted and shown."""

    @cached_property
    def digest(self) -> str:
        return digest(self.provenance, self.rate)


@dataclass(frozen=True)
class Scenario:
    graph: Graph
    attacked: Attacked
    job: AttackJob | None = None  # if this package makes the graph
    outcome: Stretch | None = None  # why the job could not

    @property
    def made(self) -> bool:
        return not isinstance(self.attacked, Unmade)

    @property
    def stem(self) -> str:
        """For file names. The split is named unless it is the graph's default."""
        attacked, own = self.attacked, self.graph.split
        is_default = attacked.split.name == (own.name if own else "0")
        parts = [
            self.graph.name,
            attacked.attack,
            f"{attacked.rate:g}",
            *([] if is_default else [f"split-{attacked.split.name}"]),
        ]
        return "_".join(map(safe_name, parts))


def find_scenarios(session: Session, study: Study) -> list[Scenario]:
    """Each graph, split, attack and rate of the study, as far as the store already has them."""
    found: dict[tuple, Scenario] = {}
    for graph in session.graphs.of(study):
        splits = [find_split(graph, given) for given in study.splits]
        if len({split.name for split in splits}) < len({split.digest for split in splits}):
            raise InputError("Two different splits have the same file name. Rename one.")
        for attack in study.attacks:
            for scenario in _scenarios(session, study, graph, attack, splits):
                attacked = scenario.attacked
                first = found.setdefault((graph.name, attacked.split.name, attacked.attack, attacked.rate), scenario)
                if first.attacked.digest != attacked.digest:
                    raise InputError(
                        f"Two graphs of {attacked.attack} have the rate {attacked.rate:g}. Rename one file."
                    )
    return [_advanced(s, Stretch(FlipLog(session.store.flips(s.job.key)))) if s.job else s for s in found.values()]


def make_scenarios(session: Session, scenarios: Sequence[Scenario], save_all: bool = False) -> list[Scenario]:
    """Run the attacks that are lacking, and write those made here, or all, to attacks/."""
    stretches = session.runner.attack(s.job for s in scenarios if s.job and not s.made)
    done = [_advanced(s, stretches[s.job.key]) if s.job and not s.made else s for s in scenarios]
    for scenario in done:
        if scenario.made and (scenario.job or save_all):
            save_attacked(attack_path(session, scenario), scenario.graph, scenario.attacked)
    return done


def attack_path(session: Session, scenario: Scenario) -> Path:
    return session.out / "attacks" / f"{scenario.stem}.npz"


def _advanced(scenario: Scenario, stretch: Stretch) -> Scenario:
    job, old = scenario.job, scenario.attacked
    assert job is not None
    if stretch.log.reached < job.budget:
        return dataclasses.replace(scenario, outcome=stretch)
    adjacency = stretch.log.up_to_budget(job.budget).apply(job.graph.adjacency)
    return Scenario(job.graph, Attacked(old.attack, old.rate, adjacency, old.split, job.attack.provenance), job)


def _scenarios(session: Session, study: Study, graph: Graph, given: Any, splits: list[Split]) -> list[Scenario]:
    name = given.strip().lower() if isinstance(given, str) else None
    if name != "default" and name not in ATTACKS:
        return _from_elsewhere(session, study, graph, given, splits)
    splits, rates = splits or [find_split(graph, None)], sorted(set(study.rates))
    if name == "default":
        covered = all(has_published_attack(graph, split) for split in splits) and set(rates) <= {0, *PUBLISHED_RATES}
        name = PUBLISHED if covered and (study.flips_per_step or 1) == 1 else "metattack"
    if name == PUBLISHED:
        return [
            Scenario(
                graph, published_attack(graph, split, rate) if rate else Attacked(name, 0.0, graph.adjacency, split)
            )
            for split in splits
            for rate in rates
        ]
    scenarios = []
    for attack in _attacks(session, study, graph, str(name)):
        for split in splits:
            for rate in rates:
                job = AttackJob(graph, split, attack, budget(graph, rate)) if rate else None
                kind, provenance = (Unmade, {"job": job.key}) if job else (Attacked, {})
                scenarios.append(Scenario(graph, kind(attack.name, rate, graph.adjacency, split, provenance), job))
    return scenarios


def _attacks(session: Session, study: Study, graph: Graph, name: str) -> list[Attack]:
    if name in ("dice", "random"):
        return [Attack(name, name)]
    flips = study.flips_per_step
    if name == "metattack":
        return [Attack(f"{name}-x{flips}" if flips and flips > 1 else name, name, Tactics(flips_per_step=flips or 1))]
    targets: dict[str, Named] = {}
    for series in study.models:
        named = find_model(series.model).with_params(series.set)
        if named.adaptive:
            targets.setdefault(named.name, named)
        elif named.model.uses_edges:
            session.messages.say(f"{named.name} has no method defended(): transfer attacks only.")
    if not targets and len(study.attacks) == 1:
        raise InputError("--attack adaptive needs a --model with a method defended(), such as rgsla or jaccard.")
    tactics = Tactics(flips_per_step=flips or max(1, graph.n_edges // _EDGES_PER_ADAPTIVE_FLIP), loss="margin")
    suffix = f"-x{flips}" if flips else ""
    return [
        Attack(f"adaptive-{target}{suffix}", "metattack", tactics, named, _STEPS_PER_REFRESH)
        for target, named in targets.items()
    ]


def _from_elsewhere(session: Session, study: Study, graph: Graph, given: Any, splits: list[Split]) -> list[Scenario]:
    if len(splits) > 1:
        raise InputError("An attacked graph belongs to one split. Give one --split, or none.")
    if isinstance(given, Attacked):
        if given.adjacency.shape != graph.adjacency.shape or (splits and splits[0].digest != given.split.digest):
            raise InputError(f"This attack was aimed at another graph or split than those given for {graph.name}.")
        attacked = given
    elif (path := Path(given).expanduser()).is_file():
        attacked = read_attacked(path, graph, splits[0] if splits else None)
        session.messages.say(
            f"{path.name}: its flips make a rate of {100 * attacked.rate:g}%; split {attacked.split.name}."
        )
    else:
        raise unknown("attack", str(given), ATTACKS, ", or the path of an .npz")
    clean = [Attacked(attacked.attack, 0.0, graph.adjacency, attacked.split)] if 0 in study.rates else []
    return [Scenario(graph, each) for each in [*clean, attacked]]
