"""Each series with the one setting in which it is attacked on a graph and split."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.data.graph import Graph, Split
from bench.experiments.scenarios import standard_graphs
from bench.experiments.series import ResolvedSeries
from bench.experiments.session import Session
from bench.experiments.shipped_audit import shipped_audit
from bench.experiments.study import PAPER_RATES, Study
from bench.kinds import KINDS
from bench.models.base import Model
from bench.models.methods import Method


@dataclass(frozen=True)
class Entrant:
    series: ResolvedSeries
    model: Method[Model]
    params_source: str
    seeds: int
    from_shipped: bool  # it is a reference, and the package has its results

    @property
    def label(self) -> str:
        return self.series.label

    @property
    def optional(self) -> bool:
        """Nothing is attacked or trained for its sake."""
        return self.from_shipped or (self.series.spec.reference and not self.series.spec.always)


class Entrants:
    def __init__(self, session: Session, study: Study, series: Sequence[ResolvedSeries]) -> None:
        self._session, self._study, self._series = session, study, series
        self._found: dict[tuple[str, str], list[Entrant]] = {}

    def on(self, graph: Graph, split: Split) -> list[Entrant]:
        if (place := (graph.name, split.digest)) not in self._found:
            is_first = graph is self._session.graphs.of(self._study)[0]
            self._found[place] = [self._entrant(s, graph, split) for s in self._series if s.applies_to(graph, is_first)]
        return self._found[place]

    def _entrant(self, series: ResolvedSeries, graph: Graph, split: Split) -> Entrant:
        study, model, source = self._study, series.with_values({}), "default"
        if KINDS[study.kind].worst_case and series.tuned:
            model, source = self._tuned(series, graph, split)
        shipped = shipped_audit(graph, split) if series.spec.reference and len(study.splits) < 2 else None
        if shipped and shipped.covers(model, study.rates) and self._session.setup.device == "cpu":
            return Entrant(series, model, source, min(series.seeds, shipped.seeds), from_shipped=True)
        return Entrant(series, model, source, series.seeds, from_shipped=False)

    def _tuned(self, series: ResolvedSeries, graph: Graph, split: Split) -> tuple[Method[Model], str]:
        """The values for the highest rate of the standard attack that has some: a defender prepares for the worst."""
        rates = sorted({*self._study.rates, *PAPER_RATES}, reverse=True)
        for attacked in standard_graphs(self._session, graph, split, rates):
            values, source = self._session.tuned.find(series.model, graph, attacked)
            if source != "default":
                return series.with_values(values), source
        return series.with_values({}), "default"
