"""Which threat model an attack runs under, and refusing the attacks and models that cannot follow it."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from bench.core.errors import InputError, reading
from bench.core.graph import Attacked, Graph, Split
from bench.core.terms import EDGES, FEATURES, POISONING, PUBLISHED_NETTACK
from bench.core.threat_model import ThreatModel
from bench.methods.attack import Attack
from bench.methods.method import Method
from bench.study.attack_entries import threat_model_in
from bench.study.definition import Study


def threat_model_of(study: Study, entry: Any, attack: Method[Attack] | None) -> ThreatModel:
    """An entry of the study's `attacks` has the study's limits and its own."""
    threat_model = study.threat_model.combined_with(threat_model_in(entry))
    if attack and attack.instance.changes == FEATURES and study.feature_rate:  # it has a budget of its own
        return dataclasses.replace(threat_model, local_budget=None)
    return threat_model


def check_attack(attack: Method[Attack], threat_model: ThreatModel, is_targeted: bool) -> None:
    name, instance = attack.name, attack.instance
    if threat_model.local_budget is not None:
        if is_targeted:
            raise InputError(
                "A targeted attack has its --budget at each target, so it takes no --local-budget. "
                "Use --attack prbcd with a --rate."
            )
        if instance.changes != EDGES or not instance.keeps_local_budget:
            raise InputError(f"{name} cannot keep to a --local-budget on the edges. Use --attack prbcd or meta-pgd.")
    if threat_model.inductive and is_targeted:
        raise InputError("A targeted attack leaves the other test nodes in training, so it cannot follow --inductive.")
    if threat_model.inductive and not instance.can_be_inductive:
        raise InputError(
            f"{name} aims at a training on the whole graph, so it cannot follow --inductive. Use --attack prbcd."
        )


def published_follows(name: str, threat_model: ThreatModel) -> bool:
    """Metattack's published graphs were made without test labels, and Nettack's with them. Both aim at a
    training on the whole graph, and neither has a local budget.
    """
    knows_no_more = threat_model.knows_test_labels or name != PUBLISHED_NETTACK
    return threat_model.local_budget is None and not threat_model.inductive and knows_no_more


def check_published(name: str, threat_model: ThreatModel) -> None:
    if not published_follows(name, threat_model):
        other = "prbcd" if threat_model.inductive else f"{name.removesuffix('-published')} or prbcd"
        raise InputError(
            f"The graphs of {name} were not made under this threat model ({threat_model}). "
            f"Use --attack {other} to make such graphs."
        )


def given_under(threat_model: ThreatModel, attacked: Attacked, graph: Graph) -> Attacked:
    """A graph that is already made keeps its own threat model. It gets further limits only if it is within them."""
    own, both = attacked.threat_model, attacked.threat_model.combined_with(threat_model)
    with reading(f"The attacked graph {attacked.attack!r}"):
        if excess := both.excess_flips(graph.adjacency, attacked.adjacency):
            raise InputError(f"it {excess}. Leave --local-budget out, or use --attack prbcd, which keeps to it.")
        if both.inductive and not own.inductive and attacked.stage == POISONING:
            raise InputError(
                "it aims at a training on the whole graph, and most of its flips would miss the graph that "
                "--inductive trains on. Use --attack prbcd."
            )
        if own.knows_test_labels and not both.knows_test_labels:
            raise InputError(
                "it does not record that it was made without test labels. Leave --hide-test-labels out, or make it "
                "with `python -m bench attack --hide-test-labels`."
            )
    if both == own:
        return attacked
    name = attacked.attack.replace(own.suffix, "") + both.suffix
    return dataclasses.replace(attacked, attack=name, threat_model=both)


def small_training_graph(graph: Graph, split: Split) -> str:
    """A notice if the inductive setting leaves little of the graph to train on. Otherwise empty."""
    kept = graph.n_nodes - len(split.val) - len(split.test)
    if 2 * kept >= graph.n_nodes:
        return ""
    return (
        f"Without the validation and test nodes of split {split.name}, {kept:,} of the {graph.n_nodes:,} nodes of "
        f"{graph.name} are left to train on. --split inductive-0 has fewer test nodes, and leaves most of the graph."
    )


def check_inductive(models: Iterable[Method]) -> None:
    if names := dict.fromkeys(model.name for model in models if not model.instance.can_be_inductive):
        raise InputError(
            f"{', '.join(names)} cannot classify nodes that were absent in training, as --inductive asks. "
            "Use --model with gcn, gat, appnp, gprgnn, mlp or a plain module."
        )
