"""Covariates that the model never saw, attached to an examination by the rows' positions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sklearn_plm._checks.examination import Covariate, Examination
from sklearn_plm._estimators.checks.foreign import ROW
from sklearn_plm._numerics.rows import Rows, gather, in_chunks
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.text import check_labels, not_a_number
from sklearn_plm._typing import Array


def numbered(examination: Examination, positions: Array) -> Examination:
    """Add each row's position in the user's table, as the feature `ROW`."""
    rows = gather(examination.rows)
    rows = rows.with_features({ROW: positions})
    return replace(examination, rows=in_chunks(rows))


def with_covariates(examination: Examination, columns: Sequence[Column]) -> Examination:
    """Test against `columns`, which hold all of the user's rows."""
    for column in columns:
        if column.levels is not None:
            check_labels(column.name, column.levels, column.kind == "category")
    keyed = {f"<covariate {column.name}>": column for column in columns}
    return replace(
        examination,
        rows=examination.rows.map(_attach, keyed).cached(),
        covariates={column.name: Covariate(key, column.levels) for key, column in keyed.items()},
    )


def _attach(rows: Rows, columns: Mapping[str, Column]) -> Rows:
    index = rows.features[ROW].astype(np.intp)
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
