"""Arrays, frames, dicts and records behind one interface."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from sklearn_plm._numerics.partitions import InMemory
from sklearn_plm._tables.columns import Column, as_vector, read_column
from sklearn_plm._tables.text import near_level
from sklearn_plm._typing import Array

_CELLS_AT_ONCE = 1_000_000
_MOST_SPARSE_CELLS = 250_000_000


@dataclass(frozen=True)
class Table:
    """A user's table. Columns are read, and so checked, only when they are asked for.

    Attributes
    ----------
    data : array, pandas frame, eager frame that narwhals knows, or Dask collection
        Columns are taken by subscript, because narwhals refuses repeated names even of unused
        columns, and its wrappers would slow a small fit.
    names : tuple of str
        The columns' names: the table's own if `is_named`, and x0, x1, ... if not.
    namespace : dict or None
        The user's other values and functions, which a formula sees beside the columns.
    """

    data: Any
    names: tuple[str, ...]
    is_named: bool
    namespace: Mapping[str, Any] | None = None

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.data)

    @cached_property
    def _labels(self) -> list[Any]:
        return labels_of(self.data)

    def is_finite(self, n_jobs: int | None = None) -> bool:
        """Whether one quick sweep shows that no cell is missing or infinite."""
        data = self.data
        if not isinstance(data, np.ndarray) or data.dtype.kind != "f" or not data.flags.forc:
            return False
        cells = data.ravel("K")
        parts = [cells[at : at + _CELLS_AT_ONCE] for at in range(0, len(cells), _CELLS_AT_ONCE)]
        return not parts or not InMemory(parts, n_jobs).sum(_has_gap)

    def column(self, name: str) -> Column:
        """Read the column called `name`."""
        count = self.names.count(name)
        if count != 1:
            problem = f"{count} columns" if count else "no column"
            raise ValueError(f"X has {problem} named {name!r}.{near_miss(name, self.names)}")
        data, position = self.data, self.names.index(name)
        if isinstance(data, np.ndarray):
            return read_column(name, data[:, position])
        if not isinstance(data, pd.DataFrame):
            return read_column(name, data[self._labels[position]])
        label = data.columns[position]
        return read_column(name, data[label] if data.columns.is_unique else data.iloc[:, position])

    def name_of(self, feature: Any, parameter: str) -> str:
        """Return the name of the column that `feature`, a name or a position, stands for."""
        if isinstance(feature, str) and feature in self.names:
            return str(feature)
        is_position = isinstance(feature, Integral) and not isinstance(feature, bool)
        if is_position and -len(self.names) <= feature < len(self.names):
            return self.names[feature]
        raise ValueError(
            f"{parameter} holds {feature!r}, which is neither the name nor the position of one of "
            f"the {len(self.names)} columns of X.{near_miss(str(feature), self.names)}"
        )


class _Unindexed(pd.DataFrame):
    """A frame whose index is not the user's, and so says nothing about the order of its rows."""


def read_table(X: Any, namespace: Mapping[str, Any] | None = None) -> Table:
    """Wrap `X`, without copying a frame or an array. Of Dask's, only the names are of use."""
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size):
        X = as_frame(densified(X))
        if hasattr(X, "columns"):
            labels = labels_of(X)
            if not labels or (not is_dask(X) and not len(X)):
                raise ValueError(f"X is empty: it has shape {X.shape}.")
            if any(isinstance(label, str) for label in labels):
                return Table(X, tuple(map(str, labels)), True, namespace)
        elif not is_dask(X) or X.ndim != 2:
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            X = X.astype(object).filled(np.nan) if np.ma.is_masked(X) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return Table(X, _positional_names(X.shape[1]), False, namespace)


def densified(X: Any) -> Any:
    """Return `X`, as an array if it is sparse."""
    if not sparse.issparse(X):
        return X
    if math.prod(X.shape) > _MOST_SPARSE_CELLS:
        raise ValueError(
            f"A sparse X is made dense, and one of shape {X.shape} is past the limit of "
            f"{_MOST_SPARSE_CELLS:,} cells. Pass factors as columns of labels, not as dummies."
        )
    return X.toarray(order="F")


