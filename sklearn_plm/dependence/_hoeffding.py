"""Hoeffding's D, with ties and weights, in O(n log n).

Each row in turn is the anchor. It splits the others into a 3 x 3 table: below, tied or above, in x
and in y. A cell holds the weight of its rows and that of its pairs of rows, from which the sum over
four more distinct rows follows with no repeats to subtract.
"""

import numpy as np
from numpy.typing import ArrayLike

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array
from sklearn_plm.dependence._ranks import dense_ranks, sort_pairs
from sklearn_plm.dependence._samples import check_sample, subset_weight

SCALE = 30  # makes a monotone relation score 1


def hoeffding_d(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Compute Hoeffding's D, which measures how far a joint law is from the product of its margins.

    It is 30 times the mean of ``b(x1, ..., x5) * b(y1, ..., y5) / 4`` over five distinct rows,
    where ``b = (c2 - c3) * (c4 - c5)``, and ``cj`` is 1, 1/2 or 0 as row j is below, tied with or
    above row 1. That has mean zero under independence, with ties too. It takes O(n log n) time.

    Parameters
    ----------
    x, y : array-like of shape (n,)
        At least five paired observations.
    sample_weight : array-like of shape (n,), optional
        Five rows count with the product of their weights.

    Returns
    -------
    float
        About 0 under independence, and 1 for a monotone relation without ties.

    Examples
    --------
    >>> from sklearn_plm.dependence import hoeffding_d
    >>> hoeffding_d([1, 2, 3, 4, 5], [1, 4, 9, 16, 25])
    1.0
    """
    sample = check_sample(x, y, sample_weight, min_rows=5)
    if not sample.is_scalar:
        raise ValueError(
            f"Hoeffding's D needs one column each in x and y; got {sample.x.shape[1]} and "
            f"{sample.y.shape[1]}. Tau*, distance correlation and HSIC take vectors."
        )
    x_ranks, _ = dense_ranks(sample.x[:, 0])
    y_ranks, n_levels = dense_ranks(sample.y[:, 0])
    x_ranks, y_ranks, weights = sort_pairs(x_ranks, y_ranks, sample.weights)
    earlier = _earlier_cells(x_ranks, y_ranks, weights, n_levels)
    later = _earlier_cells(
        -x_ranks[::-1], n_levels - 1 - y_ranks[::-1], weights[::-1].copy(), n_levels
    )
    total = float((weights * _anchor_sums(earlier, later)).sum())
    return SCALE * total / (120 * subset_weight(weights, 5))


@jit
def _join(singles: float, pairs: float, more: float, more_pairs: float) -> tuple[float, float]:
    """Return the weights of the rows and of the pairs in the union of two sets."""
    return singles + more, pairs + more_pairs + singles * more


@jit
def _earlier_cells(x: Array, y: Array, weights: Array, n_levels: int) -> Array:
    """Tabulate the rows that come before each anchor, when rows are sorted by x and then y.

    They fill the first five of the nine cells, read in that same order.
    """
    first_leaf = 1
    while first_leaf < n_levels:
        first_leaf *= 2
    tree = np.zeros((2 * first_leaf, 2))  # over y, of the rows with a smaller x
    cells = np.empty((len(x), 5, 2))
    below = tied = (0.0, 0.0)
    n_in_tree = 0
    for i in range(len(x)):
        if x[i] != x[n_in_tree]:
            for j in range(n_in_tree, i):
                node = first_leaf + y[j]
                while node > 0:
                    tree[node, 0], tree[node, 1] = _join(
                        tree[node, 0], tree[node, 1], weights[j], 0.0
                    )
                    node >>= 1
            n_in_tree = i
            below = tied = (0.0, 0.0)
        elif i > 0 and y[i] != y[i - 1]:
            below, tied = _join(*below, *tied), (0.0, 0.0)

        node = first_leaf + y[i]
        cells[i, 1, 0], cells[i, 1, 1] = tree[node, 0], tree[node, 1]
        lower = upper = (0.0, 0.0)
        while node > 1:
            # Multiplying by 0 or 1 is faster than a branch that cannot be predicted.
            is_lower, singles, pairs = node & 1, tree[node ^ 1, 0], tree[node ^ 1, 1]
            lower = _join(*lower, is_lower * singles, is_lower * pairs)
            upper = _join(*upper, (1 - is_lower) * singles, (1 - is_lower) * pairs)
            node >>= 1
        cells[i, 0, 0], cells[i, 0, 1] = lower
        cells[i, 2, 0], cells[i, 2, 1] = upper
        cells[i, 3, 0], cells[i, 3, 1] = below
        cells[i, 4, 0], cells[i, 4, 1] = tied
        tied = _join(*tied, weights[i], 0.0)
    return cells


@jit
def _anchor_sums(earlier: Array, later: Array) -> Array:
    """Sum the kernel over rows 2 to 5, for each anchor. `later` comes from the reversed rows."""
    n = len(earlier)
    sums = np.zeros(n)
    singles, pairs = np.empty(9), np.empty(9)
    # A link is two occupied cells that differ in both x and y, and could hold rows 2 and 3.
    links, contrasts = np.empty((18, 2), dtype=np.int64), np.empty(18)
    for i in range(n):
        for cell in range(5):
            singles[cell], pairs[cell] = earlier[i, cell, 0], earlier[i, cell, 1]
            singles[8 - cell], pairs[8 - cell] = later[-1 - i, cell, 0], later[-1 - i, cell, 1]
        singles[4], pairs[4] = _join(singles[4], pairs[4], earlier[i, 4, 0], earlier[i, 4, 1])

        n_links = 0
        for a in range(9):
            for b in range(a):
                contrast = (a // 3 - b // 3) * (a % 3 - b % 3) / 4
                if contrast != 0 and singles[a] > 0 and singles[b] > 0:
                    links[n_links, 0], links[n_links, 1], contrasts[n_links] = a, b, contrast
                    n_links += 1

        # The two orders within each link make up for the kernel's factor of 1/4.
        for first in range(n_links):
            a, b = links[first, 0], links[first, 1]
            sums[i] += 4 * contrasts[first] ** 2 * pairs[a] * pairs[b]
            for second in range(first):
                c, d = links[second, 0], links[second, 1]
                if a in (c, d):
                    ways = 2 * pairs[a] * singles[b] * singles[c + d - a]
                elif b in (c, d):
                    ways = 2 * pairs[b] * singles[a] * singles[c + d - b]
                else:
                    ways = singles[a] * singles[b] * singles[c] * singles[d]
                sums[i] += 2 * contrasts[first] * contrasts[second] * ways
    return sums
