"""Smoothing parameters by restricted maximum likelihood, from sums alone.

The coefficients are scaled so that group j has the penalty λ_j ‖θ_j‖². With H = G + Λ, the
criterion is RSS/φ + log|H| − Σ n_j log λ_j, where RSS includes the penalty; an unknown φ is
profiled out. At its minimum each group's penalty, over φ, equals its degrees of freedom.
"""

import numpy as np

from sklearn_plm._numerics.jit import jit
from sklearn_plm._numerics.runs import RUN, load, multiply_add, store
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
    work = np.zeros((len(gram) + 2, (len(gram) // RUN + 1) * RUN))
    trial, step, proposal = log_smoothing.copy(), np.zeros(n_groups), np.zeros(n_groups)
    trial_coef = coef.copy()
    best = np.inf
    for _ in range(_MOST_EVALUATIONS):
        value = _evaluate(
            gram, moments, square, dof, scale, edges, trial, work, trial_coef, proposal
        )
        improved = -np.inf < value <= min(best + 1e-7, 1e300)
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
    for i in range(size):
        for k in range(i + 1):
            work[i, k] = gram[i, k]
        work[size, i] = moments[i]
    work[size, size] = square
    value = 0.0
    for j in range(len(log_smoothing)):
        smoothing = np.exp(log_smoothing[j])
        for i in range(edges[j], edges[j + 1]):
            pivot = max(work[i, i], 0.0) + smoothing
            value += np.log(pivot / smoothing)
            _sweep(work, i, pivot)

    # The lower triangle now holds −H⁻¹, then a row with the fit and the penalised RSS.
    for i in range(size):
        coef[i] = work[size, i]
    residual = work[size, size]
    if scale == 0.0:
        residual = max(residual, 1e-12 * square + 1e-300)
        value += dof * np.log(residual)
        scale = residual / dof
    else:
        value += residual / scale

    for j in range(len(log_smoothing)):
        smoothing = np.exp(log_smoothing[j])
        trace = trace_of_square = curvature = 0.0
        norm = 1e-300
        for a in range(edges[j], edges[j + 1]):
            trace -= smoothing * work[a, a]
            norm += coef[a] ** 2
            for b in range(edges[j], a + 1):
                entry, copies = -smoothing * work[a, b], 1 + (a != b)
                trace_of_square += copies * entry**2
                curvature += copies * entry * coef[a] * coef[b]
        edf = max(edges[j + 1] - edges[j] - trace, 1e-14)
        # Newton's method on log(edf φ / penalty), which is nearly straight in log λ.
        gap = np.log(edf * scale) - np.log(smoothing * norm)
        slope = (trace - trace_of_square) / edf + 1 - 2 * curvature / norm
        step[j] = min(max(gap / max(slope, 0.02), -_LONGEST_STEP), _LONGEST_STEP)
        if gap > 0 and edf < _NEGLIGIBLE_EDF:
            step[j] = 0.0
    return value


@jit
def _sweep(work: Array, k: int, pivot: float) -> None:
    """Apply Goodnight's sweep to a symmetric matrix's lower triangle. The last row is scratch."""
    size, width = len(work) - 1, work.shape[1]
    flat, column = work.ravel(), work[size]
    for i in range(size):
        column[i] = work[max(i, k), min(i, k)]
    reciprocal = 1 / pivot
    for i in range(size):
        factor = -column[i] * reciprocal
        for j in range(0, i + 1, RUN):
            at = i * width + j
            store(flat, at, multiply_add(factor, load(flat, size * width + j), load(flat, at)))
    for i in range(size):
        work[max(i, k), min(i, k)] = column[i] * reciprocal
    work[k, k] = -reciprocal
