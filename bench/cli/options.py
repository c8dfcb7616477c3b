"""The options that commands share, and their translation."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import CallbackParam, Context, Option

from bench.cli import early_checks
from bench.core.errors import InputError

if TYPE_CHECKING:
    from bench.data.raw import ReadOptions
    from bench.store.records import Command
    from bench.study.overrides import Overrides
    from bench.study.session import Setup


def _checked(parameter: CallbackParam, value: Any) -> Any:
    if value and parameter.name in early_checks.OPTIONS:
        early_checks.check(parameter.name, [value] if isinstance(value, str) else items(list(value)))
    return value


def option(help: str, metavar: str | None = None, panel: str | None = None, *names: str, **extra: Any) -> Any:
    return Option(
        *names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False, callback=_checked, **extra
    )


_THREAT, _WHERE, _READ = "Threat model", "Where and how", "Reading your own graph"
Texts = list[str] | None

Dataset = Annotated[Texts, option("Names or paths. Lists are comma-separated everywhere.", "LIST")]
Model = Annotated[Texts, option("Names, file.py:Class, package.module:Class or command.toml.", "LIST")]
Attack = Annotated[Texts, option("Names, file.py:Class, or files of attacked graphs. `list` shows the names.", "LIST")]
Rate = Annotated[Texts, option("Shares of the edges to flip: 0.25 or 25%.", "LIST")]
Budget = Annotated[Texts, option("For a targeted attack, in place of --rate: flips for each target.", "LIST")]
Targets = Annotated[Texts, option("Node ids, or a file of them. Default: test nodes of degree above 10.", "LIST")]
Split = Annotated[
    Texts, option("Seeds for 10/10/80 splits, files, or all of the graph's own. Default: its first, else 0.", "LIST")
]
Metric = Annotated[
    str | None, option("What the folder's report shows from now on: accuracy (at first), macro-f1 or roc-auc.", "NAME")
]
Seeds = Annotated[int | None, option("Run seeds 0 to N − 1.", "N")]
Params = Annotated[
    str | None,
    option("tuned (where tuned values exist; the default), default, or one setting for all: tuned:cora@25%.", "KIND"),
]
Space = Annotated[
    Texts,
    option(
        "Search other choices or another range: gcn.hidden=16,32 or gcn.lr=0.001:0.1:log; repeatable.",
        "MODEL.NAME=SPACE",
    ),
]
Set = Annotated[
    Texts,
    option("Set a parameter of a model or an attack: rgsla.alpha=0.5; repeatable.", "OWNER.NAME=VALUE", None, "--set"),
]
FlipsPerStep = Annotated[int | None, option("Above 1, a faster but inexact Metattack.", "N")]
Quick = Annotated[bool, option("Few seeds and values; the report says so.", None, None, "--quick")]
NoShipped = Annotated[bool, option("Use no attack or result that comes with the package.", None, None, "--no-shipped")]

LocalBudget = Annotated[
    str | None, option("No node takes more flips than this share of its degree, rounded down.", "SHARE", _THREAT)
]
HideTestLabels = Annotated[
    bool, option("The attacker has the clean model's predictions in their place.", None, _THREAT, "--hide-test-labels")
]
Inductive = Annotated[bool, option("Validation and test nodes are absent in training.", None, _THREAT, "--inductive")]

Out = Annotated[Path | None, option("Where everything goes. Default: reports/latest.", "DIR", _WHERE)]
Jobs = Annotated[int | None, option("Local workers. Default: all cores. 0 runs in this process.", "N", _WHERE, min=0)]
Scheduler = Annotated[str | None, option("A Dask scheduler, tcp://HOST:PORT.", "ADDRESS", _WHERE)]
Device = Annotated[str, option("cpu (the default) or cuda.", "NAME", _WHERE)]
Export = Annotated[bool, option("Also write predictions, probabilities and learned graphs.", None, _WHERE, "--export")]
DryRun = Annotated[bool, option("Only count the jobs and estimate the time.", None, _WHERE, "--dry-run")]
Retrain = Annotated[
    bool, option("Run your own models and attacks again, whatever is stored.", None, _WHERE, "--retrain")
]
Timeout = Annotated[float | None, option("Fail any fit that takes longer. Default: no limit.", "SECONDS", _WHERE)]

IdColumn = Annotated[str | None, option("The column of nodes.csv that edges refer to.", "NAME", _READ)]
LabelColumn = Annotated[str | None, option("The column, key or attribute that holds the classes.", "NAME", _READ)]
FeatureColumns = Annotated[
    Texts, option("Columns, keys or attributes. Default: all other columns. none: no features.", "LIST", _READ)
]
EdgeKey = Annotated[str | None, option("The key that holds the edges, in a file of arrays.", "NAME", _READ)]
DropUnknownEdges = Annotated[
    bool, option("Drop edges that name a node which is not listed.", None, _READ, "--drop-unknown-edges")
]
KeepAllNodes = Annotated[bool, option("Keep nodes outside the largest component.", None, _READ, "--keep-all-nodes")]
ScaleFeatures = Annotated[
    bool, option("Divide each feature by its largest magnitude.", None, _READ, "--scale-features")
]


def items(texts: Texts) -> list[str]:
    """The distinct items of comma-separated lists. The path of an existing file stays whole."""
    found = []
    for text in texts or ():
        is_path = "," in text and len(text) < 250 and Path(text).exists()
        found += [text] if is_path else text.split(",")
    return list(dict.fromkeys(item.strip() for item in found if item.strip()))


def single_settings(texts: Texts) -> list[str]:
    """The values of --set. A comma starts another setting only if NAME= follows; otherwise it is in a value."""
    return [part for text in texts or () for part in re.split(r",(?=[^,]*=)", text)]


def read_options(given: dict[str, Any]) -> "ReadOptions":
    from bench.data.raw import ReadOptions

    columns = items(given["feature_columns"])
    features = [] if [column.lower() for column in columns] == ["none"] else columns or None
    names = ("id_column", "label_column", "keep_all_nodes", "scale_features", "edge_key", "drop_unknown_edges")
    return ReadOptions(feature_columns=features, **{name: given[name] for name in names})


def splits(texts: Texts) -> list[str]:
    from bench.data.splits.files import whole_split

    return list(dict.fromkeys(map(whole_split, items(texts))))


def settings(given: dict[str, Any]) -> dict[str, str]:
    return _by_name(single_settings(given.get("set_")), "--set takes MODEL.NAME=VALUE, such as rgsla.alpha=0.5")


def spaces(given: dict[str, Any]) -> dict[str, str]:
    """A comma starts the next parameter only if an = follows, as in gcn.hidden=16,32,gcn.dropout=0:0.5."""
    texts = [part for text in given.get("space") or () for part in re.split(r",(?=[^,]*=)", text)]
    return _by_name(texts, "--space takes MODEL.NAME=SPACE, such as gcn.hidden=16,32 or gcn.lr=0.001:0.1:log")


def _by_name(texts: list[str], rule: str) -> dict[str, str]:
    values = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{rule}, not {text!r}.")
        values[key.strip()] = value
    return values


def overrides(given: dict[str, Any]) -> "Overrides":
    from bench.study.overrides import Overrides

    return Overrides(
        datasets=items(given["dataset"]),
        models=items(given["model"]),
        attacks=items(given["attack"]),
        splits=splits(given["split"]),
        rates=items(given["rate"]),
        seeds=given.get("seeds"),
        params=given.get("params"),
        flips_per_step=given["flips_per_step"],
        set=settings(given),
        space=spaces(given),
        quick=given.get("quick", False),
        shipped=not given.get("no_shipped"),
        budgets=items(given["budget"]),
        targets=items(given["targets"]),
        local_budget=given["local_budget"],
        hide_test_labels=given["hide_test_labels"],
        inductive=given["inductive"],
    )


def recorded(context: Context) -> "Command":
    """The command's name and the options that were typed, from which the report builds its captions' commands."""
    flags = {parameter.name: parameter.opts[0] for parameter in context.command.params}
    given: dict[str, list[str]] = {}
    for name, value in context.params.items():
        source = context.get_parameter_source(name)
        if source is None or source.name != "COMMANDLINE":
            continue
        if name in ("dataset", "study"):
            values = items(value)
        elif name == "set_":
            values = single_settings(value)
        elif name == "space":
            values = [f"{key}={space}" for key, space in spaces(context.params).items()]
        elif isinstance(value, bool):
            values = []
        else:
            values = list(value) if isinstance(value, list | tuple) else [str(value)]
        if values or value is True:
            given[flags[name]] = values
    return {"command": context.info_name or "run", "given": given}


def setup(context: Context) -> "Setup":
    from bench.study.session import Setup

    given = context.params
    return Setup(
        out=given["out"] and Path(given["out"]).expanduser(),
        jobs=given["jobs"],
        scheduler=given["scheduler"],
        device=given["device"].lower(),
        export=given.get("export", False),
        dry_run=given["dry_run"],
        read=read_options(given),
        command=context.obj,
        options=recorded(context),
        timeout=given["timeout"],
        retrain=given["retrain"],
        metric=given.get("metric"),
    )
