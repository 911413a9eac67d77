"""Tau* for vectors, which are ordered only when every coordinate agrees.

Quadruples score as in `_tau_star_tree`. There is no sweep over a partial order, so each pair of
rows is visited with the rows that lie above both. That is cubic when one side is a scalar and
quartic otherwise, so a large sample counts only the quadruples within random blocks of rows.
"""

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array
from sklearn_plm.dependence._samples import Sample, subset_weight

_MAX_EXACT_ROWS_ONE_VECTOR = 500
_MAX_EXACT_ROWS_TWO_VECTORS = 200
_MIN_BLOCK_ROWS = 32


def vector_tau_star(sample: Sample) -> float:
    """Return the weighted mean of the kernel over the quadruples that share a block."""
    blocks = split_into_blocks(sample)
    if sample.x.shape[1] == 1:
        sample = Sample(sample.y, sample.x, sample.weights)
    score = weight = 0.0
    for rows in blocks:
        x, y, weights = sample.take(rows[sample.y[rows, 0].argsort()])
        score += _block_score(_strict_order(x), _strict_order(y), y, weights)
        weight += subset_weight(weights, 4)
    return score / (3 * weight)


def split_into_blocks(sample: Sample) -> list[Array]:
    """Return blocks of rows that together cost about as much as the largest exact sample."""
    n = len(sample.x)
    has_scalar = 1 in (sample.x.shape[1], sample.y.shape[1])
    limit, degree = (
        (_MAX_EXACT_ROWS_ONE_VECTOR, 3) if has_scalar else (_MAX_EXACT_ROWS_TWO_VECTORS, 4)
    )
    if sample.is_scalar or n <= limit:
        return [np.arange(n)]
    block_rows = max(_MIN_BLOCK_ROWS, int((limit**degree / n) ** (1 / (degree - 1))))
    shuffled = np.random.default_rng(0).permutation(sample.canonical_order())
    return np.array_split(shuffled, -(-n // block_rows))


def _strict_order(points: Array) -> Array:
    """Return whether row i lies below row j in every coordinate."""
    below = np.ones((len(points), len(points)), dtype=np.bool_)
    for column in np.ascontiguousarray(points.T):
        below &= column[:, None] < column
    return below


@jit
def _block_score(x_below: Array, y_below: Array, y: Array, weights: Array) -> float:
    """Return the weighted score of all quadruples. Rows are sorted by y's first column."""
    n = len(weights)
    n_above = np.zeros(n, dtype=np.int64)
    for i in range(n):
        for j in range(n):
            n_above[i] += x_below[i, j]
    by_count = np.argsort(n_above)
    above_one = np.empty(n, dtype=np.uint32)  # unsigned indices skip the check for negative ones
    above_both = np.empty(n, dtype=np.uint32)

    total = 0.0
    for position in range(n):
        # Of each pair, i has the fewer rows above it, which are then sifted by j.
        i = by_count[position]
        if n_above[i] < 2:
            continue
        count = 0
        for k in range(n):
            above_one[count] = k
            count += x_below[i, k]
        for j in by_count[position + 1 :]:
            count = 0
            for index in range(n_above[i]):
                above_both[count] = above_one[index]
                count += x_below[j, above_one[index]]
            if count < 2:
                continue
            low, high = min(i, j), max(i, j)
            if y.shape[1] == 1:
                score = _scalar_pair_score(y[low, 0], y[high, 0], above_both, count, y, weights)
            else:
                score = _vector_pair_score(low, high, above_both, count, y_below, weights)
            total += weights[i] * weights[j] * score
    return total


@jit
def _scalar_pair_score(
    low: float, high: float, rows: Array, count: int, y: Array, weights: Array
) -> float:
    """Score a left pair, given by its y, against all pairs of the first `count` of `rows`."""
    under = over = concordant = discordant = 0.0
    partners = partners_with_ties = 0.0  # the weight under both this row and `high`
    previous = -np.inf
    for index in range(count):
        value, weight = y[rows[index], 0], weights[rows[index]]
        partners = partners_with_ties if value > previous else partners
        previous = value
        if value < low:
            concordant += weight * under
            under += weight
        elif value > low:
            discordant += weight * partners
        if value < high:
            partners_with_ties += weight
        elif value > high:
            concordant += weight * over
            over += weight
    return 2 * concordant - (low < high) * discordant


@jit
def _vector_pair_score(
    low: int, high: int, rows: Array, count: int, y_below: Array, weights: Array
) -> float:
    """Score the left pair (low, high) against all pairs of the first `count` of `rows`."""
    under = over = concordant = discordant = 0.0
    for index in range(count):
        k = rows[index]
        under_both = weights[k] * (y_below[k, low] & y_below[k, high])
        over_both = weights[k] * (y_below[low, k] & y_below[high, k])
        concordant += under_both * under + over_both * over
        under += under_both
        over += over_both
        if y_below[low, high] and y_below[low, k]:
            for earlier in range(index):
                j = rows[earlier]
                discordant += weights[k] * weights[j] * (y_below[j, high] & y_below[j, k])
    return 2 * concordant - discordant
