"""The test of independence between two samples."""

import warnings
import zlib
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from sklearn_plm._numerics.options import check_option
from sklearn_plm.dependence._asymptotic import (
    Limit,
    dissimilarity_limit,
    hoeffding_kernel,
    rank_limit,
    tau_star_kernel,
)
from sklearn_plm.dependence._dissimilarities import euclidean, gaussian
from sklearn_plm.dependence._distance import correlation_of, covariance_of
from sklearn_plm.dependence._pair_sums import pair_sums
from sklearn_plm.dependence._ranks import dense_ranks
from sklearn_plm.dependence._registry import STATISTICS
from sklearn_plm.dependence._result import IndependenceResult
from sklearn_plm.dependence._samples import Sample, check_sample

_RANK_KERNELS = {"tau_star": tau_star_kernel, "hoeffding": hoeffding_kernel}
_DISSIMILARITIES = {"dcor": (euclidean, correlation_of), "hsic": (gaussian, covariance_of)}

# In effective rows (see `Limit`): the limit is close from the first, and doubtful below the second.
_ENOUGH_ROWS, _TOO_FEW_ROWS = 50, 10
_MAX_ROWS_TO_PERMUTE_UNASKED = 2000


def independence_test(
    x: ArrayLike,
    y: ArrayLike,
    statistic: str = "tau_star",
    *,
    calibration: str = "auto",
    n_resamples: int = 999,
    random_state: int | np.random.Generator | None = 0,
) -> IndependenceResult:
    """Test whether x and y are independent, against dependence of any shape.

    The rows must be independent draws from one law. Residuals of a fitted model are not: test
    those with `sklearn_plm.ResidualIndependenceTest`.

    Parameters
    ----------
    x, y : array-like of shape (n,) or (n, columns)
        At least five paired observations, continuous or tied.
    statistic : {"tau_star", "dcor", "hsic", "hoeffding"}, default="tau_star"
        The measure of dependence: `tau_star`, `distance_correlation`, `hsic` or `hoeffding_d`.
    calibration : {"auto", "asymptotic", "permutation"}, default="auto"
        "asymptotic" uses the limiting weighted sum of chi-squared variables, which tau* of vectors
        lacks. "permutation" gives ``(1 + count) / (1 + n_resamples)``. "auto" permutes for tau* of
        vectors, and for up to 2,000 rows if they are too few for the limit, given how rare the
        rare values are.
    n_resamples : int, default=999
        The number of permutations.
    random_state : int, Generator or None, default=0
        Seeds the permutations. By default the same rows, in any order, give the same p-value.

    Returns
    -------
    IndependenceResult
        With ``statistic``, ``pvalue`` and, for tau*, ``sigma`` and ``confidence_interval()``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_plm.dependence import independence_test
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 300))
    >>> result = independence_test(x, x**2 + noise)
    >>> result.pvalue < 0.001
    True
    >>> lower, upper = result.confidence_interval()
    >>> 0 < lower < result.statistic < upper
    True
    """
    check_option("statistic", statistic, STATISTICS)
    check_option("calibration", calibration, ("auto", "asymptotic", "permutation"))
    check_scalar(n_resamples, "n_resamples", Integral, min_val=1)
    rng = _check_random_state(random_state)
    sample = check_sample(x, y, None, min_rows=5)
    if statistic == "tau_star" and not sample.is_scalar:
        if calibration == "asymptotic":
            raise ValueError(
                "calibration='asymptotic' is not available for tau* of vectors. Use "
                "calibration='permutation', or statistic='dcor' or 'hsic'."
            )
        calibration = "permutation"

    if calibration != "permutation":
        value, limit = _refer_to_limit(sample, statistic)
        pvalue, calibration = limit.pvalue, _settle_calibration(calibration, limit, len(sample.x))
    if calibration == "permutation":
        value, pvalue = _permute(sample, statistic, n_resamples, rng)
    # The interval is computed later, by when the caller may have changed x or y.
    kept = sample.take(np.arange(len(sample.x))) if statistic == "tau_star" else None
    return IndependenceResult(value, pvalue, calibration, kept)


def _check_random_state(random_state: int | np.random.Generator | None) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state cannot seed a generator: {error}") from error


def _refer_to_limit(sample: Sample, statistic: str) -> tuple[float, Limit]:
    x, y, weights = sample
    if (x == x[0]).all() or (y == y[0]).all():
        return STATISTICS[statistic](x, y), Limit(pvalue=1.0, effective_rows=np.inf)
    if statistic in _RANK_KERNELS:
        value = STATISTICS[statistic](x, y)
        return value, rank_limit(value, sample, _RANK_KERNELS[statistic])
    dissimilarity, summarise = _DISSIMILARITIES[statistic]
    sides = dissimilarity(x, weights), dissimilarity(y, weights)
    sums = pair_sums(*sides, weights)
    return summarise(sums), dissimilarity_limit(sums, *sides)


def _settle_calibration(requested: str, limit: Limit, n_rows: int) -> str:
    if requested == "asymptotic" or limit.effective_rows >= _ENOUGH_ROWS:
        return "asymptotic"
    if n_rows <= _MAX_ROWS_TO_PERMUTE_UNASKED:
        return "permutation"
    if limit.effective_rows < _TOO_FEW_ROWS:
        warnings.warn(
            "A few rare or extreme rows of x and y dominate the statistic, so its asymptotic "
            "p-value may be off. calibration='permutation' is exact, but slower.",
            stacklevel=3,
        )
    return "asymptotic"


def _permute(
    sample: Sample, statistic: str, n_resamples: int, rng: np.random.Generator
) -> tuple[float, float]:
    measure = STATISTICS[statistic]
    x, y, _ = sample.take(sample.canonical_order())
    value = measure(x, y)
    # With the seed alone, all samples would share one set of permutations and its chance error.
    fingerprint = zlib.crc32(dense_ranks(y[:, 0])[0].tobytes())
    rng = np.random.default_rng([int(rng.integers(2**32)), fingerprint])
    # Tied data repeat the observed value, up to rounding, and a repeat counts as no smaller.
    threshold = value - 1e-9 * abs(value) - 1e-14
    count = sum(measure(x, y[rng.permutation(len(y))]) >= threshold for _ in range(n_resamples))
    return value, (1 + count) / (1 + n_resamples)
