"""Names and values that can be refused as they are parsed, before torch is imported, which takes seconds."""

from pathlib import Path
from typing import Any

from bench.attacks.built_ins import names_graphs
from bench.core.errors import unknown
from bench.models.built_ins import MODELS

OPTIONS = ("model", "attack", "dataset", "study", "rate", "budget", "metric")


def check(option: str, values: list[Any]) -> None:
    """`values` are the items of a list, or the one value of another option."""
    if option == "model":
        for name in values:
            if name.lower() not in MODELS and ":" not in name and not name.lower().endswith(".toml"):
                raise unknown("model", name, MODELS, ", file.py:Class or package.module:Class")
    elif option == "attack":
        for name in values:
            names_graphs(name)
    elif option == "dataset":
        from bench.data.datasets.catalogue import GRAPHS

        for name in values:
            if name.lower().partition(":")[0] not in GRAPHS and not Path(name).expanduser().exists():
                raise unknown("data set", name, GRAPHS, ", or a path that exists")
    else:
        from bench.report.metric import find_metric
        from bench.study.definition import find_study, parse_budget, parse_rate

        parsers: Any = {"study": find_study, "rate": parse_rate, "budget": parse_budget, "metric": find_metric}
        for value in values:
            parsers[option](value)
