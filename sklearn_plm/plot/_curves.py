"""The numbers behind `SmoothDisplay`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_plm._data.encoder import columns_of
from sklearn_plm._estimators.curves.effects import curve_band, held_values
from sklearn_plm._estimators.curves.points import Points, grid_points, read_reference
from sklearn_plm._estimators.curves.question import CurveQuestion
from sklearn_plm._estimators.state import Features, FittedState
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._inference.fit import Fit
from sklearn_plm._inference.views import class_views, predictor_views
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._reports.bands import band_limits
from sklearn_plm._tables.columns import Column
from sklearn_plm._typing import Array
from sklearn_plm.plot._population import Population
from sklearn_plm.plot._source import Origins

_CURVE_POINTS, _MAP_POINTS = 100, 30
_MOST_VARIED_ROWS = 1000


@dataclass(frozen=True)
class Curve:
    """One curve or surface of a smooth term.

    Attributes
    ----------
    term : str
        The smooth's label.
    grids : dict of str to array
        The values along each of the one or two drawn covariates.
    estimate, lower, upper : array
        With an axis for each grid.
    rows : tuple of array
        The drawn covariates' values in the data; empty if there are none to show.
    by : str or None
        The ``by`` variable.
    level : str or None
        Its level, if it is a factor.
    held : dict
        The value of each other column that the curve depends on.
    note : str
        "collinear" or "separated" if the curve cannot be trusted for that reason, or else empty.
    reference : dict
        The point that the curve is against, by covariate; empty if it is centred.
    """

    term: str
    grids: Mapping[str, Array]
    estimate: Array
    lower: Array
    upper: Array
    rows: tuple[Array, ...]
    by: str | None
    level: str | None
    held: Mapping[str, Any]
    note: str
    reference: Mapping[str, Any]


@dataclass(frozen=True)
class Tracer:
    """Computes a model's curves, with the options of ``SmoothDisplay.from_estimator``."""

    state: FittedState
    origins: Origins
    population: Population | None
    scale: str
    simultaneous: bool
    confidence_level: float

    def trace(self, question: CurveQuestion, reference: Any) -> list[Curve]:
        """Return a smooth's curves, with one for each class where the classes differ."""
        views, curves = predictor_views if self.scale == "link" else class_views, []
        for label, fit in views(self.state.fit).items():
            state = replace(self.state, fit=fit)
            own = replace(self, state=state)._trace(replace(question, state=state), reference)
            curves += own if label is None else [self._of_class(each, label) for each in own]
        return curves

    def _of_class(self, curve: Curve, label: Any) -> Curve:
        """Draw the classes as levels, or in panels of their own if the curve has levels already."""
        outcome = self.state.facts.outcome
        if curve.by is None:
            return replace(curve, by=outcome, level=str(label))
        return replace(curve, term=f"{label}:{curve.term}", held={**curve.held, outcome: label})

    def _trace(self, question: CurveQuestion, reference: Any) -> list[Curve]:
        """Evaluate each of a smooth's curves over the fitted range, in the columns' own units."""
        axes, origin, name = question.axes(in_own_units=True), None, self.origins.name
        if reference is not None:
            origin = read_reference(question, self._scaled(question, axes, reference), axes)
            axes = origin.axes
        grids = {axis: self._grid(question, axis, axes, origin) for axis in axes}
        points, by = grid_points(question, grids), question.by
        drawn = {name(a): self._restore(points.along(a)._replace(values=grids[a])) for a in axes}
        held = {axis: grid[0] for axis, grid in list(drawn.items())[2:]}
        for column, value in held_values(points).items():
            if self.origins.is_scaled(column) and not isinstance(value, str):
                value = self.origins.values(column, np.array([value]))[0]
            if self.scale == "link" or column in question.given:
                held[name(column)] = value
        start = {name(a): self._restore(origin.along(a))[0] for a in axes} if origin else {}
        shape, curves = [len(grids[axis]) for axis in axes[:2]], []
        is_split = by and (by.levels or question.is_slope)
        for curve in question.curves:
            estimate, lower, upper = self._band(points, origin, curve).reshape(3, *shape)
            curves.append(
                Curve(
                    name(question.smooth.label),
                    dict(list(drawn.items())[:2]),
                    estimate,
                    lower,
                    upper,
                    self._rows(question, axes[:2], curve),
                    name(by.columns[0] if by.is_plain else by.name) if by and is_split else None,
                    str(by.levels[curve]) if by and by.levels else None,
                    held,
                    _trouble(self.state.fit, question.smooth.labels[curve]),
                    start,
                )
            )
        return curves

    def _scaled(self, question: CurveQuestion, axes: tuple[str, ...], reference: Any) -> Any:
        """Return the reference as the model sees it, after any scalers."""
        if not any(map(self.origins.is_scaled, axes)):
            return reference
        if not isinstance(reference, Mapping):
            axes = read_reference(question, reference, axes).axes
            reference = dict(zip(axes, np.ravel(reference), strict=True))
        return {axis: self.origins.seen_values(axis, value) for axis, value in reference.items()}

    def _grid(
        self, question: CurveQuestion, axis: str, axes: tuple[str, ...], origin: Points | None
    ) -> Array:
        """Span the first two covariates, and hold any others at the middle of their range."""
        if axis in axes[2:]:
            return np.array([np.mean(question.limits(axis))])
        grid = question.span(axis, _CURVE_POINTS if len(axes) == 1 else _MAP_POINTS)
        return np.union1d(grid, origin.along(axis).values) if origin else grid

    def _restore(self, column: Column) -> Array:
        if not len(column.values):
            return column.values
        return self.origins.values(column.name, column.values, column.kind)

    def _rows(
        self, question: CurveQuestion, axes: tuple[str, ...], curve: int
    ) -> tuple[Array, ...]:
        if self.population is None:
            return ()
        features, columns, by = self.population.features, self.population.chunk.columns, question.by
        own = self.population.has_own(columns_of(question.covariates))
        if by and by.levels:
            own &= features[by.key] == curve
        keys, rows = {factor.name: factor.key for factor in question.covariates}, []
        for axis in axes:
            column = columns.get(axis) or Column(axis, features[keys[axis]], "number")
            values, period = column.values[own].astype(float), question.smooth.request.period
            values = values % period if period and axis in keys else values
            rows.append(self._restore(column._replace(values=values)))
        return tuple(rows)

    def _band(self, points: Points, origin: Points | None, curve: int) -> Array:
        options = self.simultaneous, self.confidence_level
        if self.scale == "link":
            return curve_band(points, origin, curve, *options)[[0, 2, 3]]
        fit, means = self.state.fit, self._mean_rows(points.at_level(curve))
        design = DesignMatrix.from_dense(means[:, :-1].T)
        predictor, gradients = fit.linearised_at(design, means[:, -1])
        contrasts = Contrasts(fit, gradients)
        band = np.array([predictor, *band_limits(contrasts, predictor, *options)])
        return np.where(contrasts.is_estimable, fit.link.mean(band), np.nan)

    def _mean_rows(self, points: Points) -> Array:
        """Move all rows to each point, and average their designs."""
        fit, population = self.state.fit, self.population
        assert population is not None
        some, keys = population.thinned(_MOST_VARIED_ROWS), points.set_keys
        rows = []
        for point in range(len(points)):
            there = points.take(np.full(some.chunk.size, point))
            features = {**some.features, **there.features(keys, some.chunk.columns)}
            rows.append(_mean_row(fit, features, some.weights))
        # Terms that the move leaves alone are averaged once, so they can afford every row.
        is_moved = (np.array(rows) != _mean_row(fit, some.features, some.weights)).any(axis=0)
        return np.where(is_moved, rows, _mean_row(fit, population.features, population.weights))


def _trouble(fit: Fit, label: str) -> str:
    if label in fit.aliasing.curves:
        return "collinear"
    return "separated" if label in fit.separating else ""


def _mean_row(fit: Fit, features: Features, weights: Array) -> Array:
    """Return the weighted mean of the design's rows, and then that of the offset."""
    shares = weights / weights.sum()
    row = fit.layout.design(features, len(shares)).project(shares[None])[0]
    return np.append(row, np.sum(shares * fit.layout.offset(features)))
