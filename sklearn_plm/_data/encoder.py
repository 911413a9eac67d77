"""What a fitted model remembers in order to read new rows."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import SKIPPING, Chunk, Completed, missing_covariates
from sklearn_plm._data.filling import Fill, filled
from sklearn_plm._formula.factors import Factor
from sklearn_plm._tables.columns import TIMES
from sklearn_plm._tables.table import Table, read_table
from sklearn_plm._typing import Array


def columns_of(factors: Iterable[Factor]) -> tuple[str, ...]:
    """Return the columns that `factors` read, each once."""
    return tuple(dict.fromkeys(name for factor in factors for name in factor.columns))


@dataclass(frozen=True)
class Encoder:
    """The columns of the fitted table, the kinds of those in use, and the learned factors."""

    names: tuple[str, ...]
    is_named: bool
    kinds: dict[str, str]
    factors: tuple[Factor, ...]
    namespace: dict[str, Any] | None = None
    fills: dict[str, Fill] = field(default_factory=dict)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that prediction needs."""
        return columns_of(self.factors)

    def factor(self, key: str) -> Factor:
        """Return the factor with the given key."""
        return next(factor for factor in self.factors if factor.key == key)

    def categorical_factor(self, name: str) -> Factor | None:
        """Return the factor whose levels are the values of the column `name`, if there is one."""
        for factor in self.factors:
            if factor.columns == (name,) and factor.levels is not None and factor.is_plain:
                return factor
        return None

    def align(self, X: Any, model: str) -> Table:
        """Match columns by name where both tables have names, and by position otherwise."""
        if isinstance(X, Completed):
            return X
        table = read_table(X, self.namespace)
        if table.is_named and (self.is_named or set(self.columns) <= set(table.names)):
            return table
        if len(table.names) != len(self.names):
            raise ValueError(
                f"X has {len(table.names)} features, but {model} is expecting {len(self.names)} "
                "features as input."
            )
        if self.is_named:
            warnings.warn(
                f"X does not have valid feature names, but {model} was fitted with feature names.",
                UserWarning,
                stacklevel=4,
            )
        return replace(table, names=self.names, is_named=False)

    def features(self, chunk: Chunk, missing: str) -> tuple[dict[str, Array], int, Array | None]:
        """Encode the complete rows; return them, their number and, if some are not, their mask."""
        chunk, complete = filled(chunk, self.fills), None
        if gaps := chunk.gaps():
            if missing not in SKIPPING:
                raise missing_covariates(list(gaps), missing)
            complete = ~reduce(np.logical_or, gaps.values())
            chunk = chunk.take(complete, int(complete.sum()))
        if not chunk.size:
            return {factor.key: factor.empty() for factor in self.factors}, 0, complete
        columns = chunk.columns
        for name, kind in self.kinds.items():
            if (now := columns[name].kind) != kind and (kind in TIMES or now in TIMES):
                raise ValueError(f"{name!r} held {kind} values in fit, but now holds {now} values.")
        return {f.key: f.encode(f.evaluate(columns)) for f in self.factors}, chunk.size, complete
