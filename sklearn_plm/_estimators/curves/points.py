"""The points at which a curve is wanted: the user's, or a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.curves.question import CurveQuestion
from sklearn_plm._estimators.settings import encode, of_numbers, read_values
from sklearn_plm._formula.factors import Factor
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import read_table
from sklearn_plm._tables.text import not_a_number
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Points:
    """Values of some columns, and of some expressions by their code, for one `question`.

    Attributes
    ----------
    axes : tuple of str
        Those along which the curve runs, as the user named them.
    """

    question: CurveQuestion
    axes: tuple[str, ...]
    columns: dict[str, Column]
    expressions: dict[str, Array]

    def __len__(self) -> int:
        return len(self.along(self.axes[0]).values)

    def along(self, axis: str) -> Column:
        """Return the values along one of the `axes`."""
        if axis in self.expressions:
            return Column(axis, self.expressions[axis], "number")
        return self.columns[axis]

    def take(self, index: Array) -> Points:
        """Return some of them."""
        columns = {name: column.take(index) for name, column in self.columns.items()}
        expressions = {code: values[index] for code, values in self.expressions.items()}
        return replace(self, columns=columns, expressions=expressions)

    def beside(self, column: Column) -> Column:
        """Repeat a column's one value for each point."""
        return column.take(np.zeros(len(self), int))

    def at_level(self, curve: int) -> Points:
        """Add the columns that are given, and the level of ``by`` that has this `curve`."""
        question, by = self.question, self.question.by
        added, expressions = dict(question.given), dict(self.expressions)
        if by and by.levels:
            if name := question.level_column:
                added[name] = read_values(question.state.encoder, name, [by.levels[curve]], "by")
            else:
                expressions[by.name] = np.full(len(self), curve)
        columns = self.columns | {name: self.beside(column) for name, column in added.items()}
        return replace(self, columns=columns, expressions=expressions)

    def features(self, keys: set[str], others: Mapping[str, Column]) -> dict[str, Array]:
        """Evaluate some features, with any columns that the points lack from `others`."""
        encoder = self.question.state.encoder
        codes = {key: encoder.factor(key).code for key in keys}
        known = {key: self.expressions[c] for key, c in codes.items() if c in self.expressions}
        return known | encode(encoder, keys - known.keys(), {**others, **self.columns})

    @property
    def moved_columns(self) -> set[str]:
        """The columns that change along the curve."""
        covariates = self.question.covariates
        inverted = [f for f in covariates if f.code in self.expressions and len(f.columns) == 1]
        return {*self.axes, *columns_of(inverted)} & self.columns.keys()

    @property
    def moved_keys(self) -> set[str]:
        """The features that change along the curve."""
        names = self.moved_columns
        return {
            factor.key
            for factor in self.question.state.encoder.factors
            if factor.code in self.expressions
            or (names & set(factor.columns) and not (factor.levels and factor.is_plain))
        }

    @property
    def set_keys(self) -> set[str]:
        """Those, and the features of the other columns that the points hold."""
        others = self.columns.keys() - self.moved_columns
        factors = self.question.state.encoder.factors
        return self.moved_keys | {f.key for f in factors if others & set(f.columns)}


def grid_points(question: CurveQuestion, grids: Mapping[str, Array]) -> Points:
    """Return all combinations of some numbers along each axis; the last varies fastest."""
    encoder, columns = question.state.encoder, {}
    for axis, mesh in zip(grids, np.meshgrid(*grids.values(), indexing="ij"), strict=True):
        if axis in encoder.kinds:
            columns[axis] = of_numbers(encoder, axis, mesh.ravel())
        else:
            columns[axis] = Column(axis, mesh.ravel(), "number")
    return _points(question, tuple(grids), columns)


def read_points(question: CurveQuestion, given: Any, axes: Sequence[str], parameter: str) -> Points:
    """Read a table with named columns, or else an array with a column for each of `axes`."""
    if is_table(given):
        return _from_table(question, given, axes, parameter)
    values = np.atleast_1d(np.asarray(given))
    if values.ndim == 1:
        values = values[:, None] if len(axes) == 1 else values[None]
    if values.shape[1:] != (len(axes),) or not len(values):
        raise _incomplete(parameter, axes)
    encoder, pairs = question.state.encoder, zip(axes, values.T, strict=True)
    columns = {axis: read_values(encoder, axis, own, parameter) for axis, own in pairs}
    return _points(question, tuple(axes), columns)


def read_reference(question: CurveQuestion, reference: Any, axes: Sequence[str]) -> Points:
    """Read one point. One number means the covariate that was named, if there are several."""
    if not is_table(reference) and np.size(reference) == 1 and question.named in axes:
        axes = [str(question.named)]
    if len(point := read_points(question, reference, axes, "reference")) != 1:
        raise ValueError(f"reference must be one point; got {len(point)}.")
    return point


def is_table(given: Any) -> bool:
    """Whether points come with the names of their columns."""
    return isinstance(given, Mapping) or hasattr(given, "columns")


def _from_table(question: CurveQuestion, given: Any, axes: Sequence[str], parameter: str) -> Points:
    if isinstance(given, Mapping):
        encoder = question.state.encoder
        columns = {name: read_values(encoder, name, v, parameter) for name, v in given.items()}
    else:
        table = read_table(given)
        wanted = (question.names | question.related_columns) - question.given.keys()
        columns = {name: table.column(name) for name in table.names if name in wanted}
    own = [
        name
        for factor in question.covariates
        for name in ([factor.name] if factor.name in columns else factor.columns)
        if name in columns
    ]
    sizes = {len(column.values) for column in columns.values()}
    if not own or len(sizes - {1}) > 1:
        raise _incomplete(parameter, axes)
    for name, column in columns.items():
        if name not in {*own, *question.related_columns} or name in question.given:
            raise ValueError(
                f"{parameter} holds {name!r}, which is given already or is no part of the "
                f"curve of {question.smooth.label}."
            )
        if column.missing() is not None or np.isinf(column.values).any():
            raise ValueError(f"{parameter} holds NaN or infinity, for {name!r}.")
        columns[name] = column.take(np.arange(max(sizes)) % len(column.values))
    return _points(question, tuple(dict.fromkeys(own)), columns)


def _incomplete(parameter: str, axes: Sequence[str]) -> ValueError:
    return ValueError(f"{parameter} needs a value of each of {list(axes)} for every point.")


def _points(question: CurveQuestion, axes: tuple[str, ...], columns: dict[str, Column]) -> Points:
    """Sort out columns and expressions, and find the columns that the latter imply."""
    expressions = {}
    for factor in question.covariates:
        if factor.code and factor.name in axes:
            if (column := columns.pop(factor.name)).levels:
                raise not_a_number(factor.name, column.levels)
            expressions[factor.code] = column.values.astype(float)
            if _is_shared(question, factor) and (inverse := question.inverse(factor)):
                columns[factor.columns[0]] = inverse.at(column.values)
    return Points(question, axes, columns, expressions)


def _is_shared(question: CurveQuestion, covariate: Factor) -> bool:
    """Whether another expression in the model's terms reads one of the covariate's columns."""
    layout, factors = question.state.fit.layout, question.state.encoder.factors
    keys = {key for term in layout.linear + layout.smooths for key in term.keys}
    others = [f for f in factors if f.key in keys and f.code != covariate.code]
    return not set(covariate.columns).isdisjoint(columns_of(others))
