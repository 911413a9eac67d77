"""A curve at points of the user's choice, through every term that holds its covariates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from sklearn_plm._data.digest import Digest
from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.settings import (
    as_written,
    encode,
    of_numbers,
    read_settings,
    read_values,
)
from sklearn_plm._estimators.state import FittedState, far_outside, warn_of_extrapolation
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._reports.answers import warn_of_gaps
from sklearn_plm._reports.bands import band_limits
from sklearn_plm._tables.columns import Column
from sklearn_plm._tables.table import read_table
from sklearn_plm._tables.text import not_a_number
from sklearn_plm._terms.linear import LinearTerm
from sklearn_plm._terms.part import Part
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array

# Points along each covariate of the default grid, by their number.
_GRID_POINTS = {1: 100, 2: 30, 3: 10, 4: 5}
_MOST_POINTS_AT_ONCE = 4096
_INVERSE_NODES = 1024


@dataclass(frozen=True)
class Points:
    """Values of some columns, and of some expressions by their code.

    Attributes
    ----------
    axes : tuple of str
        Those along which the curve runs, as the user named them.
    """

    axes: tuple[str, ...]
    columns: dict[str, Column]
    expressions: dict[str, Array] = field(default_factory=dict)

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
        return Points(self.axes, columns, {k: v[index] for k, v in self.expressions.items()})


@dataclass(frozen=True)
class CurveQuestion:
    """One smooth, or some levels' curves of it, with other columns `given` one value each.

    Attributes
    ----------
    named : str or None
        The covariate or column by which the user asked for it.
    """

    state: FittedState
    smooth: Smooth
    curves: Sequence[int]
    named: str | None = None
    given: dict[str, Column] = field(default_factory=dict)

    @classmethod
    def of(cls, state: FittedState, term: str, given: Any = None) -> CurveQuestion:
        """Find the smooth that `term` names."""
        question = cls(
            state, *find_smooth(state, term), read_settings(state.encoder, given, "given")
        )
        for name, column in question.given.items():
            if len(column.values) != 1:
                raise ValueError(f"given takes one value of {name!r}; got {len(column.values)}.")
        by = question.by
        if by and by.levels and by.is_plain and by.columns[0] in question.given:
            codes = encode(state.encoder, [by.key], question.given)[by.key]
            return replace(question, curves=codes.tolist())
        return question

    @cached_property
    def covariates(self) -> list[Factor]:
        """The smooth's own."""
        return [self.state.encoder.factor(key) for key in self.smooth.request.keys]

    @cached_property
    def by(self) -> Factor | None:
        """What multiplies the curve, or splits it by level."""
        return self.state.encoder.factor(self.smooth.by) if self.smooth.by else None

    @property
    def is_slope(self) -> bool:
        """Whether the curve is the effect of one unit of `by`, which no other term joins."""
        request, by = self.smooth.request, self.by
        return bool(by and request.is_varying_slope and not self.given.keys() >= set(by.columns))

    @property
    def names(self) -> set[str]:
        """The smooth's covariates, and their columns."""
        return {*self.smooth.request.names, *columns_of(self.covariates)}

    @property
    def is_open(self) -> bool:
        """Whether some covariate is not `given`."""
        return not self.given.keys() >= set(columns_of(self.covariates))

    def axes(self, in_own_units: bool = False) -> tuple[str, ...]:
        """Return the covariates not `given`; an expression's column if that is what was named."""
        axes = []
        for factor in self.covariates:
            if not self.given.keys() >= set(factor.columns):
                is_raw = self.named in factor.columns or (in_own_units and self._inverse(factor))
                name = self.named if self.named in factor.columns else factor.columns[0]
                axes.append(name if is_raw else factor.name)
        if not axes:
            raise ValueError(f"given sets all of {self.smooth.request.label}, so no curve is left.")
        return tuple(dict.fromkeys(map(str, axes)))

    def limits(self, axis: str) -> tuple[float, float]:
        """Return the fitted range along an axis, or its period."""
        for factor, (low, high) in zip(self.covariates, self.smooth.ranges, strict=True):
            if factor.name == axis:
                return (0, period) if (period := self.smooth.request.period) else (low, high)
        low, high = self._digest(axis).limits
        return low, high

    def span(self, axis: str, count: int) -> Array:
        """Spread points over the `limits`; for an expression's column, along both of them."""
        grid = np.linspace(*self.limits(axis), count)
        for factor in self.covariates:
            if factor.code and factor.columns == (axis,) and (table := self._inverse(factor)):
                inner = np.linspace(table[0][0], table[0][-1], count)[1:-1]
                return np.union1d(grid, self._inverted(factor, inner).values)
        return grid

    def origin(self, reference: Any, axes: Sequence[str]) -> Points:
        """Read one point. One number means the covariate that was `named`, if there are several."""
        if not _is_table(reference) and np.size(reference) == 1 and self.named in axes:
            axes = [str(self.named)]
        if len(point := self.read(reference, axes, "reference")) != 1:
            raise ValueError(f"reference must be one point; got {len(point)}.")
        return point

    def grid(self, grids: Mapping[str, Array]) -> Points:
        """Return all combinations of some numbers along each axis; the last varies fastest."""
        meshes, encoder = np.meshgrid(*grids.values(), indexing="ij"), self.state.encoder
        return self._points(
            {
                axis: of_numbers(encoder, axis, mesh.ravel())
                if axis in encoder.kinds
                else Column(axis, mesh.ravel(), "number")
                for axis, mesh in zip(grids, meshes, strict=True)
            }
        )

    def read(self, points: Any, axes: Sequence[str], parameter: str) -> Points:
        """Read a table with named columns, or else an array with a column for each of `axes`."""
        encoder = self.state.encoder
        if not _is_table(points):
            values = np.atleast_1d(np.asarray(points))
            if values.ndim == 1:
                values = values[:, None] if len(axes) == 1 else values[None]
            if values.shape[1:] != (len(axes),) or not len(values):
                raise ValueError(
                    f"{parameter} needs a value of each of {list(axes)} for every point."
                )
            pairs = zip(axes, values.T, strict=True)
            return self._points({a: read_values(encoder, a, own, parameter) for a, own in pairs})

        if isinstance(points, Mapping):
            columns = {name: read_values(encoder, name, v, parameter) for name, v in points.items()}
        else:
            table, wanted = read_table(points), self.names | self._columns
            names = [name for name in table.names if name in wanted - self.given.keys()]
            columns = {name: table.column(name) for name in names}
        own = [
            name
            for factor in self.covariates
            for name in ([factor.name] if factor.name in columns else factor.columns)
            if name in columns
        ]
        sizes = {len(column.values) for column in columns.values()}
        if not own or len(sizes - {1}) > 1:
            raise ValueError(f"{parameter} needs a value of each of {list(axes)} for every point.")
        for name, column in columns.items():
            if (name not in own and name not in self._columns) or name in self.given:
                raise ValueError(
                    f"{parameter} holds {name!r}, which is given already or is no part of the "
                    f"curve of {self.smooth.request.label}."
                )
            if column.missing() is not None or np.isinf(column.values).any():
                raise ValueError(f"{parameter} holds NaN or infinity, for {name!r}.")
            columns[name] = column.take(np.arange(max(sizes)) % len(column.values))
        return self._points({name: columns[name] for name in own}, columns)

    def band(
        self, points: Points, reference: Points | None, curve: int, simultaneous: bool, level: float
    ) -> Array:
        """Return the rows ``effect, se, lower, upper`` of one level's curve."""
        fit, parts = self.state.fit, []
        step = len(points) if simultaneous else _MOST_POINTS_AT_ONCE
        for start in range(0, len(points), step):
            some = points.take(np.arange(start, min(start + step, len(points))))
            gradients = self._gradients(some, reference, curve)
            contrasts, effect = Contrasts.of(fit, gradients), gradients @ fit.raw_coef
            limits = band_limits(contrasts, effect, simultaneous, level)
            parts.append(
                np.where(contrasts.is_estimable, [effect, contrasts.errors, *limits], np.nan)
            )
        return np.hstack(parts)

    def at_level(self, points: Points, curve: int) -> Points:
        """Add the `given` columns to `points`, and the level of `by`."""
        by, first = self.by, np.zeros(len(points), int)
        columns, expressions = dict(self.given), {}
        if by and by.levels and by.is_plain:
            name = by.columns[0]
            columns[name] = read_values(self.state.encoder, name, [by.levels[curve]], "by")
        elif by and by.levels:
            expressions[by.name] = first + curve
        columns = points.columns | {name: column.take(first) for name, column in columns.items()}
        return Points(points.axes, columns, points.expressions | expressions)

    def features(
        self, keys: set[str], points: Points, others: Mapping[str, Column]
    ) -> dict[str, Array]:
        """Evaluate some features at `points`, with any columns that those lack from `others`."""
        encoder = self.state.encoder
        codes = {key: encoder.factor(key).code for key in keys}
        known = {key: points.expressions[c] for key, c in codes.items() if c in points.expressions}
        return known | encode(encoder, keys - known.keys(), {**others, **points.columns})

    def moved_by(self, points: Points) -> set[str]:
        """Return the features that change along the curve."""
        names = self._along(points)
        return {
            factor.key
            for factor in self.state.encoder.factors
            if factor.code in points.expressions
            or (names & set(factor.columns) and not (factor.levels and factor.is_plain))
        }

    def set_by(self, points: Points) -> set[str]:
        """Return those, and the features of the other columns that `points` hold."""
        others = points.columns.keys() - self._along(points)
        held = {f.key for f in self.state.encoder.factors if others & set(f.columns)}
        return held | self.moved_by(points)

    def held(self, points: Points) -> dict[str, Any]:
        """Return the value of each other column that matters, or "average" if it has levels."""
        found: dict[str, Any] = {name: as_written(own)[0] for name, own in self.given.items()}
        located = self.at_level(points, 0)
        for term in self._terms(points):
            for name in self._unknown(term, located):
                digest, encoder = self._digest(name), self.state.encoder
                found[name] = "average"
                if digest.limits or (
                    name in self.state.pairs and not encoder.categorical_factor(name)
                ):
                    found[name] = as_written(of_numbers(encoder, name, np.array([digest.mean])))[0]
        if self.by and self.by.levels and self.by.is_plain:
            found.pop(self.by.columns[0], None)
        return found

    @cached_property
    def _columns(self) -> set[str]:
        """The columns of every term that shares one with the smooth, less a `by` factor."""
        factor, own = self.state.encoder.factor, set(columns_of(self.covariates))
        each = (set(columns_of(map(factor, term.keys))) for term in self.state.fit.layout.terms)
        split = self.by.columns if self.by and (self.by.levels or self.is_slope) else ()
        return own.union(set().union(*(names for names in each if names & own)) - set(split))

    def _points(
        self, along: dict[str, Column], others: Mapping[str, Column] | None = None
    ) -> Points:
        """Sort out columns and expressions, and find the columns that the latter imply."""
        expressions, columns = {}, {**(others or {}), **along}
        for factor in self.covariates:
            if factor.code and factor.name in along:
                if (column := columns.pop(factor.name)).levels:
                    raise not_a_number(factor.name, column.levels)
                expressions[factor.code] = column.values.astype(float)
                if self._is_shared(factor) and self._inverse(factor):
                    columns[factor.columns[0]] = self._inverted(factor, column.values)
        return Points(tuple(along), columns, expressions)

    def _is_shared(self, covariate: Factor) -> bool:
        layout = self.state.fit.layout
        keys = {key for term in layout.linear + layout.smooths for key in term.keys}
        others = [
            f for f in self.state.encoder.factors if f.key in keys and f.code != covariate.code
        ]
        return not set(covariate.columns).isdisjoint(columns_of(others))

    def _evaluate(self, factor: Factor, x: Array) -> Array:
        encoder, (name,) = self.state.encoder, factor.columns
        return encode(encoder, [factor.key], {name: of_numbers(encoder, name, x)})[factor.key]

    def _inverse(self, factor: Factor) -> tuple[Array, Array] | None:
        """Tabulate a column against its expression, if that rises or falls all the way."""
        digest = self.state.digests.get(factor.columns[0])
        if len(factor.columns) > 1 or self.smooth.request.period or not (digest and digest.limits):
            return None
        x = np.linspace(digest.limits[0], digest.limits[1], _INVERSE_NODES)
        try:
            values = self._evaluate(factor, x).astype(float)
        except ValueError:  # the expression is undefined between the rows
            return None
        order = slice(None, None, 1 if values[0] < values[-1] else -1)
        return (values[order], x[order]) if (np.diff(values[order]) > 0).all() else None

    def _inverted(self, factor: Factor, values: Array) -> Column:
        (nodes, x), (name,) = self._inverse(factor), factor.columns  # type: ignore[misc]
        if (abs(values - values.clip(nodes[0], nodes[-1])) > 1e-9 * np.ptp(nodes)).any():
            raise ValueError(
                f"Another term holds {name!r}, so outside the fitted range of {factor.name} give "
                f"the column's own values, as in at={{{name!r}: [...]}}."
            )
        cells = np.searchsorted(nodes, values).clip(1, len(x) - 1)
        below, above = x[cells - 1], x[cells]
        for _ in range(50):
            is_low = self._evaluate(factor, middle := (below + above) / 2) < values
            below, above = np.where(is_low, middle, below), np.where(is_low, above, middle)
        return of_numbers(self.state.encoder, name, middle)

    def _along(self, points: Points) -> set[str]:
        """Return the columns that change along the curve."""
        inverted = [
            f for f in self.covariates if f.code in points.expressions and len(f.columns) == 1
        ]
        return {*points.axes, *columns_of(inverted)} & points.columns.keys()

    def _terms(self, points: Points) -> list[LinearTerm | Smooth]:
        """Return those that count. A season is no date, so it moves only curves of its period."""
        layout, moved, period = (
            self.state.fit.layout,
            self.moved_by(points),
            self.smooth.request.period,
        )
        if self.is_slope:
            return [self.smooth]
        terms = [term for term in layout.linear + layout.smooths if moved & set(term.keys)]
        if (
            period
            and np.ptp(self.smooth.ranges) > period
            and self.covariates[0].name in points.axes
        ):
            return [t for t in terms if isinstance(t, Smooth) and t.request.period == period]
        return terms

    def _keys(self, term: LinearTerm | Smooth) -> set[str]:
        return set(self.smooth.request.keys if self.is_slope else term.keys)

    def _unknown(self, term: LinearTerm | Smooth, points: Points) -> list[str]:
        """Return the columns that a term needs, and that `points` leave open."""
        factors = [f for f in self.state.encoder.factors if f.key in self._keys(term)]
        needed = columns_of(f for f in factors if f.code not in points.expressions)
        return [name for name in needed if name not in points.columns]

    def _digest(self, name: str) -> Digest:
        if name not in self.state.digests:
            raise ValueError(
                f"The curve of {self.smooth.request.label} depends on {name!r}, whose fitted "
                "values this model did not keep. Set it by given= or at=, or fit the model again."
            )
        return self.state.digests[name]

    def _values(self, name: str) -> Iterator[tuple[Column, float]]:
        """Yield a column's mean, or each of its levels, with its share."""
        digest, encoder = self._digest(name), self.state.encoder
        shares = digest.shares
        if digest.limits and name in self.state.pairs:
            low, high = self.state.pairs[name]
            shares = {high: (share := (digest.mean - low) / (high - low)), low: 1 - share}
        for value, share in shares.items():
            if digest.limits:
                yield of_numbers(encoder, name, np.array([value], float)), share
            else:
                yield read_values(encoder, name, [value], name), share

    def _gradients(self, points: Points, reference: Points | None, curve: int) -> Array:
        """Without a `reference`, the smooth is centred and others start from the fitted means."""
        fit, here = self.state.fit, self.at_level(points, curve)
        gradients, terms = np.zeros((len(points), len(fit.raw_coef))), self._terms(points)
        if far := far_outside(self.smooth, self._located(here)):
            warn_of_extrapolation(far)
        origin = self._origin(points, reference, len(terms) > 1)
        for term in terms:
            part = Part.of(fit.layout, [term])
            rows = self._rows(term, part, here)
            if reference is not None or term is not self.smooth:
                starts = self._rows(term, part, self.at_level(origin, curve))
                rows = (rows - starts) * (abs(rows - starts) > 1e-13 * abs(rows))
            gradients[:, part.columns] = rows
        return gradients

    def _located(self, points: Points) -> dict[str, Array]:
        keys, first = set(self.smooth.request.keys), np.zeros(len(points), int)
        names = self._unknown(self.smooth, points)
        return self.features(keys, points, {n: next(self._values(n))[0].take(first) for n in names})

    def _origin(self, points: Points, reference: Points | None, is_needed: bool) -> Points:
        """Move `points` back along the curve, and leave their other columns as they are."""
        along = self._along(points)
        if reference is None:
            if not is_needed:
                return points
            encoder, codes = self.state.encoder, points.expressions
            names = {*along, *columns_of(f for f in self.covariates if f.code in codes)}
            means = {n: of_numbers(encoder, n, np.array([self._digest(n).mean])) for n in names}
            values = {f.name: f for f in self.covariates if f.code in codes}
            expressions = {c: encode(encoder, [f.key], means)[f.key] for c, f in values.items()}
            reference = Points(points.axes, {n: means[n] for n in along}, expressions)
        elif self.moved_by(reference) != self.moved_by(points) or (
            reference.columns.keys() - self._along(reference)
        ):
            raise ValueError(f"reference must hold {list(points.axes)}, as at does, and no more.")
        start = reference.take(np.zeros(len(points), int))
        others = {name: column for name, column in points.columns.items() if name not in along}
        return Points(start.axes, others | start.columns, start.expressions)

    def _rows(self, term: LinearTerm | Smooth, part: Part, points: Points) -> Array:
        """Return a term's columns at `points`, averaged over any columns that those leave open."""
        names, size = self._unknown(term, points), len(points)
        rows, first = np.zeros((size, len(part.columns))), np.zeros(size, int)
        for case in product(*map(self._values, names)):
            others = {column.name: column.take(first) for column, _ in case}
            features = self.features(self._keys(term), points, others)
            if self.is_slope:
                features[str(self.smooth.by)] = np.ones(size)
            rows += (
                prod(share for _, share in case) * part.layout.design(features, size).to_dense().T
            )
        return rows


