"""A few of many rows, whose fit is a good place to start from."""

import numpy as np

from sklearn_plm._fitting.layout import Layout
from sklearn_plm._fitting.problem import Problem
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._numerics.resampling import even_draws
from sklearn_plm._numerics.rows import Rows, concatenate
from sklearn_plm._numerics.typing import Array

PILOT_ROWS = 12_000
# A basis function or a level that has too few rows gets enough, if there are that many.
_TOO_FEW, _ENOUGH = 3, 100


def pilot_sample(problem: Problem) -> Sample | None:
    """Thin the rows evenly, but keep long tails and rare levels. None if that would not pay.

    Which rows are kept depends on the covariates alone, so they need no new weights.
    """
    sample, layout, family = problem.sample, problem.layout, problem.family
    wanted = _rows_wanted(problem)
    # An odd stride rarely falls in step with a pattern in the rows' order.
    stride = int(sample.n_rows / wanted) | 1
    if stride < 5:
        return None
    rows = sample.rows.map(Rows.take, slice(None, None, stride)).merged(concatenate)
    ((n_rows, counts),) = rows.collect(_count, layout)
    if n_rows < wanted / 10:
        return None
    if (counts < _TOO_FEW).any():
        chances = (_ENOUGH - counts).clip(0) / (1 + stride * counts.clip(0))
        rows = sample.rows.map(_thin, stride, layout, chances).merged(concatenate)
    return Sample.of(rows, family, keep_scale=True)


def _rows_wanted(problem: Problem) -> float:
    """Return enough rows for every column, with several hundred of the rarer outcome."""
    variance = float(problem.family.variance(np.array(problem.sample.mean_outcome)))
    return max(PILOT_ROWS, 40 * problem.layout.width, 400 / max(variance, 1e-9))


def _count(rows: Rows, layout: Layout) -> tuple[int, Array]:
    """Return the number of rows that have weight, and how many of them each column has."""
    has_weight = rows.weights > 0
    counts = layout.expand(rows).project(1.0 * has_weight[None])[0]
    # Only columns that sum to one across a row count rows.
    counts[: len(layout.centres)] = _ENOUGH
    for basis, span in zip(layout.smooths, layout.smooth_spans, strict=True):
        if basis.term.is_varying_slope:
            counts[span] = _ENOUGH
    return has_weight.sum(), counts


def _thin(rows: Rows, stride: int, layout: Layout, chances: Array) -> Rows:
    own = layout.expand(rows).dot(chances).clip(0, 1)
    # A common level can look rare, if its rows do fall in step with the stride.
    excess = max(own.sum() * stride / (2 * len(rows) + 1), 1)
    is_kept = even_draws(len(rows)) < own / excess
    is_kept[::stride] = True
    return rows.take(np.flatnonzero(is_kept))
