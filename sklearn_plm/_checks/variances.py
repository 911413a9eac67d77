"""Each row's variance, from a model of it and from the row's own residual.

A score divided by the model's standard deviation is skewed towards rare events, and one divided
by the observed squared residuals is skewed away from them, twice as much. A blend of two parts to
one cancels the skew.
"""

import numpy as np
from scipy import optimize, special

from sklearn_plm._checks.examination import PREDICTOR
from sklearn_plm._checks.features import level_indicators
from sklearn_plm._checks.study import Study
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

OBSERVED_SHARE = 1 / 3
# Where the model's part is exact, a smaller share is enough to tame a lone rare event.
OBSERVED_SHARE_IF_KNOWN = 1 / 10
# Under sampling weights or overdispersion the model's part is itself a guess.
OBSERVED_SHARE_IF_GUESSED = 1 / 2
_MOST_TERMS, _CASES_PER_TERM = 3, 20
_NOT_POISSON = 2.5  # standard errors


def count_dispersion(likelihood: ExponentialFamily, rows: Rows) -> float | None:
    """Return how many times as much as Poisson counts the outcomes vary, if they are not such."""
    if likelihood.name != "poisson":
        return None
    mean = likelihood.link.mean(rows.features[PREDICTOR])
    squares = rows.weights @ (rows.y - mean) ** 2
    # Dean and Lawless's score. Subtracting y, not the mean, spares it the noise of small counts.
    excess = squares - rows.weights @ rows.y
    error = np.sqrt(2 * np.sum((rows.weights * mean) ** 2 / rows.cases))
    if abs(excess) <= _NOT_POISSON * error and not (rows.y % 1).any():
        return None
    return float(squares / (rows.weights @ mean))


def outcome_variances(study: Study, dispersion: float | None) -> Array:
    """Estimate the variance of y minus its mean, for each row of the pilot."""
    pilot, likelihood = study.pilot, study.examination.likelihood
    mean = likelihood.link.mean(pilot.features[PREDICTOR])
    squares, expected = (pilot.y - mean) ** 2, likelihood.variance(mean)
    is_weighted = study.examination.weighting == "sampling"
    share = OBSERVED_SHARE_IF_GUESSED if dispersion or is_weighted else OBSERVED_SHARE_IF_KNOWN
    if dispersion:
        expected = _count_variances(mean, squares, pilot.weights)
    elif is_weighted and likelihood.name == "binomial":
        expected = _sampled_variances(mean, pilot.y, pilot.cases * (pilot.weights > 0))
    return (1 - share) * expected + share * squares


def error_variances(study: Study, sizes: Array, leverages: Array) -> Array:
    """Estimate each row's variance from the sizes of all the errors, for a continuous outcome."""
    pilot = study.pilot
    # The root of the leverage follows a covariate into its tails, where bins and cosines flatten.
    reach = np.sqrt(leverages / (leverages.mean() or 1))
    columns = [np.array([np.ones(len(pilot)), reach])]
    count = min(_MOST_TERMS, int(study.n_sampled / len(study.variables) / _CASES_PER_TERM))
    for variable in study.variables.values():
        if variable.bins.levels is None:
            table = np.cos(np.pi * np.arange(1, count + 1)[:, None] * variable.bins.positions)
        else:
            table = level_indicators(variable.bins, study.n_cases)[:count]
        columns.append(table.take(variable.codes(pilot), axis=1))
    basis = np.vstack(columns)
    weights = np.maximum(1 - leverages, 1e-3) * pilot.weights**2 / pilot.cases
    gram = basis * weights @ basis.T
    smooth = positive_solver(gram, 1e-9 * gram[0, 0])(basis @ (weights * sizes)) @ basis
    smooth = np.maximum(smooth, 0.2 * np.average(sizes, weights=weights) or 1.0) ** 2
    smooth *= np.average(sizes**2 / smooth, weights=weights)
    return (1 - OBSERVED_SHARE) * smooth + OBSERVED_SHARE * sizes**2


def _count_variances(mean: Array, squares: Array, weights: Array) -> Array:
    """Fit a * mean + b * mean**2, which spans quasi-Poisson and negative binomial counts."""
    powers = np.column_stack([mean, mean**2])
    precision = np.sqrt(weights) / (mean * (1 + mean / np.average(mean, weights=weights)))
    coef, _ = optimize.nnls(powers * precision[:, None], squares * precision)
    return powers @ coef


def _sampled_variances(mean: Array, y: Array, copies: Array) -> Array:
    """Allow for weights that depend on the outcome, as in a case-control study.

    If events were sampled at `odds` times the rate of other rows, their weights are that much
    smaller. The result is the expected squared weighted residual, over the row's squared weight.
    """
    logit = special.logit(mean)

    def surplus(log_odds: float) -> float:
        return copies @ (y - special.expit(logit + log_odds))

    odds = np.exp(optimize.brentq(surplus, -80, 80)) if surplus(-80) > 0 > surplus(80) else 1.0
    ratio = (odds * mean + 1 - mean) ** -1 * ((1 - mean) / odds + mean)
    return mean * (1 - mean) * ratio * odds ** (2 * y)
