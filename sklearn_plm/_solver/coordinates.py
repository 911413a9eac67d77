"""The solver's own coefficients: standardised slopes, then the constants, then the curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_plm._likelihoods.likelihood import Expansion
from sklearn_plm._numerics.linalg import compress, dependent_columns
from sklearn_plm._solver.problem import Problem
from sklearn_plm._terms.term import Curve
from sklearn_plm._typing import Array

_COLLINEAR = 1e-10
# What rounding leaves of a sum of squares whose terms cancel.
_ROUNDING = 1e-13
# A transform is kept sparse if it is wider than this, and this share of it at most is filled.
_MOST_DENSE_COLUMNS, _MOST_SPARSE_SHARE = 150, 0.1


@dataclass(frozen=True)
class Coordinates:
    """Raw coefficients are ``origin + transform @ coef``.

    With several predictors, the slopes, the intercepts and the curves each come predictor by
    predictor. The constants are the intercepts, and then the likelihood's own parameters.

    Attributes
    ----------
    origin : array
        The fit with no terms. Measuring from it keeps the digits of an outcome far from zero.
    readout : array
        From the slopes and constants to the constants and slopes in the user's units.
    n_slopes : int
        Their number, which is also the place of the first intercept.
    curves, spans : list of Curve, list of slice
        Each curve, and its coefficients.
    roughness : array
        The `Penalty.roughness` of every coefficient.
    dropped : tuple of int
        The slopes that are held at zero.
    combinations : tuple of array
        Combinations of the coefficients that the rows cannot see.
    """

    origin: Array
    transform: Any
    readout: Array
    n_slopes: int
    curves: list[Curve]
    spans: list[slice]
    roughness: Array
    dropped: tuple[int, ...] = ()
    combinations: tuple[Array, ...] = ()

    @classmethod
    def of(
        cls, problem: Problem, origin: Array, gram: Array, totals: Sequence[Array]
    ) -> Coordinates:
        """Set up from a raw `gram`, and each penalised term's columns' weighted totals."""
        layout, likelihood, sample = problem.layout, problem.likelihood, problem.sample
        width, n_predictors = layout.width, likelihood.n_predictors
        curves = [
            curve
            for information in np.full(n_predictors, likelihood.information(sample.mean_outcome))
            for term, own in zip(layout.penalised, totals, strict=True)
            for curve in term.curves(own / sample.n, sample.n, information)
        ]
        slopes, units, centres = _standardise(*layout.slope_map(), gram[:width, :width])

        n_slopes = n_predictors * len(units)
        n_rigid = n_slopes + n_predictors + likelihood.n_parameters
        roughness = np.concatenate(
            [np.zeros(n_rigid), *(each.roughness for curve in curves for each in curve.penalties)]
        )
        transform, spans, column = np.zeros((len(origin), len(roughness))), [], n_rigid
        readout = np.eye(n_rigid, k=n_slopes) + np.eye(n_rigid, k=n_slopes - n_rigid)
        for index in range(n_predictors):
            own = transform[index * width : (index + 1) * width]
            places = slice(index * len(units), (index + 1) * len(units))
            own[:, places], readout[index, places] = slopes, -centres * units
            readout[n_rigid - n_slopes :][places, places] *= units
            own[0, n_slopes + index] = 1.0
            row = width - sum(term.size for term in layout.penalised)
            for block, *_ in curves[: len(curves) // n_predictors]:
                spans.append(slice(column, column := column + block.shape[1]))
                own[row : (row := row + len(block)), spans[-1]] = block
        for back in range(1, likelihood.n_parameters + 1):
            transform[-back, n_rigid - back] = 1.0
        coordinates = cls(origin, transform, readout, n_slopes, curves, spans, roughness)
        return coordinates._without_aliased(gram, problem.determined)

    def _without_aliased(self, gram: Array, determined: Sequence[Any]) -> Coordinates:
        """Curves come first in line, so a linear term that one of them contains gives way."""
        transform, free = self.transform, self.free
        order = np.concatenate([free[self.n_slopes :], free[: self.n_slopes]])
        dropped, combinations = tuple(pair[0] for pair in determined), [p[1] for p in determined]
        for slope in dropped:
            transform[:, slope] = 0.0
        columns = transform[:, order]
        own = columns.T @ gram @ columns
        own *= (is_seen := own.diagonal() > _ROUNDING * (gram.diagonal() @ columns**2))
        for place, multiples in dependent_columns(own * is_seen[:, None], _COLLINEAR).items():
            if order[place] in dropped:  # its column is zero only because it was taken out
                continue
            combinations.append(np.bincount(order, multiples, len(self.roughness)))
            if order[place] < self.n_slopes:
                dropped = (*dropped, int(order[place]))
                transform[:, order[place]] = 0.0
        is_wide = len(self.roughness) > _MOST_DENSE_COLUMNS
        if is_wide and np.count_nonzero(transform) <= _MOST_SPARSE_SHARE * transform.size:
            transform = compress(transform)
        elif not combinations:
            return self
        return replace(self, transform=transform, dropped=dropped, combinations=tuple(combinations))

    @property
    def n_rigid(self) -> int:
        """The number of slopes and constants."""
        return len(self.readout)

    @cached_property
    def free(self) -> Array:
        """The places of the coefficients that no smoothing shrinks."""
        return (self.roughness == 0).nonzero()[0]

    def raw(self, coef: Array) -> Array:
        """Return the raw coefficients."""
        return self.origin + self.transform @ coef

    def reduce(self, matrix: Array) -> Array:
        """Convert a symmetric matrix of raw sums."""
        return self.transform.T @ (self.transform.T @ matrix).T

    def expand(self, matrix: Array) -> Array:
        """Convert a covariance or an influence matrix back to raw coefficients."""
        return self.transform @ (self.transform @ matrix.T).T

    def convert(self, raw: Expansion) -> Expansion:
        """Convert an expansion in the raw coefficients."""
        return Expansion(self.reduce(raw.gram), self.transform.T @ raw.score, raw.loss, raw.moments)


def _standardise(slopes: Array, centres: Array, gram: Array) -> tuple[Array, Array, Array]:
    """Centre and scale the columns of the `slopes`' map to raw coefficients."""
    products = gram @ slopes / gram[0, 0]
    means, squares = products[0], (slopes * products).sum(0)
    variances = squares - means**2
    varies = variances > 1e-12 * squares
    units = varies / np.sqrt(np.where(varies, variances, 1))
    slopes[0] = -means
    return slopes * units, units, means + centres
