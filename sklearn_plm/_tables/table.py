"""Arrays, pandas frames and polars frames behind one interface."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from sklearn_plm._numerics.partitions import InMemory
from sklearn_plm._tables.columns import Column, is_polars, read_column
from sklearn_plm._tables.text import fold
from sklearn_plm._typing import Array

_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Table:
    """A user's table. Columns are read, and so checked, only when they are asked for.

    Attributes
    ----------
    names : tuple of str
        The columns' names: the table's own if `is_named`, and x0, x1, ... if not.
    """

    data: Any
    names: tuple[str, ...]
    is_named: bool

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.data)

    def is_finite(self, n_jobs: int | None = None) -> bool:
        """Whether one quick sweep shows that no cell is missing or infinite."""
        data = self.data
        if not isinstance(data, np.ndarray) or data.dtype.kind != "f" or not data.flags.forc:
            return False
        cells = data.ravel("K")
        parts = [cells[at : at + _CELLS_AT_ONCE] for at in range(0, len(cells), _CELLS_AT_ONCE)]
        return not InMemory(parts, n_jobs).sum(_has_gap)

    def column(self, name: str) -> Column:
        """Read the column called `name`."""
        count = self.names.count(name)
        if count != 1:
            problem = f"{count} columns" if count else "no column"
            raise ValueError(f"X has {problem} named {name!r}.{near_miss(name, self.names)}")
        data, position = self.data, self.names.index(name)
        if isinstance(data, np.ndarray):
            return read_column(name, data[:, position])
        if is_polars(data):
            return read_column(name, data.to_series(position))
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


def read_table(X: Any) -> Table:
    """Wrap `X` without copying it. Of a Dask collection, only the names are of use."""
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size):
        X = pd.DataFrame(X) if type(X) is dict else X
        if hasattr(X, "columns"):
            labels = list(X.columns)
            if not labels or (not is_dask(X) and not len(X)):
                raise ValueError(f"X is empty: it has shape {X.shape}.")
            if any(isinstance(label, str) for label in labels):
                return Table(X, tuple(map(str, labels)), True)
        elif not is_dask(X) or X.ndim != 2:
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return Table(X, _positional_names(X.shape[1]), False)


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def near_miss(name: str, names: Sequence[str]) -> str:
    """Return a sentence that helps with a column name that was not found."""
    for other in names:
        if other != name and fold(other) == fold(name):
            return f" There is {other!r}, which differs by letter case or spaces."
    if name in names:
        return ""
    listed = ", ".join(map(repr, names[:12])) + ", ..." * (len(names) > 12)
    if (len(names) == 1 and re.search("[;\t|]", names[0])) or any(
        other.startswith("Unnamed: ") for other in names[1:]
    ):
        listed += ", which suggests that a file was read with the wrong separator or header row"
    return f" Its columns are {listed}."


def _has_gap(cells: Array) -> bool:
    return not math.isfinite(np.vdot(cells, cells))


@lru_cache
def _positional_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))
