"""What a test of independence returns."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from sklearn_plm._numerics.options import check_between
from sklearn_plm.dependence._asymptotic import rank_law, tau_star_kernel
from sklearn_plm.dependence._projection import projection_sigma
from sklearn_plm.dependence._samples import Sample


@dataclass(frozen=True)
class IndependenceResult:
    """The result of `independence_test`.

    Attributes
    ----------
    statistic : float
        The measure of dependence.
    pvalue : float
        The probability, under independence, of at least as much.
    calibration : {"asymptotic", "permutation"}
        Where the p-value came from.
    """

    statistic: float
    pvalue: float
    calibration: str
    _tau_star_sample: Sample | None = field(default=None, repr=False, compare=False)

    @cached_property
    def sigma(self) -> float:
        """The standard deviation of ``sqrt(n)`` times tau*, which the power formulas take."""
        return projection_sigma(self._sample())

    def confidence_interval(self, confidence_level: float = 0.95) -> tuple[float, float]:
        """Return an interval for tau*, from the variance of its first-order projection.

        It measures dependence. To decide whether there is any, use `pvalue`. For vectors, its
        upper end is too low when there is barely enough to detect.

        Parameters
        ----------
        confidence_level : float, default=0.95
            The probability that the interval covers the true tau*.

        Returns
        -------
        lower, upper : float
            The ends of the interval.
        """
        check_between("confidence_level", confidence_level, 0, 1)
        sample, z = self._sample(), float(ndtri((1 + confidence_level) / 2))
        margin = z * self.sigma / math.sqrt(n := len(sample.x))
        lower, upper = _wilson_interval(self.statistic, margin, n)
        if sample.is_scalar and np.ptp(sample.x) and np.ptp(sample.y):
            upper = max(upper, _upper_limit(sample, self.statistic, margin, z))
        return lower, min(upper, 2 / 3)

    def _sample(self) -> Sample:
        if self._tau_star_sample is None:
            raise ValueError("sigma and confidence_interval need statistic='tau_star'.")
        return self._tau_star_sample


def _wilson_interval(estimate: float, margin: float, n: int) -> tuple[float, float]:
    """Return the values of tau* that are within their own margin of the estimate.

    Like that of a proportion, the variance falls to zero at both ends of the range, so that
    estimate +- margin would be lopsided. The range is (0, 2/3), widened by the 1/n by which an
    estimate can fall below zero.
    """
    bottom, span = -1 / n, 2 / 3 + 2 / n
    share = max(estimate - bottom, 0) / span
    anchor = (max(estimate, 0) - bottom) / span
    spread = (margin / span) ** 2 / (anchor * (1 - anchor))
    centre = (share + spread / 2) / (1 + spread)
    half_width = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    lower, upper = bottom + span * (centre - half_width), bottom + span * (centre + half_width)
    return min(lower, estimate), max(upper, estimate)


def _upper_limit(sample: Sample, estimate: float, margin: float, z: float) -> float:
    """Allow for dependence that the sample missed, of which sigma then shows nothing either.

    Near independence, n tau* is sum_j lambda_j ((Z_j + delta_j)^2 - 1), so its variance rises by at
    most 4 max(lambda) for each unit of its mean. As in Wilson's interval, the rise ends at 1/3.
    """
    largest = float(rank_law(sample, tau_star_kernel)[0].max())
    rise = z**2 * 4 * largest / len(sample.x) * max(1 - 3 * estimate, 0)
    return estimate + rise / 2 + math.sqrt(margin**2 + rise**2 / 4)
