"""Building a module: the graph decides some of its constructor's arguments, and the others are parameters."""

import inspect
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from torch import nn

from bench.core.errors import InputError
from bench.core.pyg import pyg_data
from bench.core.task import Task
from bench.models.adapters.plain_module.options import HOLDERS, MissingOption, Options, options_read
from bench.models.adapters.plain_module.signature import is_required

_FEATURES = (
    "in_channels", "in_features", "in_feats", "in_dim", "in_size", "input_dim", "input_size", "dim_in",
    "num_features", "num_node_features", "n_features", "nfeat", "n_feat", "nfeats", "n_feats", "num_feats",
    "num_feat", "feature_dim", "feat_dim", "nfeatures", "input_channels", "n_in", "d_in",
)  # fmt: skip
_CLASSES = (
    "out_channels", "out_features", "out_feats", "out_dim", "out_size", "output_dim", "output_size", "dim_out",
    "num_classes", "n_classes", "nclass", "n_class", "nclasses", "num_class", "nb_classes", "num_labels",
    "output_channels", "n_out", "d_out",
)  # fmt: skip
_NODES = ("num_nodes", "n_nodes", "nnodes")
UNSET = "unset"  # the default of an option that has none. None itself is a value that an option may have
_OF_THE_RUN = ("device", "seed")
_CODE = "^(model|module|encoder|backbone|net|gnn|prop|conv)$|_(func|fn)$"
_Parameter = inspect.Parameter


def free_arguments(module: type) -> list[_Parameter]:
    """Those of the constructor that the graph and the run do not decide."""
    arguments = inspect.signature(module).parameters
    decided = [*_sizes_among(arguments), "seed"]
    decided += [name for name in (*HOLDERS, "dataset", "data") if name in arguments and is_required(arguments[name])]
    return [each for name, each in arguments.items() if name not in decided and each.kind is not each.VAR_POSITIONAL]


def free_options(module: type) -> list[str]:
    """The same for the options that it reads from an `args`."""
    options = options_read(module) if _takes_options(module) else []
    decided = [*_sizes_among(options, inspect.signature(module).parameters), *_OF_THE_RUN]
    return [name for name in options if name not in decided]


def construct(module: type, params: Mapping[str, Any], task: Task) -> Any:
    signature = inspect.signature(module).parameters
    sizes = _sizes(task)
    # A size whose name is not recognised can be given by a word, as in --set Net.d=features.
    values: dict[str, Any] = {
        name: sizes.get(value, value) if isinstance(value, str) else value for name, value in params.items()
    }
    values |= {
        name: params[name] for name, each in signature.items() if isinstance(each.default, str) and name in params
    }
    of_the_run: dict[str, Any] = {"device": task.device, "seed": task.seed}
    values = of_the_run | {name: value for name, value in values.items() if value is not None}
    values |= {name: sizes[size] for name, size in _sizes_among(signature).items()}
    arguments: dict[str, Any] = {}
    missing = []
    for name, argument in signature.items():
        if argument.kind is _Parameter.VAR_KEYWORD:
            arguments |= values.get(name, {})
        elif name in values or is_plain(argument.default):
            is_tuple = isinstance(argument.default, tuple) and isinstance(values[name], list)
            arguments[name] = tuple(values[name]) if is_tuple else values.get(name)
        elif not is_required(argument):
            continue
        elif name in HOLDERS:
            options = {option: value for option, value in (dict(params) | values).items() if value != UNSET}
            options |= {option: sizes[size] for option, size in _sizes_among(options_read(module), signature).items()}
            arguments[name] = Options(**options)
        elif name in ("dataset", "data"):
            arguments[name] = pyg_dataset(task)
        else:
            missing.append(name)
    if missing:
        raise _missing_arguments(module, missing)
    try:
        instance = module(**arguments)
    except MissingOption as error:
        raise missing_options(module, params, error) from None
    call_if_it_has(instance, "reset_parameters")  # authors' scripts call it before each run
    return instance.to(task.device) if isinstance(instance, nn.Module) else instance


def call_if_it_has(instance: Any, name: str) -> None:
    method = getattr(instance, name, None)
    if inspect.ismethod(method) and not any(map(is_required, inspect.signature(method).parameters.values())):
        method()


