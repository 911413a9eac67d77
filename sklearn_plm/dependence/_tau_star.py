"""The sign covariance tau* of Bergsma and Dassios."""

import numpy as np
from numpy.typing import ArrayLike

from sklearn_plm._typing import Array
from sklearn_plm.dependence._ranks import concordance_sums, dense_ranks, sort_pairs
from sklearn_plm.dependence._samples import check_sample, subset_weight
from sklearn_plm.dependence._tau_star_tree import total_score
from sklearn_plm.dependence._tau_star_vectors import vector_tau_star


def tau_star(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the sign covariance tau* of Bergsma and Dassios.

    It is the mean of ``a(x1, x2, x3, x4) * a(y1, y2, y3, y4)`` over quadruples of distinct rows.
    ``a`` is 1 if the pair (1, 3) lies strictly below or above the pair (2, 4), -1 if (1, 2) lies
    strictly below or above (3, 4), and 0 otherwise. For vectors, "below" means in every coordinate.

    Parameters
    ----------
    x, y : array-like of shape (n,) or (n, columns)
        At least four paired observations. Ties are allowed.
    sample_weight : array-like of shape (n,), optional
        A quadruple counts with the product of its weights.

    Returns
    -------
    float
        About 0 under independence, and 2/3 for a monotone relation without ties.

    Notes
    -----
    Two scalars take O(n log n) time, and the result is exact. With one vector it is exact up to
    500 rows, and with two up to 200. Past that it is an incomplete U-statistic, over the
    quadruples within random blocks of rows. The same rows always give the same blocks.

    Examples
    --------
    >>> from sklearn_plm.dependence import tau_star
    >>> round(tau_star([1, 2, 3, 4, 5], [1, 4, 9, 16, 25]), 4)
    0.6667
    """
    sample = check_sample(x, y, sample_weight, min_rows=4)
    if not sample.is_scalar:
        return vector_tau_star(sample)
    x_ranks, x_levels = dense_ranks(sample.x[:, 0])
    y_ranks, y_levels = dense_ranks(sample.y[:, 0])
    weights = sample.weights
    if x_levels == y_levels == len(weights) and weights.min() == 1:
        return _tau_star_of_permutation(x_ranks, y_ranks, weights)
    if x_levels < y_levels:  # the tree is over y, so let y have the fewer levels
        x_ranks, y_ranks = y_ranks, x_ranks
    score = total_score(*sort_pairs(x_ranks, y_ranks, weights), min(x_levels, y_levels))
    return float(score) / (3 * subset_weight(weights, 4))


def _tau_star_of_permutation(x_ranks: Array, y_ranks: Array, ones: Array) -> float:
    """Use the closed form that holds without ties and weights.

    There tau* = 12 D + 24 R, for Hoeffding's unscaled D and the R of Blum, Kiefer and Rosenblatt.
    D needs each row's concordance, and 4 R is the squared distance covariance of the ranks. Their
    terms in x^2 y^2 cancel, and what depends on one margin alone is a polynomial in n.
    """
    n = len(ones)
    permutation = np.empty_like(y_ranks)
    permutation[x_ranks] = y_ranks
    x, y = np.arange(n) - (n - 1) / 2, permutation - (n - 1) / 2
    concordance, distance_products = concordance_sums(x, y, ones, permutation)
    row_terms = float((concordance * (0.75 * (n - 3) * concordance - 6 * x * y)).sum())
    margins = n * (n - 1) * (n + 3) * (7 * n - 5) / 12
    return (row_terms + 6 * distance_products - margins) / (n * (n - 1) * (n - 2) * (n - 3))
