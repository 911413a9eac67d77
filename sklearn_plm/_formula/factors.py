"""A factor is one column or expression in a model. This turns it into numbers or level codes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sklearn_plm._formula.compiling import Scope, compile_expression
from sklearn_plm._formula.expressions import (
    SUMMARIES,
    Categorised,
    Expression,
    State,
)
from sklearn_plm._tables.columns import Column, read_column
from sklearn_plm._tables.text import composed, fold, near_level, not_a_number
from sklearn_plm._typing import Array


class Labels(NamedTuple):
    """Codes into one chunk's own `levels`.

    The user may have listed the levels (`is_declared`), or asked for categories by ``C()`` or a
    dtype (`is_categorised`).
    """

    codes: Array
    levels: tuple[Any, ...]
    is_declared: bool = False
    is_categorised: bool = False
    contrast: Any = None


@dataclass(frozen=True)
class Factor:
    """A column, or an expression in columns, and what was learned about it.

    Attributes
    ----------
    name : str
        What tables call it.
    code : str or None
        The expression; None for the column as it stands.
    role : {"term", "column", "covariate", "level", "number", "gaps"}
        A term is categorical if it holds text or booleans, as in patsy; a column only if it
        holds text, like a covariate of a test; and a number never. A level of a random term is
        read like a column, but keeps every digit, and has the code -1 if it is new. The gaps
        of a column are one where it was filled in, and zero elsewhere.
    states : tuple of dict
        What each stateful transform in `code` has learned.
    levels : tuple or None
        The levels of a categorical factor.
    shape : tuple of int
        The shape of one row's numbers.
    namespace : dict
        The user's values and functions that `code` names.
    zones : dict
        The time zone, or None, of each column of datetimes.
    declared : dict
        The levels of each categorical column in `code`, and whether they are ordered.
    is_open : bool
        Whether any other level is allowed. It has the code after the last of the `levels`.
    """

    name: str
    code: str | None
    columns: tuple[str, ...]
    role: str
    states: tuple[State, ...] = ()
    levels: tuple[Any, ...] | None = None
    shape: tuple[int, ...] = ()
    namespace: dict[str, Any] = field(default_factory=dict, compare=False)
    zones: dict[str, Any] = field(default_factory=dict, compare=False)
    declared: dict[str, tuple[tuple[Any, ...], bool]] = field(default_factory=dict, compare=False)
    is_open: bool = False

    @classmethod
    def of_gaps(cls, name: str) -> Factor:
        """Mark the rows that lack a column."""
        return cls(f"missing({name})", None, (name,), "gaps")

    @classmethod
    def of_column(cls, name: str, role: str) -> Factor:
        """Refer to a column directly, so that its name never becomes code."""
        return cls(name, None, (name,), role)

    @cached_property
    def key(self) -> str:
        """The factor's entry in the rows' features."""
        return f"{self.role}:{self.code}" if self.code else f"{self.role}[{self.name}]"

    @property
    def expression(self) -> Expression:
        """The compiled code."""
        return compile_expression(self.code, Scope.of(self.columns, self.namespace))

    @property
    def is_plain(self) -> bool:
        """Whether the factor is a column as it stands, or ``C()`` of one."""
        return self.code is None or self.expression.only_categorises

    def evaluate(self, columns: Mapping[str, Column]) -> Array | Labels:
        """Return the factor's value on some rows, none of them missing."""
        if self.role == "gaps":
            column = columns[self.columns[0]]
            return np.zeros(len(column.values)) if column.gaps is None else 1.0 * column.gaps
        if self.zones or self.declared:
            columns = {name: self._as_fitted(columns[name]) for name in self.columns}
        if self.code is None:
            column = columns[self.columns[0]]
            if column.levels is None and (column.kind != "boolean" or self.role != "term"):
                return column.labels() if self.role == "level" else column.values
            return self._labels(column)
        value = self.expression.evaluate(columns, self.states, self.namespace)
        sources = [columns[name] for name in self.columns]
        if isinstance(value, Categorised):
            return self._categorised(value, sources)
        value = self._as_array(value)
        if not sources or value.ndim not in (1, 2) or len(value) != len(sources[0].values):
            raise ValueError(f"{self.name} must give one value for each row of X.")
        if value.dtype.kind not in ("fiu" if self.role == "term" else "fiub"):
            return self._labels(self._as_column(value, sources))
        if self.role == "number" and value.ndim == 2:
            raise ValueError(f"{self.name} gives several columns where one number is expected.")
        if not (finite := np.isfinite(value)).all():
            row = np.argwhere(~finite)[0, 0]
            inputs = ", ".join(f"{c.name} = {c.labels()[row]}" for c in sources)
            raise ValueError(f"{self.name} is NaN or infinite where {inputs}.")
        return value

    def learn_columns(self, columns: Mapping[str, Column]) -> Factor:
        """Remember what gives the columns their meaning, and new rows may lack."""
        if not (sources := [columns[name] for name in self.columns if name in columns]):
            return self
        zones = {each.name: each.zone for each in sources if each.kind == "datetime"}
        declared = {
            each.name: (each.levels or (), each.is_ordered)
            for each in sources
            if each.kind == "category" and not self.is_plain
        }
        return replace(self, zones=zones, declared=declared)

    def is_row_by_row(self, columns: Mapping[str, Column], value: Array | Labels) -> bool:
        """Whether some rows get the same `value` without the others, unlike ``x - x.mean()``."""
        order = value.codes if isinstance(value, Labels) else value.reshape(len(value), -1)[:, 0]
        parts = [slice(row, row + 1) for row in {int(order.argmin()), int(order.argmax())}]
        if self.namespace or SUMMARIES.search(self.code or ""):
            parts.append(slice(len(order) // 2, None))
        for rows in parts:
            try:
                alone = self.evaluate({name: columns[name].take(rows) for name in self.columns})
            except ValueError:
                return False
            if isinstance(value, Labels) and isinstance(alone, Labels):
                is_same = _spelled(alone, slice(None)) == _spelled(value, rows)
            else:
                is_same = abs(1.0 * alone - value[rows]) <= 1e-9 * abs(order).max()  # type: ignore[operator]
            if not is_same.all():
                return False
        return True

    def encode(self, value: Array | Labels) -> Array:
        """Return the numbers, or the codes into the learned levels."""
        if not isinstance(value, Labels):
            if self.levels is None:
                return value
            value = _factorise(read_column(self.name, value))
        if self.levels is None:
            raise not_a_number(self.name, value.levels)
        position = self._positions
        known = [position.get(composed(level), -1) for level in value.levels]
        codes = np.array(known, np.intp)[value.codes]
        if self.role == "level" or self.is_open:
            self._check_new(value.levels[code] for code in np.unique(value.codes[codes < 0]))
            codes[codes < 0] = len(self.levels) if self.is_open else -1
        elif len(codes) and codes.min() < 0:
            unseen = value.levels[value.codes[codes.argmin()]]
            hint = near_level(str(unseen), [str(level) for level in self.levels])
            raise ValueError(
                f"{self.name} holds the level {unseen!r}, which the model was not fitted to."
                f"{hint} To allow it in every fold, use shrinkage=True, or give "
                f"{self.columns[0]!r} a categorical dtype that lists it."
            )
        return codes

    def empty(self) -> Array:
        """Return the feature for no rows."""
        return np.empty((0, *self.shape), float if self.levels is None else np.intp)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {composed(level): position for position, level in enumerate(self.levels or ())}

    @cached_property
    def _spellings(self) -> dict[str, Any]:
        return {self._spelling(level): level for level in self.levels or ()}

    def _spelling(self, label: Any) -> str:
        """Letter case counts in the identifiers of a random term."""
        return fold(str(label)) if self.is_open else str(composed(label)).strip()

    def _check_new(self, labels: Iterable[Any]) -> None:
        """Refuse a new level that is only a fitted one with stray spaces, or of another type."""
        for label in labels:
            if (known := self._spellings.get(self._spelling(label))) is not None:
                raise ValueError(
                    f"{self.name} holds the level {label!r}, but the model was fitted to "
                    f"{known!r}. Write them alike, or the row would count as a new level."
                )

    def _as_fitted(self, column: Column) -> Column:
        """Give a column the time zone, or the order of levels, that it had in the fit."""
        name = column.name
        if name in self.zones and column.kind == "datetime":
            if (zone := self.zones[name]) is not None and column.zone is None:
                raise ValueError(
                    f"{name!r} had the time zone {zone} in fit, but now has none. Give it one "
                    "with tz_localize."
                )
            if zone is None and column.zone is not None:
                raise ValueError(
                    f"{name!r} had no time zone in fit, but now has {column.zone}. Convert it to "
                    "the clock of the fitted rows, then remove the zone with tz_localize(None)."
                )
            return column._replace(zone=zone)
        if name not in self.declared:
            return column
        (levels, is_ordered), labels = self.declared[name], _factorise(column)
        if not is_ordered:
            levels = tuple({composed(level): level for level in levels + labels.levels}.values())
        codes = Factor(name, None, (name,), self.role, levels=levels).encode(labels)
        return Column(name, codes, "category", levels, is_ordered=is_ordered)

    def _as_array(self, value: Any) -> Any:
        """Return an expression's value as an array or a Categorical, with times in days."""
        if isinstance(dtype := getattr(value, "dtype", None), pd.CategoricalDtype):
            return pd.Categorical(value)
        if dtype is not None and (dtype.kind in "mM" or not isinstance(dtype, np.dtype)):
            column = read_column(self.name, value)
            if column.levels is None and column.missing() is None:
                return column.labels()
        return np.asarray(value)

    def _labels(self, column: Column) -> Labels:
        if self.role == "number":
            raise not_a_number(self.name, column.levels or ())
        if column.kind == "boolean":
            return Labels(column.values.astype(np.intp), (False, True), is_declared=True)
        return _factorise(column)

    def _as_column(self, data: Any, sources: list[Column]) -> Column:
        """Read an expression's value, restoring what evaluation in floating point has hidden."""
        if isinstance(data, Column):
            return data
        column = read_column(self.name, data if hasattr(data, "dtype") else np.asarray(data))
        kinds = {source.kind for source in sources}
        if column.missing() is not None:
            raise ValueError(f"{self.name} is NaN for some rows.")
        if column.kind == "number" and kinds == {"integer"} and not (column.values % 1).any():
            return column._replace(kind="integer")
        return column

    def _categorised(self, value: Categorised, sources: list[Column]) -> Labels:
        if self.role == "number":
            raise ValueError(f"{self.name} is categorical, where numbers are expected.")
        labels = self._labels(self._as_column(value.data, sources))
        if value.levels is not None:
            listed = Factor(self.name, None, self.columns, self.role, levels=tuple(value.levels))
            labels = Labels(listed.encode(labels), tuple(value.levels), is_declared=True)
        if not sources or len(labels.codes) != len(sources[0].values):
            raise ValueError(f"{self.name} must give one value for each row of X.")
        return labels._replace(is_categorised=True, contrast=value.contrast)


def _spelled(labels: Labels, rows: slice) -> Array:
    return Column("", labels.codes[rows], "text", labels.levels).labels()


def _factorise(column: Column) -> Labels:
    if column.levels is not None:
        is_declared = column.kind == "category"
        return Labels(column.values, column.levels, is_declared, is_declared)
    codes, levels = pd.factorize(column.labels())
    return Labels(codes, tuple(levels.tolist()))
