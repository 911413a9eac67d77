"""Quantile residuals of a continuous outcome: the ranks of its errors."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_plm._lack_of_fit.bins import Bins
from sklearn_plm._lack_of_fit.pilot import copies_of
from sklearn_plm._lack_of_fit.projection import Projection
from sklearn_plm._lack_of_fit.refit import NO_FEATURES, Refit, check_not_perfect
from sklearn_plm._lack_of_fit.residuals import DEPTH, PAIR_DEPTH
from sklearn_plm._lack_of_fit.scores import Residuals, sum_residuals
from sklearn_plm._lack_of_fit.study import Study
from sklearn_plm._numerics.block import Block
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._numerics.typing import Array

_MOST_BINS = 1_023
_MOST_STEPS = 3


def rank_residuals(study: Study, projection: Projection) -> Residuals:
    """Return minus the cosines of the ranks, about a fit that is as precise as the ranks are.

    Under skewed or heavy-tailed errors, least squares misses by more than a linear correction can
    undo. So the fit first moves towards the rank-based one, until it is within sampling error.
    `projection` is centred, and weighted by the pilot's weights.
    """
    pilot, refit = study.pilot, Refit()
    if study.n_cases > projection.rank + 1:
        check_not_perfect(study, refit(pilot, study.block)[0])
    residuals = _cosines_of_ranks(study, refit)
    if not projection.rank:
        return residuals
    for steps_left in range(_MOST_STEPS, -1, -1):
        sums = sum_residuals(study, NO_FEATURES, residuals.evaluate, 0.0).design
        squares = (pilot.weights * residuals.values[0]) ** 2 / copies_of(pilot)
        # About one if nothing was fitted, and zero at the rank-based fit.
        distance = np.sum((projection.whitener @ sums) ** 2) / (
            projection.leverages(squares).sum() or np.inf
        )
        if distance < 0.1 or not steps_left:
            break
        share = 1 - np.sqrt(0.02 / distance)
        refit = refit.moved(share * projection.solve(sums) / residuals.slopes[0, 0])
        residuals = _cosines_of_ranks(study, refit)

    # Ranks keep their sum of squares, so what the fit took along the design returns across it.
    spent = projection.rank * max(1 - distance, 0)
    root = residuals.values.copy()
    root[0] *= np.sqrt(study.n_cases / max(study.n_cases - spent, 1))
    return replace(residuals, roots=(root,))


def _cosines_of_ranks(study: Study, refit: Refit) -> Residuals:
    errors, weights = refit(study.pilot, study.block)[0], study.pilot.weights
    limit = None if study.is_complete else _MOST_BINS
    bins = Bins.from_values(errors[weights > 0], weights[weights > 0], limit, computed=True)
    table = -bins.rank_cosines(DEPTH)
    values = table[:, bins.code(errors)]

    # The slopes are differences over a window that narrows like a kernel's bandwidth.
    lower, upper = bins.quantiles(np.array([0.25, 0.75]))
    window = (upper - lower or np.ptp(bins.values) or 1.0) * len(errors) ** (-1 / 2)
    rise = table[:, bins.code(errors + window)] - table[:, bins.code(errors - window)]
    slopes = rise @ weights / (2 * window * weights.sum())
    slopes[0] = max(slopes[0], 1e-9 / window)
    evaluate = partial(_look_up, refit, bins, table)
    return Residuals(evaluate, values, slopes[:, None], (values,), (0, DEPTH, PAIR_DEPTH), 0.0)


def _look_up(refit: Refit, bins: Bins, table: Array, rows: Rows, block: Block) -> Array:
    return table.take(bins.code(refit(rows, block)[0]), axis=1)
