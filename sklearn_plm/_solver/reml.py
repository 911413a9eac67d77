"""The weights of diagonal penalties by restricted maximum likelihood, from sums alone.

Group j of the coefficients has the penalty λ_j Σ roughness θ², of rank n_j. With H the gram plus
all penalties, the criterion is RSS/φ + log|H| − Σ n_j log λ_j, where RSS includes the penalty; an
unknown φ is profiled out. At its minimum each group's penalty, over φ, equals its degrees of
freedom.
"""

import numpy as np

from sklearn_plm._compiled.jit import jit, subroutine
from sklearn_plm._compiled.lapack import factorise, invert_factored
from sklearn_plm._typing import Array

_LONGEST_STEP = 5.0
_SHORTEST_STEP = 0.01
_MOST_EVALUATIONS = 60


@jit
def maximise_reml(
    gram: Array,
    moments: Array,
    squares: Array,
    dof: float,
    scale: float,
    ridge: float,
    roughness: Array,
    edges: Array,
    limits: Array,
    tolerance: float,
    sets: Array,
    log_weights: Array,
) -> Array:
    """Update `log_weights` in place, and return the coefficients there, as a row a variable.

    The variables are the rows of `moments`. Those in ``sets[i]:sets[i + 1]`` share the weights in
    row i, and all rows start alike. Group j spans ``edges[j]:edges[j + 1]``, and stays between the
    ends of ``limits[j]``, or once it could lower the criterion by no more than about `tolerance`.
    A `scale` of zero means that each variable has an unknown one, with `dof` degrees of freedom.
    """
    n_groups, shape = log_weights.shape[1], gram.shape
    first_inverse, first_penalty = np.empty(shape), np.zeros(len(gram))
    later_inverse, later_penalty = np.empty(shape), np.zeros(len(gram))
    first_value = _invert(
        gram, ridge, roughness, edges, log_weights[0], first_penalty, first_inverse
    )
    coef, step, proposal = np.zeros(moments.shape), np.zeros(n_groups), np.zeros(n_groups)
    for index in range(len(log_weights)):
        own, logs, best = slice(sets[index], sets[index + 1]), log_weights[index], np.inf
        value, inverse, penalty = first_value, first_inverse, first_penalty
        trial, fit, scales = logs.copy(), coef[own].copy(), squares[own].copy()
        for _ in range(_MOST_EVALUATIONS):
            value = value * len(fit) + _fit(
                inverse, moments[own], squares[own], dof, scale, fit, scales
            )
            if improved := -np.inf < value <= min(best + 1e-7, 1e300):
                best = value
                _propose(inverse, penalty, edges, fit, scales, tolerance, proposal)
                for v in range(len(fit)):
                    for i in range(len(gram)):
                        coef[sets[index] + v, i] = fit[v, i]
            longest = 0.0
            for j in range(n_groups):
                if improved:
                    logs[j] = trial[j]
                    step[j] = (
                        min(max(trial[j] + proposal[j], limits[j, 0]), limits[j, 2]) - trial[j]
                    )
                else:
                    step[j] /= 3
                trial[j] = logs[j] + step[j]
                longest = max(longest, abs(step[j]))
            if longest < _SHORTEST_STEP:
                break
            inverse, penalty = later_inverse, later_penalty
            value = _invert(gram, ridge, roughness, edges, trial, penalty, inverse)
    return coef


@subroutine
def _invert(
    gram: Array,
    ridge: float,
    roughness: Array,
    edges: Array,
    log_weights: Array,
    penalty: Array,
    inverse: Array,
) -> float:
    """Write the `penalty` and the lower triangle of H⁻¹, and return log|H| − Σ n_j log λ_j."""
    value = 0.0
    for j in range(len(log_weights)):
        weight = np.exp(log_weights[j])
        for i in range(edges[j], edges[j + 1]):
            penalty[i] = weight * roughness[i]
            value -= log_weights[j] * (roughness[i] > 0)
    for i in range(len(gram)):
        for k in range(i):
            inverse[i, k] = gram[i, k]
        # The excess keeps rounding from taking the matrix below zero.
        inverse[i, i] = max(gram[i, i], 0.0) * (1 + 1e-11) + penalty[i] + ridge
    if not factorise(inverse):
        return np.inf
    for i in range(len(gram)):
        value += 2 * np.log(inverse[i, i])
    invert_factored(inverse)
    return value


@subroutine
def _fit(
    inverse: Array,
    moments: Array,
    squares: Array,
    dof: float,
    scale: float,
    coef: Array,
    scales: Array,
) -> float:
    """Write each variable's coefficients and scale, and return their part of the criterion."""
    value = 0.0
    for v in range(len(squares)):
        own, fit, residual = moments[v], coef[v], squares[v]
        for i in range(len(own)):
            total = inverse[i, i] * own[i]
            for k in range(i):
                total += inverse[i, k] * own[k]
                fit[k] += inverse[i, k] * own[i]
            fit[i] = total
        for i in range(len(own)):
            residual -= fit[i] * own[i]
        # The floor keeps rounding errors from passing for a curve.
        scales[v] = scale or (max(residual, 0.0) + 1e-9 * squares[v] + 1e-300) / dof
        value += residual / scale if scale else dof * np.log(scales[v])
    return value


@subroutine
def _propose(
    inverse: Array,
    penalty: Array,
    edges: Array,
    coef: Array,
    scales: Array,
    tolerance: float,
    step: Array,
) -> None:
    """Write Newton's step on log(edf φ / penalty), which is nearly straight in log λ."""
    for j in range(len(step)):
        first, stop = edges[j], edges[j + 1]
        rank = trace = trace_of_square = curvature = 0.0
        norm = 1e-300
        for a in range(first, stop):
            rank += penalty[a] > 0
            own = penalty[a] * inverse[a, a]
            trace += own
            trace_of_square += own * own
            for b in range(first, a):
                trace_of_square += 2 * penalty[a] * penalty[b] * inverse[a, b] ** 2
            for v in range(len(scales)):
                pull, across = penalty[a] * coef[v, a] / scales[v], 0.0
                for b in range(first, a):
                    across += inverse[a, b] * penalty[b] * coef[v, b]
                norm += pull * coef[v, a]
                curvature += pull * (2 * across + own * coef[v, a])
        edf = max(rank - trace, 1e-14)
        gap = np.log(edf * len(scales)) - np.log(norm)
        slope = (trace - trace_of_square) / edf + 1 - 2 * curvature / norm
        step[j] = min(max(gap / max(slope, 0.02), -_LONGEST_STEP), _LONGEST_STEP)
        if not rank or max(edf, norm / len(scales)) * min(step[j] ** 2, 1.0) < tolerance:
            step[j] = 0.0
