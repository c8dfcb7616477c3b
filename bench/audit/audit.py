"""An audit's three passes.

In the first, each model meets the attacked graphs with one seed, the picking seed. Transferred poisoning costs a
training for each graph, and what harms a model most at one rate does so at the others too; so it is screened at one
rate, and the second pass tries the most harmful attacks at the others. In the third, fresh seeds score the graphs that
hurt each model most. Choosing and scoring with the same seed would report an unlucky seed as a strong attack.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import pandas as pd

from bench.analysis.robustness import picks
from bench.audit.cases import audit_cases, with_one_setting
from bench.core.graph import Graph, Split
from bench.core.terms import EDGES, EVASION, FEATURES, PICKING_SEED, POISONING
from bench.study.cases import Case, Cell
from bench.study.definition import Study
from bench.study.estimates import check_count
from bench.study.evaluate import Resolved, evaluate, graph_is_free, look_up, resolve
from bench.study.expand import applicable
from bench.study.session import Session
from bench.study.variants import Variant

PROMISING = 4  # on Cora these held the most harmful of 33 attacks for each of 12 models, at 15% and at 25%
_BEST_RATE = 0.05  # low enough that strong attacks do not all end at the same floor


def screening_rate(rates: Iterable[float]) -> float:
    return min(filter(None, sorted(rates)), key=lambda rate: abs(rate - _BEST_RATE), default=0.0)


class Audit:
    """The models that the user did not ask for are references: they are shown as far as they cost no work."""

    def __init__(
        self, session: Session, study: Study, variants: Sequence[Variant], aims_at_low_rates: bool = False
    ) -> None:
        self._session, self._study, self._screening_rate = session, study, screening_rate(study.rates)
        entrants: dict[tuple[Graph, str], list[Variant]] = {}

        def variants_on(graph: Graph, split: Split) -> list[Variant]:
            if (graph, split.digest) not in entrants:
                own = applicable(session, study, variants)(graph, split)
                entrants[graph, split.digest] = [with_one_setting(session, study, v, graph, split) for v in own]
            return entrants[graph, split.digest]

        places = defaultdict(list)
        for case in audit_cases(session, study, variants_on):
            places[case.graph, case.split.digest].append(case)
        self._first: list[Cell] = []
        self._transferred: list[Cell] = []  # the second pass chooses among these
        for cases in places.values():
            self._plan(cases, variants_on(cases[0].graph, cases[0].split), aims_at_low_rates)
        self._first.sort(key=lambda cell: cell.seed)

    def expected_cells(self) -> list[Cell]:
        """For the estimate. The third pass is small, and depends on the results of these two."""
        return self._first + self._second_pass()

    def run(self, record: Callable[[Sequence[Resolved]], None] | None = None) -> pd.DataFrame:
        session, study = self._session, self._study
        rows = evaluate(session, self._first, study.title or study.name, record)
        title = "Trying the most harmful transferred attacks at the other rates"
        rows = pd.concat([rows, evaluate(session, self._second_pass(), title, record)], ignore_index=True)
        title = "Scoring each model's worst graphs with fresh seeds"
        return pd.concat([rows, evaluate(session, _third_pass(rows), title, record)], ignore_index=True)

    def _plan(self, cases: list[Case], variants: Sequence[Variant], aims_at_low_rates: bool) -> None:
        """The first pass on one graph and split."""
        session, study, standard = self._session, self._study, cases[0].name
        check_count(len(variants) * (len(cases) + max(variant.seeds for variant in variants)) if variants else 0)
        cells = [cell for case in cases for each in variants for cell in self._cells(case, each, case.name == standard)]
        free = {cell for cell in cells if resolve(session, cell).is_shipped}
        free_graphs = {case for case in cases if graph_is_free(session, case)}
        has_references = len(study.splits) < 2 and not study.threat_model.changes
        complete = {
            variant.label
            for variant in variants
            if has_references and set(study.rates) <= {cell.case.rate for cell in free if cell.variant is variant}
        }
        references = {v.label for v in variants if v.spec.reference and (v.label in complete or not v.spec.always)}
        # Aimed poisoning costs the most by far. At a low rate, the graphs at hand are mostly about as harmful.
        low_rates = set() if aims_at_low_rates else set(study.low_rates) - set(study.rates)
        at_hand = {_aimed_poisoning(case) for case in free_graphs if case.rate in low_rates} - {None}
        left_out = {
            case
            for case in set(cases) - free_graphs
            if case.rate and case.victim and (case.victim.label in references or _aimed_poisoning(case) in at_hand)
        }
        screened = {case.name for case in cases if case.rate == self._screening_rate and case not in left_out}
        for cell in (cell for cell in cells if cell.case not in left_out):
            case, label = cell.case, cell.variant.label
            is_transferred = case.stage == POISONING and case.name != standard and not case.is_aimed_at(cell.variant)
            if label in references:
                is_first = label in complete and cell in free
            elif is_transferred and cell.seed == PICKING_SEED and case.name in screened:
                self._transferred.append(cell)
                was_screened = label in complete and case in free_graphs
                is_first = cell in free or (case.rate == self._screening_rate and not was_screened)
            else:
                is_first = True
            if is_first:
                self._first.append(cell)

    def _cells(self, case: Case, variant: Variant, is_standard: bool) -> list[Cell]:
        """The picking seed meets every graph. Fresh seeds score the standard attack, and those aimed at the variant."""
        fresh, uses_edges = list(range(variant.seeds)), variant.model.instance.uses_edges
        is_aimed = case.is_aimed_at(variant) and case.attack is not None and case.attack.instance.stage == case.stage
        if case.changes == FEATURES and case.rate:  # no part of the worst case, so nothing is picked
            seeds = [] if case.is_transfer_to(variant) else fresh
        elif not (case.rate and uses_edges):
            seeds = fresh if is_standard else []
        elif is_aimed and case.stage == EVASION:  # the flips are fitted to one seed's weights
            seeds = fresh
        else:
            seeds = [*fresh, PICKING_SEED] if is_standard or is_aimed else [PICKING_SEED]
        # The report explains each defense once under each attack on the edges, at the highest rate.
        is_explained = uses_edges and case.changes == EDGES and case.rate == max(self._study.rates)
        victim_seed = None if is_aimed else 0  # of the graphs that evasion makes, the others meet the first
        return [
            Cell(case, variant, seed, diagnostics=is_explained and not seed, victim_seed=victim_seed) for seed in seeds
        ]

    def _second_pass(self) -> list[Cell]:
        """Attacks without a result at the screening rate come last, so the count is right before any training too."""
        screening = [resolve(self._session, c) for c in self._transferred if c.case.rate == self._screening_rate]
        scores = look_up(self._session, screening).get("test_accuracy", pd.Series()).fillna(2.0)
        accuracy = {_curve(fit.cell): score for fit, score in zip(screening, scores, strict=True)}
        rivals, first = defaultdict(list), set(self._first)
        for cell in self._transferred:
            rivals[*_curve(cell)[:-1], cell.case.rate].append(cell)
        ranked = (sorted(own, key=lambda cell: accuracy.get(_curve(cell), 2.0)) for own in rivals.values())
        return [cell for own in ranked for cell in own[:PROMISING] if cell not in first]


def _curve(cell: Cell) -> tuple[str, str, str, str]:
    return cell.case.graph.name, cell.case.split.name, cell.variant.label, cell.case.name


def _aimed_poisoning(case: Case) -> tuple[str, float] | None:
    is_poisoning = case.attack and case.victim and case.attack.instance.stage == POISONING
    return (case.attack.name, case.rate) if case.attack and is_poisoning else None


def _third_pass(rows: pd.DataFrame) -> list[Cell]:
    if rows.empty:
        return []
    place = ["dataset", "split", "variant", "attack", "rate"]
    seeds = rows[rows.seed != PICKING_SEED].groupby(place[:3]).seed.agg(set)
    scored = rows.groupby(place).seed.agg(set)
    worst = rows[rows.seed == PICKING_SEED].merge(picks(rows)[place].drop_duplicates())
    return [
        replace(fit.cell, seed=seed, diagnostics=fit.cell.case.rate == rows.rate.max() and not seed)
        for fit, *where in worst[["fit", *place]].itertuples(index=False)
        for seed in sorted(seeds.get(tuple(where[:3]), set()) - scored[tuple(where)])
    ]
