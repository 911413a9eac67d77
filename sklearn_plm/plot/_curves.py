"""The numbers behind `SmoothDisplay`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_plm._data.chunks import Chunk
from sklearn_plm._estimators.state import Features, FittedState
from sklearn_plm._formula.factors import Factor
from sklearn_plm._inference.contrasts import Contrasts
from sklearn_plm._inference.fit import Fit
from sklearn_plm._reports.bands import band, band_limits
from sklearn_plm._tables.columns import Column
from sklearn_plm._terms.smooth import Smooth
from sklearn_plm._typing import Array
from sklearn_plm.plot._drawing import evenly
from sklearn_plm.plot._source import Origins, read_weights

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
        The value of each covariate after the second.
    note : str
        "collinear" or "separated" if the curve cannot be trusted for that reason, or else empty.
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


@dataclass(frozen=True)
class Population:
    """The complete rows of positive weight, as columns and as the model's features."""

    chunk: Chunk
    features: Features
    weights: Array

    @classmethod
    def read(cls, state: FittedState, X: Any, sample_weight: Any) -> Population:
        """Read what the model sees of the user's rows."""
        table = state.encoder.align(X, state.facts.estimator)
        weights = read_weights(table, sample_weight)
        chunk = Chunk({name: table.column(name) for name in state.encoder.columns}, table.n_rows)
        kept = np.all([weights > 0, *(~gap for gap in chunk.gaps().values())], axis=0)
        if not kept.any():
            raise ValueError("X has no row with all its covariates and a positive sample_weight.")
        chunk = chunk.take(kept, int(kept.sum()))
        return cls(chunk, state.encoder.features(chunk, "raise")[0], weights[kept])

    def thinned(self, most: int) -> Population:
        """Return at most `most` rows."""
        index = evenly(self.chunk.size, most)
        features = {key: values[index] for key, values in self.features.items()}
        return Population(self.chunk.take(index, len(index)), features, self.weights[index])


@dataclass(frozen=True)
class Tracer:
    """Computes a model's curves, with the options of ``SmoothDisplay.from_estimator``."""

    state: FittedState
    origins: Origins
    population: Population | None
    scale: str
    simultaneous: bool
    confidence_level: float

    def trace(self, smooth: int, curve: int) -> Curve:
        """Evaluate one curve of one smooth over the fitted range."""
        basis = self.state.fit.layout.smooths[smooth]
        term, name = basis.request, self.origins.name
        factors = [self.state.encoder.factor(key) for key in term.keys]
        grids = _grids(basis)
        points = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*grids, indexing="ij")])
        by = self.state.encoder.factor(term.by) if term.by else None
        if self.scale == "link":
            options = None, self.simultaneous, self.confidence_level
            table = band(self.state.fit, smooth, curve, points, *options)
            limits = table[["effect", "lower", "upper"]].to_numpy().T
        else:
            limits = self._expected_outcome(factors, points, _codes_of_level(self.state, by, curve))

        rows = []
        if self.population is not None:
            features = self.population.features
            own = features[by.key] == curve if by and by.levels else slice(None)
            for factor in factors[:2]:
                values = features[factor.key][own].astype(float)
                rows.append(self._restore(factor, values % term.period if term.period else values))
        named = [(name(f.name), self._restore(f, g)) for f, g in zip(factors, grids, strict=True)]
        estimate, lower, upper = limits.reshape(3, *map(len, grids[:2]))
        return Curve(
            name(term.label),
            dict(named[:2]),
            estimate,
            lower,
            upper,
            tuple(rows),
            name(by.columns[0] if by.is_plain else by.name) if by else None,
            str(by.levels[curve]) if by and by.levels else None,
            {covariate: grid[0] for covariate, grid in named[2:]},
            _trouble(self.state.fit, term.curve_labels[curve]),
        )

    def _restore(self, factor: Factor, values: Array) -> Array:
        if factor.code is not None or not len(values):
            return values
        return self.origins.values(factor.name, values, self.state.encoder.kinds[factor.name])

    def _expected_outcome(
        self, factors: Sequence[Factor], points: Array, codes: Mapping[str, int]
    ) -> Array:
        """Move all rows to each point, average their predictors, and undo the link."""
        fit, population = self.state.fit, self.population
        assert population is not None
        some = population.thinned(_MOST_VARIED_ROWS)
        fixed = {key: np.full(some.chunk.size, code) for key, code in codes.items()}
        moved = np.array(
            [
                _mean_row(fit, {**self._moved(some, factors, point), **fixed}, some.weights)
                for point in points
            ]
        )
        # Terms that the move leaves alone are averaged once, so they can afford every row.
        is_moved = (moved != _mean_row(fit, some.features, some.weights)).any(axis=0)
        means = np.where(is_moved, moved, _mean_row(fit, population.features, population.weights))
        design, offset = means[:, :-1], means[:, -1]

        predictor, options = (
            design @ fit.raw_coef + offset,
            (self.simultaneous, self.confidence_level),
        )
        limits = band_limits(Contrasts.of(fit, design), predictor, *options)
        return fit.likelihood.link.mean(np.array([predictor, *limits]))

    def _moved(self, rows: Population, factors: Sequence[Factor], point: Array) -> Features:
        """Set the smooth's covariates to `point`, in every term that holds them."""
        size, settings = rows.chunk.size, list(zip(factors, point, strict=True))
        columns = {
            factor.name: Column(factor.name, np.full(size, value), "number")
            for factor, value in settings
            if factor.code is None
        }
        expressions = {factor.code: value for factor, value in settings if factor.code}
        features = dict(rows.features)
        for factor in self.state.encoder.factors:
            if factor.code in expressions:
                features[factor.key] = np.full(size, expressions[factor.code])
            elif columns.keys() & factor.columns and not (factor.levels and factor.is_plain):
                features[factor.key] = factor.encode(factor.evaluate(rows.chunk.columns | columns))
        return features


def _grids(basis: Smooth) -> list[Array]:
    """Span the first two covariates, and hold any others at the middle of their range."""
    ranges = [(0, basis.request.period)] if basis.request.period else list(basis.ranges)
    count = _CURVE_POINTS if len(ranges) == 1 else _MAP_POINTS
    spanned = [np.linspace(low, high, count) for low, high in ranges[:2]]
    return spanned + [np.array([(low + high) / 2]) for low, high in ranges[2:]]


def _trouble(fit: Fit, label: str) -> str:
    if label in fit.aliasing.curves:
        return "collinear"
    return "separated" if label in fit.separating else ""


def _codes_of_level(state: FittedState, by: Factor | None, curve: int) -> dict[str, int]:
    """Return the code of a curve's level in each feature that holds the factor, as g or C(g)."""
    if by is None or by.levels is None:
        return {}
    return {
        factor.key: factor.levels.index(by.levels[curve])
        for factor in state.encoder.factors
        if factor.levels
        and (factor is by or (factor.columns == by.columns and factor.is_plain and by.is_plain))
    }


def _mean_row(fit: Fit, features: Features, weights: Array) -> Array:
    """Return the weighted mean of the design's rows, and then that of the offset."""
    shares = weights / weights.sum()
    row = fit.layout.design(features, len(shares)).project(shares[None])[0]
    return np.append(row, np.sum(shares * fit.layout.offset(features)))
