"""The shape of the misfit in each block: a series estimate of the mean working residual."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from sklearn_plm._checks.bins import Bins
from sklearn_plm._checks.features import Features, Members
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import Residuals, Totals
from sklearn_plm._numerics.linalg import solve
from sklearn_plm._typing import Array

_GRID_POINTS = 41


@dataclass(frozen=True)
class Shapes:
    """Each block's features on a grid, and their coefficients.

    Attributes
    ----------
    grids : mapping of str to array
        Values or levels of each variable.
    tables, factors : mapping of str to array
        Those of `Features`, on the grids.
    coefs : mapping of tuple of str to array
        By each block's variables.
    """

    grids: Mapping[str, Array]
    tables: Mapping[str, Array]
    factors: Mapping[str, Array]
    coefs: Mapping[Members, Array]

    def evaluate(self, members: Members) -> Array:
        """Return the misfit of one block, with an axis for each of its variables."""
        coef = self.coefs[members]
        if len(members) == 1:
            return coef @ self.tables[members[0]]
        first, second = (self.factors[name] for name in members)
        return first.T @ coef.reshape(len(first), len(second)) @ second


# Resampling has no use for the shapes, so the tests leave them to be estimated on request.
LazyShapes = Callable[[], Shapes]


def estimate_shapes(
    study: Study, features: Features, residuals: Residuals, totals: Totals
) -> Shapes:
    """Take one scoring step along each block's features."""
    pilot = study.pilot
    information = pilot.weights * residuals.slopes[0]
    coefs = {}
    for members, sums in zip(features.blocks, totals.blocks, strict=True):
        columns = features.columns(members, pilot)
        gram = columns * information @ columns.T
        # A ridge of some ten rows tames the features that the data barely support. It is not
        # scaled by feature, so that those which a statistic plays down are smoothed away too.
        ridge = 10 * gram.diagonal().max(initial=0) / study.n_cases or 1.0
        coefs[members] = solve(gram + ridge * np.eye(len(gram)), sums[0])

    grids = {name: _grid(variable.bins) for name, variable in features.variables.items()}

    def on_grids(tables: Mapping[str, Array]) -> dict[str, Array]:
        return {
            name: _interpolate(table, features.variables[name].bins, grids[name])
            for name, table in tables.items()
        }

    return Shapes(grids, on_grids(features.tables), on_grids(features.factors), coefs)


def _grid(bins: Bins) -> Array:
    if bins.levels is not None:
        return np.fromiter(bins.levels, object, len(bins.levels))
    if len(bins.values) <= _GRID_POINTS // 4:
        return bins.values
    lower, upper = bins.quantiles(np.array([0.01, 0.99]))
    if lower == upper:
        lower, upper = bins.values[[0, -1]]
    return np.linspace(lower, upper, _GRID_POINTS)


def _interpolate(table: Array, bins: Bins, grid: Array) -> Array:
    if bins.levels is not None:
        return table
    position = np.interp(grid, bins.values, np.arange(len(bins.values)))
    below = position.astype(np.intp)
    above = np.minimum(below + 1, len(bins.values) - 1)
    return table[:, below] + (position - below) * (table[:, above] - table[:, below])
