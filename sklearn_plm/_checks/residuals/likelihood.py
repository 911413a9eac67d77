"""Residuals from the likelihood, for an outcome whose errors are not additive."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._checks.residuals.variances import doubts, outcome_variances
from sklearn_plm._checks.sample.bins import mean_cosines
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.scores.totals import Residuals
from sklearn_plm._likelihoods import ExponentialFamily
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

# Cosines of the quantile residual that are set against a variable, and against a pair.
DEPTH, PAIR_DEPTH = 3, 2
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
    working = likelihood.working(_moved(rows, block, step).predictor, rows.y, rows.weights)
    loss = np.inf if np.any(likelihood.is_impossible(working.mean)) else working.loss
    dispersion = np.array([working.score / rows.cases @ working.score, working.weights.sum()])
    return block.project(working.score[None])[0], loss, dispersion


def score_residuals(pilot: Pilot) -> Residuals:
    """Return the likelihood's score, which tests the mean."""
    working, remarks = pilot.working, doubts(pilot)
    root = working.gain * np.sqrt(outcome_variances(pilot, bool(remarks)))
    evaluate = partial(_score, pilot.examination.likelihood)
    parts = working.score[None], working.weights[None], (root[None],), pilot.projection
    return Residuals(evaluate, *parts, remarks=remarks)


def quantile_residuals(pilot: Pilot) -> Residuals:
    """Return minus the cosines of the quantile residual, each averaged given the outcome.

    The average takes the place of a random draw. The sign makes the first one rise with y. If the
    outcome's quantiles are not the likelihood's, its mean is tested instead.
    """
    score, likelihood, working = score_residuals(pilot), pilot.examination.likelihood, pilot.working
    if score.remarks:
        return score
    if pilot.examination.has_exposure:
        return replace(score, remarks={"exposure": 1.0})
    # The part of each cosine that is linear in y shares the score's estimated variance.
    ratios = np.vstack([np.ones(len(pilot.rows)), slopes(likelihood, working.mean) / working.gain])
    values, roots = score.values * ratios, [score.roots[0] * ratios]
    if not likelihood.has_classes:
        linear, values = values, _cosines(likelihood, pilot.rows, pilot.design.block)
        roots.append(values - linear)
    parts = values, score.slopes * ratios, tuple(roots), pilot.projection
    return Residuals(partial(_cosines, likelihood), *parts, (1, DEPTH, PAIR_DEPTH))


def _score(likelihood: ExponentialFamily, rows: ExaminedRows, block: DesignMatrix) -> Array:
    return rows.working(likelihood).score[None]


def _cosines(likelihood: ExponentialFamily, rows: ExaminedRows, block: DesignMatrix) -> Array:
    working = rows.working(likelihood)
    if likelihood.has_classes:  # any function of a yes/no outcome is linear in it
        cosines = slopes(likelihood, working.mean) * (rows.y - working.mean)
    else:
        cosines = _mean_cosines(*likelihood.quantile_interval(rows.y, working.mean, 1.0))
    return np.vstack([working.score, cosines])


def _mean_cosines(lower: Array, upper: Array) -> Array:
    return -mean_cosines((lower + upper) / 2, upper - lower, DEPTH)


def slopes(likelihood: ExponentialFamily, mean: Array) -> Array:
    """Return the regression of each cosine on the outcome."""
    if likelihood.has_classes:  # sqrt(2) sin(b pi (1 - p)) / (b pi p (1 - p)), for b = 1, 2, 3
        nearer = np.minimum(mean, 1 - mean)
        first = np.sqrt(2) / np.pi * np.sin(np.pi * nearer) / (mean * (1 - mean))
        cosine = -np.cos(np.pi * mean)
        return np.array([first, first * cosine, first * (4 * cosine**2 - 1) / 3])
    (grid, table), log_mean = _slope_table(likelihood), np.log(mean)
    heights = np.array([np.interp(log_mean, grid, row) for row in table])
    return heights / np.sqrt(1 + likelihood.variance(mean))


@lru_cache(maxsize=8)
def _slope_table(likelihood: ExponentialFamily) -> tuple[Array, Array]:
    """Tabulate the slopes times sqrt(1 + variance), which levels off at both ends.

    In an exponential family a slope is the derivative of the cosine's expectation by the mean, and
    the distribution function at some cuts gives that.
    """
    grid = np.linspace(-7, 7, 141)
    mean = np.exp(grid)[:, None]
    variance = likelihood.variance(mean)
    cuts = np.maximum(mean + np.sqrt(variance) * np.linspace(-6, 14, 161), 0)
    levels = likelihood.quantile_interval(cuts, mean * [[[1 - 1e-5]], [[1]], [[1 + 1e-5]]], 1.0)[1]
    below, at, above = np.pad(levels, [(0, 0), (0, 0), (1, 1)], constant_values=(0, 1))
    cosines = _mean_cosines(at[:, :-1].ravel(), at[:, 1:].ravel()).reshape(DEPTH, len(grid), -1)
    rises = np.diff(above - below) / (2e-5 * mean)
    return grid, np.sum(cosines * rises * np.sqrt(1 + variance), axis=2)
