"""Tail probabilities of the laws that test statistics follow under their null hypotheses."""

import math

import numpy as np
from scipy.optimize import brentq

from sklearn_plm._typing import Array

# The upper half of a hyperbola that leaves the real axis upright and then leans to the right,
# where exp(-s x) dies out. It stays steeper than 45 degrees, so that a normal factor dies out too.
_STEP = 0.1
_LEAN = 0.4
_NODES = _STEP * (np.arange(66) + 0.5)
_PATH = _LEAN * (np.cosh(_NODES) - 1) + 1j * np.sinh(_NODES)
_PATH_STEPS = _STEP * (_LEAN * np.sinh(_NODES) + 1j * np.cosh(_NODES))


def weighted_chi2_sf(statistic: float, weights: Array) -> float:
    """Return P(sum_j weights[j] Z_j^2 > statistic), for independent standard normal Z_j.

    The moment generating function M is inverted along a path through the saddlepoint of
    M(s) exp(-s x) / s. Nothing cancels there, so even tiny tails keep about eight digits.

    Weights that are not positive, such as eigenvalues that rounding has pushed below zero, are
    dropped. With none left there is nothing to test, and the result is 1.
    """
    weights = np.asarray(weights, dtype=np.float64)
    if math.isnan(statistic) or not np.isfinite(weights).all():
        return math.nan
    weights = weights[weights > 0]
    if weights.size == 0:
        return 1.0
    largest = float(weights.max())
    weights, threshold = weights / largest, float(statistic) / largest
    mean = float(weights.sum())
    if threshold < 1e-32:  # the lower tail is below sqrt(threshold)
        return 1.0
    if threshold > 2 * mean + 3000:  # Chernoff's bound at s = 1/4 underflows
        return 0.0

    saddle = _saddlepoint(threshold, weights, mean)
    tilted = 2 * weights / (1 - 2 * saddle * weights)
    width = 1 / math.sqrt(tilted @ tilted / 2 + saddle**-2)
    offsets = width * _PATH
    # log(1 - offset * tilted) in real arithmetic, which numpy vectorises.
    real = 1 - np.multiply.outer(offsets.real, tilted)
    imaginary = np.multiply.outer(-offsets.imag, tilted)
    log_ratio = (
        -0.25 * np.log(real**2 + imaginary**2).sum(axis=1)
        - 0.5j * np.arctan2(imaginary, real).sum(axis=1)
        - threshold * offsets
    )
    log_peak = -0.5 * np.log1p(-2 * saddle * weights).sum() - saddle * threshold
    integral = (np.exp(log_ratio) / (saddle + offsets)) @ _PATH_STEPS
    tail = math.exp(log_peak) * width * float(integral.imag) / math.pi
    # A path to the left of the pole at zero misses its residue.
    return tail if saddle > 0 else 1 + tail


def _saddlepoint(threshold: float, weights: Array, mean: float) -> float:
    """Find the saddlepoint on the side of the smaller tail. The largest weight is 1."""
    poles = 0.5 / np.maximum(weights, 1e-300)

    def slope(s: float) -> float:
        """Return the log integrand's slope, with its poles multiplied out."""
        return (s * (0.5 * (1 / (poles - s)).sum() - threshold) - 1) * min(1 - 2 * s, 1)

    if threshold >= mean:
        bracket = 0.5 / (mean + 1), 0.5 - 0.5 / (threshold + 5)
    else:
        bracket = -(len(weights) + 2) / threshold, -0.5 / threshold
    return brentq(slope, *bracket, rtol=1e-6)


def cauchy_combination(pvalues: Array, weights: Array | None = None) -> float:
    """Combine p-values that may depend on each other, by the Cauchy rule of Liu and Xie.

    Under the plain rule a p-value of 1 has a score of minus infinity, which overrules all other
    evidence. Here none may lower the weighted mean score by more than 1. For independent tests
    that raises a size of 5% to at most about 5.4%, and smaller sizes by ever less.
    """
    pvalues = np.asarray(pvalues, dtype=np.float64)
    weights = np.ones(len(pvalues)) if weights is None else np.asarray(weights, dtype=np.float64)
    pvalues, weights = pvalues[weights > 0], weights[weights > 0]
    if pvalues.size == 0:
        return 1.0
    # The cotangent is tan(pi (1/2 - p)) without the subtraction, which would erase a tiny p.
    with np.errstate(divide="ignore", over="ignore"):
        scores = weights / weights.sum() / np.tan(np.pi * pvalues)
        combined = math.atan2(1, np.maximum(scores, -1).sum()) / math.pi
    return float(np.maximum(combined, pvalues.min()))
