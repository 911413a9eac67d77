"""Ranks, and the one sweep over them that tau* and distance correlation share."""

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array

_SHORT_SUM = 10_000


def dense_ranks(values: Array) -> tuple[Array, int]:
    """Return the number of distinct values below each row, and the number of them all."""
    order = values.argsort()
    ranks = np.empty(len(values), dtype=np.int64)
    return ranks, _fill_ranks(values[order], order, ranks)


@jit
def _fill_ranks(ordered: Array, order: Array, ranks: Array) -> int:
    rank = 0
    for i in range(len(order)):
        rank += i > 0 and ordered[i] != ordered[i - 1]
        ranks[order[i]] = rank
    return int(rank) + 1


def sort_pairs(x_ranks: Array, y_ranks: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Sort rows by their rank in x, and then in y."""
    order = (x_ranks * len(x_ranks) + y_ranks).argsort()
    return x_ranks[order], y_ranks[order], weights[order]


def inverse_permutation(order: Array) -> Array:
    """Return the position that each index has in `order`."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def signed_cumsum(values: Array) -> Array:
    """Return, for each i, the sum over j of sign(i - j) values[j]."""
    sums = -values
    for part in _summable_parts(values):
        running = part.cumsum()
        sums += 2 * running - running[-1]
    return sums


def _summable_parts(values: Array) -> list[Array]:
    """Split a long vector into a part whose running sums are all exact, and a tiny rest.

    Tied values round the same way at every step of a running sum, so the error would grow like n.
    """
    if len(values) <= _SHORT_SUM:
        return [values]
    grid = np.spacing(8 * np.abs(values).sum())
    coarse = np.rint(values / grid) * grid
    return [coarse, values - coarse]


def concordance_sums(x: Array, y: Array, weights: Array, y_ranks: Array) -> tuple[Array, float]:
    """Sum over pairs of rows in O(n log n). Rows are sorted by x; ties may fall in any order.

    With s_ij = sign(i - j) sign(y_ranks_i - y_ranks_j), where `y_ranks` is a permutation, return
    sum_j w_j s_ij for each i, and sum_ij w_i w_j |x_i - x_j| |y_i - y_j|. The latter is
    2 sum_i w_i x_i sum_j w_j s_ij (y_i - y_j), so x and y should be centred.
    """
    coarse, *rest = zip(_summable_parts(weights), _summable_parts(weights * y), strict=True)
    sums = _signed_sums(y_ranks, *coarse)
    for parts in rest:
        if any(part.any() for part in parts):  # ranks leave no rest
            sums += _signed_sums(y_ranks, *parts)
    concordance, y_concordance = sums
    return concordance, 2 * float((weights * x * (y * concordance - y_concordance)).sum())


@jit
def _signed_sums(ranks: Array, first: Array, second: Array) -> Array:
    """Return sum_j s_ij v_j for two vectors v at once, from a Fenwick tree over the ranks."""
    n = len(ranks)
    below = np.zeros((n + 1, 2))
    for i in range(n):
        below[ranks[i] + 1, 0], below[ranks[i] + 1, 1] = first[i], second[i]
    for rank in range(n):
        below[rank + 1, 0] += below[rank, 0]
        below[rank + 1, 1] += below[rank, 1]

    # The four quadrants around row i follow from one of them and the margins.
    sums = np.empty((2, n))
    for i in range(n):
        sums[0, i] = below[n, 0] - first[i] - 2 * below[ranks[i], 0]
        sums[1, i] = below[n, 1] - second[i] - 2 * below[ranks[i], 1]
    tree = below
    tree[:] = 0
    first_earlier = second_earlier = 0.0
    for i in range(n):
        first_corner = second_corner = 0.0
        node = ranks[i]
        while node > 0:
            first_corner += tree[node, 0]
            second_corner += tree[node, 1]
            node &= node - 1
        sums[0, i] += 4 * first_corner - 2 * first_earlier
        sums[1, i] += 4 * second_corner - 2 * second_earlier
        first_value, second_value = first[i], second[i]
        first_earlier += first_value
        second_earlier += second_value
        node = ranks[i] + 1
        while node <= n:
            tree[node, 0] += first_value
            tree[node, 1] += second_value
            node += node & -node
    return sums
