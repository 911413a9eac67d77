"""Quantile residuals of a continuous outcome: the ranks of its errors."""

from functools import partial

import numpy as np

from sklearn_plm._checks.bins import Bins
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.refit import NO_FEATURES, Refit, is_interpolated
from sklearn_plm._checks.residuals import DEPTH, PAIR_DEPTH
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import Residuals, distance_to_fit, sum_residuals
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

_MOST_BINS = 1_023
_MOST_STEPS = 3
_CLOSE = 0.1


def rank_residuals(study: Study, projection: Projection) -> Residuals:
    """Return minus the cosines of the ranks, about a fit that is as precise as the ranks are.

    Under skewed or heavy-tailed errors, least squares misses by more than a linear correction can
    undo. So the fit first moves towards the rank-based one, until it is within sampling error.
    `projection` is centred, and weighted by the pilot's weights.
    """
    pilot, refit = study.pilot, Refit()
    residuals = _cosines_of_ranks(study, refit)
    if not projection.rank or is_interpolated(
        study, refit(pilot, study.block)[0], projection.rank + 1
    ):
        return residuals
    for _ in range(_MOST_STEPS):
        sums = sum_residuals(study, NO_FEATURES, residuals.evaluate, 0.0).design
        distance = distance_to_fit(study, residuals, projection, sums)
        if distance < _CLOSE:
            break
        # Stopping short keeps a slope that was underestimated from overshooting.
        share = 1 - np.sqrt(_CLOSE / 5 / distance)
        refit = refit.moved(share * projection.solve(sums) / residuals.slopes[0, 0])
        residuals = _cosines_of_ranks(study, refit)
    return residuals


def _cosines_of_ranks(study: Study, refit: Refit) -> Residuals:
    errors, weights = refit(study.pilot, study.block)[0], study.pilot.weights
    limit = None if study.is_complete else _MOST_BINS
    bins = Bins.from_values(errors[weights > 0], weights[weights > 0], limit, computed=True)
    table = -bins.rank_cosines(DEPTH)
    values = table[:, bins.code(errors)]

    # The slopes are differences over a window as wide as the fit's own error.
    lower, upper = bins.quantiles(np.array([0.25, 0.75]))
    window = (upper - lower or np.ptp(bins.values) or 1.0) * study.n_sampled**-0.5
    rise = table[:, bins.code(errors + window)] - table[:, bins.code(errors - window)]
    slopes = rise @ weights / (2 * window * weights.sum())
    slopes[0] = max(slopes[0], 1e-9 / window)
    evaluate = partial(_look_up, refit, bins, table)
    return Residuals(evaluate, values, slopes[:, None], (values,), (0, DEPTH, PAIR_DEPTH), 0.0)


def _look_up(refit: Refit, bins: Bins, table: Array, rows: Rows, block: DesignMatrix) -> Array:
    return table.take(bins.code(refit(rows, block)[0]), axis=1)
