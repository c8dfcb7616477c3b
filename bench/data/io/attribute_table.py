"""Columns of an array that holds several attributes for each node, such as Facebook100's `local_info`."""

import dataclasses
from functools import partial

import numpy as np
import scipy.sparse as sp

from bench.core.errors import InputError, unknown
from bench.data.io.conversions import as_array
from bench.data.io.named_arrays import LazyArray, NamedArrays, normalised_name
from bench.data.notes import Notes
from bench.data.raw import ReadOptions

# As Facebook100's readme lists them. All are categories, and 0 means missing.
_FACEBOOK_COLUMNS = ("status", "gender", "major", "minor", "dorm", "year", "high_school")


def labels_source(arrays: NamedArrays, options: ReadOptions) -> str:
    """The key of the array that holds the labels, whether alone or as one of its columns."""
    name = options.label_column or ""
    if key := arrays.named(name) or _table_and_column(arrays, name)[0]:
        return key
    return arrays.find("labels") or _facebook_key(arrays) or arrays.require("labels")


def add_chosen_columns(arrays: NamedArrays, options: ReadOptions, notes: Notes) -> ReadOptions:
    """Give each column that an option names, as in `info:2`, a key of its own. Returns the options that choose them."""
    facebook = _facebook_key(arrays)
    if facebook and labels_source(arrays, options) == facebook:
        return _add_facebook_columns(arrays, facebook, options, notes)
    label_table = _table_and_column(arrays, options.label_column or "")[0]
    if label_table and label_table in _feature_tables(arrays, options):
        raise InputError(
            f"{label_table!r} holds the labels, so it cannot be the features as a whole. Choose its other columns, as "
            f"in --feature-columns {label_table}:1,{label_table}:2."
        )
    for name in filter(None, (options.label_column, options.id_column, *(options.feature_columns or ()))):
        key, column = _table_and_column(arrays, name)
        if key:
            arrays.stored[name] = LazyArray(arrays.stored[key].shape[:1], partial(_column, arrays, key, column))
    return options


def _feature_tables(arrays: NamedArrays, options: ReadOptions) -> list[str | None]:
    if options.feature_columns is None:
        return [arrays.find("features")]
    return [arrays.named(name) for name in options.feature_columns]


def _table_and_column(arrays: NamedArrays, name: str) -> tuple[str | None, int]:
    """The key and the column that `KEY:COLUMN` names. The key is None for any other name."""
    table, _, number = name.rpartition(":")
    key = arrays.named(table)
    if arrays.named(name) or key is None or not number.isdecimal():
        return None, 0
    shape = arrays.stored[key].shape
    if len(shape) != 2 or int(number) >= shape[1]:
        raise InputError(f"{key!r} has shape {list(shape)}, and so no column {number}. Columns count from 0.")
    return key, int(number)


def _column(arrays: NamedArrays, key: str, column: int) -> np.ndarray:
    table = as_array(arrays.take(key))
    return sp.csc_array(table)[:, [column]].toarray().ravel() if sp.issparse(table) else table[:, column]


def _facebook_key(arrays: NamedArrays) -> str | None:
    key = arrays.named("local_info")
    return key if key and arrays.stored[key].shape[1:] == (len(_FACEBOOK_COLUMNS),) else None


def _add_facebook_columns(arrays: NamedArrays, key: str, options: ReadOptions, notes: Notes) -> ReadOptions:
    """One column is the label. Unless the file has features of its own, the other columns are, one-hot encoded."""
    if options.label_column is None or arrays.named(options.label_column) == key:
        raise InputError(
            f"{key!r} is a table of attributes, as in Facebook100. Choose the classes with --label-column and one of "
            f"{', '.join(_FACEBOOK_COLUMNS)}, or by number, as in {key}:1 for gender."
        )
    label = _facebook_column(arrays, options.label_column)
    if options.feature_columns is not None:
        features = [arrays.named(name) or _facebook_column(arrays, name) for name in options.feature_columns]
    elif own := arrays.find("features"):
        features = [own]
    else:
        features = [name for name in _FACEBOOK_COLUMNS if name != label]
    for name, values in zip(_FACEBOOK_COLUMNS, as_array(arrays.take(key)).T.astype(np.int64), strict=True):
        if name == label:
            arrays.stored[name] = LazyArray.of(np.where(values == 0, np.nan, values))
        elif name in features:
            arrays.stored[name] = LazyArray.of(_one_hot(values))
    notes.add(f"Read {key!r} as Facebook100's attributes: 0 means missing, and features are one-hot encoded.")
    return dataclasses.replace(options, label_column=label, feature_columns=features)


def _facebook_column(arrays: NamedArrays, name: str) -> str:
    key, column = _table_and_column(arrays, name)
    if key:
        return _FACEBOOK_COLUMNS[column]
    for known in _FACEBOOK_COLUMNS:
        if normalised_name(known) == normalised_name(name):
            return known
    raise unknown("column of local_info", name, _FACEBOOK_COLUMNS)


def _one_hot(values: np.ndarray) -> sp.csr_array:
    nodes = np.flatnonzero(values)
    categories, columns = np.unique(values[nodes], return_inverse=True)
    return sp.csr_array((np.ones(len(nodes)), (nodes, columns)), (len(values), len(categories)))
