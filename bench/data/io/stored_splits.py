"""The splits that a file stores as masks, as positions or as a column of the words train, val and test."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.data.io.conversions import as_array
from bench.data.io.named_arrays import PARTS, NamedArrays, normalised_name, role_of
from bench.data.notes import Notes, listed


def own_splits(arrays: NamedArrays, size: int, notes: Notes) -> list[list[np.ndarray]]:
    """The training, validation and test positions of each split that is stored with a graph of `size` nodes."""
    keys = [key for part in PARTS if (key := arrays.find(part))]
    if len(keys) == len(PARTS):
        splits = stacked_splits({key: arrays.take(key) for key in keys}, [size])
        return [[np.flatnonzero(part) if part.dtype == bool else part for part in parts] for parts in splits]
    if keys:
        notes.reject_split(f"it has {listed(keys)}, but needs training, validation and test nodes")
    elif (key := arrays.find("split")) and arrays.stored[key].shape == (size,):
        words, codes = np.unique(np.asarray(arrays.take(key), str), return_inverse=True)
        roles = np.array([role_of(word) or "" for word in words])
        meanings = {normalised_name(word) for word in words[roles == "val"]}
        if not set(PARTS) <= set(roles) or ("dev" in meanings and len(meanings) > 1):
            notes.reject_split(f"{key!r} holds {listed(map(repr, words.tolist()), 6)}, not train, val and test")
            return []
        if (is_other := (words != "") & ~np.isin(roles, list(PARTS))).any():
            notes.warn(
                f"{is_other[codes].sum():,} nodes are in no part of the split: {key!r} holds words such as "
                f"{str(words[is_other][0])!r}."
            )
        return [[np.flatnonzero(roles[codes] == part) for part in PARTS]]
    return []


def stacked_splits(given: dict[str, Any], sizes: Sequence[int]) -> list[list[np.ndarray]]:
    """For each split, its parts as boolean masks of one of these sizes, or as positions."""
    stacks = [_stack(key, value, sizes) for key, value in given.items()]
    count = min((len(stack) for stack in stacks if len(stack) > 1), default=1)
    # A part that is given once, as the test mask often is, is shared by all splits.
    return [[stack[number if len(stack) > 1 else 0] for stack in stacks] for number in range(count)]


def _stack(key: str, value: Any, sizes: Sequence[int]) -> np.ndarray:
    """One row for each split."""
    array = np.atleast_1d(as_array(value))
    if array.ndim > 2 or array.dtype.kind not in "biuf" or not np.isfinite(array).all() or (array % 1).any():
        raise InputError(f"{key} is neither a mask nor a list of positions.")
    if not array.size:
        return np.zeros((1, 0), np.int64)
    if array.dtype != bool and (array.size <= 2 or not np.isin(array, (0, 1)).all()):
        return np.atleast_2d(array.T if array.shape[-1] == 1 else array).astype(np.int64)
    if set(sizes).isdisjoint(array.shape):
        raise InputError(f"the mask {key} has shape {array.shape}, but there are {sizes[0]:,} nodes.")
    return np.atleast_2d(array if array.shape[-1] in sizes else array.T).astype(bool)
