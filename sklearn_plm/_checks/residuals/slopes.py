"""The regression of each cosine of the quantile residual on the outcome.

By parts, the covariance of the b-th is the integral of sqrt(2) sin(b pi F(y)) / (b pi) over y.
"""

import numpy as np

from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

_ORDERS = np.pi * np.arange(1, 4)[:, None, None]
# Closer at the low end, where the mass of a skewed law is.
_CUTS = np.linspace(0, 1, 65)[:, None] ** 2
_N_NODES = 80


def slopes(likelihood: ExponentialFamily, rows: Rows, mean: Array) -> Array:
    """Return a row for each cosine."""
    if likelihood.has_classes and rows.precisions is None:  # F is 1 - p from zero to one
        nearer = np.minimum(mean, 1 - mean)
        first = np.sqrt(2) / np.pi * np.sin(np.pi * nearer) / (mean * (1 - mean))
        cosine = -np.cos(np.pi * mean)
        return np.array([first, first * cosine, first * (4 * cosine**2 - 1) / 3])
    spread = np.sqrt((likelihood.known_scale or 1.0) * likelihood.on(rows).variance(mean))
    if likelihood.has_classes:
        return _correlations(likelihood, rows, mean, spread) / spread
    # In the other families the coefficient of variation fixes the law's form, so a few rows do.
    keys = np.log(spread / mean)
    order = keys.argsort()
    places = keys[order].searchsorted(np.linspace(keys.min(), keys.max(), _N_NODES))
    few = order[np.unique(np.r_[places, places - 1].clip(0, len(keys) - 1))]
    table = _correlations(likelihood, rows.take(few), mean[few], spread[few])
    return np.array([np.interp(keys, keys[few], row) for row in table]) / spread


def _correlations(likelihood: ExponentialFamily, rows: Rows, mean: Array, spread: Array) -> Array:
    low, high = np.maximum(mean - 5 * spread, 0), mean + spread * (5 + 8 * spread / mean)
    if likelihood.has_classes:
        low, high = np.maximum(low - 8 * spread**2 / (1 - mean), 0), np.minimum(high, 1)
    cuts = low + (high - low) * _CUTS
    if not likelihood.has_scale:  # F steps at whole counts
        precisions = 1.0 if rows.precisions is None else rows.precisions
        cuts = np.rint(cuts * precisions) / precisions
    middles, scale = (cuts[1:] + cuts[:-1]) / 2, likelihood.known_scale or 1.0
    levels = likelihood.on(rows).quantile_interval(middles, mean, scale)[1]
    heights = np.sqrt(2) * np.sin(_ORDERS * levels) / _ORDERS
    return np.sum(heights * np.diff(cuts, axis=0), axis=1) / spread
