"""Every model under every attack, with a part for each graph."""

import dataclasses
from collections.abc import Iterator

import pandas as pd

from bench.analysis.leaderboard import made_for
from bench.core.files import safe_name
from bench.core.terms import EDGES, PICKING_SEED, POISONING
from bench.report.blocks import Section, Table
from bench.report.render.canvas import Styles
from bench.report.render.styles import Palette
from bench.report.sections.audit.attackers import Attacker, find_attackers
from bench.report.sections.audit.break_even import break_even_table, break_even_text
from bench.report.sections.audit.by_budget import causes_table, trade_off, worst_case_curves, worst_table
from bench.report.sections.audit.details import flips_table, variances_table, weights_table
from bench.report.sections.audit.features import features_table, features_text, worst_on_features
from bench.report.sections.audit.findings import most_robust_text, warning_texts
from bench.report.sections.audit.leaderboard import leaderboard_table
from bench.report.sections.audit.pairs import audit_pairs
from bench.report.sections.common.caveats import keeping_clean_graph, majority_shares
from bench.report.sections.common.score_tables import attack_table
from bench.report.shortfall import shortfall_text
from bench.report.wording import finished, listing, metric_of, params_text, percent, seeds_text
from bench.store.results import StudyResults


def audit(section: Section, study: StudyResults, palette: Palette) -> None:
    attackers: list[Attacker] = []
    for dataset, rows in study.scored.groupby("dataset", sort=False):
        part = Section(f"{section.name}-{safe_name(str(dataset))}", str(dataset), suffix=section.suffix)
        attackers = _fill_part(part, study, rows, palette.of(study), attackers)
        section.parts[str(dataset)] = part


def _fill_part(
    part: Section, study: StudyResults, rows: pd.DataFrame, styles: Styles, attackers_before: list[Attacker]
) -> list[Attacker]:
    """Returns this graph's attackers, which the next graph's findings need not describe again."""
    dataset = part.title
    name = f"{study.name}-{dataset}"
    on_edges, on_features = rows[rows.changes == EDGES], worst_on_features(rows)
    attacks = study.listed("attacks", dataset)
    edge_attacks = [entry for entry in attacks if entry.get("changes", EDGES) == EDGES]
    attackers = find_attackers(on_edges, study.merged("variants"), edge_attacks, name) if len(on_edges) else []
    if attackers:
        are_known = [each.powers for each in attackers] == [each.powers for each in attackers_before]
        _add_findings(part, study, attackers, on_edges, are_known)
        _add_summary(part, study, attackers, on_edges[on_edges.seed != PICKING_SEED], on_features, styles)
    if stale := _stale_shipped(study, dataset):
        part.warnings.append(f"On {dataset}, out of date and not used: {', '.join(stale)}.")
    details = []
    if len(on_features):
        clean = rows[rows.rate == 0]
        part.findings.append(features_text(on_features, clean))
        details.append(features_table(f"{name}-features", on_features, clean, attacks))
    if len(on_edges):
        details += _details(name, on_edges, edge_attacks, study.merged("graphs")[dataset])
    has_summary = bool(part.blocks)
    part.blocks += [dataclasses.replace(table, folded=has_summary, headline=not has_summary) for table in details]
    return attackers


def _stale_shipped(study: StudyResults, dataset: str) -> list[str]:
    """The entries that came with the package, but that the latest run on this graph could not use."""
    run = study.runs_on(dataset)[-1]
    return run.get("stale_shipped", {}).get(run["graphs"][dataset]["digest"], [])


def _add_findings(
    part: Section, study: StudyResults, attackers: list[Attacker], rows: pd.DataFrame, are_known: bool
) -> None:
    """The first one opens the page."""
    dataset, budget = part.title, rows.rate.max()
    users_models = [label for label, variant in study.merged("variants").items() if variant.get("own_code")]
    break_even = break_even_text(dataset, attackers, users_models, are_known)
    most_robust = most_robust_text(dataset, attackers[0].board, budget, majority_shares(study, dataset))
    part.findings += filter(None, [break_even, most_robust])
    part.findings[0] += f" The models ran with {params_text(rows)}."
    if shortfall := shortfall_text(rows[(rows.rate == budget) & (rows.threat_model == str(attackers[0].threat_model))]):
        part.findings[0] += f" {shortfall}"
    part.warnings += warning_texts(dataset, [attacker.board for attacker in attackers], budget)


def _add_summary(
    part: Section,
    study: StudyResults,
    attackers: list[Attacker],
    fresh: pd.DataFrame,
    on_features: pd.DataFrame,
    styles: Styles,
) -> None:
    """`fresh` are the result rows of all seeds but the picking seed."""
    dataset, budget, board = part.title, fresh.rate.max(), attackers[0].board
    name, keep_clean_graph = f"{study.name}-{dataset}", keeping_clean_graph(study, dataset)
    has_several_splits = fresh.split.nunique() > 1
    splits = "each of the splits" if has_several_splits else "split"
    over = f"{seeds_text(fresh)} on {splits} {listing(fresh.split)}"
    if any(row.break_even for row in board):
        part.blocks.append(break_even_table(f"{name}-break-even", attackers, over))
    part.blocks.append(leaderboard_table(f"{name}-summary", attackers[0], fresh, over, on_features, keep_clean_graph))
    part.blocks.append(worst_case_curves(name, attackers, fresh, over, styles))
    if budget and (fresh.rate == 0).any():
        part.blocks.append(trade_off(f"{name}-clean-and-worst", dataset, board, over, styles))
    if pairs := audit_pairs(f"{name}-pairs", board, fresh):
        part.blocks.append(pairs)
    part.blocks.append(worst_table(f"{name}-worst", attackers, fresh, keep_clean_graph))
    part.blocks.append(causes_table(f"{name}-causes", attackers, fresh, keep_clean_graph))
    if has_several_splits:
        standard = pd.concat(row.standard_at(budget) for row in board)
        worst = pd.concat(row.worst_at(budget) for row in board)
        part.blocks.append(variances_table(f"{name}-splits", f"{dataset} at {percent(budget)}", standard, worst))


def _details(name: str, rows: pd.DataFrame, attacks: list[dict], graph: dict) -> Iterator[Table]:
    """All at the highest rate."""
    budget = rows.rate.max()
    top = rows[rows.rate == budget]
    where = f"{rows.dataset.iloc[0]} at {percent(budget)}"
    fresh, picking = top[top.seed != PICKING_SEED], top[top.seed == PICKING_SEED]
    if len(picking):
        shown, over = picking, "the one seed that picks each model's worst graph"
    else:
        shown, over = fresh, seeds_text(fresh)
    caption = f"Test {metric_of(rows)} (%) on {where} under each attack, over {over}. Split: {listing(rows.split)}."
    yield attack_table(f"{name}-attacks", caption, shown.sort_values("stage", ascending=False, kind="stable"))
    at_budget = [entry for entry in attacks if entry["rate"] == budget and entry["attack"] in set(shown.attack)]
    if entries := [entry for entry in at_budget if entry.get("stage", POISONING) == made_for(entry)]:
        yield flips_table(f"{name}-flips", where, entries, graph)
    if len(explained := finished(fresh[fresh.learns_graph == 1]).dropna(subset="diagnostics")):
        yield weights_table(f"{name}-weights", where, explained)
