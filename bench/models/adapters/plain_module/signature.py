"""How `forward` is called: by the module's own `forward_args`, or in one of the common forms."""

import inspect
import re
from typing import Any

from bench.models.adapters.plain_module.inputs import Inputs

HOOK = "forward_args"
EDGE_INDEX, SPARSE, DENSE, DATA, NO_GRAPH = "edge_index", "sparse matrix", "dense matrix", "Data", "no graph"
FEATURE_NAMES = ("x", "h", "feat", "feats", "feature", "features")
_EDGE_WEIGHT_NAMES = ("edge_weight", "edge_weights")
Arguments = tuple[tuple, dict[str, Any]]


def forms_of(module: type) -> tuple[str, ...]:
    """Those that it may take. They are tried in turn, since a name does not always tell."""
    if hasattr(module, HOOK):
        return (HOOK,)
    names, required = _arguments(module)
    if not names or set(required) - {*names[:2], *_EDGE_WEIGHT_NAMES}:
        return ()
    if len(names) == 1 and names[0].lower() in FEATURE_NAMES:
        return (NO_GRAPH,)
    if len(names) == 1 or (required == names[:1] and "data" in names[0]):
        return (DATA,)
    return (EDGE_INDEX,) if "edge" in names[1].lower() else (EDGE_INDEX, SPARSE, DENSE)


def forward_arguments(module: Any, form: str, graph: Inputs, adjacency: str) -> Arguments:
    """`adjacency` is the kind of matrix, for the forms that have one."""
    if form == HOOK:
        given = module.forward_args(graph)
        return ((), given) if isinstance(given, dict) else (given if isinstance(given, tuple) else (given,), {})
    if form == EDGE_INDEX:
        names = _arguments(type(module))[0][2:] * getattr(module, "supports_edge_weight", True)  # PyG's models say so
        return (graph.x, graph.edge_index), {name: graph.edge_weight for name in names if name in _EDGE_WEIGHT_NAMES}
    if form in (SPARSE, DENSE):
        return (graph.x, graph.adj(adjacency, dense=form == DENSE)), {}
    return (graph.data() if form == DATA else graph.x,), {}


def example_hook(module: type, error: BaseException | None = None) -> str:
    """A `forward_args` to start from, going by the names of the arguments and by what `forward` missed in them."""
    names, required = _arguments(module)
    missed = re.search(r"has no attribute '(\w+)'", str(error))
    attributes = f"{missed[1]}={_example(missed[1])}" if missed else ""
    examples = (f"graph.data({attributes})" if "data" in name else _example(name) for name in required or names[:2])
    return f"    def {HOOK}(self, graph):\n        return {', '.join(examples) or '...'}"


def _example(name: str) -> str:
    examples = {
        "|".join([*FEATURE_NAMES, "f", "fea", "inputs?"]): "graph.x",
        ".*weights?": "graph.edge_weight",
        ".*edge.*": "graph.edge_index",
        "adj_t": "graph.adj_t()",
        "adjs|.*_list|supports": "[graph.adj(), graph.adj()]",
        ".*adj.*": "graph.adj()",
        "a": "graph.adj(dense=True)",
    }
    return next((text for pattern, text in examples.items() if re.fullmatch(pattern, name.lower())), "...")


def _arguments(module: Any) -> tuple[list[str], list[str]]:
    """The names of all of `forward`'s arguments, and of those without a default."""
    arguments = list(inspect.signature(module.forward).parameters.values())[1:] if hasattr(module, "forward") else []
    return [each.name for each in arguments], [each.name for each in arguments if is_required(each)]


def is_required(argument: inspect.Parameter) -> bool:
    return argument.default is argument.empty and argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
