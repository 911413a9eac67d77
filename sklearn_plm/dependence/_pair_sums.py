"""Weighted sums over all pairs of rows of two dissimilarities, without an n x n array."""

from dataclasses import dataclass

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array
from sklearn_plm.dependence._dissimilarities import Dissimilarity, check_quadratic_size
from sklearn_plm.dependence._ranks import concordance_sums, inverse_permutation, signed_cumsum

_TILE_ROWS = 192  # two tiles fit in the second-level cache


@dataclass(frozen=True)
class PairSums:
    """What the covariances of two dissimilarities d[0] and d[1] are made of.

    Attributes
    ----------
    shares : array of shape (n,)
        The weights p, which sum to one.
    row_means : array of shape (2, n)
        sum_j p_j d[a]_ij.
    products : array of shape (2, 2)
        sum_ij p_i p_j d[a]_ij d[b]_ij.
    """

    shares: Array
    row_means: Array
    products: Array

    def covariances(self) -> Array:
        """Return the 2 x 2 mean products of the doubly centred dissimilarities: V-statistics."""
        return self._centred_products(1, 1)

    def unbiased_covariances(self) -> Array:
        """Return the matching U-statistics, for equal weights."""
        n = len(self.shares)
        return self._centred_products(n / (n - 2), n**2 / ((n - 1) * (n - 2))) * n / (n - 3)

    def _centred_products(self, row_factor: float, grand_factor: float) -> Array:
        weighted = self.row_means * self.shares
        means = weighted.sum(axis=1)
        # numpy sums pairwise, which keeps digits that a matrix product would lose.
        row_products = np.array([(row * self.row_means).sum(axis=1) for row in weighted])
        return self.products - 2 * row_factor * row_products + grand_factor * np.outer(means, means)


def pair_sums(x: Dissimilarity, y: Dissimilarity, weights: Array) -> PairSums:
    """Sum by sorting for distances between scalars, and tile by tile otherwise."""
    shares = weights / weights.sum()
    if all(side.bandwidth is None and side.points.shape[1] == 1 for side in (x, y)):
        return _sorted_sums(x.points[:, 0], y.points[:, 0], shares)
    check_quadratic_size(len(weights))
    return _tiled_sums(x, y, shares)


def _sorted_sums(x: Array, y: Array, shares: Array) -> PairSums:
    by_x = x.argsort()
    x, y, shares = x[by_x], y[by_x], shares[by_x]
    by_y = y.argsort()
    y_ranks = inverse_permutation(by_y)
    row_means = [_mean_distances(x, shares), _mean_distances(y[by_y], shares[by_y])[y_ranks]]
    _, cross = concordance_sums(x, y, shares, y_ranks)
    # The points are centred, so a mean squared distance is twice a mean square.
    x_square, y_square = 2 * (shares * x**2).sum(), 2 * (shares * y**2).sum()
    return PairSums(shares, np.array(row_means), np.array([[x_square, cross], [cross, y_square]]))


def _mean_distances(ascending: Array, shares: Array) -> Array:
    return ascending * signed_cumsum(shares) - signed_cumsum(shares * ascending)


def _tiled_sums(x: Dissimilarity, y: Dissimilarity, shares: Array) -> PairSums:
    n = len(shares)
    row_means, products = np.zeros((2, n)), np.zeros((2, 2))
    # The loops are in Python so that Ctrl-C is heard.
    for start in range(0, n, _TILE_ROWS):
        rows = slice(start, start + _TILE_ROWS)
        for column_start in range(0, start + 1, _TILE_ROWS):
            columns = slice(column_start, column_start + _TILE_ROWS)
            tiles = x.between(rows, columns), y.between(rows, columns)
            xx, xy, yy = _tile_products(*tiles, shares[rows], shares[columns])
            is_mirrored = column_start < start
            products += (1 + is_mirrored) * np.array([[xx, xy], [xy, yy]])
            for means, tile in zip(row_means, tiles, strict=True):
                means[rows] += tile @ shares[columns]
                if is_mirrored:
                    means[columns] += shares[rows] @ tile
    return PairSums(shares, row_means, products)


@jit
def _tile_products(
    x: Array, y: Array, row_shares: Array, column_shares: Array
) -> tuple[float, float, float]:
    xx = xy = yy = 0.0
    for i in range(len(row_shares)):
        for j in range(len(column_shares)):
            share = row_shares[i] * column_shares[j]
            xx += share * x[i, j] * x[i, j]
            xy += share * x[i, j] * y[i, j]
            yy += share * y[i, j] * y[i, j]
    return xx, xy, yy
