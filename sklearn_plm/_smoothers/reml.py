"""Smoothing parameters by restricted maximum likelihood, from sums alone.

The coefficients are scaled so that group j has the penalty λ_j ‖θ_j‖². With H = G + Λ, the
criterion is RSS/φ + log|H| − Σ n_j log λ_j, where RSS includes the penalty; an unknown φ is
profiled out. At its minimum each group's penalty, over φ, equals its degrees of freedom.
"""

import numpy as np

from sklearn_plm._numerics.jit import jit
from sklearn_plm._numerics.typing import Array

_LONGEST_STEP = 4.0
_TOLERANCE = 0.02
_NEGLIGIBLE_EDF = 0.002
_MOST_EVALUATIONS = 60


@jit
def maximise(
    gram: Array,
    moments: Array,
    square: float,
    dof: float,
    scale: float,
    edges: Array,
    bounds: Array,
    log_smoothing: Array,
    coef: Array,
) -> None:
    """Update `log_smoothing` in place, and leave the fit there in `coef`.

    Group j spans ``edges[j]:edges[j + 1]``, and stays within ``bounds[j]``. A `scale` of zero
    means that it is unknown, with `dof` degrees of freedom.
    """
    n_groups = len(log_smoothing)
    work = np.empty((2, len(gram), len(gram)))
    trial, step, proposal = log_smoothing.copy(), np.zeros(n_groups), np.zeros(n_groups)
    trial_coef = coef.copy()
    best = np.inf
    for _ in range(_MOST_EVALUATIONS):
        value = _evaluate(
            gram, moments, square, dof, scale, edges, trial, work, trial_coef, proposal
        )
        improved = value <= best + 1e-7
        if improved:
            best = value
            for i in range(len(coef)):
                coef[i] = trial_coef[i]
        longest = 0.0
        for j in range(n_groups):
            if improved:
                log_smoothing[j] = trial[j]
                step[j] = min(max(trial[j] + proposal[j], bounds[j, 0]), bounds[j, 1]) - trial[j]
            else:
                step[j] /= 3
            trial[j] = log_smoothing[j] + step[j]
            longest = max(longest, abs(step[j]))
        if longest < _TOLERANCE:
            break


@jit
def _evaluate(
    gram: Array,
    moments: Array,
    square: float,
    dof: float,
    scale: float,
    edges: Array,
    log_smoothing: Array,
    work: Array,
    coef: Array,
    step: Array,
) -> float:
    """Return the criterion; write the fit to `coef` and a Newton step to `step`."""
    size = len(gram)
    factor, root = work[0], work[1]
    value = 0.0
    for j in range(len(log_smoothing)):
        smoothing = np.exp(log_smoothing[j])
        for i in range(edges[j], edges[j + 1]):
            value += np.log(_extend_cholesky(gram, smoothing, i, factor, root) / smoothing)

    # H⁻¹ = root' root, with root lower triangular.
    residual = square
    for i in range(size):
        coef[i] = 0.0
    for i in range(size):
        whitened = _dot(root[i], moments, i + 1)
        residual -= whitened * whitened
        _add_multiple(coef, whitened, root[i], i + 1)
    if scale == 0.0:
        residual = max(residual, 1e-12 * square + 1e-300)
        value += dof * np.log(residual)
        scale = residual / dof
    else:
        value += residual / scale

    for j in range(len(log_smoothing)):
        first, count = edges[j], edges[j + 1] - edges[j]
        smoothing = np.exp(log_smoothing[j])
        own = coef[first:]
        trace = trace_of_square = curvature = 0.0
        for a in range(count):
            line = factor[a]
            for b in range(a + 1):
                line[b] = 0.0
            for i in range(first + a, size):
                _add_multiple(line, smoothing * root[i, first + a], root[i, first:], a + 1)
            trace += line[a]
            trace_of_square += 2 * _dot(line, line, a) + line[a] ** 2
            curvature += own[a] * (2 * _dot(line, own, a) + line[a] * own[a])
        norm = _dot(own, own, count) + 1e-300
        edf = max(count - trace, 1e-14)
        # Newton's method on log(edf φ / penalty), which is nearly straight in log λ.
        gap = np.log(edf * scale) - np.log(smoothing * norm)
        slope = (trace - trace_of_square) / edf + 1 - 2 * curvature / norm
        step[j] = min(max(gap / max(slope, 0.02), -_LONGEST_STEP), _LONGEST_STEP)
        if gap > 0 and edf < _NEGLIGIBLE_EDF:
            step[j] = 0.0
    return value


@jit
def _extend_cholesky(gram: Array, smoothing: float, i: int, factor: Array, root: Array) -> float:
    """Add row `i` to the Cholesky factor of H and to its inverse, and return the pivot."""
    line, inverse_line = factor[i], root[i]
    for k in range(i):
        line[k] = _dot(root[k], gram[i], k + 1)
    pivot = max(gram[i, i] - _dot(line, line, i), 0.0) + smoothing
    reciprocal = 1 / np.sqrt(pivot)
    for k in range(i):
        inverse_line[k] = 0.0
    for k in range(i):
        _add_multiple(inverse_line, -line[k] * reciprocal, root[k], k + 1)
    inverse_line[i] = reciprocal
    return pivot


@jit
def _dot(left: Array, right: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


@jit
def _add_multiple(out: Array, multiple: float, values: Array, count: int) -> None:
    for i in range(count):
        out[i] += multiple * values[i]