def takes_node_count(module: type, params: Mapping[str, Any]) -> bool:
    """Whether it is built for one number of nodes, as a module with an embedding for each node is."""
    names = [*inspect.signature(module).parameters, *(options_read(module) if _takes_options(module) else ())]
    return "nodes" in [*_sizes_among(names).values(), *params.values()]


def missing_options(module: type, params: Mapping[str, Any], error: MissingOption) -> InputError:
    others = [name for name in options_read(module) if params.get(name) == UNSET]
    return _missing_arguments(module, list(dict.fromkeys([str(error.name), *others])))


def _missing_arguments(module: type, names: Sequence[str]) -> InputError:
    owner, arguments = module.__name__, inspect.signature(module).parameters
    examples = {name: _example(name, arguments.get(name)) for name in names}
    sizes = _sizes_among(arguments)
    if code := [name for name in names if examples[name] == "..."]:
        supplied = [
            name for name, each in arguments.items() if name in sizes or (is_required(each) and name not in names)
        ]
        taken = [*supplied, *(f"{name}={examples[name]}" for name in names if name not in code)]
        passed = (f"{name}={'...' if name in code else name}" for name in (*supplied, *names))
        return InputError(
            f"{owner} takes code for {', '.join(code)}, which --set cannot give. Build it in a subclass, which may "
            f"also take nfeat and nclass:\n\nclass My{owner}({owner}):\n"
            f"    def __init__(self, {', '.join(taken)}):\n        super().__init__({', '.join(passed)})"
        )
    settings = ",".join(f"{owner}.{name}={example}" for name, example in examples.items())
    message = f"{owner} has no default for {', '.join(names)}. Give values, as in --set {settings}."
    if not ({"features", "classes"} <= {*sizes.values()} or _takes_options(module) or "dataset" in arguments):
        message += " For the graph's number of features, classes or nodes, give that word as the value."
    return InputError(message)


def pyg_dataset(task: Task) -> Any:
    """PyG's `Data`, which also serves as the data set of this one graph. Labels that it may not know are -1."""
    arrays = {"x": task.features.toarray(), "edge_index": task.edges, "y": task.labels, "num_classes": task.n_classes}
    data = pyg_data(arrays, {"train": task.train, "val": task.val}, task.device)
    return _dataset_class()(**data.to_dict())


@cache
def _dataset_class() -> type:
    from torch_geometric.data import Data

    class Dataset(Data):
        data = property(lambda self: self)

        def __getitem__(self, key: Any) -> Any:
            return [self][key] if isinstance(key, int) else super().__getitem__(key)

    return Dataset


def _sizes(task: Task) -> dict[str, int]:
    return {"features": task.features.shape[1], "classes": task.n_classes, "nodes": task.n_nodes}


def _sizes_among(names: Collection[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Which of these names stand for the numbers of features, classes and nodes."""
    found = {name: "nodes" for name in _NODES if name in names}
    for size, spellings in (("features", _FEATURES), ("classes", _CLASSES)):
        present = [name for name in spellings if name in names or name in taken]
        # Beside num_classes, out_channels is a hidden width.
        present.sort(key=lambda name: "class" not in name)
        if present and present[0] in names:
            found[present[0]] = size
    return found


def _takes_options(module: type) -> bool:
    return any(name in HOLDERS and is_required(each) for name, each in inspect.signature(module).parameters.items())


def is_plain(default: object) -> bool:
    return isinstance(default, bool | int | float | str)


def _example(name: str, argument: _Parameter | None) -> str:
    """A value that fits the annotation, or else the name; "..." if it needs a module or a function."""
    kind = inspect.formatannotation(argument.annotation).lower().strip("'") if argument else ""
    by_kind = {"callable|module": "...", "list|tuple|sequence": "[16]", "bool": "True", "str": "TEXT"}
    by_name = {_CODE: "..."} if argument and kind not in ("int", "float") else {}  # an option never holds code
    by_name |= {"drop": "0.5", "layer": "2", "head": "8", "hid|width|dim|channel": "16", "^lr": "0.01"}
    found = [example for pattern, example in by_kind.items() if re.search(pattern, kind)]
    found += [example for pattern, example in by_name.items() if re.search(pattern, name.lower())]
    return found[0] if found else {"int": "2", "float": "0.5"}.get(kind, "VALUE")
