"""What happens to X as it passes through a test in a Pipeline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from sklearn_plm._data.outcome import outcome_columns
from sklearn_plm._tables.table import Table, labels_of, read_table, with_columns
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Passage:
    """What X looked like in ``fit``.

    Attributes
    ----------
    names, is_named
        As in `Table`.
    optional : tuple of str
        The columns of the outcome, which new rows need not have.
    is_finite : bool
        Whether it was an array of finite numbers.
    """

    names: tuple[str, ...]
    is_named: bool
    optional: tuple[str, ...]
    is_finite: bool

    @classmethod
    def learn(cls, X: Any, outcome_code: str | None) -> Passage:
        """Describe `X`."""
        table = _read(X)
        optional = outcome_columns(outcome_code, table.names)
        return cls(table.names, table.is_named, optional, table.is_finite())

    def check(self, X: Any, owner: str) -> Any:
        """Return `X`, as an array if it was a list, unless it is unlike the one in ``fit``."""
        table = _read(X)
        if table.is_named and self.is_named:
            given, expected = (
                [name for name in names if name not in self.optional]
                for names in (table.names, self.names)
            )
            if given != expected:
                raise ValueError(
                    "The feature names should match those that were passed during fit, in the "
                    f"same order. X has {given}, but {owner} is expecting {expected}."
                )
        elif len(table.names) != len(self.names):
            raise ValueError(
                f"X has {len(table.names)} features, but {owner} is expecting {len(self.names)} "
                "features as input."
            )
        if sparse.issparse(X) or hasattr(X, "columns"):
            return X
        data = np.asarray(X) if isinstance(X, list | tuple) else table.data
        is_float_array = isinstance(data, np.ndarray) and data.dtype.kind == "f"
        if self.is_finite and is_float_array and not np.isfinite(data).all():
            raise ValueError("X contains NaN or infinity, and the X that was tested did not.")
        return data

    def arrange(self, X: Any, is_complete: bool) -> Any:
        """Put a frame's columns in the order of ``fit``, as ``set_output`` names them by position.

        If it must be `is_complete`, an absent outcome comes back as missing values.
        """
        if isinstance(X, pd.DataFrame):
            X = X.copy(deep=False)  # set_output renames in place
        if not (self.optional and (table := _read(X)).is_named):
            return X
        if is_complete and (absent := [name for name in self.optional if name not in table.names]):
            X = append_columns(X, absent, np.full((len(absent), table.n_rows), np.nan))
        labels = {str(label): label for label in labels_of(X)}
        order = [labels[name] for name in self.names if name in labels]
        if order == list(labels.values()):
            return X
        return X[order] if isinstance(X, pd.DataFrame) else X.select(order)


def append_columns(X: Any, names: list[str], columns: Array) -> Any:
    """Return `X` followed by `columns`, of shape (n_columns, n_rows), in X's own container."""
    if sparse.issparse(X):
        return sparse.hstack([X, columns.T], format=X.format)
    if not hasattr(X, "columns"):
        return np.hstack([X, columns.T.astype(X.dtype if X.dtype == np.float32 else float)])
    if not read_table(X).is_named:  # scikit-learn refuses a mixture of numbers and names
        return append_columns(X.to_numpy(), names, columns)
    if taken := set(names) & set(labels_of(X)):
        raise ValueError(f"X already has a column named {min(taken)!r}, which would be appended.")
    return with_columns(X, dict(zip(names, columns, strict=True)))


def _read(X: Any) -> Table:
    return read_table(X.tocsr()[:1].toarray() if sparse.issparse(X) else X)
