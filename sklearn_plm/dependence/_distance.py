"""Distance correlation and HSIC."""

import math

from numpy.typing import ArrayLike

from sklearn_plm.dependence._dissimilarities import euclidean, gaussian
from sklearn_plm.dependence._pair_sums import PairSums, pair_sums
from sklearn_plm.dependence._samples import check_sample


def distance_correlation(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the distance correlation of Székely, Rizzo and Bakirov.

    Its square is the correlation between the doubly centred Euclidean distances of x and of y.
    Two scalars take O(n log n) time. Vectors take O(n^2) time and O(n) memory, and are refused
    past 100,000 rows.

    Parameters
    ----------
    x, y : array-like of shape (n,) or (n, columns)
        At least two paired observations. The columns of a vector should be on comparable scales.
    sample_weight : array-like of shape (n,), optional
        Whole numbers act as repeated rows.

    Returns
    -------
    float
        Between 0 and 1. It is 1 for a linear relation between scalars, and 0 if x or y is constant.

    Examples
    --------
    >>> from sklearn_plm.dependence import distance_correlation
    >>> round(distance_correlation([-2, -1, 0, 1, 2], [4, 1, 0, 1, 4]), 4)
    0.5159
    """
    x, y, weights = check_sample(x, y, sample_weight, min_rows=2)
    return correlation_of(pair_sums(euclidean(x, weights), euclidean(y, weights), weights))


def hsic(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute the Hilbert-Schmidt independence criterion of Gretton and others.

    It is the mean product of the doubly centred Gaussian kernels ``exp(-d**2 / (2 * h**2))`` of x
    and of y. Each bandwidth ``h`` is the median distance between rows that differ; past 500
    distinct rows, 500 spread evenly over them stand in. It takes O(n^2) time and O(n) memory,
    and is refused past 100,000 rows.

    Parameters
    ----------
    x, y : array-like of shape (n,) or (n, columns)
        At least two paired observations. The columns of a vector should be on comparable scales.
    sample_weight : array-like of shape (n,), optional
        Whole numbers act as repeated rows, in the bandwidths too.

    Returns
    -------
    float
        Not negative, and of order 1/n under independence.

    Examples
    --------
    >>> from sklearn_plm.dependence import hsic
    >>> round(hsic([-2, -1, 0, 1, 2], [4, 1, 0, 1, 4]), 4)
    0.0123
    """
    x, y, weights = check_sample(x, y, sample_weight, min_rows=2)
    return covariance_of(pair_sums(gaussian(x, weights), gaussian(y, weights), weights))


def covariance_of(sums: PairSums) -> float:
    """Return the covariance of two dissimilarities, which only rounding can make negative."""
    return max(float(sums.covariances()[0, 1]), 0.0)


def correlation_of(sums: PairSums) -> float:
    """Return the square root of the correlation of two dissimilarities."""
    (xx, xy), (_, yy) = sums.covariances()
    if min(xx, xy, yy) <= 0:
        return 0.0
    return min(math.sqrt(xy / math.sqrt(xx * yy)), 1.0)
