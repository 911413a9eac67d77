"""Tests of a curve that do not depend on how much it was smoothed."""

from __future__ import annotations

import numpy as np
from scipy import linalg, special

from sklearn_plm._fitting.record import SmoothSums
from sklearn_plm._numerics.linalg import independent_factor, positive_solver, standardise_in_turn
from sklearn_plm._numerics.null_laws import cauchy_combination
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.protocol import RIDGE

_DIMENSIONS = np.array([1, 2, 4, 8, 16])
_MOST_DIRECTIONS = int(_DIMENSIONS[-1])
# Of the average. A sandwich can show next to none along a direction that rests on a few rows.
_LEAST_VARIANCE = 0.85
# With few residual degrees of freedom, or few clusters, only a few directions can be judged.
_DOF_PER_DIRECTION = 5


def wald_pvalue(statistic: Array | float, df: Array | int, dof: float) -> Array:
    """Refer a Wald statistic to the chi-squared law or, given finite `dof`, to the F law."""
    return (
        special.chdtrc(df, statistic) if np.isinf(dof) else special.fdtrc(df, dof, statistic / df)
    )


def effect_test(sums: SmoothSums, curve: int, scale: float, dof: float) -> tuple[float, float]:
    """Return the statistic and the p-value for the hypothesis that a curve is zero."""
    most = max(int(min(dof, 1e3)) // _DOF_PER_DIRECTION, 1)
    squares = components(sums, curve, sums.moments, scale)[:most] ** 2
    if not len(squares):
        return np.nan, np.nan
    dimensions = np.unique(np.minimum(_DIMENSIONS, len(squares)))
    statistics = np.cumsum(squares)[dimensions - 1]
    pvalues = wald_pvalue(statistics, dimensions, dof)
    best = np.lexsort((-statistics, pvalues))[0]
    return float(statistics[best]), cauchy_combination(pvalues)


def components(sums: SmoothSums, curve: int, moments: Array, scale: float) -> Array:
    """Return independent standard scores of `moments` along a curve's directions, in order.

    The other terms are refitted without the curve, under their own penalties.
    """
    own = sums.curves[curve]
    others = np.delete(np.arange(len(moments)), own)
    gram, penalty = sums.gram, sums.penalty[others]
    carried = positive_solver(gram[others][:, others], penalty + RIDGE)(gram[others][:, own])
    contrasts = np.eye(len(moments))[own]
    contrasts[:, others] = -carried.T
    bias = (carried.T * penalty) @ carried

    # In these coordinates the model's own covariance is a multiple of the identity.
    information = contrasts @ gram @ contrasts.T + bias
    factor, kept = independent_factor(information, 1e-7 * gram.diagonal()[own])
    if not len(kept):
        return np.empty(0)
    kept, factor = kept[:_MOST_DIRECTIONS], factor[:_MOST_DIRECTIONS, :_MOST_DIRECTIONS]
    whitener = linalg.solve_triangular(factor, np.eye(len(kept)), lower=True)
    covariance = (contrasts @ sums.meat @ contrasts.T + scale * bias)[kept][:, kept]
    variances, axes = np.linalg.eigh(whitener @ covariance @ whitener.T)
    variances = np.maximum(variances, _LEAST_VARIANCE * variances.mean())
    scores = whitener @ (contrasts @ moments)[kept]
    return standardise_in_turn(scores, axes * variances @ axes.T, np.zeros(len(kept)))[0]
