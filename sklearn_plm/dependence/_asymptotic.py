"""The large-sample laws of the four statistics under independence.

Each is then a degenerate U-statistic, close to the mean of A_ij B_ij over pairs of rows, for a
centred kernel A of x and one B of y. So n times it tends to sum_ab lambda_a mu_b (chi2_1 - 1), over
the eigenvalues of A and of B. These follow each margin's own law, which takes care of ties.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_plm._numerics.null_laws import weighted_chi2_sf
from sklearn_plm._typing import Array
from sklearn_plm.dependence._dissimilarities import Dissimilarity, spread_rows
from sklearn_plm.dependence._hoeffding import SCALE
from sklearn_plm.dependence._pair_sums import PairSums
from sklearn_plm.dependence._samples import Sample

_RANK_BINS = 100
_LANDMARKS = 128
_MAX_TERMS = 500


@dataclass(frozen=True)
class Limit:
    """A statistic's place in its limiting law.

    Attributes
    ----------
    pvalue : float
    effective_rows : float
        The rows, divided by how concentrated each kernel's diagonal is. For two rare events it is
        about the expected count of both at once. The limit is poor when it is small.
    """

    pvalue: float
    effective_rows: float


def rank_limit(statistic: float, sample: Sample, kernel: Callable[[Array], Array]) -> Limit:
    """Refer a rank statistic to its limit; `kernel` maps the levels' probabilities to A or B."""
    terms, effective_rows = rank_law(sample, kernel)
    standardised = len(sample.x) * statistic / math.sqrt(2 * terms @ terms)
    return Limit(_tail(standardised, terms), effective_rows)


def rank_law(sample: Sample, kernel: Callable[[Array], Array]) -> tuple[Array, float]:
    """Return the weights of that limit's chi-squared variables, and `Limit.effective_rows`."""
    spectra, effective_rows = [], float(len(sample.x))
    for values in (sample.x, sample.y):
        shares = _level_shares(values[:, 0])
        matrix = kernel(shares)
        spectra.append(np.linalg.eigvalsh(matrix * np.sqrt(np.outer(shares, shares))))
        effective_rows /= _concentration(matrix.diagonal(), shares)
    return np.outer(*spectra).ravel(), effective_rows


def tau_star_kernel(shares: Array) -> Array:
    """Return twice P(the pair s, t lies apart from two draws) - P(s and t split two draws)."""
    under, over = shares.cumsum() - shares, shares[::-1].cumsum()[::-1] - shares
    rising = (shares * under).cumsum()
    levels = np.arange(len(shares))
    s, t = np.minimum.outer(levels, levels), np.maximum.outer(levels, levels)
    split = (s < t) * (rising[t] - rising[s] + over[t] * under[t])
    return 2 * (under[s] ** 2 + over[t] ** 2 - split)


def hoeffding_kernel(shares: Array) -> Array:
    """Return the covariance, over a random anchor, of how two levels compare with it."""
    levels = np.arange(len(shares))
    comparisons = np.sign(levels - levels[:, None]) / 2
    comparisons -= shares @ comparisons
    return math.sqrt(SCALE) * (comparisons * shares) @ comparisons.T


def dissimilarity_limit(sums: PairSums, x: Dissimilarity, y: Dissimilarity) -> Limit:
    """Refer the unbiased distance covariance or HSIC to its limit.

    The mean and the variance over permutations are exact. Only the shape of the law comes from
    the eigenvalues, so a few landmark rows are enough for them.
    """
    n = len(sums.shares)
    spectra, effective_rows = [], float(n)
    for side, row_means in zip((x, y), sums.row_means, strict=True):
        rows = spread_rows(side.points, sums.shares, _LANDMARKS)
        matrix = side.between(rows, rows)
        matrix -= matrix.mean(axis=0)
        spectra.append(np.linalg.eigvalsh(matrix.mean(axis=1)[:, None] - matrix))
        effective_rows /= _concentration(2 * row_means - row_means.mean(), sums.shares)
    (xx, xy), (_, yy) = unbiased = sums.unbiased_covariances()
    # A margin that is constant but for one or two extremes has no variance beyond rounding.
    if (unbiased.diagonal() <= 1e-13 * sums.products.diagonal()).any():
        return Limit(1.0, effective_rows)
    standardised = xy / math.sqrt(xx * yy * 2 / (n * (n - 3)))
    return Limit(_tail(standardised, np.outer(*spectra).ravel()), effective_rows)


def _level_shares(values: Array) -> Array:
    """Return the share of each distinct value, merging neighbours that are both rare."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    if len(shares) <= _RANK_BINS // 2:
        return shares
    bins = (_RANK_BINS * (shares.cumsum() - shares / 2)).astype(np.int64)
    bins[shares.argmax() :] += 1  # the commonest value must not swallow all the others
    bins[shares.argmax() + 1 :] += 1
    merged = np.bincount(bins, shares)
    return merged[merged > 0]


def _concentration(diagonal: Array, shares: Array) -> float:
    """Return 1 for a flat diagonal, and about 1/p for an event of small probability p."""
    return float(shares @ diagonal**2 / (shares @ diagonal) ** 2)


def _tail(standardised: float, terms: Array) -> float:
    """Return the tail of sum_j terms_j chi2_1, scaled to mean 0 and variance 1."""
    terms = np.sort(terms)[-_MAX_TERMS:]
    if terms[-1] <= 0:  # the landmarks were all alike: one term is the most skewed law
        terms = np.ones(1)
    return weighted_chi2_sf(terms.sum() + standardised * math.sqrt(2 * terms @ terms), terms)
