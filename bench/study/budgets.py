"""How much a study's attacks may change: shares of the graph, or flips for each target."""

import math

from bench.attacks.registry import find_attack
from bench.core.errors import InputError
from bench.core.graph import Graph, Split
from bench.core.terms import FEATURES, TARGETS, TEST_NODES
from bench.data.datasets.published import PUBLISHED_BUDGETS
from bench.methods.attack import Attack
from bench.methods.method import Method
from bench.study.definition import Study
from bench.study.kinds import KINDS


def asks_for_targets(study: Study) -> bool:
    return bool(study.budgets or study.targets)


def default_attack(study: Study) -> Method[Attack]:
    """The attack that runs by default where there are no published attacked graphs."""
    return find_attack("nettack" if asks_for_targets(study) else "prbcd" if study.inductive else "metattack")


def is_targeted(study: Study, attack: Method[Attack]) -> bool:
    scores = attack.instance.scores
    if scores == TEST_NODES and asks_for_targets(study):
        raise not_for_targets(attack.name)
    return scores == TARGETS or asks_for_targets(study)


def not_for_targets(name: str) -> InputError:
    return InputError(f"{name} takes a --rate, not --budget or --targets. Those go with nettack or prbcd.")


def check_kind(study: Study) -> None:
    if not KINDS[study.kind].per_target:
        raise InputError(
            f"{study.name} compares shares of the edges, so it takes no targeted attack. Leave --study or --all out."
        )


def check_within_reach(graph: Graph, targeted: Split, per_target: int) -> None:
    """Refuse a budget for which the targets have too few pairs. A pair of two targets can be flipped only once."""
    targets = len(targeted.test)
    pairs = targets * (graph.n_nodes - targets) + math.comb(targets, 2)
    if per_target * targets > pairs:
        raise InputError(
            f"--budget counts flips for each target. {graph.name} has {graph.n_nodes:,} nodes, which allows at most "
            f"{pairs // targets:,} for each of its {targets:,} targets, not {per_target:,}. Give a smaller budget, or "
            "a share of all edges with --rate."
        )


def budgets_of(study: Study) -> list[int]:
    """The flips for each target. By default 1 to 5 if the study has several attacked rates, and 5 if it has one."""
    if study.budgets:
        return sorted(set(study.budgets))
    budgets = [0] if 0 in study.rates else []
    attacked_rates = set(study.rates) - {0}
    if len(attacked_rates) > 1:
        budgets.extend(PUBLISHED_BUDGETS)
    elif attacked_rates:
        budgets.append(PUBLISHED_BUDGETS[-1])
    return budgets


def rates_of(study: Study, attack: Method[Attack]) -> list[float]:
    if attack.instance.changes == FEATURES and study.feature_rate and any(study.rates):
        return [study.feature_rate]
    return sorted(set(study.rates))
