"""From the end of the iteration to estimates with their covariance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg

from sklearn_plm._fitting.newton import Solution, solve
from sklearn_plm._fitting.problem import Problem
from sklearn_plm._fitting.record import Fit, Smoothing, SmoothSums
from sklearn_plm._fitting.sandwich import Meat
from sklearn_plm._fitting.steps import Stepper
from sklearn_plm._numerics.typing import Array

# The outcome is predicted perfectly when this little of the first step's information is left.
_DRAINED = 1e-3
_NOTABLE_DESIGN_EFFECT = 1.2


def raw_influence(solution: Solution) -> Array:
    """Return the matrix that maps the raw score to the raw coefficients' errors."""
    stepper = solution.stepper
    return stepper.coordinates.expand(stepper.equation.influence(stepper.own_smooths))


def estimate(problem: Problem, sandwich: bool) -> Fit:
    """Fit the model, with its own covariance or the sandwich."""
    solution = solve(problem)
    meat = Meat(solution.passes, problem.sample, solution.raw)
    if problem.sample.n_groups and problem.layout.smooths:
        # Rows that repeat one another would pass for evidence of a wiggly curve.
        problem = replace(problem, design_effect=_design_effect(problem, solution, meat))
        if problem.design_effect > _NOTABLE_DESIGN_EFFECT:
            solution = solve(problem)
            meat = replace(meat, raw=solution.raw)
    return _infer(problem, solution, meat if sandwich else None)


def _design_effect(problem: Problem, solution: Solution, meat: Meat) -> float:
    """Return how much clustering inflates the variance of the curves' scores."""
    curves = (slice(problem.layout.smooth_spans[0].start, None),) * 2
    influence = raw_influence(solution)[curves]
    independent = np.vdot(influence, meat.independent()[curves])
    clustered = np.vdot(influence, meat.clustered[curves])
    return max(clustered / independent, 1.0) if independent > 0 else 1.0


def _infer(problem: Problem, solution: Solution, sandwich: Meat | None) -> Fit:
    sample, stepper, family = problem.sample, solution.stepper, problem.family
    coordinates, equation = stepper.coordinates, stepper.equation
    gram, p = equation.sums.gram, coordinates.n_slopes

    influence = equation.influence(stepper.own_smooths)
    hat = influence @ gram
    leverages = hat.diagonal()
    edf = float(leverages.sum())
    residual_dof = max(sample.n - edf, 1.0)
    scale = problem.scale or max(solution.pearson, 0.0) / residual_dof
    meat, weighted = scale * gram, scale * hat
    separated, separating = _separation(problem, stepper, solution.converged)
    if sandwich:
        meat = coordinates.reduce(sandwich.corrected(coordinates.expand(influence), edf))
        weighted = influence @ meat
    covariance = weighted @ influence.T
    if problem.layout.smooths:
        bias = (hat - np.eye(len(hat)))[:, p:]
        noise = scale * problem.design_effect
        covariance += equation.smooth.bias_covariance(bias, stepper.coef[p:, 0], covariance, noise)
    if sandwich and separated.any():
        # Separated rows have no residuals, which the sandwich would take for precision.
        vague = influence[:, np.flatnonzero(separated[1:])]
        covariance += scale * vague @ np.linalg.pinv(vague[:p][separated[1:]]) @ vague.T

    readout = coordinates.readout
    coef = readout @ stepper.coef[: p + 1, 0]
    coef[0] += stepper.raw_intercept
    # Takeuchi's count of parameters, which is the edf unless the rows are weighted or clustered.
    n_parameters = np.trace(weighted) / scale if sandwich and scale else edf
    likelihood = family.minus_twice_log_likelihood(solution.loss, sample.constants[1], sample.n)
    return Fit(
        layout=problem.layout,
        family=family,
        raw_coef=solution.raw,
        raw_covariance=coordinates.expand(covariance),
        whitening=None,
        coef=coef,
        covariance=readout @ covariance[: p + 1, : p + 1] @ readout.T,
        aliasing=coordinates.aliasing(problem.layout),
        separated=separated,
        separating=separating,
        dof=sample.n_groups - 1 if sample.n_groups else np.inf if problem.scale else residual_dof,
        scale=scale,
        edf=edf,
        deviance=solution.loss + sample.constants[0],
        aic=likelihood + 2 * (n_parameters + (family.name == "gaussian")),
        smoothing=_smoothing(problem, stepper, leverages, meat),
        n_iter=solution.n_iter,
        converged=solution.converged,
    )


def _separation(
    problem: Problem, stepper: Stepper, converged: bool
) -> tuple[Array, tuple[str, ...]]:
    """Flag the reported coefficients with no finite estimate, and name the terms to blame."""
    layout, coordinates, first = problem.layout, stepper.coordinates, stepper.first_gram
    p, coef = coordinates.n_slopes, stepper.coef[:, 0]
    if stepper.equation.sums.gram[p, p] < _DRAINED * first[p, p]:
        sizes = [coef[c] @ first[c, c] @ coef[c] / first[p, p] for c in coordinates.curves]
        squares = np.append(coef[:p] ** 2, sizes)
        labels = np.array(layout.names + layout.curve_labels, dtype=object)
        return np.ones(p + 1, bool), tuple(labels[squares > 0.05 * squares.max(initial=0)])
    flags = stepper.separated() & converged
    if not flags.any():
        return np.zeros(p + 1, bool), ()
    # The intercept is lost too if it shares their variance, as when the reference level separates.
    lost = np.flatnonzero(flags)
    variances = stepper.equation.influence(0 * stepper.own_smooths)[: p + 1, : p + 1]
    row = coordinates.readout[0]
    intercept = row @ variances @ row > 0.01 * min(
        variances.diagonal()[lost] * coordinates.readout[lost + 1, lost] ** 2
    )
    return np.append(intercept, flags), tuple(layout.names[slope] for slope in lost)


def _smoothing(problem: Problem, stepper: Stepper, leverages: Array, meat: Array) -> Smoothing:
    coordinates, (gram, moments, _) = stepper.coordinates, stepper.equation.sums
    p = coordinates.n_slopes
    directions, penalty, curves = stepper.smoother.probes(stepper.tuning)
    moments, score = moments[:, 0], (moments - gram @ stepper.coef)[:, 0]
    if directions is not None:
        directions = linalg.block_diag(np.eye(p), directions)
        gram, meat = directions.T @ gram @ directions, directions.T @ meat @ directions
        moments, score = moments @ directions, score @ directions
    penalty = np.concatenate([np.zeros(p), penalty])
    smooths = stepper.own_smooths if problem.partial_out else stepper.equation.carried
    return Smoothing(
        parameters=stepper.smoother.parameters(stepper.tuning),
        edf=np.array([leverages[curve].sum() for curve in coordinates.curves]),
        sizes=np.array([curve.stop - curve.start for curve in coordinates.curves]),
        unexplained=stepper.unexplained(smooths),
        sums=SmoothSums(gram, moments, meat, penalty, tuple(p + c for c in curves), score),
    )
