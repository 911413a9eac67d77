"""The derivative of an expression in a formula, which may be steep or have jumps."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from sklearn_plm._formula.factors import Factor
from sklearn_plm._tables.columns import Column
from sklearn_plm._typing import Array

# As shares of the column's range. A row takes the first at which its slope has settled.
_STEPS = 1e-5 / 64.0 ** np.arange(9)
_SETTLED = 1e-4
_ROUNDING, _TINY = 16 * np.finfo(float).eps, np.finfo(float).tiny


def derivative(
    factor: Factor,
    columns: Mapping[str, Column],
    name: str,
    value: Array,
    limits: tuple[float, ...],
) -> Array:
    """Differentiate a numeric `factor`, whose `value` is known, by the column `name`.

    At a jump that is the slope of the row's own side, and at a corner the mean of the two. It is
    NaN where neither side has a finite slope. `limits` is the column's range.
    """
    if factor.code is None:
        return np.ones(len(value))
    x, scale = columns[name].values.astype(float), (limits[1] - limits[0]) or 1.0

    def evaluate(rows: Array, moved: Array) -> Array:
        some = {each: columns[each].take(rows) for each in factor.columns}
        some[name] = some[name]._replace(values=moved, exact=None)
        result = factor.expression.evaluate(some, factor.states, factor.namespace)
        return np.asarray(result, float).reshape(len(rows), -1)

    flat = value.reshape(len(x), -1).astype(float)
    ends = (limits[0], -scale), (limits[1], scale)
    with np.errstate(all="ignore"):
        left, right = (_one_side(evaluate, x, flat, end, reach) for end, reach in ends)
    slopes = np.where(np.isnan(left), right, np.where(np.isnan(right), left, (left + right) / 2))
    return slopes.reshape(value.shape)


def _one_side(
    evaluate: Callable[[Array, Array], Array], x: Array, value: Array, end: float, reach: float
) -> Array:
    """Extrapolate from two steps (Richardson). None crosses the `end`, where a spline may fail."""
    slopes, sizes = np.full(value.shape, np.nan), np.full(len(x), np.nan)
    room = np.where((end - x) * reach >= 0, abs(end - x), np.inf)
    rows = np.flatnonzero(room > 0)
    for share in _STEPS:
        if not len(rows):
            break
        start, own = x[rows], value[rows]
        step = np.maximum(
            np.minimum(share * abs(reach), room[rows] / 2), 4 * np.spacing(abs(start))
        )
        ends = [start + np.copysign(step / parts, reach) for parts in (1, 2)]
        far, near = ((evaluate(rows, at) - own) / (at - start)[:, None] for at in ends)
        error, size = abs(far - near).max(1), abs(near).max(1)
        is_settled = error < _SETTLED * size + _ROUNDING * abs(own).max(1) / step + _TINY
        is_taken = is_settled | (size < sizes[rows] / 2)  # a slope of zero falls and never settles
        slopes[rows[is_taken]], sizes[rows] = (2 * near - far)[is_taken], size
        rows = rows[~is_settled]
    return slopes
