"""One column of a user's table, in a form that does not depend on where it came from."""

from __future__ import annotations

from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sklearn_plm._typing import Array

_KINDS = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}
_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")


class Column(NamedTuple):
    """Numbers with NaN where missing; or codes into `levels`, with -1 where missing.

    `kind` is "number", "integer", "boolean", "datetime" or "timedelta" (both in days), "text",
    or "category" for levels that the user declared. `values` may be the caller's own memory.
    `is_complete` is set once it is known that none is missing.
    """

    name: str
    values: Array
    kind: str
    levels: tuple[Any, ...] | None = None
    is_complete: bool = False

    def take(self, index: slice | Array) -> Column:
        """Return some of the rows."""
        return Column(self.name, self.values[index], self.kind, self.levels)

    def missing(self) -> Array | None:
        """Return a mask of the missing rows, or None if there are none."""
        if self.is_complete or (self.levels is None and self.values.dtype.kind != "f"):
            return None
        mask = np.isnan(self.values) if self.levels is None else self.values < 0
        return mask if mask.any() else None

    def labels(self) -> Array:
        """Return the values as the user would write them; none may be missing."""
        if self.levels is not None:
            return np.array(self.levels, dtype=object)[self.values]
        if self.values.dtype.kind == "f" and self.kind in ("integer", "boolean"):
            return self.values.astype(np.int64 if self.kind == "integer" else bool)
        return self.values


def is_polars(data: Any) -> bool:
    """Whether `data` is a polars object, without importing polars."""
    return type(data).__module__.startswith("polars.")


def read_column(name: str, data: Any) -> Column:
    """Read a numpy vector, or a pandas or polars Series."""
    if is_polars(data):
        return _from_polars(name, data)
    if isinstance(data.dtype, np.dtype):
        values = np.asarray(data)
        if values.dtype.kind in _KINDS:
            return Column(name, values, _KINDS[values.dtype.kind])
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, in {name!r}.")
        if values.dtype.kind == "M":
            return Column(name, (values - _EPOCH) / _DAY, "datetime")
        if values.dtype.kind == "m":
            return Column(name, values / _DAY, "timedelta")
        return _from_objects(name, values.astype(object, copy=False))
    array = pd.array(data, copy=False)
    if isinstance(array.dtype, pd.CategoricalDtype):
        return Column(name, array.codes, "category", tuple(array.categories.tolist()))
    if array.dtype.kind in _KINDS:
        return Column(name, array.to_numpy(float, na_value=np.nan), _KINDS[array.dtype.kind])
    if array.dtype.kind == "M":
        return read_column(name, pd.to_datetime(array, utc=True).tz_localize(None).to_numpy())
    if pd.api.types.is_string_dtype(array.dtype):
        return _text(name, array)
    return _from_objects(name, np.asarray(array, dtype=object))


def read_vector(name: str, data: Any, n_rows: int) -> Column:
    """Read `y`, `sample_weight` or `groups`, given in any container, for `n_rows` rows."""
    if isinstance(data, str):
        raise ValueError(f"{name} takes a value for each row, such as X[{data!r}], not a name.")
    if not hasattr(data, "dtype") or not hasattr(data, "shape"):
        # As objects, or numpy would turn a NaN among text into the word "nan".
        data = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if len(data.shape) != 1 or data.shape[0] != n_rows:
        raise ValueError(
            f"{name} should be a 1d array with one value for each of the {n_rows} rows of X; got "
            f"shape {data.shape}. The inputs have inconsistent numbers of samples."
        )
    return read_column(name, data)


def restore(days: Array, kind: str) -> Array:
    """Turn numbers back into dates or durations, if that is what they stand for."""
    if kind not in ("datetime", "timedelta"):
        return days
    durations = np.rint(days * 86_400e3).astype("timedelta64[ms]")
    return _EPOCH + durations if kind == "datetime" else durations


def _from_polars(name: str, series: Any) -> Column:
    import polars as pl

    if series.dtype in (pl.String, pl.Categorical):
        series = series.cast(pl.String)
        levels = series.unique().drop_nulls().sort()
        return _from_polars(name, series.cast(pl.Enum(levels)))._replace(kind="text")
    if series.dtype == pl.Enum:
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return Column(name, codes, "category", tuple(series.dtype.categories))
    column = read_column(name, series.to_numpy())
    return column._replace(kind="integer") if series.dtype.is_integer() else column


def _from_objects(name: str, values: Array) -> Column:
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "string":
        return _text(name, values)
    if inferred in ("date", "datetime", "datetime64"):
        return read_column(name, pd.to_datetime(values, utc=True))
    if inferred in ("timedelta", "timedelta64"):
        return read_column(name, pd.to_timedelta(values).to_numpy())
    missing = pd.isna(values)
    types = set(map(type, values[~missing]))
    if all(issubclass(each, Number | np.bool_) for each in types):
        kind = {"integer": "integer", "integer-na": "integer", "boolean": "boolean"}.get(inferred)
        return Column(name, np.where(missing, np.nan, values).astype(float), kind or "number")
    for each in types:
        if not issubclass(each, Number | np.bool_ | str | bytes):
            raise TypeError(
                f"{name!r} holds a {each.__name__}; every argument must be a string or a number."
            )
    return _text(name, pd.Series(values.astype(str)).mask(missing))


def _text(name: str, values: Any) -> Column:
    codes, levels = pd.factorize(values)
    return Column(name, codes, "text", tuple(map(str, levels)))
