"""Quantile residuals of additive errors: their ranks."""

from functools import partial

import numpy as np

from sklearn_plm._checks.examination import DEPTH, PAIR_DEPTH, ExaminedRows
from sklearn_plm._checks.residuals.errors import Refit, is_interpolated
from sklearn_plm._checks.sample.bins import Bins
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.sample.projection import Projection
from sklearn_plm._checks.scores.features import NO_FEATURES
from sklearn_plm._checks.scores.totals import Residuals, distance_to_fit, sum_residuals
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

_MOST_BINS = 1_023
_MOST_STEPS = 10
_CLOSE = 0.1


def rank_residuals(pilot: Pilot, projection: Projection) -> Residuals:
    """Return minus the cosines of the ranks, about a fit that is as precise as the ranks are.

    Under skewed or heavy-tailed errors, least squares misses by more than a linear correction can
    undo. So the fit first moves towards the rank-based one, until it is within sampling error.
    `projection` is centred, and weighted by the pilot's weights.
    """
    refit = Refit()
    residuals = _cosines_of_ranks(pilot, refit, projection)
    if not projection.rank or is_interpolated(pilot, refit.of(pilot), projection.rank + 1):
        return residuals
    leverages = pilot.leverages(projection)
    for _ in range(_MOST_STEPS):
        sums = sum_residuals(pilot, NO_FEATURES, residuals.evaluate, 0.0).design
        distance = distance_to_fit(pilot, residuals, sums, leverages / residuals.slopes[0])
        if distance < _CLOSE:
            break
        # Stopping short keeps a slope that was underestimated from overshooting.
        share = 1 - np.sqrt(_CLOSE / 5 / distance)
        refit = refit.moved(share * residuals.projection.solve(sums))
        residuals = _cosines_of_ranks(pilot, refit, projection)
    return residuals


def _cosines_of_ranks(pilot: Pilot, refit: Refit, projection: Projection) -> Residuals:
    errors, weights = refit.of(pilot), pilot.rows.weights
    limit = None if pilot.is_complete else _MOST_BINS
    bins = Bins.from_values(errors[weights > 0], weights[weights > 0], limit, computed=True)
    # Errors that differ by less than the fit's own error have no order of their own: in a point
    # mass, theirs would be that of the covariates. So ranks are averaged over a window that wide.
    # The central 95% spans four standard deviations, and ignores a wild outlier.
    spread = np.ptp(bins.quantiles(np.array([0.025, 0.975]))) / 4 or np.ptp(bins.values) or 1.0
    ranks, density = bins.smooth_ranks(spread * np.sqrt((projection.rank + 1) / pilot.n_sampled))
    orders = np.pi * np.arange(1, DEPTH + 1)[:, None]
    table = -np.sqrt(2) * np.cos(orders * ranks)
    table -= (table @ bins.shares)[:, None]
    slopes = np.sqrt(2) * orders * np.sin(orders * ranks) @ (density * bins.shares)
    values, evaluate = table[:, bins.code(errors)], partial(_look_up, refit, bins, table)
    parts = values, slopes[:, None], (values,), projection.reweighted(slopes[0])
    return Residuals(evaluate, *parts, (0, DEPTH, PAIR_DEPTH), 0.0)


def _look_up(
    refit: Refit, bins: Bins, table: Array, rows: ExaminedRows, block: DesignMatrix
) -> Array:
    return table.take(bins.code(refit(rows, block)[0]), axis=1)
