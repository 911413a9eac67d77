"""Dask frames and arrays as input, and lazy arrays as output.

Dask promises no order of rows after a shuffle, which sorts and merges also use. It optimises each
collection alone, too, so that ``rows[["x"]]`` and ``rows.y`` would get a shuffle each. Here, X and
the values beside it always come out of the same tasks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import are_co_aligned

from sklearn_plm._data.outcome import outcome_columns, with_summaries
from sklearn_plm._numerics.distributed import OnDask
from sklearn_plm._tables.table import Table, index_error, is_dask
from sklearn_plm._typing import Array

_SHUFFLE = re.compile("(disk|task|simple|p2p)shuffle|hashjoinp2p")


def partitions_of(
    table: Table, split: Callable[..., list[Any]], request: Any, vectors: Mapping[str, Any]
) -> OnDask:
    """Call ``split(table, request, **vectors)`` on each partition, when a pass needs it."""
    outcome = outcome_columns(request.outcome_code, table.names)
    if isinstance(table.data, da.Array):
        table = replace(table, data=table.data.rechunk({1: -1}))
    elif outcome or vectors["y"] is not None or not request.has_outcome:
        table = _only(table, {*request.columns, *outcome})
    if outcome:
        code = with_summaries(request.outcome_code, table, partial(_gathered, table))
        request = request._replace(outcome_in_parts=code)
    beside = {name: vector for name, vector in vectors.items() if is_dask(vector)}
    constants = {name: vector for name, vector in vectors.items() if name not in beside}
    for name, vector in constants.items():
        if vector is not None and not np.isscalar(vector):
            raise ValueError(f"X is a Dask collection, so {name} must be one too.")
    read = partial(split, request=request, **constants)
    task = dask.delayed(partial(_split, read, replace(table, data=None), list(beside)), pure=False)
    return OnDask([task(part) for part in _together(table.data, beside)])


def lazy_array(X: Any, results: Any, sample: Array) -> da.Array:
    """Stack the arrays in `results`, which are like `sample`, with the partitions of `X`."""
    tasks = results.tasks(np.concatenate)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(tasks)
    return da.concatenate(
        [
            da.from_delayed(task, (length, *sample.shape[1:]), meta=sample)
            for task, length in zip(tasks, lengths, strict=True)
        ]
    )


def shuffles(collection: Any) -> set[str]:
    """Return the names of the steps that put the rows of `collection` in no fixed order."""
    names = {key[0] for key in collection.__dask_graph__() if isinstance(key, tuple)}
    return {name for name in names if _SHUFFLE.search(str(name))}


def _only(table: Table, wanted: set[str]) -> Table:
    """Select columns, which lets Dask read no others. If some are absent, the error lists all."""
    if not (table.is_named and wanted and wanted <= set(table.names)):
        return table
    data = table.data[[label for label in table.data.columns if str(label) in wanted]]
    return replace(table, data=data, names=tuple(name for name in table.names if name in wanted))


def _gathered(table: Table, names: tuple[str, ...]) -> Table:
    table = _only(table, set(names))
    return replace(table, data=table.data.compute())


def _split(
    read: Callable[..., list[Any]], table: Table, names: list[str], part: tuple[Any, ...]
) -> list[Any]:
    return read(replace(table, data=part[0]), **dict(zip(names, part[1:], strict=True)))


def _together(X: Any, beside: Mapping[str, Any]) -> list[Any]:
    """Return a task for each partition, which gives its part of X and of each vector."""
    members = [X, *(_partitioned_like(X, *pair) for pair in beside.items())]
    steps = shuffles(X) if beside else set()
    for name, vector in beside.items():
        if shuffles(vector) != steps:
            raise ValueError(
                f"X and {name} have not been through the same sort, shuffle or merge, so their "
                "rows may be in different orders. Take both from one Dask frame, after those "
                "steps, or persist() that frame before making arrays of it."
            )
    are_frames = not any(isinstance(member, da.Array) for member in members)
    is_one_frame = are_frames and are_co_aligned(*(member.expr for member in members))
    if is_one_frame and beside and not steps:
        options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
        return dd.map_partitions(_pack, *members, **options).to_delayed()
    # Left as they were written, collections share their shuffles and keep their partitions.
    may_optimise = not beside or not (steps or isinstance(X, dd.DataFrame))
    parts = [np.ravel(_objects(each.to_delayed(optimize_graph=may_optimise))) for each in members]
    tasks = [dask.delayed(_pack, pure=False)(*each) for each in zip(*parts, strict=True)]
    if are_frames and not is_one_frame:
        _check_indexes(tasks, list(beside))
    return tasks


def _objects(tasks: Any) -> Array:
    return tasks if isinstance(tasks, np.ndarray) else np.fromiter(tasks, object, len(tasks))


def _pack(*parts: Any) -> tuple[Any, ...]:
    return parts


def _partitioned_like(X: Any, name: str, vector: Any) -> Any:
    if isinstance(X, da.Array) and isinstance(vector, da.Array) and vector.shape == X.shape[:1]:
        vector = vector.rechunk((X.chunks[0],))
    if vector.npartitions != X.npartitions:
        raise ValueError(f"{name} has {vector.npartitions} partitions, but X has {X.npartitions}.")
    return vector


def _check_indexes(tasks: list[Any], names: list[str]) -> None:
    """Refuse the same index labels in another order, even if they lie in other partitions."""
    found = np.array(dask.compute(*map(dask.delayed(_compare_indexes, pure=False), tasks)))
    for name, (n_unequal, difference) in zip(names, found.sum(0), strict=True):
        if n_unequal and not difference:
            raise index_error("X", name, f"Join them by label, as in X.assign({name}={name}).")


def _compare_indexes(part: tuple[Any, ...]) -> Array:
    """For each vector, whether its index is not X's, and the gap between their hashes' sums."""
    own, *others = (pd.util.hash_pandas_object(each.index, index=False).values for each in part)
    sums = [[not np.array_equal(own, other), np.r_[own, -other].sum()] for other in others]
    return np.array(sums, np.uint64)
