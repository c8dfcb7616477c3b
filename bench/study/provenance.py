"""What is stored with a run, so that the report needs neither the models nor the graphs.

The keys are those of the stored format. `bench.store.stored_names` translates some of them when a run is read.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.attacks.pgd.attack import GradientAttack
from bench.core.graph import UNLABELLED, Graph, Split
from bench.core.hashing import package_digest
from bench.core.matrices import pairs_of
from bench.core.threat_model import ThreatModel
from bench.data.attacked.feature_bounds import changed_entries
from bench.data.attacked.files import budget
from bench.data.datasets.catalogue import MORE_GRAPHS, PAPER_GRAPHS
from bench.methods.attack import Attack
from bench.methods.calling import access, keeps_clean_graph, remark_on
from bench.methods.method import Method
from bench.methods.model import Model
from bench.methods.params import Param
from bench.methods.space import choices_of, space_text
from bench.models.registry import MODELS
from bench.study.definition import Study
from bench.study.installed import commit, versions
from bench.study.scenarios import Scenario
from bench.study.session import Session
from bench.study.variants import Variant


def describe_run(
    session: Session, study: Study, variants: Sequence[Variant], scenarios: Sequence[Scenario]
) -> dict[str, Any]:
    graphs = {scenario.graph.name: scenario.graph for scenario in scenarios}
    described: dict[str, Any] = {name: describe_graph(graph) | {"splits": {}} for name, graph in graphs.items()}
    for scenario in scenarios:
        split = scenario.attacked.split
        described[scenario.graph.name]["splits"][split.name] = describe_split(scenario.graph, split)
    inductive = all(scenario.attacked.threat_model.inductive for scenario in scenarios)
    return {
        **study.model_dump(include={"title", "description", "kind", "order", "cumulative", "published"}),
        "quick": study.is_quick,
        "definition": None,
        "uses_folder": False,
        "importances": [],
        "stale_shipped": {},
        "edition": package_digest(),
        "versions": versions(),
        "commit": commit(),
        "options": session.setup.options,
        "device": session.setup.device,
        "warning": session.graphs.warning,
        "graphs": described,
        "variants": {each.label: _describe_variant(each, list(graphs.values()), inductive) for each in variants},
        "remarks": [
            {"dataset": name, "variant": each.label, "text": text}
            for name, graph in graphs.items()
            for each in variants
            if (text := remark_on(each.model.instance, graph))
        ],
        # By the attack's name, since the clean graph's rows have a threat model too.
        "threat_models": {
            each.attacked.attack: changes for each in scenarios if (changes := each.attacked.threat_model.changes)
        },
        "attacks": [describe_attack(scenario) for scenario in scenarios if scenario.made and scenario.attacked.rate],
    }


def describe_graph(graph: Graph) -> dict[str, Any]:
    first, second = graph.labels[pairs_of(graph.adjacency).T]
    known = (first != UNLABELLED) & (second != UNLABELLED)
    sizes = np.bincount(graph.labels[graph.labels != UNLABELLED], minlength=len(graph.class_names))
    return {
        "nodes": graph.n_nodes,
        "edges": graph.n_edges,
        "features": graph.n_features,
        "classes": dict(zip(graph.class_names, sizes.tolist(), strict=True)),
        "homophily": float((first == second)[known].sum() / max(1, known.sum())),
        "notes": list(graph.notes),
        "synthetic": graph.synthetic,
        "title": graph.name.capitalize() if graph.name in PAPER_GRAPHS | MORE_GRAPHS else graph.name,
        "digest": graph.digest,
    }


def describe_split(graph: Graph, split: Split) -> dict[str, Any]:
    at_train = float(np.isin(pairs_of(graph.adjacency), split.train).any(axis=1).mean())
    sizes = [len(split.train), len(split.val), len(split.test)]
    majority = float(np.bincount(graph.labels[split.test]).max() / len(split.test))
    return {"sizes": sizes, "digest": split.digest, "edges_at_train": at_train, "majority": majority}


def describe_attack(scenario: Scenario) -> dict[str, Any]:
    graph, attacked = scenario.graph, scenario.attacked
    flips = pairs_of(graph.adjacency != attacked.adjacency)
    first, second = graph.labels[flips.T]
    counts = {
        "flips": len(flips),
        "added": (attacked.adjacency > graph.adjacency).nnz // 2,
        "at_train": int(np.isin(flips, attacked.split.train).any(axis=1).sum()),
        "between_classes": int(((first != second) & (np.minimum(first, second) != UNLABELLED)).sum()),
    }
    if attacked.features is not None:
        entries, old, _ = changed_entries(graph.features, attacked.features)
        at_train = int(np.isin(entries[:, 0], attacked.split.train).sum())
        counts |= {"flips": len(entries), "added": int((old == 0).sum()), "at_train": at_train}
    job = scenario.job
    return {
        "dataset": graph.name,
        "split": attacked.split.name,
        "attack": attacked.attack,
        "rate": attacked.rate,
        "budget": attacked.budget,
        "changes": scenario.changes,
        **counts,
        "allowed_flips": _allowed_flips(scenario),
        "remark": scenario.remark,
        "target": _target(scenario),
        "aimed_at": list(scenario.aimed_at),
        "stage": scenario.stage,
        "seed": scenario.seed,
        "warnings": list(scenario.warnings),
        "about": job and _describe_method(job.attack, job.threat_model),
        "digest": attacked.digest,
        "provenance": attacked.provenance,
    }


def _target(scenario: Scenario) -> str | None:
    """The model that the attack was aimed at. A file that this package wrote names it beside its parameters."""
    job, provenance = scenario.job, scenario.attacked.provenance
    if job:
        return job.target.name if job.target else None
    return provenance.get("target") if "target_params" in provenance else None


def _allowed_flips(scenario: Scenario) -> int:
    attacked = scenario.attacked
    if attacked.budget is not None:
        return attacked.budget * len(attacked.split.test)
    return budget(scenario.graph, attacked.rate, scenario.changes)


def _describe_method(method: Method[Attack], threat_model: ThreatModel) -> dict[str, Any]:
    attack = method.instance
    return {
        "name": method.name,
        "title": _title(method),
        "summary": summary_of(type(attack)),
        "stage": attack.stage,
        "differentiates": isinstance(attack, GradientAttack),
        "knows_test_labels": attack.knows_test_labels and threat_model.knows_test_labels,
    }


def _title(method: Method) -> str:
    """Its name with its class's capitals, as a paper would write it: Pro-GNN for pro-gnn, of class ProGNN."""
    letters = type(method.instance).__name__
    if method.name.replace("-", "") != letters.lower():
        return method.name
    cased = iter(letters)
    return "".join(character if character == "-" else next(cased) for character in method.name)


