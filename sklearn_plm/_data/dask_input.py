"""Dask frames and arrays as input, and lazy arrays as output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._numerics.distributed import OnDask
from sklearn_plm._tables.table import Table, is_dask
from sklearn_plm._typing import Array

_VECTORS = ("y", "sample_weight", "groups")


def partitions_of(
    table: Table, split: Callable[..., list[Any]], request: Any, vectors: Sequence[Any]
) -> OnDask:
    """Call ``split(table, request, *vectors)`` on each partition, when a pass needs it."""
    X, names = table.data, table.names
    if isinstance(X, da.Array):
        X = X.rechunk({1: -1})
    elif table.is_named:
        # Selecting first lets Dask read only these columns.
        outcome = outcome_columns(request.outcome_code, names)
        wanted = {*request.columns, *outcome}
        lacks_outcome = request.has_outcome and vectors[0] is None and not outcome
        if wanted and wanted <= set(names) and not lacks_outcome:
            X = X[[label for label in X.columns if str(label) in wanted]]
            names = tuple(name for name in names if name in wanted)
    read = dask.delayed(partial(_split, split, names, table.is_named, request), pure=False)
    parts = _delayed(X)
    beside = [_aligned(*pair, X, len(parts)) for pair in zip(_VECTORS, vectors, strict=True)]
    return OnDask([read(*arguments) for arguments in zip(parts, *beside, strict=True)])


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


def _split(
    split: Callable[..., list[Any]],
    names: tuple[str, ...],
    is_named: bool,
    request: Any,
    data: Any,
    *vectors: Any,
) -> list[Any]:
    return split(Table(data, names, is_named), request, *vectors)


def _delayed(collection: Any) -> list[Any]:
    parts = collection.to_delayed()
    return list(parts.ravel()) if isinstance(parts, np.ndarray) else parts


def _aligned(name: str, vector: Any, X: Any, n_parts: int) -> list[Any]:
    """Return the part of `vector` that belongs to each partition of `X`."""
    if vector is None or np.isscalar(vector):
        return [vector] * n_parts
    if not is_dask(vector):
        raise ValueError(f"X is a Dask collection, so {name} must be one too.")
    if isinstance(X, da.Array) and isinstance(vector, da.Array) and vector.shape == X.shape[:1]:
        vector = vector.rechunk((X.chunks[0],))
    parts = _delayed(vector)
    if len(parts) != n_parts:
        raise ValueError(f"{name} has {len(parts)} partitions, but X has {n_parts}.")
    return parts
