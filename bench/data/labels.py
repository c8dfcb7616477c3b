"""From the labels as they were read to classes, with checks that they are classes at all."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.graph import UNLABELLED
from bench.data.notes import Notes, listed
from bench.data.splits.checks import SMALLEST_CLASS

MISSING_MARKS = {"na", "n/a", "#n/a", "nan", "<na>", "null", "?", "-", "#div/0!", "#value!", "#ref!"}
_MISSING_WORDS = {"unknown", "none", "missing", "unlabeled", "unlabelled"}
ONE_CLASS_EACH = "Only graphs with one class for each node can be benchmarked."
_MANY_CLASSES = 10


def encode_labels(
    given: np.ndarray, ids: np.ndarray, class_names: Sequence[Any] | None, notes: Notes
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each node's class index or UNLABELLED, and the names of the classes."""
    if given.dtype.kind not in "biuf":
        given = _without_stray_words(given.astype(str), ids, notes)
    is_numeric = given.dtype.kind in "biuf"
    if is_numeric:
        known, codes, names = _numbered_classes(given.astype(np.float64), class_names)
    else:
        known = given != ""
        values, codes = np.unique(given[known], return_inverse=True)
        names = tuple(values.tolist())
    if len(names) < 2:
        raise InputError(f"the labels hold {len(names)} distinct classes; at least two are needed.")
    counts = np.bincount(codes)
    _check_class_sizes(counts, is_numeric and class_names is None, notes)
    if not known.all():
        is_negative = is_numeric and (given[~known] < 0).any()
        what = "a negative label, which means none" if is_negative else "no label"
        say = notes.warn if is_negative else notes.add
        say(f"{(~known).sum():,} nodes have {what}; they pass messages but are in no split.")
    if not is_numeric:
        _check_names(names, counts, ids[known], codes, notes)
    if small := [f"{name!r} ({n})" for name, n in zip(names, counts, strict=True) if n < SMALLEST_CLASS]:
        notes.add(f"Some classes are too small to stratify, so a drawn split treats them as one: {listed(small, 10)}.")
    labels = np.full(len(given), UNLABELLED)
    labels[known] = codes
    return labels, names


def as_number(label: str) -> float | None:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return None


def are_numbers_or_missing(labels: Iterable[str]) -> bool:
    """Whether at least two are numbers, and all others are empty or say that the label is missing."""
    present = [label for label in set(labels) if label and label.casefold() not in MISSING_MARKS | _MISSING_WORDS]
    return len(present) > 1 and all(as_number(label) is not None for label in present)


def negative_labels(distinct: set[float]) -> InputError:
    return InputError(
        f"the labels are {listed(f'{value:g}' for value in sorted(distinct))}, where a negative one could be a class "
        "or mean no label. For a class, number them from 0 or give them names; for no label, leave it empty or NaN."
    )


def _without_stray_words(given: np.ndarray, ids: np.ndarray, notes: Notes) -> np.ndarray:
    """Among numbered classes, a word such as `unknown` means no label, and any other rare text is a mistake."""
    distinct = np.unique(given[given != ""]).tolist()
    words = [label for label in distinct if as_number(label) is None or label.casefold() in MISSING_MARKS]
    is_word = np.isin(given, words)
    if not words:
        return given
    first = is_word.argmax()
    if are_numbers_or_missing(distinct):
        notes.warn(
            f"The classes are numbers, so {listed(map(repr, words))} was taken to mean no label, on {is_word.sum():,} "
            f"nodes such as {str(ids[first])!r}. If it is a class, give it a number."
        )
        return np.array([as_number(label) for label in np.where(is_word, "", given).tolist()], float)
    if is_word.sum() < min(SMALLEST_CLASS, 0.05 * np.count_nonzero(given != "")):
        raise InputError(
            f"node {str(ids[first])!r} has the label {str(given[first])!r}, while nearly all labels are numbers. "
            "Correct it, leave it empty for no label, or give this class a number too."
        )
    return given


def _numbered_classes(
    given: np.ndarray, class_names: Sequence[Any] | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Which nodes have a label, the class index of each of those, and the names of the classes."""
    not_whole = given[np.isinf(given) | (np.nan_to_num(given) % 1 != 0)]
    if len(not_whole):
        raise InputError(f"label {not_whole[0]} is not a class. Give whole numbers or text.")
    distinct = set(given[~np.isnan(given)].tolist())
    if {-2, -1} <= distinct:
        raise negative_labels(distinct)
    is_plus_or_minus_one = distinct == {-1, 1}
    known = ~np.isnan(given) if is_plus_or_minus_one else given >= 0
    values, codes = np.unique(given[known].astype(np.int64), return_inverse=True)
    named = [] if class_names is None else list(class_names)
    return known, codes, tuple(str(named[value] if 0 <= value < len(named) else value) for value in values)


def _check_class_sizes(counts: np.ndarray, are_bare_numbers: bool, notes: Notes) -> None:
    """A count or a measurement has many values, most of which occur on only a few nodes."""
    if counts.max() == 1:
        raise InputError("no two nodes share a label. Is this the column that holds the classes?")
    if len(counts) < _MANY_CLASSES or np.median(counts) > 3:
        return
    found = f"labels take {len(counts):,} values on {counts.sum():,} nodes, and {(counts == 1).sum():,} occur only once"
    share_in_small_classes = counts[counts < SMALLEST_CLASS].sum() / counts.sum()
    if are_bare_numbers and share_in_small_classes > 1 / 3:
        raise InputError(
            f"the {found}, so they look like a count or a measurement, not like classes. Group them into a few "
            "classes, or choose another column with --label-column. If they are classes, give them names."
        )
    notes.warn(f"The {found}. Is this the column that holds the classes?")


def _listed_classes(label: str) -> set[str]:
    """The parts of a label such as `a;b`, `[1, 2]` or `1 2`."""
    return {part.strip(" []()'\"") for part in re.split(r"[,;|]|(?<=\d) (?=\d)", label)}


def _check_names(names: Sequence[str], counts: np.ndarray, ids: np.ndarray, codes: np.ndarray, notes: Notes) -> None:
    single = {part for parts in map(_listed_classes, names) if len(parts) == 1 for part in parts}
    for name, count in zip(names, counts, strict=True):
        if len(parts := _listed_classes(name)) > 1 and parts <= single:
            raise InputError(f"{count:,} nodes have the label {name!r}, which lists several classes. {ONE_CLASS_EACH}")
        if name.casefold() in MISSING_MARKS | _MISSING_WORDS:
            raise InputError(
                f"the label {name!r}, on {count:,} nodes, may mean a class or none. Leave it empty, or rename it."
            )
    rare = np.flatnonzero(counts[codes] == 1)
    if len(rare) and np.median(counts) > 3:
        found = listed((f"{names[codes[node]]!r} (node {str(ids[node])!r})" for node in rare), 5)
        notes.warn(f"Some labels occur on only one node, and may be misspelt: {found}.")
