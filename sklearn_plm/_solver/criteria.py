"""Criteria that judge the outcome's smoothing, on the working least-squares problem."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from sklearn_plm._likelihoods.conditional import Conditional
from sklearn_plm._likelihoods.likelihood import Batch, Expansion, Likelihood
from sklearn_plm._numerics.linalg import (
    RIDGE,
    log_determinant,
    positive_factor,
    positive_inverse,
    positive_solver,
)
from sklearn_plm._numerics.resampling import N_FOLDS
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.firth import Firth
from sklearn_plm._solver.newton import Point
from sklearn_plm._solver.penalties import Sums
from sklearn_plm._solver.problem import Problem
from sklearn_plm._typing import Array

# Gives the criterion for one penalty's matrix. Less is better.
Criterion = Callable[[Array], float]


@dataclass(frozen=True)
class WorkingModel:
    """The `sums` of the working response at `coef`, and the `dispersion` of its noise."""

    problem: Problem
    coordinates: Coordinates
    coef: Array
    sums: Sums
    dispersion: float

    @classmethod
    def at(
        cls,
        problem: Problem,
        coordinates: Coordinates,
        point: Point,
        firth: Firth | None,
        dispersion: float,
        edf: float,
    ) -> WorkingModel:
        """Linearise a fit of `edf` parameters, with Firth's adjustment as rows of its own."""
        coef, (gram, score, *_), _ = point
        moments = score + gram @ coef
        if firth:
            gram, moments = gram + firth.added.matrix, moments + firth.added.tilt
        square = dispersion * max(problem.sample.n - edf, 1) + coef @ (2 * moments - gram @ coef)
        return cls(problem, coordinates, coef, Sums(gram, moments, square), dispersion)

    @cached_property
    def folds(self) -> list[Sums]:
        """The sums over each cross-validation fold, but for a constant in the square."""
        problem, raw = self.problem, self.coordinates.raw(self.coef)
        each = problem.batches.sum(_fold_expansions, problem.likelihood, raw, problem.seed)
        converted = map(self.coordinates.convert, each)
        return [Sums(gram, score + gram @ self.coef, 0.0) for gram, score, *_ in converted]

    @property
    def noise(self) -> tuple[float, float]:
        """The dispersion, or zero if REML is to estimate it; and its degrees of freedom."""
        dof = max(self.problem.sample.n - len(self.coordinates.free), 1.0)
        return self.dispersion * self.problem.is_scale_known, dof

    def profiled(self, penalty: Array, span: slice) -> Sums:
        """Return the sums for `span`, with all else refitted under the `penalty`."""
        others = np.r_[: span.start, span.stop : len(penalty)]
        return self.sums.profiled(span, others, penalty[others][:, others])


def _reml(model: WorkingModel, penalty: Array, span: slice) -> Criterion:
    roughness = model.coordinates.roughness[span]
    return restricted_deviance(model.profiled(penalty, span), model.noise, roughness)


def restricted_deviance(sums: Sums, noise: tuple[float, float], roughness: Array) -> Criterion:
    """Return −2 log restricted likelihood, from one penalty's `sums` with all else refitted."""
    (gram, moments, square), (scale, dof), curved = sums, noise, np.flatnonzero(roughness)
    cells = np.ix_(curved, curved)

    def criterion(matrix: Array) -> float:
        factor, prior = positive_factor(gram + matrix), positive_factor(matrix[cells])
        whitened = lapack.dtrtrs(factor, moments, True)[0]
        log_ratio = log_determinant(factor) - log_determinant(prior)
        left = square - whitened @ whitened
        if scale:
            return log_ratio + left / scale
        return log_ratio + dof * np.log(max(left, 1e-9 * abs(square), 1e-300))

    return criterion


def _plug_in(model: WorkingModel, penalty: Array, span: slice) -> Criterion:
    """Add squared bias to variance, with the series that AIC prefers standing in for the truth."""
    gram, moments, _ = model.profiled(penalty, span)
    factor = positive_factor(gram, RIDGE + 1e-8 * gram.diagonal().max())
    components = lapack.dtrtrs(factor, moments, True)[0]
    components[np.argmax(np.cumsum(components**2 / model.dispersion - 2)) + 1 :] = 0.0
    truth = lapack.dtrtrs(factor, components, True, trans=1)[0]

    def criterion(matrix: Array) -> float:
        hat = positive_solver(gram + matrix)(gram)
        bias = hat @ truth - truth
        return bias @ gram @ bias / model.dispersion + np.vdot(hat, hat.T)

    return criterion


def _generalised(model: WorkingModel, penalty: Array) -> float:
    sums, n = model.sums, model.problem.sample.n
    inverse = positive_inverse(sums.gram + penalty)
    left = max(n - np.vdot(inverse, sums.gram), 1e-8)
    return sums.residual_square(inverse @ sums.moments) * (n / left) ** 2


def _k_fold(model: WorkingModel, penalty: Array) -> float:
    gram, moments, _ = model.sums
    return sum(
        fold.residual_square(positive_solver(gram - fold.gram + penalty)(moments - fold.moments))
        for fold in model.folds
    )


def _leave_one_out(model: WorkingModel, penalty: Array) -> float:
    problem, coordinates = model.problem, model.coordinates
    inverse = positive_inverse(model.sums.gram + penalty)
    raws = coordinates.raw(model.coef), coordinates.raw(inverse @ model.sums.moments)
    return problem.batches.sum(_left_out, problem.likelihood, *raws, coordinates.expand(inverse))


def _on_whole(
    measure: Callable[[WorkingModel, Array], float],
) -> Callable[[WorkingModel, Array, slice], Criterion]:
    """Make a criterion from a `measure` of the whole penalty."""

    def criterion(model: WorkingModel, penalty: Array, span: slice) -> Criterion:
        def of_matrix(matrix: Array) -> float:
            whole = penalty.copy()
            whole[span, span] = matrix
            return measure(model, whole)

        return of_matrix

    return criterion


CRITERIA: dict[str, Callable[[WorkingModel, Array, slice], Criterion]] = {
    "reml": _reml,
    "gcv": _on_whole(_generalised),
    "cv": _on_whole(_k_fold),
    "loo": _on_whole(_leave_one_out),
    "plugin": _plug_in,
}


def _fold_expansions(
    batch: Batch, likelihood: Likelihood, raw: Array, seed: int
) -> tuple[Expansion, ...]:
    """Expand the loss of each fold, keeping clusters together."""
    rows = batch.rows
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    shuffled = shuffled if rows.units is None else shuffled[rows.units]
    folds = (shuffled if rows.groups is None else rows.groups) % N_FOLDS
    if isinstance(likelihood, Conditional):
        return tuple(likelihood.share_of(batch, raw, folds == fold) for fold in range(N_FOLDS))
    parts = (replace(rows, weights=rows.weights * (folds == fold)) for fold in range(N_FOLDS))
    return tuple(likelihood.expansion(batch._replace(rows=part), raw) for part in parts)


def _left_out(
    batch: Batch, likelihood: Likelihood, raw: Array, fitted: Array, inverse: Array
) -> float:
    """Sum the squared errors of the working response at `raw`, each case left out of `fitted`."""
    rows, design, scores, information, *_ = likelihood.scores(batch, raw)
    weights = information + 1e-300
    leverages = design.quadratic_form(inverse) * weights / rows.cases
    scores = (scores - weights * design.dot(fitted - raw)) * (information > 0)
    return float(np.sum((scores / (1 - leverages.clip(0, 0.99))) ** 2 / weights))
