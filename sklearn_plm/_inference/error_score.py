"""An estimate of the errors' score function, -f'/f, that is monotone and deterministic."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from sklearn_plm._typing import Array

_REACH = 12.0  # in robust standard deviations; the estimate is flat beyond
_NODES_PER_BANDWIDTH = 4
_OFFSETS = np.arange(-4 * _NODES_PER_BANDWIDTH, 4 * _NODES_PER_BANDWIDTH + 1) / _NODES_PER_BANDWIDTH
_KERNEL = np.exp(-0.5 * _OFFSETS**2)
_LARGEST_TIE = 0.2


@dataclass(frozen=True)
class ErrorScore:
    """A broken line through evenly spaced nodes, plus a straight one.

    Attributes
    ----------
    first_node, spacing : float
        Where the nodes are.
    heights : array
        The broken line at the nodes. It is flat beyond them.
    slope : float
        Of the straight line.
    information : float
        The mean square of the score, which is also its mean slope.
    """

    first_node: float
    spacing: float
    heights: Array
    slope: float
    information: float

    @classmethod
    def gaussian(cls, residuals: Array, weights: Array) -> ErrorScore:
        """Return the score of normal errors, which makes the efficient estimator least squares."""
        mean, variance = _moments(residuals, weights / weights.sum())
        return cls(0.0, 1.0, np.full(2, -mean / variance), 1 / variance, 1 / variance)

    @classmethod
    def estimate(cls, residuals: Array, weights: Array, n_cases: float) -> ErrorScore:
        """Differentiate a kernel density estimate, make that monotone, and shrink it to a line.

        `weights` count copies of each residual, and `n_cases` sets the amount of smoothing.
        """
        shares = weights / weights.sum()
        mean, variance = _moments(residuals, shares)
        median, scale = _location_and_scale(residuals, weights, variance)
        bandwidth = _bandwidth(n_cases)
        reach = int(np.ceil(_REACH * _NODES_PER_BANDWIDTH / bandwidth))
        spacing = scale * bandwidth / _NODES_PER_BANDWIDTH
        first_node, size = median - reach * spacing, 2 * reach + 1

        clipped = residuals.clip(median - _REACH * scale, median + _REACH * scale)
        cell, fraction = _locate(clipped, first_node, spacing, size)
        upper = np.bincount(cell + 1, shares * fraction, size)
        counts = upper + np.bincount(cell, shares * (1 - fraction), size)
        density = np.convolve(counts, _KERNEL, "same")
        fall = np.convolve(counts, _KERNEL * _OFFSETS, "same") / (bandwidth * scale)
        nodes = np.flatnonzero(density)
        monotone = isotonic_regression(fall[nodes] / density[nodes], weights=density[nodes]).x
        heights = np.interp(np.arange(size), nodes, monotone)

        rises = np.diff(heights)[cell]
        values = heights[cell] + fraction * rises
        centre, spread = _moments(values, shares)
        line = shares @ ((values - centre) * (residuals - mean)) / variance
        # Keep the share of the curve's departure from a line that noise does not explain.
        departure = 1 - line**2 * variance / spread if spread > 0 else 0.0
        kept = max(0.0, 1 - 0.5 / max(bandwidth**3 * n_cases * departure, 0.5))
        if kept == 0 or line <= 0:
            return cls.gaussian(residuals, weights)
        mean_slope = kept * (shares @ rises) / spacing + (1 - kept) * line
        mean_square = kept**2 * spread + (1 - kept**2) * line**2 * variance
        factor = mean_slope / mean_square
        heights = factor * (kept * (heights - centre) - (1 - kept) * line * mean)
        return cls(first_node, spacing, heights, factor * (1 - kept) * line, factor * mean_slope)

    def __call__(self, residuals: Array) -> Array:
        cell, fraction = _locate(residuals, self.first_node, self.spacing, len(self.heights))
        return self.heights[cell] + fraction * np.diff(self.heights)[cell] + self.slope * residuals

    def derivative(self, residuals: Array) -> Array:
        """Return the slope of the score at each residual."""
        cell, _ = _locate(residuals, self.first_node, self.spacing, len(self.heights))
        return np.diff(self.heights)[cell] / self.spacing + self.slope


def is_coarse(y: Array, residuals: Array, weights: Array, n_cases: float) -> bool:
    """Say whether y is rounded so coarsely that the estimate would fit the rounding."""
    order = np.argsort(y)
    gaps = np.diff(y[order])
    if gaps.all() and weights.max() <= _LARGEST_TIE * weights.sum():
        return False
    starts = np.flatnonzero(np.append(True, gaps))
    shares = np.add.reduceat(weights[order], starts) / weights.sum()
    if shares.max() > _LARGEST_TIE:
        return True
    # The typical gap between values that recur. One that does not recur says nothing of rounding.
    recurs = shares[1:] * weights.sum() > 1
    if shares[1:] @ recurs < 0.5:
        return False
    step = _quantiles(gaps[gaps > 0][recurs], shares[1:][recurs] * weights.sum(), [0.5])[0]
    _, variance = _moments(residuals, weights / weights.sum())
    # The bias must stay below a shrinking standard error, so the limit falls faster than the
    # bandwidth. Its multiple comes from simulations with exponential errors, the hardest found.
    limit = 2.5 * _bandwidth(n_cases) ** 2
    return step > limit * _location_and_scale(residuals, weights, variance)[1]


def _bandwidth(n_cases: float) -> float:
    return 1.2 * n_cases**-0.2


def _moments(values: Array, shares: Array) -> tuple[float, float]:
    mean = float(shares @ values)
    return mean, float(shares @ (values - mean) ** 2)


def _location_and_scale(residuals: Array, weights: Array, variance: float) -> tuple[float, float]:
    lower, median, upper = _quantiles(residuals, weights, [0.25, 0.5, 0.75])
    deviation = np.sqrt(variance)
    return median, max(deviation / 4, min(deviation, (upper - lower) / 1.349))


def _quantiles(values: Array, weights: Array, probabilities: list[float]) -> Array:
    """Return numpy's default quantiles of the values, each repeated `weights` times."""
    order = np.argsort(values)
    counted = weights[order].cumsum()
    position = np.array(probabilities) * max(counted[-1] - 1, 0)
    whole = np.floor(position)
    below, above = values[order[np.searchsorted(counted[:-1], [whole, whole + 1], "right")]]
    return below + (position - whole) * (above - below)


def _locate(values: Array, first_node: float, spacing: float, size: int) -> tuple[Array, Array]:
    """Return the node below each value, and how far the value is towards the next."""
    position = ((values - first_node) / spacing).clip(0, size - 1 - 1e-9)
    cell = position.astype(np.intp)
    return cell, position - cell
