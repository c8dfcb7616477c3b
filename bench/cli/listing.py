"""The `list` command."""

from bench.cli.display import table
from bench.data.catalogue import GRAPHS
from bench.experiments.about import summary_of
from bench.experiments.scenarios import ATTACKS
from bench.experiments.study import shipped_studies
from bench.models.params import Param
from bench.models.registry import MODELS


def show() -> None:
    table(["Name", "What it is"], GRAPHS.items(), "Data sets (or the path of your own)")
    table(["Name", "What it is"], ATTACKS.items(), "Attacks (or the path of an attacked adjacency)")
    studies = ((name, "yes" if study.order else "", study.title) for name, study in shipped_studies().items())
    table(["Name", "In --all", "What it is"], studies, "Studies (or the path of a TOML file)")
    for name, model in MODELS.items():
        rows = (
            (key, "" if key in model.aliases else spec.default, _space(spec), spec.help)
            for key, spec in model.settable().items()
        )
        table(["Parameter", "Default", "Tuned over", "Meaning"], rows, f"Model {name}: {summary_of(model)}")


def _space(spec: Param) -> str:
    if not spec.searched:
        return ""
    if spec.low is None:
        return ", ".join(map(str, spec.choices))
    return f"{spec.low:g} to {spec.high:g}" + ", log" * spec.log