def labels_of(frame: Any) -> list[Any]:
    """Return the labels of a frame's columns. Arrow's `columns` are the values."""
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def as_frame(X: Any) -> Any:
    """Make a frame of a dict, records or a lazy query, and return anything else as it is.

    A query may give its rows in a new order each time, so code that reads X twice calls this first.
    """
    if isinstance(X, pd.DataFrame) or is_dask(X) or sparse.issparse(X):
        return X
    if isinstance(X, Mapping):
        has_index = any(isinstance(values, pd.Series) for values in X.values())
        columns = {name: _for_pandas(values) for name, values in X.items()}
        return pd.DataFrame(columns) if has_index else _Unindexed(columns)
    if isinstance(X, np.ndarray):
        return _Unindexed(X) if X.dtype.names else X
    if isinstance(X, list | tuple):
        are_records = X and (isinstance(X[0], Mapping) or hasattr(X[0], "_fields"))
        return _Unindexed(list(X), dtype=object) if are_records else X
    if nw.dependencies.is_polars_dataframe(X) or nw.dependencies.is_pyarrow_table(X):
        return X
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect().to_native()
    return nw.from_arrow(X, backend="pyarrow").to_native() if hasattr(X, "column_names") else X


def with_columns(frame: Any, added: Mapping[str, Array], dropped: Sequence[str] = ()) -> Any:
    """Return a frame of the same library as `frame`, with columns `added` and `dropped`."""
    if isinstance(frame, pd.DataFrame):
        return frame.drop(columns=list(dropped)).assign(**added)
    wrapped = nw.from_native(frame, eager_only=True)
    new = (nw.new_series(*pair, backend=wrapped.implementation) for pair in added.items())
    return wrapped.with_columns(*new).drop(*dropped).to_native()


def check_index(**inputs: Any) -> None:
    """Refuse pandas inputs with the same index labels in different orders."""
    indexes = [
        (name, data.index)
        for name, data in inputs.items()
        if isinstance(data, pd.Series | pd.DataFrame) and not isinstance(data, _Unindexed)
    ]
    for (first, one), (second, other) in combinations(indexes, 2):
        if one is other or one.nlevels != other.nlevels or one.equals(other):
            continue
        if len(one) == len(other) and one.isin(other).all() and other.isin(one).all():
            raise index_error(
                first,
                second,
                f"Pass {second}.loc[{first}.index] to pair them by label, or {second}.to_numpy() "
                "to pair them by position.",
            )


def index_error(first: str, second: str, cure: str) -> ValueError:
    """Return the error for two inputs whose indexes disagree."""
    return ValueError(
        f"{first} and {second} have the same index labels in different orders, so pairing their "
        f"rows by position would mix them up. {cure}"
    )


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def near_miss(name: str, names: Sequence[str]) -> str:
    """Return a sentence that helps with a column name that was not found."""
    if name in names:
        return ""
    for other in names:
        if other.endswith(f"__{name}"):
            return (
                f" There is {other!r}. A ColumnTransformer keeps plain names with "
                "verbose_feature_names_out=False."
            )
        if other.startswith((f"{name}.", f"{name}-")):
            return f" There is {other!r}, which a formula writes as Q({other!r})."
    hint = near_level(name, names, "columns")
    if (len(names) == 1 and re.search("[;\t|]", names[0])) or any(
        other.startswith("Unnamed: ") for other in names[1:]
    ):
        hint += " That suggests that a file was read with the wrong separator or header row."
    elif tuple(names) == _positional_names(len(names)):
        hint += (
            " An array has no other names. The steps of a Pipeline keep them after "
            'set_output(transform="pandas"); RFE, SequentialFeatureSelector and bagging never do.'
        )
    return hint


def _for_pandas(values: Any) -> Any:
    """Keep pandas from rounding the integers in a list that has gaps."""
    return as_vector(values) if isinstance(values, list | tuple) else values


def _has_gap(cells: Array) -> bool:
    return not math.isfinite(np.vdot(cells, cells))


@lru_cache
def _positional_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))
