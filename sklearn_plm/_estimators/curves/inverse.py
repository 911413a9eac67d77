"""From the values of an expression, such as ``np.log(w)``, back to those of its column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._data.encoder import Encoder
from sklearn_plm._estimators.settings import encode, of_numbers
from sklearn_plm._estimators.state import FittedState
from sklearn_plm._formula.factors import Factor
from sklearn_plm._tables.columns import Column
from sklearn_plm._typing import Array

_NODES = 1024
_BISECTIONS = 50


@dataclass(frozen=True)
class Inverse:
    """The rising `values` of a factor, beside its `column`'s over the fitted range."""

    encoder: Encoder
    factor: Factor
    values: Array
    column: Array

    @classmethod
    def of(cls, state: FittedState, factor: Factor) -> Inverse | None:
        """Tabulate the factor, if it has one column and rises or falls all the way along it."""
        digest = state.digests.get(factor.columns[0])
        if len(factor.columns) > 1 or not (digest and digest.limits):
            return None
        column = np.linspace(digest.limits[0], digest.limits[1], _NODES)
        try:
            values = _evaluate(state.encoder, factor, column).astype(float)
        except ValueError:  # the expression is undefined between the rows
            return None
        if values[0] > values[-1]:
            values, column = values[::-1], column[::-1]
        return cls(state.encoder, factor, values, column) if (np.diff(values) > 0).all() else None

    def at(self, values: Array) -> Column:
        """Return the column that gives these `values`."""
        (name,), known = self.factor.columns, self.values
        if (abs(values - values.clip(known[0], known[-1])) > 1e-9 * np.ptp(known)).any():
            raise ValueError(
                f"Another term holds {name!r}, so outside the fitted range of {self.factor.name} "
                f"give the column's own values, as in at={{{name!r}: [...]}}."
            )
        cells = np.searchsorted(known, values).clip(1, len(known) - 1)
        below, above = self.column[cells - 1], self.column[cells]
        for _ in range(_BISECTIONS):
            middle = (below + above) / 2
            is_low = _evaluate(self.encoder, self.factor, middle) < values
            below, above = np.where(is_low, middle, below), np.where(is_low, above, middle)
        return of_numbers(self.encoder, name, middle)


def _evaluate(encoder: Encoder, factor: Factor, x: Array) -> Array:
    (name,) = factor.columns
    return encode(encoder, [factor.key], {name: of_numbers(encoder, name, x)})[factor.key]
