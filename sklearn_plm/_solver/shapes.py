"""Dispersion-like parameters of the law, estimated between the steps of stage one.

They are orthogonal to the mean's coefficients, so that the two searches can take turns and barely
disturb each other (Smyth, 1996). A likelihood need only give its value: Newton's method here takes
its derivatives by differences, which for one or two parameters costs a few light sums.
"""

from __future__ import annotations

from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from sklearn_plm._likelihoods.likelihood import Batch, Likelihood
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array

_SPACING = 1e-4
_LONGEST_STEP, _MOST_STEPS = 2.0, 60
# A move of this many `tol` standard errors of the shape moves the slopes by less than one `tol`.
_SLACK = 10


def reshaped(problem: Problem, raw: Array) -> Problem | None:
    """Return the problem under the law that best suits the means at `raw`; None if its own does."""
    likelihood = problem.likelihood
    fitted = problem.batches.map(_with_predictor, raw).cached()
    shape, lowest, highest = np.transpose(likelihood.free_shape)
    best, least, first, step = shape, np.inf, np.nan, np.zeros(len(shape))
    for _ in range(_MOST_STEPS):
        value, slope, curvature = _expand(fitted, likelihood, shape)
        first = value if np.isnan(first) else first
        if value <= least:
            best, least = shape, value
            is_free = ~(((shape <= lowest) & (slope > 0)) | ((shape >= highest) & (slope < 0)))
            step = _descent(slope * is_free, curvature * np.outer(is_free, is_free))
            gain = -slope @ step / 2
        else:
            step, gain = step / 4, gain / 4
        shape = (best + step).clip(lowest, highest)
        # Newton's method errs by about the step's length in standard errors, times the step.
        if not np.sqrt(gain) * min(abs(step).max(), 1.0) > problem.tol:
            break
    if not first - least + gain > (_SLACK * problem.tol) ** 2:
        return None
    return problem.under(likelihood.with_shape(shape if gain < 1 or value <= least else best))


def _descent(slope: Array, curvature: Array) -> Array:
    """Return Newton's step, made to run downhill and kept short."""
    sizes, axes = np.linalg.eigh(np.where(np.isfinite(curvature), curvature, 0))
    step = -axes @ (slope @ axes / np.maximum(abs(sizes), 1e-300))
    return step / max(abs(step).max() / _LONGEST_STEP, 1.0)


@cache
def _stencil(count: int) -> Array:
    """Return no move, then moves ahead along each axis and each pair of axes, and then back."""
    axes = _SPACING * np.eye(count)
    ahead = np.array([*axes, *map(sum, combinations(axes, 2))])
    return np.vstack([np.zeros(count), ahead, -ahead])


def _expand(
    fitted: Partitions[tuple[Rows, Array]], likelihood: Likelihood, shape: Array
) -> tuple[float, Array, Array]:
    """Return −2 log likelihood at `shape`, with its first and second derivatives."""
    count, shapes = len(shape), shape + _stencil(len(shape))
    values = fitted.sum(lambda pair: likelihood.misfits(shapes, *pair))
    ahead, behind = (values[1:] - values[0]).reshape(2, -1)
    bends = (ahead + behind) / _SPACING**2
    curvature = np.diag(bends[:count])
    for (i, j), bend in zip(combinations(range(count), 2), bends[count:], strict=True):
        curvature[i, j] = curvature[j, i] = (bend - bends[i] - bends[j]) / 2
    return values[0], (ahead - behind)[:count] / (2 * _SPACING), curvature


def _with_predictor(batch: Batch, raw: Array) -> tuple[Rows, Array]:
    return batch.rows, batch.predictor(raw)


def concluded(problem: Problem, loss: float) -> tuple[Any, Array]:
    """Return the law of a finished fit, and its `Likelihood.constants`, which follow the shape."""
    sample, likelihood = problem.sample, problem.likelihood
    if not (likelihood.has_scale or likelihood.reported_shape):
        return likelihood, sample.constants
    # The sample's were totalled for a precision of one.
    deviance = loss + sample.constants[0] / sample.mean_precision
    likelihood = likelihood.concluded(deviance, sample.n) if problem.fits_shape else likelihood
    if likelihood is problem.likelihood and likelihood.is_quadratic and sample.mean_precision == 1:
        return likelihood, sample.constants
    return likelihood, sample.rows.sum(
        lambda rows: likelihood.on(rows).constants(rows.y, rows.weights)
    )
