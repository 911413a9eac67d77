"""Covariates that the model never saw, attached to an examination by the rows' positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._checks.examination import Covariate, Examination, ExaminedRows
from sklearn_plm._data.chunks import Chunk, Request, read_chunks
from sklearn_plm._estimators.checks.foreign import in_sorted_levels
from sklearn_plm._numerics.rows import gather, in_chunks
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import Table
from sklearn_plm._tables.text import check_labels, not_a_number
from sklearn_plm._typing import Array


def numbered(examination: Examination, positions: Array) -> Examination:
    """Add each row's position in the user's table."""
    rows = replace(gather(examination.rows), positions=positions.astype(np.intp))
    return replace(examination, rows=in_chunks(rows))


def checked(table: Table, name: str) -> Column:
    """Read a covariate, unless its labels are ambiguous."""
    column = table.column(name)
    if column.levels is not None:
        check_labels(column.name, column.levels, column.kind == "category")
    return column


def shared_columns(table: Table, names: Sequence[str], examination: Examination) -> list[Column]:
    """Read the columns on which to compare candidates, leaving out those that restate the outcome.

    No candidate need use a column, so nothing in one is an error.
    """
    rows = gather(examination.rows).with_weight()
    index, columns = rows.positions, []
    assert index is not None
    for name in names:
        with suppress(TypeError, ValueError):  # no model could read it either
            columns.append(table.column(name))
    return [_filled(each) for each in columns if not _restates(each.take(index), rows.y)]


def shared_names(table: Table, names: Sequence[str], y: Any, code: str | None) -> list[str]:
    """Name the `shared_columns` of a Dask collection. Those with gaps are left out."""
    parts = read_chunks(table, Request(names, True, code), y).collect(_screen)
    free, gaps = (set().union(*sets) for sets in zip(*parts, strict=True))
    return [name for name in names if name in free - gaps]


def _screen(chunk: Chunk) -> tuple[set[str], set[str]]:
    assert chunk.y is not None
    index = np.flatnonzero(_is_known(chunk.y))
    y, columns = chunk.y.values[index], chunk.columns.items()
    free = {name for name, column in columns if not _restates(column.take(index), y)}
    return free, {name for name, column in columns if not _is_known(column).all()}


def _is_known(column: Column) -> Array:
    return np.isfinite(column.values) if column.levels is None else column.values >= 0


def _filled(column: Column) -> Column:
    """Put the median, or a level of their own, in the gaps."""
    if (known := _is_known(column)).all():
        return column
    if column.levels is None:
        return column._replace(
            values=np.where(known, column.values, np.median(column.values[known]))
        )
    codes = np.where(known, column.values, np.intp(len(column.levels)))
    return column._replace(values=codes, levels=(*column.levels, "<missing>"))


def _restates(column: Column, y: Array) -> bool:
    """Whether the column is a recoding of y, such as its log, square or band, or y is a cut of it.

    So is any column that is constant or that labels each row, and neither can show a misfit.
    """
    known, order = _is_known(column), np.argsort(y)
    if not known.all() and _turns(y[order], known[order] * 1) == 0:  # as with a date of death
        return True
    values, y = column.values[known].astype(float), y[known].astype(float)
    order = np.argsort(y)
    if column.levels is not None:
        codes, seen = pd.factorize(values[order])
        return len(seen) == len(codes) or _turns(y[order], codes) == 0
    if _turns(y[order], values[order]) <= 1:
        return True
    order = np.argsort(values)
    return bool(np.ptp(y) > 0 and _turns(values[order], y[order]) == 0)


def _turns(x: Array, values: Array) -> float:
    """Count how often a function of the sorted `x` changes direction; infinity if it is none."""
    steps = np.sign(np.diff(values))
    if steps[np.diff(x) == 0].any():
        return np.inf
    return int(np.count_nonzero(np.diff(steps[steps != 0])))


def with_covariates(examination: Examination, columns: Sequence[Column]) -> Examination:
    """Test against `columns`, which hold all of the user's rows."""
    keyed = {f"named[{column.name}]": in_sorted_levels(column) for column in columns}
    return replace(
        examination,
        rows=examination.rows.map(_attach, keyed).cached(),
        covariates={column.name: Covariate(key, column.levels) for key, column in keyed.items()},
    )


def _attach(rows: ExaminedRows, columns: Mapping[str, Column]) -> ExaminedRows:
    index = rows.positions
    assert index is not None
    values = {key: covariate_values(each.take(index), each.levels) for key, each in columns.items()}
    return rows.with_features(values)


def covariate_values(column: Column, levels: tuple[object, ...] | None) -> Array:
    """Return a covariate as numbers, or as codes into `levels`."""
    if column.missing() is not None or not np.isfinite(column.values).all():
        raise ValueError(
            f"The covariate {column.name!r} has missing (NaN) or infinite values. Fill them in, "
            "or name the others in `covariates`."
        )
    if levels is None and column.levels is not None:
        raise not_a_number(column.name, column.levels)
    if levels == column.levels:
        return column.values.astype(float if levels is None else np.intp)
    codes = pd.Index(levels, dtype=object).get_indexer(labels := column.labels())
    if (codes < 0).any():
        unseen = labels[codes < 0].tolist()[0]
        raise ValueError(f"{column.name!r} holds {unseen!r}, a level that the test did not see.")
    return codes
