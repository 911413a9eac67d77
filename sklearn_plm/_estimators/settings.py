"""Values at which a question sets the model's columns."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._data.chunks import Chunk
from sklearn_plm._data.encoder import Encoder, columns_of
from sklearn_plm._tables.columns import TIMES, Column, as_vector, read_column, restore
from sklearn_plm._tables.table import Table
from sklearn_plm._typing import Array


def column_named(encoder: Encoder, feature: Any, parameter: str) -> str:
    """Return the model's column that `feature`, a name or a position, stands for."""
    name = Table(None, encoder.names, encoder.is_named).name_of(feature, parameter)
    if name not in encoder.columns:
        raise ValueError(
            f"{parameter} names {name!r}, which the model does not use. Its columns are "
            f"{list(encoder.columns)}."
        )
    return name


def read_settings(encoder: Encoder, settings: Any, parameter: str) -> dict[str, Column]:
    """Read a dict from the model's columns to one value or several."""
    if not isinstance(settings, Mapping | None):
        raise TypeError(f"{parameter} must be a dict from columns to values; got {settings!r}.")
    named = {column_named(encoder, key, parameter): own for key, own in (settings or {}).items()}
    return {name: read_values(encoder, name, own, parameter) for name, own in named.items()}


def read_values(encoder: Encoder, name: str, values: Any, parameter: str) -> Column:
    """Read one value or several of the column `name`."""
    values = as_vector(values if np.ndim(values) else [values])
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"{parameter} needs a value of {name!r}, or a flat list of them.")
    column, kind = read_column(name, values), encoder.kinds.get(name)
    if column.missing() is not None or np.isinf(column.values).any():
        raise ValueError(f"{parameter} holds NaN or infinity, for {name!r}.")
    if kind in TIMES and column.levels:
        convert = pd.to_datetime if kind == "datetime" else pd.to_timedelta
        return read_column(name, convert(column.labels()))
    if kind == "boolean" and not column.levels and np.isin(column.values, (0, 1)).all():
        return Column(name, column.values.astype(bool), kind)
    return column


def of_numbers(encoder: Encoder, name: str, numbers: Array) -> Column:
    """Return the column `name` at some `numbers`, which are days if it holds times."""
    zones = [factor.zones[name] for factor in encoder.factors if name in factor.zones]
    kind = encoder.kinds[name] if encoder.kinds[name] in TIMES else "number"
    return Column(name, numbers, kind, zone=zones[0] if zones else None)


def as_written(column: Column) -> pd.Index:
    """Return the values as a table should show them."""
    index = pd.Index(restore(column.labels(), column.kind), name=column.name).infer_objects()
    return index if column.zone is None else index.tz_localize("UTC").tz_convert(column.zone)


def encode(
    encoder: Encoder, keys: Collection[str], columns: Mapping[str, Column]
) -> dict[str, Array]:
    """Return some of the features, for complete `columns`."""
    if not (factors := tuple(factor for factor in encoder.factors if factor.key in keys)):
        return {}
    used = {name: columns[name] for name in columns_of(factors)}
    some = replace(encoder, kinds={name: encoder.kinds[name] for name in used}, factors=factors)
    size = len(next(iter(used.values())).values)
    return some.features(Chunk(used, size, is_finite=True), "raise")[0]