def summary_of(model: Any) -> str:
    """The first line of the model's own docstring; a dataclass without one has its signature there."""
    text = inspect.cleandoc(vars(model).get("__doc__") or "").partition("\n")[0]
    return "" if text.startswith(f"{model.__name__}(") else text


def _describe_variant(variant: Variant, graphs: Sequence[Graph], inductive: bool) -> dict[str, Any]:
    name, model = variant.model.name, variant.model.instance
    return {
        "model": name,
        "title": _title(variant.model),
        "note": variant.spec.note,
        "own_code": variant.model.own_code,
        "rank": list(MODELS).index(name) if name in MODELS else len(MODELS),
        "summary": summary_of(type(model)),
        "edge_free": not model.uses_edges,
        "access": access(model),
        "keeps_clean_graph": [graph.digest for graph in graphs if keeps_clean_graph(model, graph, inductive)],
        "set": variant.spec.set,
        "others": variant.spec.others,
        "varied": {name: _describe_parameter(model, name, spec) for name, spec in variant.varied.items()},
        "random": bool(variant.spec.random),
        "space": {name: space_text(spec) for name, spec in model.declared().items() if spec.searched},
    }


def _describe_parameter(model: Model, name: str, spec: Param) -> dict[str, Any]:
    described = {
        "symbol": spec.symbol or name,
        "log": spec.log,
        "range": [spec.low, spec.high] if spec.low is not None else choices_of(spec),
        "has_choices": spec.low is None,
        "help": spec.help,
    }
    if alias := model.aliases.get(name):
        symbols = [model.declared()[each].symbol or each for each in alias.expand(spec.default)]
        return described | {"moves": symbols}
    return described | {"default": spec.default}
