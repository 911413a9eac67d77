"""One column of a user's table, in a form that does not depend on where it came from."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from sklearn_plm._tables.text import composed
from sklearn_plm._typing import Array

TIMES = ("datetime", "timedelta")

_KINDS = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}
_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")
_PANDAS_VECTORS = (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


class Column(NamedTuple):
    """Numbers with NaN where missing; or codes into `levels`, with -1 where missing.

    Attributes
    ----------
    values : array
        It may be the caller's own memory.
    kind : str
        "number", "integer", "boolean", "datetime" or "timedelta" (both in days), "text", or
        "category" for levels that the user declared.
    is_complete : bool
        Set once it is known that none is missing.
    is_ordered : bool
        Whether declared levels may be compared by their order.
    zone : str, tzinfo or None
        The time zone of datetimes, whose days then count in UTC.
    exact : array or None
        Integers with all their digits, while gaps force `values` to be floats.
    gaps : array or None
        A mask of the rows that were missing, and have been filled in.
    """

    name: str
    values: Array
    kind: str
    levels: tuple[Any, ...] | None = None
    is_complete: bool = False
    is_ordered: bool = False
    zone: Any = None
    exact: Array | None = None
    gaps: Array | None = None

    def take(self, index: slice | Array) -> Column:
        """Return some of the rows."""
        values, exact = self.values[index], None
        if self.exact is not None:
            exact = self.exact[index]
            if not np.isnan(values).any():
                values, exact = exact, None
        gaps = None if self.gaps is None else self.gaps[index]
        return self._replace(values=values, is_complete=False, exact=exact, gaps=gaps)

    def missing(self) -> Array | None:
        """Return a mask of the missing rows, or None if there are none."""
        if self.is_complete or (self.levels is None and self.values.dtype.kind != "f"):
            return None
        mask: Any = np.isnan(self.values) if self.levels is None else self.values < 0
        mask = mask if mask.ndim == 1 else mask.any(1)  # an outcome may have several columns
        return mask if mask.any() else None

    def labels(self) -> Array:
        """Return the values as the user would write them; none may be missing."""
        if self.levels is not None:
            return np.fromiter(self.levels, object, len(self.levels))[self.values]
        if self.values.dtype.kind == "f" and self.kind in ("integer", "boolean"):
            return self.values.astype(np.int64 if self.kind == "integer" else bool)
        return self.values


def read_column(name: str, data: Any) -> Column:
    """Read a vector of numpy's, pandas' or Arrow's, or any Series that narwhals knows."""
    if isinstance(data, pd.Series) and isinstance(data.dtype, np.dtype):
        data = data.values
    if isinstance(data, np.ndarray):
        return _from_numpy(name, data)
    if isinstance(data, _PANDAS_VECTORS):
        if isinstance(data.dtype, np.dtype):
            return _from_numpy(name, np.asarray(data))
        return _from_pandas(name, getattr(data, "array", data))
    if type(data).__module__.startswith("pyarrow."):  # narwhals loses a dictionary's order
        return _from_pandas(name, pd.arrays.ArrowExtensionArray(data))
    if nw.dependencies.is_polars_series(data):
        return _from_polars(name, data)
    series = nw.from_native(data, series_only=True, pass_through=True)
    return read_column(
        name, series.to_pandas() if isinstance(series, nw.Series) else np.asarray(data)
    )


def read_vector(name: str, data: Any, n_rows: int) -> Column:
    """Read `y`, `sample_weight` or `groups`, given in any container, for `n_rows` rows."""
    if isinstance(data, str):
        raise ValueError(f"{name} takes a value for each row, such as X[{data!r}], not a name.")
    data = as_vector(data)
    check_length(name, shape_of(data), n_rows)
    return read_column(name, data)


def check_length(name: str, shape: tuple[int, ...], n_rows: int) -> None:
    """Refuse any shape but that of one value for each row."""
    if shape != (n_rows,):
        raise ValueError(
            f"{name} should be a 1d array with one value for each of the {n_rows} rows of X; got "
            f"shape {shape}. The inputs have inconsistent numbers of samples."
        )


def as_vector(data: Any) -> Any:
    """Return `data`, as an array unless it is a container with a type of its own."""
    if hasattr(data, "shape") or hasattr(data, "null_count"):
        return data
    # As objects, or numpy would turn a NaN among text into the word "nan".
    return np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)


def shape_of(vector: Any) -> tuple[int, ...]:
    """Return the shape of what `as_vector` gave."""
    return vector.shape if hasattr(vector, "shape") else (len(vector),)


def restore(days: Array, kind: str) -> Array:
    """Turn numbers back into dates or durations, if that is what they stand for."""
    if kind not in TIMES:
        return days
    durations = np.rint(days * 86_400e3).astype("timedelta64[ms]")
    return _EPOCH + durations if kind == "datetime" else durations


def _from_numpy(name: str, values: Array) -> Column:
    if type(values) is not np.ndarray:
        if np.ma.is_masked(values):
            return _from_objects(name, np.array(values.tolist(), object))
        values = np.asarray(values)
    kind = values.dtype.kind
    if kind in _KINDS:
        return Column(name, values, _KINDS[kind])
    if kind == "c":
        raise ValueError(f"Complex data not supported, in {name!r}.")
    if kind == "M":
        return Column(name, (values - _EPOCH) / _DAY, "datetime")
    if kind == "m":
        return Column(name, values / _DAY, "timedelta")
    return _from_objects(name, values.astype(object, copy=False))


