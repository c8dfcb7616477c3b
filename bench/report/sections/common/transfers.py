"""How each model fares on the graphs that were aimed at the others. It is a detail, and decides no ranking."""

import dataclasses

from bench.report.blocks import Section
from bench.report.sections.common.score_tables import attack_table
from bench.report.wording import listing, metric_of, spread_text, with_panels
from bench.store.results import StudyResults


def add_transfers(section: Section, study: StudyResults) -> None:
    rows = with_panels(study.scored, by_attack=False)
    for place, own in rows.groupby("panel", sort=False):
        if not len(transfers := own[own.own_attack == ""]):
            continue
        unranked = listing(transfers.variant[~transfers.variant.isin(own.variant[own.own_attack != ""])])
        caption = f"Test {metric_of(own)} (%) on {place}, with the attacks on other models too: {spread_text(own)}."
        table = attack_table(f"{study.name}-{place}-transfers", caption, own)
        section.blocks.append(dataclasses.replace(table, folded=True))
        if unranked:
            section.headline = [table]
            section.warnings.append(f"On {place}, {unranked} met only attacks on other models, and so has no rank.")
