"""Tests of a curve that do not depend on how much it was smoothed."""

from __future__ import annotations

import numpy as np
from scipy import linalg, special

from sklearn_plm._numerics.linalg import independent_factor, positive_solver, standardise_in_turn
from sklearn_plm._numerics.null_laws import cauchy_combination
from sklearn_plm._solver.penalties import Penalties
from sklearn_plm._typing import Array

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


def effect_test(components: Array, dof: float) -> tuple[float, float]:
    """Return the statistic and the p-value for the hypothesis that a curve is zero."""
    most = max(int(min(dof, 1e3)) // _DOF_PER_DIRECTION, 1)
    squares = components[:most] ** 2
    if not len(squares):
        return np.nan, np.nan
    dimensions = np.unique(np.minimum(_DIMENSIONS, len(squares)))
    statistics = np.cumsum(squares)[dimensions - 1]
    pvalues = wald_pvalue(statistics, dimensions, dof)
    best = np.lexsort((-statistics, pvalues))[0]
    return float(statistics[best]), cauchy_combination(pvalues)


def directions_of(penalties: Penalties, curves: list[slice]) -> list[Array]:
    """List each curve's coefficients from the smoothest, taking its penalties in turn."""
    ranks = np.zeros(len(penalties.roughness))
    for span in penalties.spans:
        roughness = penalties.roughness[span]
        ranks[span] = (roughness.argsort(kind="stable").argsort() + 1) * (roughness > 0)
    return [curve.start + ranks[curve].argsort(kind="stable") for curve in curves]


def components(
    gram: Array, penalty: Array, meat: Array, scale: float, sums: Array, own: Array
) -> Array:
    """Return independent standard scores of each row of `sums`, along the `own` coefficients.

    The other terms are refitted without the curve, under their own penalties.
    """
    others = np.delete(np.arange(len(gram)), own)
    penalty = penalty[others][:, others]
    carried = positive_solver(gram[others][:, others] + penalty)(gram[others][:, own])
    contrasts = np.eye(len(gram))[own]
    contrasts[:, others] = -carried.T
    bias = carried.T @ penalty @ carried

    # In these coordinates the model's own covariance is a multiple of the identity.
    information = contrasts @ gram @ contrasts.T + bias
    factor, kept = independent_factor(information, 1e-7 * gram.diagonal()[own])
    if not len(kept):
        return np.empty((len(sums), 0))
    kept, factor = kept[:_MOST_DIRECTIONS], factor[:_MOST_DIRECTIONS, :_MOST_DIRECTIONS]
    whitener = linalg.solve_triangular(factor, np.eye(len(kept)), lower=True)
    covariance = (contrasts @ meat @ contrasts.T + scale * bias)[kept][:, kept]
    variances, axes = np.linalg.eigh(whitener @ covariance @ whitener.T)
    variances = np.maximum(variances, _LEAST_VARIANCE * variances.mean())
    scores = whitener @ (contrasts @ sums.T)[kept]
    return standardise_in_turn(scores, axes * variances @ axes.T, np.zeros(len(kept)))[0].T
