"""Two ways to tell rows apart: the Euclidean distance, and one minus a Gaussian kernel.

Distance covariance and HSIC are the same function of these two dissimilarities.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from sklearn_plm._typing import Array

_MAX_QUADRATIC_ROWS = 100_000
_MAX_MEDIAN_ROWS = 500


@dataclass(frozen=True)
class Dissimilarity:
    """The Euclidean distance between `points` or, given a bandwidth, one minus their kernel."""

    points: Array
    bandwidth: float | None = None

    def between(self, rows: slice | Array, columns: slice | Array) -> Array:
        """Return one tile of the n x n matrix."""
        if self.bandwidth is None:
            return cdist(self.points[rows], self.points[columns])
        tile = cdist(self.points[rows], self.points[columns], "sqeuclidean")
        tile *= -0.5 / self.bandwidth**2
        return np.subtract(1, np.exp(tile, out=tile), out=tile)


def euclidean(points: Array, weights: Array) -> Dissimilarity:
    """Return the distance, in a unit that keeps its products far from overflow and underflow."""
    # Scaling by a power of two and subtracting a nearby number are both exact.
    points = np.ldexp(points, -np.frexp(np.abs(points).max())[1])
    points = points - points[weights.argmax()]
    points -= weights @ points / weights.sum()
    return Dissimilarity(np.ldexp(points, -np.frexp(np.abs(points).max())[1]))


def gaussian(points: Array, weights: Array) -> Dissimilarity:
    """Return one minus the Gaussian kernel whose bandwidth is the median distance."""
    check_quadratic_size(len(points))  # before the bandwidth's sort, which is slow by then
    # Not centred: that would round away the detail of a bulk that lies far from the mean.
    points = np.ldexp(points, -np.frexp(np.abs(points).max())[1])
    return Dissimilarity(points, _median_distance(points, weights))


def check_quadratic_size(n_rows: int) -> None:
    """Refuse a sample on which visiting every pair would take many minutes."""
    if n_rows > _MAX_QUADRATIC_ROWS:
        raise ValueError(
            f"x and y have {n_rows:,} rows, but HSIC and the distance correlation of vectors visit "
            f"every pair of rows and take at most {_MAX_QUADRATIC_ROWS:,}. Pass a random subset of "
            "the rows, or use tau_star."
        )


def spread_rows(points: Array, weights: Array, count: int) -> Array:
    """Pick `count` rows at evenly spaced weighted quantiles of the points, or all if no more."""
    if len(points) <= count:
        return np.arange(len(points))
    order = points[:, 0].argsort() if points.shape[1] == 1 else np.lexsort(points.T)
    running = weights[order].cumsum()
    return order[running.searchsorted((np.arange(count) + 0.5) / count * running[-1])]


def _median_distance(points: Array, weights: Array) -> float:
    """Return the weighted median distance between rows that differ."""
    if len(points) > _MAX_MEDIAN_ROWS:
        # Ties are merged first, so that a value held by almost all rows cannot hide the rest.
        order = np.lexsort(points.T)
        points = points[order]
        starts = np.flatnonzero(np.r_[True, (points[1:] != points[:-1]).any(axis=1)])
        points, weights = points[starts], np.add.reduceat(weights[order], starts)
        if len(points) > _MAX_MEDIAN_ROWS:
            points, weights = _thin(points, weights)
    distances = pdist(points)
    apart = distances > 0
    if not apart.any():
        return 1.0
    pair_weights = squareform(np.outer(weights, weights), checks=False)
    return _weighted_median(distances[apart], pair_weights[apart])


def _weighted_median(positive: Array, weights: Array) -> float:
    """Return the median, averaging two middle values as for repeated rows."""
    # The leading bits of positive floats rise with them, so only the middle bins need sorting.
    bins = positive.view(np.int64) >> 45
    bins -= bins.min()
    running = np.bincount(bins, weights).cumsum()
    # The slack lets an exact half be seen, whatever rounding did to the weights.
    halves = running[-1] * np.array([0.5 - 1e-12, 0.5 + 1e-12])
    first, last = running.searchsorted(halves)
    middle = np.flatnonzero((bins >= first) & (bins <= last))
    middle = middle[positive[middle].argsort()]
    running = (running[first - 1] if first else 0) + weights[middle].cumsum()
    return float(positive[middle[running[:-1].searchsorted(halves)]].mean())


def _thin(points: Array, weights: Array) -> tuple[Array, Array]:
    """Stand in for many distinct points by the heaviest one and a spread of the others."""
    heaviest = weights.argmax()
    others, other_weights = np.delete(points, heaviest, axis=0), np.delete(weights, heaviest)
    count = _MAX_MEDIAN_ROWS - 1
    spread = others[spread_rows(others, other_weights, count)]
    spread_weights = np.full(count, other_weights.sum() / count)
    return np.vstack([spread, points[heaviest]]), np.append(spread_weights, weights[heaviest])
