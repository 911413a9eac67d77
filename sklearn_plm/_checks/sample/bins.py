"""A variable reduced to a bounded number of bins, so that functions of it are table look-ups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array

_MOST_POOLS = 100
_CASES_PER_POOL = 5  # as in Cochran's rule for a chi-squared test


@dataclass(frozen=True)
class Bins:
    """The distribution of one variable. In a small sample each distinct value has its own bin.

    Attributes
    ----------
    values : array
        The mean value in each bin, increasing.
    edges : array
        The largest value in each bin but the last.
    shares : array
        The share of the weight in each bin.
    levels : tuple or None
        The labels of a categorical variable, one for each bin.
    """

    values: Array
    edges: Array
    shares: Array
    levels: tuple[object, ...] | None = None

    @classmethod
    def from_values(
        cls, values: Array, weights: Array, limit: int | None = None, computed: bool = False
    ) -> Bins:
        """Bin numbers. `computed` ones that differ by rounding error alone count as tied."""
        order = np.argsort(values)
        values, weights = values[order].astype(float), weights[order] / weights.sum()
        tolerance = 1e-13 * max(-values[0], values[-1]) if computed else 0.0
        starts = np.flatnonzero(np.append(True, np.diff(values) > tolerance))
        shares = np.add.reduceat(weights, starts)
        typical = values[starts]
        if limit is not None and len(starts) > limit:
            cell = np.floor(limit * cls(typical, typical[:-1], shares).positions)
            starts = starts[np.append(True, np.diff(cell) > 0)]
            shares = np.add.reduceat(weights, starts)
            typical = np.add.reduceat(weights * values, starts) / shares
        return cls(typical, values[starts[1:] - 1] + tolerance / 2, shares)

    @classmethod
    def from_levels(cls, codes: Array, weights: Array, levels: tuple[object, ...]) -> Bins:
        """Give each level a bin, whether it occurs or not."""
        totals = np.bincount(codes.astype(np.intp), weights, len(levels))
        values = np.arange(len(levels), dtype=float)
        return cls(values, values[:-1], totals / totals.sum(), levels)

    @property
    def midranks(self) -> Array:
        """The middle of each bin's interval of ranks, on a scale from zero to one."""
        return self.shares.cumsum() - self.shares / 2

    @property
    def positions(self) -> Array:
        """A place on [0, 1] for each bin, halfway between its rank and its value.

        Ranks alone hide a curve in a long tail, and values alone hide one in the bulk.
        """
        return (self.midranks + (self.values - self.values[0]) / (np.ptp(self.values) or 1)) / 2

    def quantiles(self, probabilities: Array) -> Array:
        """Return the values of the bins that hold these quantiles."""
        return self.values[np.searchsorted(self.shares.cumsum()[:-1], probabilities)]

    def code(self, values: Array) -> Array:
        """Return the bin of each value."""
        if self.levels is not None:
            return values.astype(np.intp)
        padded = np.full(1 << len(self.edges).bit_length(), np.inf)
        padded[: len(self.edges)] = self.edges
        codes = np.zeros(len(values), np.intp)
        _search(padded, np.array(values, float), codes)
        return codes

    def pools(self, n_cases: float) -> Array:
        """Rank the levels from the most common. Too many are dealt into fewer pools."""
        count = min(_MOST_POOLS, max(2, int(n_cases) // _CASES_PER_POOL))
        return np.argsort(np.argsort(-self.shares.round(12), kind="stable")) % count

    def indicators(self, n_cases: float) -> Array:
        """Tabulate centred indicators of the `pools`."""
        pools = self.pools(n_cases)
        indicators = (pools == np.arange(pools.max() + 1)[:, None]).astype(float)
        return indicators - (indicators @ self.shares)[:, None]

    def smooth_ranks(self, reach: float) -> tuple[Array, Array]:
        """Average the distribution function within `reach` of each bin. Return its slope too."""
        values = self.values - self.values[len(self.values) // 2]
        mass, moment = (np.append(0, each.cumsum()) for each in (self.shares, self.shares * values))
        ends = values + np.array([[-reach], [reach]])
        below = np.searchsorted(values, ends)
        areas = ends * mass[below] - moment[below]
        return (areas[1] - areas[0]) / (2 * reach), np.diff(mass[below], axis=0)[0] / (2 * reach)

    def rank_cosines(self, count: int) -> Array:
        """Tabulate `mean_cosines` over each bin's interval of ranks."""
        return mean_cosines(self.midranks, self.shares, count)


def mean_cosines(middle: Array, length: Array, count: int) -> Array:
    """Average sqrt(2) cos(a pi t) over intervals of t, for a = 1, ..., `count`."""
    # Chebyshev's recurrence gives cos(a x) and sin(a x) / sin(x) with no more trigonometry.
    result = np.empty((count, len(middle)))
    first, twice_half = np.cos(np.pi * middle), 2 * np.cos(np.pi / 2 * length)
    cosine, last_cosine = first, np.ones_like(first)
    sine = np.sqrt(2) * np.sinc(length / 2)
    last_sine = np.zeros_like(sine)
    for order in range(1, count + 1):
        result[order - 1] = cosine * sine / order
        cosine, last_cosine = 2 * first * cosine - last_cosine, cosine
        sine, last_sine = twice_half * sine - last_sine, sine
    return result


@jit
def _search(edges: Array, values: Array, codes: Array) -> None:
    """Bisect for all values in step, so that no branch depends on the data."""
    step = len(edges) // 2
    while step:
        for row in range(len(values)):
            codes[row] += step * (edges[np.uint64(codes[row] + step - 1)] < values[row])
        step //= 2
