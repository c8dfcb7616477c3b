"""The audit, with a part for each graph."""

import dataclasses
from collections.abc import Iterator

import pandas as pd

from bench.analysis.leaderboard import LeaderboardRow, made_for
from bench.analysis.self_checks import GRADIENT, IGNORES_EDGES
from bench.core.files import safe_name
from bench.core.terms import EDGES, PICKING_SEED
from bench.report.blocks import Block, Pairs, Section, Table
from bench.report.render.styles import Palette
from bench.report.sections.audit.attackers import Attacker, find_attackers
from bench.report.sections.audit.break_even import break_even_cell, break_even_figure, break_even_table
from bench.report.sections.audit.by_budget import causes_table, worst_table
from bench.report.sections.audit.details import features_table, flips_table, variances_table, weights_table
from bench.report.sections.audit.leaderboard import leaderboard_table, warning_text
from bench.report.sections.common.caveats import guess_text, keeping_clean_graph, majority_shares, trained_here
from bench.report.sections.common.pairs import pairs_block
from bench.report.sections.common.score_tables import attack_table
from bench.report.wording import finished, listing, metric_of, params_text, percent, seeds_text
from bench.store.results import StudyResults


def audit(section: Section, study: StudyResults, palette: Palette) -> None:
    for dataset, rows in study.scored.groupby("dataset", sort=False):
        part = section.parts[str(dataset)] = Section(f"{section.name}-{safe_name(str(dataset))}", str(dataset))
        name, on_edges = f"{study.name}-{dataset}", rows[rows.changes == EDGES]
        attacks = [entry for entry in study.listed("attacks", part.title) if entry["changes"] == EDGES]
        keepers = keeping_clean_graph(study, part.title)
        attackers = find_attackers(on_edges, study.merged("variants"), attacks, name, keepers) if len(on_edges) else []
        blocks = list(_summary(name, study, attackers, on_edges[on_edges.seed != PICKING_SEED])) if attackers else []
        blocks += filter(None, [features_table(f"{name}-features", rows, study.listed("attacks", part.title))])
        blocks += _details(name, on_edges, attacks, study.merged("graphs")[dataset]) if len(on_edges) else ()
        part.headline = [block for block in blocks if isinstance(block, Table)][:1]
        part.blocks = [
            dataclasses.replace(block, folded=block not in part.headline) if isinstance(block, Table) else block
            for block in blocks
        ]
        own = [row for attacker in attackers for row in attacker.board if row.label in set(trained_here(rows).variant)]
        part.warnings += dict.fromkeys(f"On {dataset}, {text}." for row in own for text in _warnings(row))
        lasting = [row for row in own if row.break_even and row in attackers[0].board]
        part.provisional = [
            f"on {dataset}, the break-even budget of {row.label} is {break_even_cell(row)}" for row in lasting
        ]
        run = study.runs_on(part.title)[-1]
        if stale := run["stale_shipped"].get(run["graphs"][part.title]["digest"]):
            part.warnings.append(f"On {dataset}, out of date and not used: {', '.join(stale)}.")
        section.findings = [f"The {each.name} {each.powers}." for each in attackers] or section.findings


def _warnings(row: LeaderboardRow) -> Iterator[str]:
    """The worst of each kind and stage. Every kind of study says who ignores the edges."""
    ordered = sorted(row.warnings, key=lambda warning: warning.accuracy - warning.other_accuracy)
    for warning in {(each.kind, each.stage): each for each in ordered if each.kind != IGNORES_EDGES}.values():
        doubt = "It hides its gradient" if warning.kind == GRADIENT else "A stronger attack may exist"
        yield f"{row.label} fails a self-check of its {warning.stage}: {warning_text(warning)}. {doubt}"


def _summary(name: str, study: StudyResults, attackers: list[Attacker], fresh: pd.DataFrame) -> Iterator[Block]:
    """`fresh` are the result rows of all seeds but the picking seed."""
    dataset, budget, board = fresh.dataset.iloc[0], fresh.rate.max(), attackers[0].board
    protocol = f"Audit protocol {study['protocol']}" if study["protocol"] else "Not the standard audit protocol"
    setting = f"{protocol}: {seeds_text(fresh)} on split {listing(fresh.split)}, with {params_text(fresh)}."
    if majority_shares(study, dataset) and study.metric == "accuracy":
        setting += f" {guess_text(study, dataset).capitalize()}."
    if any(row.break_even for row in board):
        yield from filter(None, [break_even_figure(name, attackers)])
        yield break_even_table(f"{name}-break-even", attackers, fresh, setting)
    yield leaderboard_table(f"{name}-summary", attackers[0], fresh, setting)
    yield from filter(None, [_pairs(f"{name}-pairs", attackers, fresh)])
    yield worst_table(f"{name}-worst", attackers, fresh)
    yield causes_table(f"{name}-causes", attackers, fresh)
    if fresh.split.nunique() > 1:
        standard = pd.concat(row.standard_at(budget) for row in board)
        worst = pd.concat(row.worst_at(budget) for row in board)
        yield variances_table(f"{name}-splits", f"{dataset} at {percent(budget)}", standard, worst)


def _pairs(name: str, attackers: list[Attacker], rows: pd.DataFrame) -> Pairs | None:
    """The ranked models, in the worst case of each attacker."""
    cases = {}
    for attacker in attackers:
        ranked = [row for row in attacker.board if row.is_ranked()]
        for rate in sorted(set(rows.rate)) if ranked else ():
            case = f"At {percent(rate)}" if rate else "Without an attack"
            cases[f"{rows.dataset.iloc[0]}, {attacker.name}", case] = pd.concat(row.worst_at(rate) for row in ranked)
    return pairs_block(name, cases)


def _details(name: str, rows: pd.DataFrame, attacks: list[dict], graph: dict) -> Iterator[Table]:
    """All at the highest rate."""
    budget = rows.rate.max()
    top, where = rows[rows.rate == budget], f"{rows.dataset.iloc[0]} at {percent(budget)}"
    fresh, picking = top[top.seed != PICKING_SEED], top[top.seed == PICKING_SEED]
    shown, over = (picking, "the one seed that picks the worst graphs") if len(picking) else (fresh, seeds_text(fresh))
    caption = f"Test {metric_of(rows)} (%) on {where} under each attack, over {over}. A dash was not tried."
    yield attack_table(f"{name}-attacks", caption, shown.sort_values("stage", ascending=False, kind="stable"))
    at_budget = [entry for entry in attacks if entry["rate"] == budget and entry["attack"] in set(shown.attack)]
    if entries := [entry for entry in at_budget if entry["stage"] == made_for(entry)]:
        yield flips_table(f"{name}-flips", where, entries, graph)
    if len(explained := finished(fresh[fresh.learns_graph == 1]).dropna(subset="diagnostics")):
        yield weights_table(f"{name}-weights", where, explained)
