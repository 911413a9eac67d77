"""Residuals of a binary outcome or a count."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import special

from sklearn_plm._checks.bins import mean_cosines
from sklearn_plm._checks.examination import PREDICTOR
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.totals import Residuals
from sklearn_plm._checks.variances import outcome_variances
from sklearn_plm._likelihoods import ExponentialFamily, Poisson
from sklearn_plm._likelihoods.exponential import Working
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# Cosines of the quantile residual that are set against a variable, and against a pair.
DEPTH, PAIR_DEPTH = 3, 2


def likelihood_residuals(study: Study, dispersion: float | None) -> Residuals:
    """Return the score of a binary outcome or a count."""
    pilot, likelihood = study.pilot, study.examination.likelihood
    working = _unweighted(likelihood, pilot)
    root = working.gain * np.sqrt(outcome_variances(study, dispersion))
    return Residuals(
        partial(_score, likelihood), working.score[None], working.weights[None], (root[None],)
    )


def quantile_residuals(study: Study, dispersion: float | None) -> Residuals:
    """Return minus the cosines of the quantile residual, each averaged given the outcome.

    The average takes the place of a random draw. The sign makes the first one rise with y.
    """
    pilot, likelihood = study.pilot, study.examination.likelihood
    score = likelihood_residuals(study, dispersion)
    working = _unweighted(likelihood, pilot)
    ratios = np.vstack([np.ones(len(pilot)), _slopes(likelihood, working.mean) / working.gain])
    linear = Residuals(
        partial(_linear_parts, likelihood),
        score.values * ratios,
        score.slopes * ratios,
        (score.roots[0] * ratios,),
        (1, DEPTH, PAIR_DEPTH),
    )
    if likelihood.name == "binomial":
        return linear
    if dispersion:  # the quantiles are not Poisson's, but the mean can still be tested
        return replace(linear, tested=(1, 1, 1))
    values = _count_cosines(likelihood, pilot, study.block)
    roots = (*linear.roots, values - linear.values)
    return replace(linear, evaluate=partial(_count_cosines, likelihood), values=values, roots=roots)


def _unweighted(likelihood: ExponentialFamily, rows: Rows) -> Working:
    return likelihood.working(rows.features[PREDICTOR], rows.y, np.ones(len(rows)))


def _score(likelihood: ExponentialFamily, rows: Rows, block: DesignMatrix) -> Array:
    return _unweighted(likelihood, rows).score[None]


def _linear_parts(likelihood: ExponentialFamily, rows: Rows, block: DesignMatrix) -> Array:
    """Return the score, and the cosines' regressions on y. A binary y leaves nothing else."""
    working = _unweighted(likelihood, rows)
    return np.vstack([working.score, _slopes(likelihood, working.mean) * (rows.y - working.mean)])


def _slopes(likelihood: ExponentialFamily, mean: Array) -> Array:
    return _binary_slopes(mean) if likelihood.name == "binomial" else _count_slopes(mean)


def _binary_slopes(mean: Array) -> Array:
    """Return sqrt(2) sin(b pi (1 - p)) / (b pi p (1 - p)), for b = 1, 2, 3."""
    nearer = np.minimum(mean, 1 - mean)
    first = np.sqrt(2) / np.pi * np.sin(np.pi * nearer) / (mean * (1 - mean))
    cosine = -np.cos(np.pi * mean)
    return np.array([first, first * cosine, first * (4 * cosine**2 - 1) / 3])


def _count_cosines(likelihood: ExponentialFamily, rows: Rows, block: DesignMatrix) -> Array:
    working = _unweighted(likelihood, rows)
    return np.vstack([working.score, _poisson_cosines(rows.y, working.mean)])


def _poisson_cosines(y: Array, mean: Array) -> Array:
    lower, upper = Poisson("log").quantile_interval(y, mean, 1.0)
    return -mean_cosines((lower + upper) / 2, upper - lower, DEPTH)


def _count_slopes(mean: Array) -> Array:
    grid, table = _count_slope_table()
    log_mean = np.log(mean)
    slopes = np.array([np.interp(log_mean, grid, row) for row in table])
    return slopes / np.sqrt(1 + mean)


@cache
def _count_slope_table() -> tuple[Array, Array]:
    """Tabulate the slopes times sqrt(1 + mean), which levels off at both ends."""
    grid = np.linspace(-7, 5, 121)
    y, mean = np.meshgrid(np.arange(240.0), np.exp(grid))
    chance = np.exp(special.xlogy(y, mean) - mean - special.gammaln(y + 1))
    cosines = _poisson_cosines(y.ravel(), mean.ravel()).reshape(DEPTH, *y.shape)
    return grid, np.sum(cosines * chance * (y - mean) * np.sqrt(1 + mean) / mean, axis=2)
