"""Smoothing parameters by restricted maximum likelihood, from sums alone.

The coefficients are scaled so that group j has the penalty λ_j ‖θ_j‖². With H = G + Λ, the
criterion is RSS/φ + log|H| − Σ n_j log λ_j, where RSS includes the penalty; an unknown φ is
profiled out. At its minimum each group's penalty, over φ, equals its degrees of freedom.
"""

import numpy as np

from sklearn_plm._numerics.jit import jit
from sklearn_plm._numerics.runs import RUN, load, multiply_add, store
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.protocol import RIDGE

_LONGEST_STEP = 4.0
_TOLERANCE = 0.02
_NEGLIGIBLE_EDF = 0.002
_MOST_EVALUATIONS = 60


@jit
def limits(information: Array, total: float, edges: Array, log_landmarks: Array) -> Array:
    """Return each group's lowest, starting and highest log λ, given its columns' `information`.

    A group that the rows cannot see would be tuned to rounding errors, so it stays straight.
    """
    result = np.empty(log_landmarks.shape)
    for j in range(len(result)):
        mean = 0.0
        for i in range(edges[j], edges[j + 1]):
            mean += information[i] / (edges[j + 1] - edges[j])
        for k in range(3):
            if mean > 1e-7 * total:
                result[j, k] = np.log(mean + RIDGE) - log_landmarks[j, k]
            else:
                result[j, k] = np.log(total) - log_landmarks[j, 2]
    return result


@jit
def fit_each(
    gram: Array,
    moments: Array,
    squares: Array,
    n: float,
    scale: float,
    order: Array,
    units: Array,
    edges: Array,
    log_landmarks: Array,
    log_smoothing: Array,
) -> Array:
    """Return each variable's coefficients, and leave its log λ in a row of `log_smoothing`.

    `order` lists the unpenalised columns and then the groups, and `units` scales the latter to
    unit roughness. A search starts from `log_smoothing`, or afresh where that is NaN.
    """
    size, n_curved, n_variables = len(order), len(units), len(squares)
    n_free = size - n_curved
    work = np.zeros((size + n_variables + 1, ((size + n_variables) // RUN + 1) * RUN))
    for i in range(size):
        for k in range(i + 1):
            work[i, k] = gram[order[i], order[k]]
        work[i, i] *= 1 + 1e-11  # so that rounding leaves the matrix positive
        for v in range(n_variables):
            work[size + v, i] = moments[order[i], v]
    for v in range(n_variables):  # the excess keeps rounding errors from passing for a curve
        work[size + v, size + v] = (1 + 1e-10) * squares[v]
    _sweep(work, 0, n_free, RIDGE)

    left, information = np.empty((n_curved, n_curved)), np.empty(n_curved)
    for i in range(n_curved):
        information[i] = work[n_free + i, n_free + i]
        for k in range(i + 1):
            left[i, k] = work[n_free + i, n_free + k] * units[i] * units[k]
    bounds = limits(information, gram[0, 0], edges, log_landmarks)
    coef, own, fit = np.empty((size, n_variables)), np.empty(n_curved), np.zeros(n_curved)
    for v in range(n_variables):
        for i in range(n_curved):
            own[i] = work[size + v, n_free + i] * units[i]
        for j in range(len(bounds)):
            if np.isnan(log_smoothing[v, j]):
                log_smoothing[v, j] = bounds[j, 1]
        square, dof = work[size + v, size + v], max(n - n_free, 1.0)
        _maximise(left, own, square, dof, scale, edges, bounds, log_smoothing[v], fit)
        for k in range(n_free):
            coef[order[k], v] = work[size + v, k]
        for i in range(n_curved):
            coef[order[n_free + i], v] = fit[i] * units[i]
            for k in range(n_free):
                coef[order[k], v] -= work[n_free + i, k] * fit[i] * units[i]
    return coef


@jit
def _maximise(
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
                step[j] = min(max(trial[j] + proposal[j], bounds[j, 0]), bounds[j, 2]) - trial[j]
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
        value += _sweep(work, edges[j], edges[j + 1], np.exp(log_smoothing[j]))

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
def _sweep(work: Array, first: int, stop: int, ridge: float) -> float:
    """Apply Goodnight's sweep to some columns of a symmetric matrix, plus `ridge` on the diagonal.

    `work` holds the lower triangle, and then a row of scratch. Return Σ log(pivot / ridge).
    """
    size, width, flat = len(work) - 1, work.shape[1], work.ravel()
    scratch, log_ratio = size * width, 0.0
    for k in range(first, stop):
        pivot = max(flat[k * width + k], 0.0) + ridge
        log_ratio += np.log(pivot / ridge)
        reciprocal = 1 / pivot
        for j in range(0, k, RUN):
            store(flat, scratch + j, load(flat, k * width + j))
        for i in range(k, size):
            flat[np.uint64(scratch + i)] = flat[np.uint64(i * width + k)]
        for j in range(0, size, RUN):
            run = load(flat, scratch + j)
            for i in range(j, size):
                at, factor = i * width + j, -flat[np.uint64(scratch + i)] * reciprocal
                store(flat, at, multiply_add(factor, run, load(flat, at)))
        for j in range(k):
            flat[np.uint64(k * width + j)] = flat[np.uint64(scratch + j)] * reciprocal
        for i in range(k, size):
            flat[np.uint64(i * width + k)] = flat[np.uint64(scratch + i)] * reciprocal
        flat[k * width + k] = -reciprocal
    return log_ratio
