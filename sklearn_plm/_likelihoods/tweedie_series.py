"""The parts of Tweedie's law that are sums over the number of claims (Dunn and Smyth, 2005)."""

import numpy as np
from scipy import special

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array

# If the likeliest number of claims is larger, the saddlepoint's expansion is right to six digits.
_MOST_CLAIMS = 300
# A sum starts this many standard deviations below the mean number, and stops at so small a term.
_REACH, _NEGLIGIBLE = 8, 1e-16


def chance_of_claims_within(limit: Array, rate: Array, shape: float) -> Array:
    """Return the chance that there are claims, and that they total no more than the `limit`.

    Their number is Poisson with mean `rate`, and each is gamma with this `shape` and scale one.
    """
    form = np.broadcast_shapes(np.shape(limit), np.shape(rate))
    limit, rate = (np.broadcast_to(each, form).ravel() for each in (limit, rate))
    # Among many claims the terms change slowly, so that every few stand for those between.
    stride = np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 2), 1)
    counts = np.maximum(np.floor(rate - _REACH * (np.sqrt(rate) + 1)), 1)
    totals, active = 0 * limit, np.flatnonzero(limit > 0)
    while len(active):
        count, mean = counts[active], rate[active]
        chance = stride[active] * np.exp(count * np.log(mean) - mean - special.gammaln(count + 1))
        within = special.gammainc(count * shape, limit[active])
        totals[active] += chance * within
        counts[active] += stride[active]
        # `within` falls as the count grows, and past the mean so does `chance`.
        active = active[within * np.where(count > mean, chance, 1) > _NEGLIGIBLE]
    return totals.reshape(form)


def log_height(log_y: Array, log_scale: Array, power: float) -> Array:
    """Return log(y f), for the density f of a positive outcome that equals its mean.

    It sums zʲ / (j! Γ(jα)) over the number of claims j, each of which has shape α.
    """
    shape = (2 - power) / (power - 1)
    log_peaks = (2 - power) * log_y - log_scale - np.log(2 - power)
    peaks = np.exp(log_peaks)
    top = min(peaks.max(initial=0), _MOST_CLAIMS)
    counts = np.arange(1.0, top + 10 * np.sqrt(top) + 20)
    # With z = (peak)^(1 + α) α^α, and the powers of α moved into the divisors.
    divisors = special.gammaln(counts + 1) + special.gammaln(shape * counts)
    divisors -= shape * np.log(shape) * counts
    log_z = (1 + shape) * np.minimum(log_peaks, np.log(_MOST_CLAIMS))
    first = peaks.clip(1, _MOST_CLAIMS).astype(np.intp) - 1
    sums = _sum_outwards(np.exp(log_z.clip(-700)), first, np.exp(-np.diff(divisors)))
    heights = (first + 1) * log_z - divisors[first] + np.log(sums) - (1 + shape) * peaks
    if len(far := np.flatnonzero(peaks > _MOST_CLAIMS)):
        spread = 1 / ((2 - power) * peaks[far])
        heights[far] = -np.log(2 * np.pi * spread) / 2 - power * (3 - power) / 24 * spread
    return heights


@jit
def _sum_outwards(z: Array, first: Array, ratios: Array) -> Array:
    """Sum each series as a multiple of its `first` term. Term j + 1 is term j × z × ratios[j]."""
    sums = np.ones(len(z))
    for row in range(len(z)):
        total = term = 1.0
        for place in range(first[row], len(ratios)):
            term *= z[row] * ratios[place]
            total += term
            if term < 1e-15:
                break
        term = 1.0
        for place in range(first[row] - 1, -1, -1):
            term /= z[row] * ratios[place]
            total += term
            if term < 1e-15:
                break
        sums[row] = total
    return sums
