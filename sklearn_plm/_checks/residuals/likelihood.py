"""Residuals from the likelihood, for an outcome whose errors are not additive."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_plm._checks.examination import DEPTH, PAIR_DEPTH, ExaminedRows
from sklearn_plm._checks.residuals.slopes import slopes
from sklearn_plm._checks.residuals.stages import loaded
from sklearn_plm._checks.residuals.variances import (
    CLEARLY,
    OBSERVED_SHARE,
    doubts,
    has_fitted_law,
    outcome_variances,
)
from sklearn_plm._checks.sample.bins import mean_cosines
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.totals import Residuals
from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

_MOST_TRIES = 60


def unpenalised(pilot: Pilot) -> tuple[Pilot, dict[str, float]]:
    """Move the fit towards the unpenalised one, until it is about as near to that as the truth is.

    The correction for the fit is linear, so it undoes a sampling error but not the pull of a strong
    penalty or of class weights. Stopping short keeps the predictions finite under separation.
    """
    likelihood, share = pilot.examination.likelihood, 1.0
    remarks: dict[str, float] = {}
    if not pilot.projection.rank:
        return pilot, remarks
    sums, loss, dispersion = pilot.sum(_expansion, likelihood, None)
    for _ in range(_MOST_TRIES):
        expected = pilot.projection.rank * dispersion[0] / dispersion[1]
        if (explained := pilot.projection.explained(sums)) <= 2 * expected:
            break
        step = share * (1 - np.sqrt(expected / explained)) * pilot.projection.solve(sums)
        if (found := pilot.sum(_expansion, likelihood, step))[1] < loss:
            pilot, (sums, loss, dispersion) = pilot.changed(_moved, step), found
            remarks, share = {"penalised": 1.0}, 1.0
        else:
            share /= 2
    return pilot, remarks


def _moved(rows: ExaminedRows, block: DesignMatrix, step: Array | None) -> ExaminedRows:
    return rows if step is None else replace(rows, predictor=rows.predictor + block.dot(step))


def _expansion(
    rows: ExaminedRows, block: DesignMatrix, likelihood: ExponentialFamily, step: Array | None
) -> tuple[Array, float, Array]:
    """Return the design's scores, the loss, and the sums of squared scores and of information."""
    working = likelihood.on(rows).working(_moved(rows, block, step).predictor, rows.y, rows.weights)
    loss = np.inf if np.any(likelihood.is_impossible(working.mean)) else working.loss
    dispersion = np.array([working.score / rows.cases @ working.score, working.weights.sum()])
    return block.project(working.score[None])[0], loss, dispersion


def score_residuals(pilot: Pilot) -> Residuals:
    """Return the likelihood's score, which tests the mean."""
    working, remarks = pilot.working, doubts(pilot)
    root = working.gain * np.sqrt(outcome_variances(pilot, bool(remarks)))
    evaluate = partial(_score, pilot.examination.likelihood)
    parts = working.score[None], working.weights[None], (root[None],), pilot.projection
    score = Residuals(evaluate, *parts, remarks=remarks)
    return loaded(pilot, score, "mean") if pilot.rows.loadings else score


def quantile_residuals(pilot: Pilot) -> Residuals:
    """Return minus the cosines of the quantile residual, each averaged given the outcome.

    The average takes the place of a random draw. The sign makes the first one rise with y. If the
    outcome's quantiles are not the likelihood's, its mean is tested instead.
    """
    score, likelihood, working = score_residuals(pilot), pilot.examination.likelihood, pilot.working
    if classes := pilot.examination.classes:  # with no order, each class has a residual of its own
        return loaded(pilot, score, "any", PAIR_DEPTH if classes.n_predictors == 1 else None)
    if score.remarks:
        return score
    is_yes_no = likelihood.has_classes and pilot.rows.precisions is None
    if pilot.examination.has_exposure and not has_fitted_law(likelihood):
        return replace(score, remarks={"exposure": 1.0})
    # The part of each cosine that is linear in y shares the score's estimated variance.
    ratios = np.vstack(
        [np.ones(len(pilot.rows)), slopes(likelihood, pilot.rows, working.mean) / working.gain]
    )
    values, roots = score.values * ratios, [score.roots[0] * ratios]
    if not is_yes_no:
        linear, values = values, _cosines(likelihood, pilot.rows, pilot.design.block)
        roots.append(values - linear)
    if has_fitted_law(likelihood):
        if _is_uneven(pilot.rows, values[1:]):
            return replace(score, remarks={"law": 1.0})
        roots = _split_at_zero(pilot, values)
    parts = values, score.slopes * ratios, tuple(roots), pilot.projection
    return Residuals(partial(_cosines, likelihood), *parts, (1, DEPTH, PAIR_DEPTH))


def _split_at_zero(pilot: Pilot, values: Array) -> list[Array]:
    """Return `Residuals.roots` for a law with a long tail, where a part linear in y is unbounded.

    One root is the functions' regression on whether y is zero, and the other what that leaves.
    """
    rows, likelihood = pilot.rows, pilot.examination.likelihood
    zeros = replace(rows, y=np.zeros(len(rows)))
    law, scale = likelihood.on(rows), likelihood.known_scale or 1.0
    chance = np.maximum(1 - law.quantile_interval(zeros.y, pilot.working.mean, scale)[1], 1e-300)
    rises, errors = -_cosines(likelihood, zeros, pilot.design.block) / chance, (rows.y > 0) - chance
    variances = (1 - OBSERVED_SHARE) * chance * (1 - chance) + OBSERVED_SHARE * errors**2
    return [values - rises * errors, rises * np.sqrt(variances)]


def _is_uneven(rows: ExaminedRows, cosines: Array) -> bool:
    """Say whether the quantile residuals are clearly not uniform, whatever the covariates.

    A law of the wrong form would otherwise be blamed on whichever block is nearest a constant.
    """
    terms = cosines * rows.weights
    return bool((terms.sum(1) ** 2 > CLEARLY**2 * (terms**2 / rows.cases).sum(1)).any())


def _score(likelihood: ExponentialFamily, rows: ExaminedRows, block: DesignMatrix) -> Array:
    return rows.working(likelihood).score[None]


def _cosines(likelihood: ExponentialFamily, rows: ExaminedRows, block: DesignMatrix) -> Array:
    working = rows.working(likelihood)
    if likelihood.has_classes and rows.precisions is None:  # any function of yes/no is linear
        cosines = slopes(likelihood, rows, working.mean) * (rows.y - working.mean)
    else:
        law, scale = likelihood.on(rows), likelihood.known_scale or 1.0
        cosines = _mean_cosines(*law.quantile_interval(rows.y, working.mean, scale))
    return np.vstack([working.score, cosines])


def _mean_cosines(lower: Array, upper: Array) -> Array:
    return -mean_cosines((lower + upper) / 2, upper - lower, DEPTH)
