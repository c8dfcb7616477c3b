"""Whether a setting that was chosen at one rate, or on one graph, is still good at another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.analysis.random_search import expected_best
from bench.report.blocks import Figure, Table
from bench.report.cells import points_cell
from bench.report.render.tuning_plots import transfer_maps
from bench.report.sections.tuning.trials import A_POINT, Trials
from bench.report.wording import counted, listing, metric_of, points

_JOINT: dict[str, Callable[..., np.ndarray]] = {"mean": np.mean, "worst": np.min}


@dataclass(frozen=True)
class Transfer:
    """A search that chose by its `sources`, scored on `target`."""

    sources: tuple[Trials, ...]
    joint: str  # how several sources make one score
    target: Trials
    score: float
    loss: float  # against a search on the target itself

    @property
    def chosen_on(self) -> str:
        return f"{self.sources[0].first.curve}, {self.joint} of rates" if self.joint else self.sources[0].where


def transfers(tables: list[Trials]) -> list[Transfer]:
    """For one model: from each table, and jointly from all rates of each attack, to each table."""
    choices: list[tuple[tuple[Trials, ...], str]] = []
    for curve in dict.fromkeys(each.first.curve for each in tables):
        rates = tuple(each for each in tables if each.first.curve == curve)
        choices += [((each,), "") for each in rates]
        choices += [(rates, joint) for joint in _JOINT if len(rates) > 1]
    found = (_transfer(sources, joint, target) for sources, joint in choices for target in tables)
    return [each for each in found if each] if len(tables) > 1 else []


def _transfer(sources: tuple[Trials, ...], joint: str, target: Trials) -> Transfer | None:
    origin = sources[0].first
    if origin.dataset == target.first.dataset and origin.split != target.first.split:
        return None  # the one's validation nodes are test nodes of the other
    shared = [point for point in target.table.index if all(point in each.table.index for each in sources)]
    if len(shared) < 2:
        return None
    validation = _JOINT[joint or "mean"]([each.table.val[shared] for each in sources], axis=0)
    there, budget = target.table.loc[shared], np.array([min(target.budgets[-1], len(shared))])
    score, at_home = (
        expected_best(each, there.test.to_numpy(), budget)[0] for each in (validation, there.val.to_numpy())
    )
    return Transfer(sources, joint, target, score, at_home - score)


def finding(tables: list[Trials]) -> str:
    """`tables` are one model's."""
    found = [each for each in transfers(tables) if each.sources != (each.target,)]
    at_home = [each for each in found if each.sources[0].first.dataset == each.target.first.dataset]
    abroad = [each for each in found if each not in at_home and _is_like_for_like(each)]
    label, sentences = tables[0].label, []
    if across_rates := [each for each in at_home if not each.joint]:
        sentences.append(_sentence(label, "from one rate to another", across_rates))
    if jointly := [each for each in at_home if each.joint == "mean" and each.target in each.sources]:
        most = max(0, *(each.loss for each in jointly))
        sentences.append(f"One that is chosen by its mean over the rates loses at most {points(most)} points at any.")
    if abroad:
        sentences.append(_sentence(label, "from one graph to another", abroad))
    return " ".join(sentences)


def _is_like_for_like(transfer: Transfer) -> bool:
    return not transfer.joint and transfer.sources[0].first.rate == transfer.target.first.rate


def _sentence(label: str, how: str, found: list[Transfer]) -> str:
    worst = max(found, key=lambda each: each.loss)
    if worst.loss < A_POINT:
        return f"A setting of {label} carries over {how}: it loses less than a point on test against one chosen there."
    return (
        f"A setting of {label} may not carry over {how}: chosen on {worst.chosen_on}, it scores "
        f"{points(worst.score)}% on {worst.target.where}, {points(worst.loss)} points less than one chosen there."
    )


def blocks(name: str, tables: list[Trials]) -> list[Figure | Table]:
    labels = dict.fromkeys(each.label for each in tables)
    found = {label: own for label in labels if (own := transfers([each for each in tables if each.label == label]))}
    if not found:
        return []
    metric, budgets = metric_of(tables[0].rows), listing(counted(each.budgets[-1], "random trial") for each in tables)
    method = (
        f"Each row is the expected best of {budgets} on one graph's validation nodes: at one rate, or by the mean or "
        "the worst of its rates, as tune --joint chooses."
    )
    drawn: list[Figure | Table] = []
    for label, own in found.items():
        cells = [(label, "Chosen on", each.chosen_on, "Scored on", each.target.where, -100 * each.loss) for each in own]
        data = pd.DataFrame(cells[::-1], columns=["panel", "row_label", "row", "column_label", "column", "value"])
        order = {each.where: place for place, each in enumerate(tables) if each.label == label}
        data = data.sort_values("column", key=lambda column: column.map(order), kind="stable")
        data = data.assign(value=data.value.round(1) + 0.0, best=False)  # adding 0 turns -0.0 into 0.0
        caption = f"Transfer in {label}: points of test {metric} against a setting chosen where it is scored. {method}"
        drawn.append(Figure(f"{name}-{label}-transfer", caption, transfer_maps, data, "Points gained or lost"))
    records: dict[tuple[str, str], dict] = {}
    for label, each in ((label, each) for label, own in found.items() for each in own):
        record = records.setdefault((label, each.chosen_on), {"Model": label, "Chosen on": each.chosen_on})
        record[each.target.where] = points_cell(each.score)
    caption = f"Test {metric} (%) of settings that were chosen elsewhere. {method}"
    return [*drawn, Table.of_records(f"{name}-transfer", caption, list(records.values()), folded=True, grouped_by=1)]
