"""The sum behind tau* for two scalars, with ties and weights, in O(n log n).

Take four rows of which two, the left pair, lie strictly below the other two in x. They score 2 if
y strictly separates the same pairs, -1 if it strictly separates two mixed pairs, and 0 otherwise.
Tau* is a third of the mean score.

A sweep over x moves rows from the right side to the left. A segment tree over y holds the total
score of all choices of two left rows and two right rows. The rows tied at the current x are first
taken off the right side, and then added to the left: the total rises by the score of just those
quadruples whose left pair ends at this x. Every entry of the tree is a sum over distinct rows, so
no repeats have to be subtracted and very uneven weights cost no digits.
"""

import numpy as np

from sklearn_plm._compiled.jit import jit
from sklearn_plm._typing import Array

_LEFT, _RIGHT = 0, 1

# A node sums products of weights over the rows in its range of y. Each entry but the last comes
# once per side. Below, "o" is a row of that side, "t" one of the other, and "<" is strict in y.
_SINGLES = 0  # o
_PAIRS = 2  # oo
_UNDER_OWN = 4  # o < o
_UNDER_OTHER = 6  # o < t
_LACKING_TOP = 8  # 2 (oo < t) - (ot < o), the score that one more t above would complete
_LACKING_BOTTOM = 10  # 2 (t < oo) - (o < ot), likewise for one more t below
_SCORE = 12


@jit
def total_score(x: Array, y: Array, weights: Array, n_levels: int) -> float:
    """Return the weighted score of all quadruples. Rows are dense ranks, sorted by x and then y."""
    n = len(x)
    first_leaf = 1
    while first_leaf < n_levels:
        first_leaf *= 2
    leaves = y + first_leaf
    tree = np.zeros((2 * first_leaf, _SCORE + 1))

    # Filling the right side backwards records how each leaf looks once a row has left it.
    without_row = np.empty((n, 2))
    for i in range(n - 1, -1, -1):
        without_row[i, 0] = tree[leaves[i], _SINGLES + _RIGHT]
        without_row[i, 1] = tree[leaves[i], _PAIRS + _RIGHT]
        _add_row(tree, leaves[i], _RIGHT, weights[i])
    _refresh(tree, np.arange(first_leaf, first_leaf + n_levels), 0, n_levels)

    total, start = 0.0, 0
    while start < n:
        stop = start
        while stop < n and x[stop] == x[start]:
            tree[leaves[stop], _SINGLES + _RIGHT] = without_row[stop, 0]
            tree[leaves[stop], _PAIRS + _RIGHT] = without_row[stop, 1]
            stop += 1
        before = _refresh(tree, leaves, start, stop)
        for i in range(start, stop):
            _add_row(tree, leaves[i], _LEFT, weights[i])
        total += _refresh(tree, leaves, start, stop) - before
        start = stop
    return total


@jit
def _add_row(tree: Array, leaf: int, side: int, weight: float) -> None:
    tree[leaf, _PAIRS + side] += weight * tree[leaf, _SINGLES + side]
    tree[leaf, _SINGLES + side] += weight


@jit
def _refresh(tree: Array, leaves: Array, start: int, stop: int) -> float:
    """Recompute each ancestor of some ascending leaves once, and return the root's score."""
    for i in range(start, stop):
        node = leaves[i] >> 1
        next_path = leaves[i + 1] >> 1 if i + 1 < stop else 0
        while node != next_path:
            _merge_children(tree, node)
            node >>= 1
            next_path >>= 1
    return tree[1, _SCORE]


@jit
def _merge_children(tree: Array, node: int) -> None:
    """Add up the ways to share each pattern's rows between the lower child and the upper one."""
    lower, upper = 2 * node, 2 * node + 1
    score = tree[lower, _SCORE] + tree[upper, _SCORE]
    for own in range(2):
        other = 1 - own
        own_lower, own_upper = tree[lower, _SINGLES + own], tree[upper, _SINGLES + own]
        other_lower, other_upper = tree[lower, _SINGLES + other], tree[upper, _SINGLES + other]
        pairs_lower, pairs_upper = tree[lower, _PAIRS + own], tree[upper, _PAIRS + own]
        same_lower, same_upper = tree[lower, _UNDER_OWN + own], tree[upper, _UNDER_OWN + own]
        under_lower, under_upper = tree[lower, _UNDER_OTHER + own], tree[upper, _UNDER_OTHER + own]
        top_lower, bottom_upper = (
            tree[lower, _LACKING_TOP + own],
            tree[upper, _LACKING_BOTTOM + own],
        )
        straddling = own_lower * own_upper

        score += (
            top_lower * other_upper
            + other_lower * bottom_upper
            + 2 * pairs_lower * tree[upper, _PAIRS + other]
            - 0.5 * straddling * other_lower * other_upper  # both sides count this one
        )
        tree[node, _LACKING_TOP + own] = (
            top_lower
            + tree[upper, _LACKING_TOP + own]
            + 2 * pairs_lower * other_upper
            + own_lower * (2 * under_upper - tree[upper, _UNDER_OTHER + other])
            - other_lower * (straddling + same_upper)
        )
        tree[node, _LACKING_BOTTOM + own] = (
            bottom_upper
            + tree[lower, _LACKING_BOTTOM + own]
            + 2 * pairs_upper * other_lower
            + own_upper * (2 * tree[lower, _UNDER_OTHER + other] - under_lower)
            - other_upper * (straddling + same_lower)
        )
        tree[node, _SINGLES + own] = own_lower + own_upper
        tree[node, _PAIRS + own] = pairs_lower + pairs_upper + straddling
        tree[node, _UNDER_OWN + own] = same_lower + same_upper + straddling
        tree[node, _UNDER_OTHER + own] = under_lower + under_upper + own_lower * other_upper
    tree[node, _SCORE] = score
