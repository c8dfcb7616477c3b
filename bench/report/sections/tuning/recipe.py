"""The advice for one model in a few sentences, and as a command."""

import math
import shlex
from typing import Any

import pandas as pd

from bench.methods.params import Param
from bench.methods.space import space_text
from bench.report.sections.common.conditions import attack_text
from bench.report.sections.tuning.budget import enough_trials, is_worth_tuning
from bench.report.sections.tuning.parameters import MAIN_PARAMETERS, Advice, losses_text, span_text
from bench.report.sections.tuning.trials import Trials
from bench.report.wording import listing, percent, value_text

_LEAST_TRIALS, _BATCH = 8, 4  # tune's first trials are random, and it proposes the rest in batches


def recipe(tables: list[Trials], advice: list[Advice]) -> str:
    """`tables` are one model's."""
    label, rates, source = tables[0].label, _rates(tables), _source_text(tables)
    if not any(map(is_worth_tuning, tables)):
        return f"On {source}, a search gains {label} less than a point on validation over a setting drawn at random."
    sentences = _search_sentences(tables, advice)
    if harmless := listing(each.spec.symbol for each in advice if each.is_harmless):
        sentences.append(f"Leave {harmless} alone.")
    if len(rates) > 1:
        sentences.append(
            "Since the attack's rate is not known, choose one setting by its mean accuracy over the rates."
        )
    sentences.append(f"This advice comes from {source}.")
    sentences.append(f"Later runs use the values that this command finds: {_command(tables, advice)}")
    return " ".join(sentences)


def summary(tables: list[Trials], advice: list[Advice]) -> str:
    """The recipe for the few parameters that matter the most. Empty if none is known to matter."""
    if not (mattering := [each for each in advice[:MAIN_PARAMETERS] if each.worst_loss]):
        return ""
    sentences = [losses_text(tables[0].label, mattering), *_search_sentences(tables, mattering)]
    return f"{' '.join(sentences)} This advice comes from random settings on {_source_text(tables)}."


def _search_sentences(tables: list[Trials], advice: list[Advice]) -> list[str]:
    sentences = [f"To tune {tables[0].label} on a new graph, give it {_advised_trials(tables)} trials."]
    if ranges := [_range_text(each) for each in advice if each.kept]:
        sentences.append(f"Keep {listing(ranges)}.")
    if unnarrowed := listing(each.spec.symbol for each in advice if each.worst_loss and not each.kept):
        sentences.append(f"Search the whole range of {unnarrowed}.")
    return sentences


def _advised_trials(tables: list[Trials]) -> int:
    return max(_LEAST_TRIALS, _BATCH * math.ceil(max(map(enough_trials, tables)) / _BATCH))


def _rates(tables: list[Trials]) -> list[float]:
    return sorted({rate for each in tables for rate in each.rows.rate})


def _source_text(tables: list[Trials]) -> str:
    rows, rates = pd.concat(each.rows for each in tables), _rates(tables)
    both = "clean and " if len(rates) > 1 and not rates[0] else ""
    return f"{listing(rows.dataset)}, {both}{attack_text(rows)}"


def _range_text(advice: Advice) -> str:
    word = "at" if advice.spec.low is None else "between"
    return f"{advice.spec.symbol} {word} {span_text(advice.spec, advice.kept, 'and')}"


def _command(tables: list[Trials], advice: list[Advice]) -> str:
    table, rates = tables[0], _rates(tables)
    variant = table.variant
    model = f"YOUR_FILE.py:{variant['model'].rpartition(':')[2]}" if variant["own_code"] else variant["model"]
    words = ["--dataset", "YOUR_GRAPH", "--model", model, "--rate", ",".join(map(percent, rates))]
    if len(rates) > 1:
        words += ["--joint", "mean"]
    words += ["--trials", str(_advised_trials(tables))]
    by_name = {each.name: each for each in advice}
    fixed = dict(variant["set"])
    for name in [*by_name, *(name for name in table.space if name not in by_name)]:
        spec, own = table.space[name], by_name.get(name)
        if own and (own.is_harmless or len(own.kept) == 1):
            fixed[name] = own.kept[0] if own.kept else own.default
        elif own and own.kept:
            words += ["--space", f"{name}={_as_typed(spec, own.kept)}"]
        elif space_text(spec) != variant["space"].get(name):  # the study had a --space of its own
            words += ["--space", f"{name}={_as_typed(spec, variant['varied'][name]['range'])}"]
    for name, value in fixed.items():
        words += ["--set", f"{name}={value}"]
    return f"python -m bench tune {shlex.join(words)}"


def _as_typed(spec: Param, values: list[Any]) -> str:
    if spec.low is None:
        return ",".join(map(value_text, values))
    return f"{value_text(values[0])}:{value_text(values[-1])}{':log' * spec.log}"
