"""What the store holds but the report leaves out, or shows under another name."""

from bench.report.blocks import Section, Table
from bench.report.cells import Number, count_cell
from bench.report.sections.common.caveats import stale_text
from bench.report.wording import listing
from bench.store.results import DROPPED, OTHER_CODE, REPLACED, Results

_WHY = {
    DROPPED: "dropped by report --drop, which --restore undoes",
    REPLACED: "replaced by a later run with other values, seeds or attacked graphs",
    OTHER_CODE: "replaced by a later run with other code under the same name",
}


def set_aside_section(results: Results) -> Section | None:
    section = Section("set-aside", "Set aside or renamed", warnings=results.damage + _renamed(results))
    if len(results.set_aside):
        counts = results.set_aside.groupby(["study", "dataset", "variant", "run", "reason"], sort=False).size()
        body = [
            (study, dataset, label, Number(run, ".0f"), count_cell(fits), _WHY[reason])
            for study, dataset, label, run, reason, fits in counts.reset_index().to_numpy()
        ]
        caption = "Finished fits that this report leaves out. They stay in results.db, and are used if asked for again."
        header = ["Study", "Data set", "Model", "Run", "Fits", "Why"]
        section.blocks.append(Table("set-aside", caption, header, body, folded=True, literal=True))
    return section if section.warnings or section.blocks else None


def notices(results: Results) -> list[str]:
    """That section as sentences for the terminal, and which studies are stale."""
    sentences = results.damage + _renamed(results)
    if len(results.set_aside):
        for (study, reason), rows in results.set_aside.groupby(["study", "reason"], sort=False):
            what = f"{len(rows):,} fits of {listing(rows.variant)} on {listing(rows.dataset)}"
            sentences.append(f"Set aside in {study}: {what}, {_WHY[str(reason)]}.")
    return sentences + [f"{study.name}: {text}" for study in results.studies if (text := stale_text(study))]


def _renamed(results: Results) -> list[str]:
    sentences = [
        f"Two different {each.what}s are called {each.name}. The earlier is shown as “{each.new_name}”."
        for each in results.collisions
    ]
    return sentences + [
        f"The latest run of {study['study']} asked for something else than an earlier one, which is shown as "
        f"“{study.name}”."
        for study in results.studies
        if study.suffix
    ]
