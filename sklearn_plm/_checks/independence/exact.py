"""The dependence statistics themselves, between residuals and covariates, as in Das and Ruidas."""

import numpy as np

from sklearn_plm._checks.examination import Examination, Members
from sklearn_plm._checks.findings import Findings
from sklearn_plm._checks.residuals.variances import scale_of
from sklearn_plm._checks.sample.thinning import in_fixed_order
from sklearn_plm._likelihoods import Binomial
from sklearn_plm._likelihoods.exponential import Law
from sklearn_plm._numerics.resampling import even_draws
from sklearn_plm._numerics.rows import gather
from sklearn_plm._typing import Array
from sklearn_plm.dependence._registry import STATISTICS

# Statistics that compare every pair of rows do so only within blocks of about this many.
_BLOCK_ROWS = 1_000
_BISECTIONS = 20


def measure_dependence(
    examination: Examination, statistic: str, residuals: str, joint: bool
) -> Findings:
    """Compute the statistic for each covariate, or for all as one vector. It has no p-value yet."""
    rows = in_fixed_order(gather(examination.rows).with_weight())
    likelihood, scale = examination.likelihood, scale_of(examination.likelihood, rows)
    if (mean := examination.mean_of(rows)).ndim > 1 and residuals == "raw":
        raise ValueError(
            'Three or more classes have no one raw residual. Use residuals="quantile".'
        )
    values, weights = rows.y - mean, rows.weights
    if examination.weighting == "precision":
        values, weights = values * np.sqrt(weights), np.ones(len(rows))
    elif rows.precisions is not None:
        values = values * np.sqrt(rows.precisions)
    if residuals == "quantile" and examination.is_additive:
        values = np.searchsorted(np.sort(values), values) / len(values)
    elif residuals == "quantile":
        lower, upper = likelihood.on(rows).quantile_interval(rows.y, mean, scale)
        values = lower + even_draws(len(rows)) * (upper - lower)

    columns = {
        name: _standardise(rows.features[covariate.key])
        for name, covariate in examination.covariates.items()
    }
    blocks: list[Members] = [tuple(columns)] if joint else [(name,) for name in columns]
    points = [np.column_stack([columns[name] for name in block]) for block in blocks]
    statistics = np.array([_measure(statistic, x, values, weights) for x in points])
    expected = None
    if residuals == "raw" and not examination.is_additive:
        outcomes, chances = _two_outcomes(likelihood.on(rows), mean, scale)
        roots = 1.0 if rows.precisions is None else np.sqrt(rows.precisions)
        twice = ((outcomes - mean) * roots).ravel(), (chances * weights).ravel()
        expected = np.array([_measure(statistic, np.vstack([x, x]), *twice) for x in points])
    unknown = np.full(len(blocks), np.nan)
    total = float(statistics.sum())
    return Findings(blocks, statistics, unknown, unknown, total, np.nan, expected=expected)


def _two_outcomes(likelihood: Law, mean: Array, scale: float) -> tuple[Array, Array]:
    """Stand in for each row's fitted distribution by two outcomes, with their chances."""
    if isinstance(likelihood, Binomial):
        return np.array([[0.0], [1.0]]), np.array([1 - mean, mean])
    levels = (even_draws(len(mean), 0.25) + np.array([[0], [1]])) / 2
    step = mean + 10 * np.sqrt(scale * likelihood.variance(mean)) + 0 * levels
    quantiles = np.zeros_like(step)
    for _ in range(_BISECTIONS):
        step /= 2
        quantiles += step * (
            likelihood.quantile_interval(quantiles + step, mean, scale)[1] < levels
        )
    return quantiles, np.full((2, 1), 0.5)


def _standardise(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1.0)


def _measure(statistic: str, x: Array, residuals: Array, weights: Array) -> float:
    is_quadratic = statistic == "hsic" or (statistic == "dcor" and x.shape[1] > 1)
    count = max(len(x) // _BLOCK_ROWS, 1) if is_quadratic else 1
    parts = (slice(start, None, count) for start in range(count))
    measure = STATISTICS[statistic]
    return float(np.mean([measure(x[part], residuals[part], weights[part]) for part in parts]))
