"""Whether the errors of a linear model share one variance: Koenker's (1981) test.

Squared residuals are regressed on the design, and on the leverage for a variance that grows at
both ends of a covariate.
"""

import numpy as np
from scipy import linalg, special

from sklearn_plm._likelihoods.likelihood import Scores
from sklearn_plm._numerics.linalg import standardise_in_turn
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._typing import Array


def one_variance_pvalue(
    scores: Partitions[Scores], whitening: Array, scale: float, has_precisions: bool
) -> float:
    """Return the p-value, for a design that is orthonormal when multiplied by `whitening`."""
    gram, across, own = scores.sum(_sums, whitening @ whitening.T, scale, has_precisions)
    reduction = linalg.block_diag(np.eye(3), whitening)
    sums = reduction.T @ np.block([[own, across], [across.T, gram]]) @ reduction
    centred = sums[1:, 1:] - np.outer(sums[0, 1:], sums[0, 1:] / sums[0, 0])
    floors = 1e-8 * sums.diagonal()[1:]
    found, kept = standardise_in_turn(centred[0, 1:], centred[1:, 1:], floors[1:])
    if not len(kept) or centred[0, 0] <= floors[0]:
        return np.nan
    return float(special.chdtrc(len(kept), sums[0, 0] * (found @ found) / centred[0, 0]))


def _sums(
    scores: Scores, inverse: Array, scale: float, has_precisions: bool
) -> tuple[Array, Array, Array]:
    """Return the cross-products of the design, and of one, the square and the leverage."""
    rows, design, score, weights, _ = scores
    cases = np.ones(len(rows)) if has_precisions else weights
    squares = score**2 / (weights * cases * scale).clip(1e-300)
    columns = np.array([np.ones(len(rows)), squares, design.quadratic_form(inverse)])
    return *design.normal_equations(cases, columns * cases), columns * cases @ columns.T
