"""Graphs, attacks and models, as a run records them."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.attacks.pgd.attack import GradientAttack
from bench.core.flips import Progress
from bench.core.graph import UNLABELLED, Graph, Split
from bench.core.matrices import pairs_of
from bench.core.terms import EVASION
from bench.core.threat_model import ThreatModel
from bench.data.attacked.feature_bounds import changed_entries
from bench.data.attacked.files import budget
from bench.data.datasets.catalogue import MORE_GRAPHS, PAPER_GRAPHS
from bench.methods.attack import Attack
from bench.methods.calling import access, keeps_clean_graph
from bench.methods.method import Method
from bench.methods.model import Model
from bench.methods.params import Param
from bench.methods.space import choices_of, space_text
from bench.models.registry import MODELS
from bench.store.records import AttackRecord, GraphRecord, MethodRecord, ParameterRecord, SplitRecord, VariantRecord
from bench.study.attacking import attack_job, attack_result, attacked_graph
from bench.study.cases import Case
from bench.study.session import Session
from bench.study.variants import Variant


def describe_graph(graph: Graph, splits: Sequence[Split]) -> GraphRecord:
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
        "splits": {split.name: _describe_split(graph, split) for split in dict.fromkeys(splits)},
    }


def _describe_split(graph: Graph, split: Split) -> SplitRecord:
    at_train = float(np.isin(pairs_of(graph.adjacency), split.train).any(axis=1).mean())
    sizes = [len(split.train), len(split.val), len(split.test)]
    majority = float(np.bincount(graph.labels[split.test]).max() / len(split.test))
    return {"sizes": sizes, "digest": split.digest, "edges_at_train": at_train, "majority": majority}


def describe_attack(session: Session, case: Case) -> AttackRecord:
    graph, attacked, job = case.graph, attacked_graph(session, case), attack_job(session, case)
    progress = attack_result(session, job).progress if job else Progress()
    if attacked.labels is not None:
        flips = nodes = np.argwhere(attacked.labels != graph.labels)
        added = between_classes = 0
    elif attacked.features is None:
        flips = pairs_of(graph.adjacency != attacked.adjacency)
        added, nodes = (attacked.adjacency > graph.adjacency).nnz // 2, flips
        first, second = graph.labels[flips.T]
        between_classes = int(((first != second) & (np.minimum(first, second) != UNLABELLED)).sum())
    else:
        flips, old, _ = changed_entries(graph.features, attacked.features)
        added, nodes, between_classes = int((old == 0).sum()), flips[:, :1], 0
    allowed = budget(graph, case.rate, case.changes, case.split)
    return AttackRecord(
        dataset=graph.name,
        split=case.split.name,
        attack=case.name,
        rate=case.rate,
        budget=case.per_target,
        changes=case.changes,
        stage=case.stage,
        flips=len(flips),
        added=added,
        at_train=int(np.isin(nodes, case.split.train).any(axis=1).sum()),
        between_classes=between_classes,
        allowed_flips=allowed if case.per_target is None else case.per_target * len(case.split.test),
        target=attacked.provenance.get("target") if "target_params" in attacked.provenance else None,
        aimed_at=[case.victim.label] if case.victim else [],
        seed=case.victim_seed if case.stage == EVASION else None,
        remark=progress.remark,
        warnings=list(progress.warnings),
        about=_describe_method(job.attack, job.threat_model) if job else None,
        digest=attacked.digest,
        provenance=attacked.provenance,
    )


def _describe_method(method: Method[Attack], threat_model: ThreatModel) -> MethodRecord:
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


def describe_variant(variant: Variant, graphs: Sequence[Graph], inductive: bool) -> VariantRecord:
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


def _describe_parameter(model: Model, name: str, spec: Param) -> ParameterRecord:
    described: ParameterRecord = {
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
