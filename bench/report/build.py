"""From a store to index.html and results.csv."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2
import pandas as pd

from bench.data.readers.container import plain
from bench.errors import unknown
from bench.execution.results import Results, StudyResults
from bench.files import csv_text, safe_name, write
from bench.report import appendix
from bench.report.ablation import ablation
from bench.report.assets import Assets
from bench.report.audit import audit
from bench.report.blocks import Figure, Section
from bench.report.caveats import add_caveats
from bench.report.claims import RULE, Claim, claims_table, judge_claims
from bench.report.comparison import comparison
from bench.report.importance import importance
from bench.report.optimum import optimum
from bench.report.set_aside import set_aside_section
from bench.report.structure import structure
from bench.report.styles import Palette
from bench.report.sweeps import sweep
from bench.terms import METRICS

_KINDS: dict[str, Callable[[Section, StudyResults, Palette], None]] = {
    kind.__name__: kind for kind in (comparison, sweep, optimum, importance, ablation, structure, audit)
}


@dataclass(frozen=True)
class Report:
    page: Path
    sections: dict[str, Section]  # by study
    claims: list[Claim]


def find_metric(given: str) -> str:
    names = {plain(name): name for name in METRICS} | {"acc": "accuracy", "f1": "macro-f1", "auc": "roc-auc"}
    if plain(given) not in names:
        raise unknown("metric", given, METRICS)
    return names[plain(given)]


def write_report(results: Results, out: Path, metric: str = "accuracy") -> Report | None:
    """None if the store holds no study yet."""
    if not (studies := [replace(study, metric=metric) for study in results.studies]):
        return None
    write(out / "results.csv", csv_text(pd.concat(study.table for study in studies)))
    palette, sections = Palette(studies), {}
    for study in studies:
        section = Section(
            f"study-{safe_name(study.name)}",
            (study["title"] or study["study"]) + study.suffix,
            study["description"],
            commands=[run["command"] for run in study.runs],
            coarse=study["coarse"],
            suffix=study.suffix,
        )
        _KINDS[study["kind"]](section, study, palette)
        add_caveats(section, study)
        sections[study.name] = section
    claims, assets = judge_claims(studies), Assets(out)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["figure"] = lambda block: isinstance(block, Figure)
    graphs = {name: graph for study in studies for name, graph in study.merged("graphs").items()}
    set_aside = set_aside_section(results)
    page = environment.get_template("index.html").render(
        sections={name: section for name, section in sections.items() if section.blocks},
        appendix=[
            appendix.data_section(studies),
            appendix.protocol_section(studies),
            appendix.provenance_section(studies),
            *([set_aside] if set_aside else []),
        ],
        set_aside=set_aside,
        gaps=appendix.gaps(studies),
        claims=claims,
        claims_table=claims and claims_table(claims),
        rule=RULE,
        datasets=list(graphs),
        synthetic=[name for name, graph in graphs.items() if graph["synthetic"]],
        warning=max(studies, key=lambda study: study["turn"])["warning"],
        files=assets.files,
    )
    write(out / "index.html", page)
    assets.finish()
    return Report(out / "index.html", sections, claims)
