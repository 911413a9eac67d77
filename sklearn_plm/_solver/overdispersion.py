"""Whether counts out of trials vary more than independent trials allow (Dean, 1992)."""

import numpy as np
from scipy import special

from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.likelihood import Batch
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._typing import Array

# A false alarm only widens the intervals a little, and a miss narrows them.
_LEVEL = 0.05


def is_overdispersed(fit: PenalisedFit) -> bool:
    """Test stage one's fit for a correlation between the trials of a row."""
    problem, coordinates = fit.problem, fit.coordinates
    arguments = coordinates.raw(fit.point.coef), coordinates.expand(fit.objective.inverse)
    return shows_excess(problem.batches.sum(_batch_sums, problem.likelihood, *arguments), _LEVEL)


def _batch_sums(batch: Batch, likelihood: ExponentialFamily, raw: Array, inverse: Array) -> Array:
    working = likelihood.working_at(batch, raw)
    leverages = batch.design.quadratic_form(inverse) * working.weights / batch.rows.cases
    return pair_sums(batch.rows, working.mean, leverages)


def pair_sums(rows: Rows, mean: Array, leverages: Array | float) -> Array:
    """Sum the products of residuals over the pairs of trials in each row.

    Return that sum, shifted so as to be like a sum of squares, with its mean and its variance.
    """
    trials, each, left = (
        np.asarray(rows.precisions),
        mean * (1 - mean),
        1 - np.minimum(leverages, 1),
    )
    own = trials * (rows.y * (1 - mean) ** 2 + (1 - rows.y) * mean**2)
    shift = np.maximum(trials - 1, 0) * each
    products = (trials * (rows.y - mean)) ** 2 - own
    variances = 2 * trials * shift * each * left * rows.weights / rows.cases
    return np.array([products + shift, shift * left, variances]) @ rows.weights


def shows_excess(sums: Array, level: float) -> bool:
    """Judge the `pair_sums` by the chi-squared law that has their mean and variance."""
    total, mean, variance = sums
    dof = 2 * mean**2 / variance if variance > 0 else 0.0
    return bool(dof > 0.5 and special.chdtrc(dof, max(total, 0) * dof / mean) < level)
