"""From a store to index.html and results.csv."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bench.core.files import csv_text, safe_name
from bench.core.output import OutputFolder
from bench.report.blocks import Section
from bench.report.metric import Display
from bench.report.render.assets import Assets
from bench.report.render.names import ProperNames
from bench.report.render.page import render_page
from bench.report.render.styles import Palette
from bench.report.sections.ablation import ablation
from bench.report.sections.audit.section import audit
from bench.report.sections.claims import Claim, claims_section, judge_claims
from bench.report.sections.common.caveats import add_caveats
from bench.report.sections.common.remake import remake_commands
from bench.report.sections.common.transfers import add_transfers
from bench.report.sections.comparison import comparison
from bench.report.sections.data import data_section
from bench.report.sections.glossary import glossary_section
from bench.report.sections.missing_fits import missing_fits
from bench.report.sections.optimum import optimum
from bench.report.sections.protocol import protocol_section
from bench.report.sections.provenance import provenance_section
from bench.report.sections.searches import searches_section
from bench.report.sections.set_aside import set_aside_section
from bench.report.sections.structure import structure
from bench.report.sections.sweep import sweep
from bench.report.sections.tuning import tuning
from bench.store.records import definition_name
from bench.store.results import Results, StudyResults

_KINDS: dict[str, Callable[[Section, StudyResults, Palette], None]] = {
    kind.__name__: kind for kind in (comparison, tuning, optimum, sweep, ablation, audit, structure)
}  # in the order of the page


@dataclass(frozen=True)
class Report:
    page: Path
    sections: dict[str, Section]  # by study
    claims: list[Claim]


class SectionCache:
    """The report is written after each study. A section is made again only if its results or colours have changed."""

    def __init__(self) -> None:
        self._made: dict[str, tuple[object, pd.DataFrame, Section]] = {}

    def of(self, study: StudyResults, palette: Palette, out: Path) -> Section:
        setting = (study.runs, study.metric, palette.of(study))
        if study.name in self._made:
            old_setting, old_rows, section = self._made[study.name]
            if old_setting == setting and old_rows.equals(study.rows):
                return section
        section = _section(study, palette, out)
        self._made[study.name] = setting, study.rows, section
        return section


def write_report(results: Results, out: Path, display: Display, cache: SectionCache | None = None) -> Report | None:
    """Returns None, and writes nothing, if the store holds no study yet."""
    studies = [replace(study, metric=display.metric) for study in results.studies]
    if not studies:
        return None
    folder = OutputFolder(out)
    folder.write("results.csv", csv_text(pd.concat(study.table for study in studies)))
    for run in (run for study in studies for run in study.runs):
        if run["definition"]:
            folder.write(definition_name(run["study"], run["definition"]), run["definition"])
    palette = Palette(studies)
    cache = cache or SectionCache()
    sections = {study.name: cache.of(study, palette, out) for study in studies}
    studies = list(map(_ranked, studies))
    shown = [study for study in studies if sections[study.name].blocks or sections[study.name].parts]
    shown.sort(key=lambda study: list(_KINDS).index(study["kind"]))
    shown[1:] = sorted(shown[1:], key=lambda study: study["kind"] == "comparison" and study["order"] is not None)
    body, claims = [sections[study.name] for study in shown], judge_claims(studies)
    if claims:
        body.insert(1, claims_section(claims, studies))
    appendix = [
        glossary_section(studies, body),
        data_section(studies),
        protocol_section(studies),
        provenance_section(studies),
    ]
    if searches := searches_section(studies):
        appendix.insert(3, searches)
    if set_aside := set_aside_section(results):
        appendix.append(set_aside)
    graphs = {name: graph for study in studies for name, graph in study.merged("graphs").items()}
    names = ProperNames(studies)
    assets = Assets(folder, names, display.math)
    page = render_page(
        names,
        sections=body,
        appendix=appendix,
        set_aside=set_aside,
        missing=missing_fits(studies),
        has_claims=bool(claims),
        datasets=list(graphs),
        synthetic=[name for name, graph in graphs.items() if graph["synthetic"]],
        warning=max(studies, key=lambda study: study["turn"])["warning"],
        publish=assets.publish,
    )
    path = folder.write("index.html", page)
    assets.finish()
    return Report(path, sections, claims)


def _ranked(study: StudyResults) -> StudyResults:
    """An audit takes the worst of all attacks. Any other study compares each model under the attack on itself."""
    return study if study["kind"] == "audit" else study.under_own_attacks()


def _section(study: StudyResults, palette: Palette, out: Path) -> Section:
    title = (study["title"] or study["study"]) + study.suffix
    section = Section(f"study-{safe_name(study.name)}", title, study["description"], quick=study["quick"])
    _KINDS[study["kind"]](section, ranked := _ranked(study), palette)
    if ranked is not study:
        add_transfers(section, study)
    add_caveats(section, ranked)
    section.commands = remake_commands(study, out)
    for dataset, part in section.parts.items():
        part.commands = remake_commands(study, out, dataset)
    return section
