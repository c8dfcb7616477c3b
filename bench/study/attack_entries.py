"""What an entry of a study's `attacks` names: an attack to run, or graphs that are already made."""

from pathlib import Path
from typing import Any

from bench.attacks.built_ins import names_graphs
from bench.attacks.registry import find_attack
from bench.core.errors import InputError
from bench.core.graph import Attacked
from bench.core.terms import (
    EDGES,
    EITHER,
    EVASION,
    FEATURES,
    LABELS,
    POISONING,
    TARGETS,
    TEST_NODES,
)
from bench.core.threat_model import DEFAULT_THREAT_MODEL, ThreatModel, parse_local_budget
from bench.methods.attack import Attack
from bench.methods.method import Method

_OPTIONAL_KEYS = {"set", "local_budget", "hide_test_labels"}  # of an entry that is a table
_KINDS_OF_ATTACK = {
    "stage": (POISONING, EVASION),
    "changes": (EDGES, FEATURES, LABELS),
    "scores": (TEST_NODES, TARGETS, EITHER),
}


def name_in(given: Any) -> str | None:
    return given.strip().lower() if isinstance(given, str) else None


def attack_in(given: Any) -> Method[Attack] | None:
    """The attack that an entry of a study's `attacks` names; None if it names graphs that are already made."""
    if isinstance(given, dict):
        attack = attack_in(given["attack"]) if set(given) - _OPTIONAL_KEYS == {"attack"} else None
        if attack is None:
            raise InputError(
                f'An attack with parameters is written {{ attack = "NAME", set = {{ … }} }}, not {given}. '
                "It may also have a local_budget and hide_test_labels."
            )
        return attack.with_params(given.get("set", {}))
    if isinstance(given, Attacked | Path) or (isinstance(given, str) and names_graphs(given)):
        return None
    method = find_attack(given)
    _check_class_attributes(method)
    return method


def threat_model_in(given: Any) -> ThreatModel:
    """The limits that an entry has of its own."""
    if not isinstance(given, dict):
        return DEFAULT_THREAT_MODEL
    hides_labels = given.get("hide_test_labels", False)
    if not isinstance(hides_labels, bool):
        raise InputError(f"hide_test_labels must be true or false, not {hides_labels!r}.")
    return ThreatModel(parse_local_budget(given.get("local_budget")), not hides_labels)


def with_values(entry: Any, values: dict[str, Any]) -> dict[str, Any]:
    """The entry with these parameters set, under the same limits."""
    table = entry if isinstance(entry, dict) else {"attack": entry}
    return table | {"set": table.get("set", {}) | values}


def _check_class_attributes(method: Method[Attack]) -> None:
    attack = method.instance
    for field, valid in _KINDS_OF_ATTACK.items():
        value = getattr(attack, field)
        if value not in valid:
            raise InputError(f"{method.name}.{field} must be {' or '.join(map(repr, valid))}, not {value!r}.")
    if attack.changes != EDGES and (attack.stage, attack.scores, attack.nested) != (POISONING, TEST_NODES, False):
        raise InputError(
            f"{method.name} changes {attack.changes}, so it must leave stage, scores and nested as they are."
        )
    if attack.scores != TEST_NODES and attack.nested:
        raise InputError(f"{method.name} has a budget for each target, so it cannot be nested.")
