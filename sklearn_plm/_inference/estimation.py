"""From a solution to estimates with their covariance."""

from __future__ import annotations

from functools import partial
from itertools import compress

import numpy as np

from sklearn_plm._inference.band_covariance import band_covariance
from sklearn_plm._inference.fit import Aliasing, CurveFindings, Fit
from sklearn_plm._inference.profile import skewness_of
from sklearn_plm._inference.sandwich import corrected_meat
from sklearn_plm._inference.smooth_tests import components, directions_of
from sklearn_plm._inference.uncertainty import Uncertainty
from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._solver.dispersion import dispersion_of
from sklearn_plm._solver.partialling import unexplained_by
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.separation import Separation
from sklearn_plm._solver.stages import Solution
from sklearn_plm._typing import Array


def infer(solution: Solution, separation: Separation | None, cov_type: str) -> Fit:
    """Report a `solution`, with the model's own covariance or a sandwich."""
    sandwich = cov_type != "model"
    first, last = solution.penalised, solution.targeting
    problem, coordinates, gram = first.problem, first.coordinates, first.point.expansion.gram
    sample, likelihood, readout = problem.sample, problem.likelihood, coordinates.readout
    assert isinstance(likelihood, ExponentialFamily)
    influence, rigid = solution.linearised[0], slice(coordinates.n_rigid)
    leverages = (influence * gram).sum(1)
    edf = float(leverages.sum())
    dispersion = dispersion_of(problem, last.moments, edf, first.objective.dispersion.dependence)
    scale = dispersion.of_outcome

    meat = scale * gram
    if sandwich:
        meat = coordinates.reduce(
            corrected_meat(problem, solution.raw, solution.raw_influence, edf)
        )
    separated = separation.is_lost(readout) if separation else np.zeros(len(readout), bool)
    uncertainty = Uncertainty.of(solution, meat, dispersion, readout[separated & sandwich])

    coef = readout @ last.coef[rigid]
    coef[0] += coordinates.origin[0]
    # Takeuchi's count of parameters, which is the edf unless the rows are weighted or clustered.
    n_parameters = np.vdot(influence, meat) / scale if sandwich else edf
    misfit = likelihood.minus_twice_log_likelihood(last.loss, sample.constants[1], sample.n)
    deviance, dof = last.loss + sample.constants[0], max(sample.n - edf, 1.0)
    return Fit(
        layout=problem.layout,
        likelihood=likelihood,
        raw_coef=solution.raw,
        raw_covariance=band_covariance(solution, uncertainty),
        whitening=None,
        coef=coef,
        covariance=uncertainty.of_combinations(readout),
        aliasing=_aliasing(first),
        separated=separated,
        separating=_separating(first, separation) if separation else (),
        dof=sample.n_groups - 1 if sample.n_groups else np.inf if problem.is_scale_known else dof,
        scale=scale,
        edf=edf,
        deviance=deviance,
        aic=misfit + 2 * (n_parameters + likelihood.has_scale),
        curves=_curve_findings(solution, leverages, meat),
        n_iter=first.n_iter,
        converged=first.converged and last.converged,
        skewness=skewness_of(first, bool(separation and separation.is_complete))
        if problem.reduces_bias
        else None,
        offset_misfit=_offset_misfit(problem, likelihood, deviance),
    )


def _aliasing(fit: PenalisedFit) -> Aliasing:
    """Say which reported coefficients and curves have no estimate of their own."""
    coordinates, combinations = fit.coordinates, fit.coordinates.combinations
    curves = zip(fit.problem.layout.curve_labels, coordinates.spans, strict=True)
    return Aliasing.of(
        coordinates.readout,
        [combination[: coordinates.n_rigid] for combination in combinations],
        [slope + 1 for slope in coordinates.dropped],
        [label for label, span in curves if any(each[span].any() for each in combinations)],
    )


def _separating(fit: PenalisedFit, separation: Separation) -> tuple[str, ...]:
    """Name the columns and curves to blame. If every row is fitted, those that do most of it."""
    layout, coordinates, coef = fit.problem.layout, fit.coordinates, fit.point.coef
    is_lost = np.zeros(len(coef), bool)
    is_lost[coordinates.free] = separation.is_lost(np.eye(len(coordinates.free)))
    spans = [slice(slope, slope + 1) for slope in range(coordinates.n_slopes)] + coordinates.spans
    is_blamed = np.array([is_lost[span].any() for span in spans], bool)
    if separation.is_complete:
        sizes = np.array([coef[span] @ fit.start.gram[span, span] @ coef[span] for span in spans])
        is_blamed &= sizes > 0.05 * sizes.max(initial=0)
    return tuple(compress(layout.names + layout.curve_labels, is_blamed))


def _curve_findings(solution: Solution, leverages: Array, meat: Array) -> CurveFindings:
    first, p = solution.penalised, solution.penalised.coordinates.n_slopes
    objective, spans, (gram, score, *_) = (
        first.objective,
        first.coordinates.spans,
        first.point.expansion,
    )
    if solution.partialling:
        unexplained = solution.partialling.unexplained
    else:  # under the outcome's smoothing, the inverse holds what is left of each column
        left = objective.inverse[:, :p] @ np.linalg.pinv(objective.inverse[:p, :p], hermitian=True)
        unexplained = unexplained_by(first, left) if spans else np.ones(p)
    moments = score + gram @ first.point.coef
    sums = np.array([moments, moments - gram @ solution.targeting.coef])
    scores = partial(components, gram, objective.penalty, meat, objective.dispersion.of_rows, sums)
    penalties = first.penalties
    return CurveFindings(
        parameters=np.concatenate([[], *objective.smoothing]),
        edf=np.array([leverages[span].sum() for span in spans]),
        sizes=np.array([span.stop - span.start for span in spans]),
        unexplained=unexplained,
        components=Deferred(lambda: list(map(scores, directions_of(penalties, spans)))),
    )


def _offset_misfit(problem: Problem, likelihood: ExponentialFamily, deviance: float) -> float:
    if not problem.layout.offsets:
        return 0.0
    level = likelihood.start(problem.sample.mean_outcome)[0]

    def loss(rows: Rows) -> float:
        return likelihood.working(np.full(len(rows), level), rows.y, rows.weights).loss

    null = problem.sample.rows.sum(loss) + problem.sample.constants[0]
    return float(deviance / max(null, problem.sample.n * problem.is_scale_known, 1e-300))
