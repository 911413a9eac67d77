"""Each row's variance, from a model of it and from the row's own residual.

A score divided by the model's standard deviation is skewed towards rare events, and one divided
by the observed squared residuals is skewed away from them, twice as much (Hall, 1992). A blend
of two parts to one cancels the skew.
"""

import numpy as np
from scipy import optimize, special

from sklearn_plm._checks.examination import ExaminedRows
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._likelihoods import ExponentialFamily, NegativeBinomial
from sklearn_plm._likelihoods.precision import counts_of
from sklearn_plm._numerics.linalg import positive_solver
from sklearn_plm._solver.overdispersion import pair_sums, shows_excess
from sklearn_plm._typing import Array

OBSERVED_SHARE = 1 / 3
# Where the model's variance is exact, the observed part costs power and need only keep a lone rare
# event from deciding a block. At this share its squared score is at most 10, the 0.2% point.
OBSERVED_SHARE_IF_KNOWN = 1 / 10
_MOST_TERMS, _CASES_PER_TERM = 3, 20
CLEARLY = 2.5  # standard errors


def counts_in(rows: ExaminedRows) -> Array:
    """Return the outcomes, with rates and proportions as the counts that they come from."""
    return rows.y if rows.precisions is None else counts_of(rows.y, rows.precisions)


def is_fractional(likelihood: ExponentialFamily, rows: ExaminedRows) -> bool:
    """Say whether a law of counts has an outcome, or a number of trials, that is not whole."""
    if likelihood.has_classes:
        return rows.precisions is not None and bool(
            (counts_in(rows) % 1).any() or (counts_of(rows.precisions, 1.0) % 1).any()
        )
    is_counted = likelihood.may_overdisperse or isinstance(likelihood, NegativeBinomial)
    return is_counted and bool((counts_in(rows) % 1).any())


def are_trials_dependent(likelihood: ExponentialFamily, rows: ExaminedRows, mean: Array) -> bool:
    """Say whether proportions clearly vary more than their trials allow."""
    if not likelihood.has_classes or rows.precisions is None:
        return False
    return shows_excess(pair_sums(rows, mean, 0.0), special.ndtr(-CLEARLY))


def has_fitted_law(likelihood: ExponentialFamily) -> bool:
    """Say whether the law has a scale or a shape that came with the model."""
    return bool(likelihood.known_scale or likelihood.reported_shape)


def excess_variance(rows: ExaminedRows, mean: Array) -> float:
    """Return the multiple of the squared mean that counts add to their variance, if clearly any."""
    # Dean and Lawless's score. Subtracting y, not the mean, spares it the noise of small counts.
    counts, mean = counts_in(rows), mean if rows.precisions is None else mean * rows.precisions
    excess = rows.weights @ ((counts - mean) ** 2 - counts)
    error = np.sqrt(2 * np.sum((rows.weights * mean) ** 2 / rows.cases))
    return float(excess / (rows.weights @ mean**2)) if abs(excess) > CLEARLY * error else 0.0


def scale_of(likelihood: ExponentialFamily, rows: ExaminedRows) -> float:
    """Estimate the likelihood's scale, if it has one, as the squared scores over their mean."""
    if not likelihood.has_scale:
        return 1.0
    if likelihood.known_scale:
        return likelihood.known_scale
    squares, _, information, _ = likelihood.working(rows.predictor, rows.y, rows.weights).moments
    return squares / information


def doubts(pilot: Pilot) -> dict[str, float]:
    """Return remarks on why the likelihood does not give the outcome's variance, if it does not."""
    rows, likelihood, mean = pilot.rows, pilot.examination.likelihood, pilot.working.mean
    if likelihood.has_scale:
        return {} if likelihood.known_scale else {"scale": 1.0}
    is_odd = is_fractional(likelihood, rows)
    if likelihood.may_overdisperse and (is_odd or excess_variance(rows, mean)):
        name = "dispersion"
    elif are_trials_dependent(likelihood, rows, mean):
        name = "trials"
    else:
        return {"law": 1.0} if is_odd else {}
    squares, expected = (rows.y - mean) ** 2, likelihood.on(rows).variance(mean)
    weights = rows.weights if rows.precisions is None else rows.weights * rows.precisions**2
    return {name: float(weights @ squares / (weights @ expected))}