def _from_pandas(name: str, array: Any) -> Column:
    dtype = array.dtype
    if isinstance(dtype, pd.ArrowDtype) and (dtype.kind in "mM" or _is_dictionary(dtype)):
        return read_column(name, array.__arrow_array__().to_pandas(date_as_object=False))
    if isinstance(array, pd.Categorical):
        return _labelled(name, array.codes, array.categories.tolist(), "category", array.ordered)
    if isinstance(dtype, pd.SparseDtype):
        return _from_numpy(name, np.asarray(array))
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(name, array.to_timestamp())
    if dtype.kind in "iu":
        return _integers(name, array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    if dtype.kind in _KINDS:
        return Column(name, array.to_numpy(float, na_value=np.nan), _KINDS[dtype.kind])
    if dtype.kind == "M":
        return _datetimes(name, array, getattr(dtype, "tz", None))
    if pd.api.types.is_string_dtype(dtype):
        return _text(name, array)
    return _from_objects(name, np.asarray(array, dtype=object))


def _from_polars(name: str, series: Any) -> Column:
    """Read a Series directly: through narwhals, each column would add much to a small fit."""
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return Column(name, series.to_numpy(), "number")
    if series.null_count() == len(series):
        return Column(name, np.full(len(series), np.nan), "number")
    if dtype.is_integer() and "128" not in str(dtype):
        if not series.null_count():
            return Column(name, series.to_numpy(), "integer")
        return _integers(name, series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        if not (is_enum := isinstance(dtype, pl.Enum)):
            series = series.cast(pl.String)
            series = series.cast(pl.Enum(series.unique().drop_nulls().sort()))
        codes = series.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        kind = "text" if isinstance(dtype, pl.String) else "category"
        return _labelled(name, codes, series.dtype.categories.to_list(), kind, is_enum)
    if isinstance(dtype, pl.Boolean | pl.Date | pl.Datetime | pl.Duration):
        return _from_numpy(name, series.to_numpy())._replace(zone=getattr(dtype, "time_zone", None))
    return _from_objects(name, np.fromiter(series.to_list(), object, len(series)))


def _from_objects(name: str, values: Array) -> Column:
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "string":
        return _text(name, values)
    if inferred in ("timedelta", "timedelta64"):
        return read_column(name, pd.to_timedelta(values))
    if inferred == "period":
        return read_column(name, pd.PeriodIndex(values))
    missing = pd.isna(values)
    known = values[~missing]
    if inferred in ("date", "datetime", "datetime64"):
        zones = [getattr(each, "tzinfo", None) for each in known]
        if any(zones) and not all(zones):
            raise ValueError(f"{name!r} mixes times that have a time zone with times that do not.")
        return _datetimes(name, values, zones[0] if zones else None)
    types = set(map(type, known))
    if inferred in ("integer", "integer-na") or (inferred == "decimal" and _are_whole(known)):
        integers = np.where(missing, 0, values)
        for dtype in np.int64, np.uint64:
            if np.iinfo(dtype).min <= integers.min() and integers.max() <= np.iinfo(dtype).max:
                return _integers(name, integers.astype(dtype), missing)
    elif all(issubclass(each, Number | np.bool_) for each in types):
        kind = "boolean" if inferred == "boolean" else "number"
        return Column(name, np.where(missing, np.nan, values).astype(float), kind)
    for each in types:
        if not issubclass(each, Hashable):
            raise TypeError(
                f"{name!r} holds a {each.__name__}; every argument must be a string or a number."
            )
    return _text(name, pd.Series(values, dtype=object).astype(str).mask(missing))


def _is_dictionary(dtype: pd.ArrowDtype) -> bool:
    return hasattr(dtype.pyarrow_dtype, "ordered")


def _are_whole(decimals: Array) -> bool:
    return all(each.is_finite() and each == int(each) for each in decimals)


def _integers(name: str, values: Array, missing: Array) -> Column:
    if not missing.any():
        return Column(name, values, "integer")
    return Column(name, np.where(missing, np.nan, values), "integer", exact=values)


def _datetimes(name: str, times: Any, zone: Any) -> Column:
    column = read_column(name, pd.to_datetime(times, utc=True).tz_localize(None).to_numpy())
    # A zone's name, where it has one, keeps its library out of pickles.
    return column._replace(zone=getattr(zone, "key", None) or getattr(zone, "zone", None) or zone)


def _text(name: str, values: Any) -> Column:
    codes, levels = pd.factorize(values)
    return _labelled(name, codes, list(map(str, levels)), "text")


def _labelled(
    name: str, codes: Array, levels: Sequence[Any], kind: str, is_ordered: bool = False
) -> Column:
    """Make one level of labels that are the same text in different Unicode forms."""
    keys = list(map(composed, levels))
    if len(set(keys)) < len(keys):
        position = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        codes, levels = np.array([*map(position.get, keys), -1])[codes], list(position)
    return Column(name, codes, kind, tuple(levels), False, is_ordered)
