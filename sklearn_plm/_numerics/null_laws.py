"""Tail probabilities of the laws that test statistics follow under their null hypotheses."""

import math

import numpy as np

from sklearn_plm._typing import Array

# The upper half of a hyperbola that leaves the real axis upright and then leans to the right,
# where exp(-s x) dies out. It stays steeper than 45 degrees, so that a normal factor dies out too.
_STEP = 0.1
_LEAN = 0.4
_NODES = _STEP * (np.arange(66) + 0.5)
_PATH = _LEAN * (np.cosh(_NODES) - 1) + 1j * np.sinh(_NODES)
_PATH_STEPS = _STEP * (_LEAN * np.sinh(_NODES) + 1j * np.cosh(_NODES))
_CUTS = np.arange(1, 16)


def weighted_chi2_sf(statistic: float, weights: Array) -> float:
    """Return P(sum_j weights[j] Z_j^2 > statistic), for independent standard normal Z_j.

    Weights that are not positive, such as eigenvalues that rounding has pushed below zero, are
    dropped. With none left there is nothing to test, and the result is 1.
    """
    return float(weighted_chi2_tails(np.array([statistic]), np.array(weights, float, ndmin=2))[0])


def weighted_chi2_tails(statistics: Array, weights: Array) -> Array:
    """Do that for several statistics at once, each with a row of weights.

    The moment generating function M is inverted along a path through the saddlepoint of
    M(s) exp(-s x) / s. Nothing cancels there, so even tiny tails keep about eight digits.
    """
    largest = weights.max(axis=1, initial=0)
    with np.errstate(all="ignore"):
        weights, thresholds = np.maximum(weights, 0) / largest[:, None], statistics / largest
    means = weights.sum(axis=1)
    # Below 1e-32 the lower tail is under its root; far above, Chernoff's bound at 1/4 underflows.
    tails = np.where((largest == 0) | (thresholds < 1e-32), 1.0, np.nan)
    tails[thresholds > 2 * means + 3000] = 0.0
    if (rest := np.isnan(tails) & np.isfinite(thresholds + means)).any():
        tails[rest] = _invert(thresholds[rest, None], weights[rest], means[rest, None])
    return np.where(np.isnan(statistics), np.nan, tails)


def _invert(threshold: Array, weights: Array, mean: Array) -> Array:
    saddle = _saddlepoint(threshold, weights, mean)
    tilted = 2 * weights / (1 - 2 * saddle * weights)
    width = (np.sum(tilted**2, axis=1, keepdims=True) / 2 + saddle**-2) ** -0.5
    offsets = width * _PATH
    # log(1 - offset * tilted) in real arithmetic, which numpy vectorises.
    real = 1 - offsets.real[:, None] * tilted[:, :, None]
    imaginary = -offsets.imag[:, None] * tilted[:, :, None]
    log_ratio = (
        -0.25 * np.log(real**2 + imaginary**2).sum(axis=1)
        - 0.5j * np.arctan2(imaginary, real).sum(axis=1)
        - threshold * offsets
    )
    log_peak = -0.5 * np.log1p(-2 * saddle * weights).sum(axis=1) - (saddle * threshold)[:, 0]
    integral = (np.exp(log_ratio) * width / (saddle + offsets)) @ _PATH_STEPS
    # A path to the left of the pole at zero misses its residue.
    return np.exp(log_peak) * integral.imag / math.pi + (saddle[:, 0] < 0)


def _saddlepoint(threshold: Array, weights: Array, mean: Array) -> Array:
    """Find the saddlepoint on the side of the smaller tail, roughly. The largest weight is 1.

    The search is over t, where s is 1 / (2 + exp(-t)) on the right and -exp(-t) on the left.
    """
    is_right = threshold >= mean
    low = np.log(np.where(is_right, 0.5 / mean, threshold / (weights.shape[1] + 2)))
    step = np.log(np.where(is_right, threshold + 4, 4 * threshold) / 2) - low

    def saddle(t: Array) -> Array:
        return np.where(is_right, 1 / (2 + np.exp(-t)), -np.exp(-t))

    for _ in range(3):
        step /= len(_CUTS) + 1
        s = saddle(low + step * _CUTS)
        rises = np.sum(weights[:, :, None] / (1 - 2 * s[:, None] * weights[:, :, None]), axis=1)
        low += step * np.sum(rises - 1 / s < threshold, axis=1, keepdims=True)
    return saddle(low + step / 2)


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