def outcome_variances(pilot: Pilot, is_doubted: bool) -> Array:
    """Estimate the variance of y minus its mean, for each row of the pilot."""
    rows, examination, mean = pilot.rows, pilot.examination, pilot.working.mean
    squares, expected = (rows.y - mean) ** 2, examination.likelihood.on(rows).variance(mean)
    is_doubted = is_doubted or has_fitted_law(examination.likelihood)
    is_known = not (is_doubted or examination.needs_sandwich)
    if is_doubted:
        expected = _fitted_variances(pilot, expected, squares)
    elif (
        examination.weighting == "sampling"
        and examination.likelihood.has_classes
        and rows.precisions is None
    ):
        expected = _sampled_variances(mean, rows.y, rows.cases * (rows.weights > 0))
    share = OBSERVED_SHARE_IF_KNOWN if is_known else OBSERVED_SHARE
    return (1 - share) * expected + share * squares


def error_variances(pilot: Pilot, sizes: Array, leverages: Array) -> Array:
    """Estimate each row's variance from the sizes of all the errors, if those are additive."""
    rows = pilot.rows
    # The root of the leverage follows a covariate into its tails, where bins and cosines flatten.
    reach = np.sqrt(leverages / (leverages.mean() or 1))
    columns = [np.array([np.ones(len(rows)), reach])]
    count = min(_MOST_TERMS, int(pilot.n_sampled / len(pilot.bins) / _CASES_PER_TERM))
    for name, bins in pilot.bins.items():
        if bins.levels is None:
            table = np.cos(np.pi * np.arange(1, count + 1)[:, None] * bins.positions)
        else:
            table = bins.indicators(pilot.n_cases)[:count]
        columns.append(table.take(rows.codes[name], axis=1))
    basis = np.vstack(columns)
    weights = unexplained(leverages) * rows.weights**2 / rows.cases
    gram = basis * weights @ basis.T
    smooth = positive_solver(gram, 1e-9 * gram[0, 0])(basis @ (weights * sizes)) @ basis
    smooth = np.maximum(smooth, 0.2 * np.average(sizes, weights=weights) or 1.0) ** 2
    smooth *= np.average(sizes**2 / smooth, weights=weights)
    return (1 - OBSERVED_SHARE) * smooth + OBSERVED_SHARE * sizes**2


def unexplained(leverages: Array) -> Array:
    """Return one minus each leverage, kept clear of zero."""
    return np.maximum(1 - leverages, 1e-3)


def _fitted_variances(pilot: Pilot, expected: Array, squares: Array) -> Array:
    """Mix the likelihood's variance, that of a rate weighted by its exposure, and the squared mean.

    The mixture spans quasi-likelihoods and negative binomial or beta-binomial counts. It is fitted
    to the squared scores, and has their total.
    """
    rows, mean = pilot.rows, pilot.working.mean
    weights, cases = rows.weights / rows.cases, rows.cases * (rows.weights > 0)
    likelihood, shapes = pilot.examination.likelihood, np.empty((4, len(rows)))
    shapes[:2] = expected, expected / np.where(weights > 0, weights, 1)
    shapes[2:] = (likelihood.variance(mean),) * 2 if likelihood.has_classes else (mean**2, mean)
    shapes[3] /= 1.0 if rows.precisions is None else rows.precisions
    shapes /= shapes.max(axis=1, keepdims=True)
    gains = (weights * pilot.working.gain) ** 2
    usual = gains * expected
    precision = gains * np.sqrt(cases) / (usual + np.average(usual, weights=cases))
    variances = optimize.nnls((shapes * precision).T, squares * precision)[0] @ shapes
    return variances * (gains * cases @ squares) / (gains * cases @ variances or 1.0)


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