def find_smooth(state: FittedState, term: str) -> tuple[Smooth, list[int], str | None]:
    """Return the smooth that `term` names, the curves that it means, and any covariate named."""
    smooths, wanted = state.fit.layout.smooths, "".join(str(term).split())
    for smooth in smooths:
        if term in smooth.labels and smooth.request.by_labels:
            return smooth, [smooth.labels.index(term)], None
    for spell in (
        lambda t: [t.label],
        lambda t: [f"s({','.join(t.names)})", ",".join(t.names)],
        lambda t: t.names,
        lambda t: columns_of(map(state.encoder.factor, t.keys)),
    ):
        found = [
            (smooth, name)
            for smooth in smooths
            for name in spell(smooth.request)
            if "".join(name.split()) == wanted
        ]
        if found:  # every term counts, so any will do that is not a varying slope
            smooth, name = min(found, key=lambda each: each[0].request.is_varying_slope)
            return smooth, list(range(len(smooth.labels))), name
    raise ValueError(f"term must be one of {[b.request.label for b in smooths]}; got {term!r}.")


def curve_table(
    state: FittedState,
    term: str,
    at: Any,
    reference: Any,
    given: Any,
    simultaneous: bool,
    level: float,
) -> pd.DataFrame:
    """Return the table of ``smooth_effect``."""
    question = CurveQuestion.of(state, term, given)
    points = question.read(at, question.axes(), "at") if _is_table(at) else None
    axes, origin = points.axes if points else question.axes(), None
    if reference is not None:
        axes = (origin := question.origin(reference, axes)).axes
    if at is None:
        count = _GRID_POINTS.get(len(axes), 3)
        points = question.grid({axis: np.linspace(*question.limits(axis), count) for axis in axes})
    points = points or question.read(at, axes, "at")

    others = [column for name, column in points.columns.items() if name not in points.axes]
    located = {own.name: as_written(own) for own in [*map(points.along, points.axes), *others]}
    columns, by, parts = pd.DataFrame(located | question.held(points)), question.by, []
    for curve in question.curves:
        own = columns.copy()
        if by and by.levels:
            name = by.columns[0] if by.is_plain else by.name
            own.insert(len(points.axes), name, [by.levels[curve]] * len(own), allow_duplicates=True)
        band = question.band(points, origin, curve, simultaneous, level)
        estimates = pd.DataFrame(band.T, columns=["effect", "se", "lower", "upper"])
        parts.append(pd.concat([own, estimates], axis=1))
    table = pd.concat(parts, ignore_index=True)
    warn_of_gaps(state.fit, state.facts, "points", *table.iloc[:, -4:-2].to_numpy().T)
    return table


def _is_table(points: Any) -> bool:
    return isinstance(points, Mapping) or hasattr(points, "columns")
