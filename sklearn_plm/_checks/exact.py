"""The dependence statistics themselves, between residuals and covariates, as in Das and Ruidas."""

import numpy as np
from scipy import stats

from sklearn_plm._checks.examination import PREDICTOR, Examination
from sklearn_plm._checks.features import Members
from sklearn_plm._checks.findings import Findings
from sklearn_plm._numerics.resampling import even_draws
from sklearn_plm._numerics.rows import gather
from sklearn_plm._typing import Array
from sklearn_plm.dependence._registry import STATISTICS

# Statistics that compare every pair of rows do so only within blocks of about this many.
_BLOCK_ROWS = 1_000


def measure_dependence(
    examination: Examination, statistic: str, residuals: str, joint: bool
) -> Findings:
    """Compute the statistic for each covariate, or for all as one vector. It has no p-value yet."""
    rows, likelihood = gather(examination.rows).with_weight(), examination.likelihood
    mean = likelihood.link.mean(rows.features[PREDICTOR])
    values, weights = rows.y - mean, rows.weights
    if examination.weighting == "precision":
        values, weights = values * np.sqrt(weights), np.ones(len(rows))
    if residuals == "quantile" and likelihood.name == "gaussian":
        values = np.searchsorted(np.sort(values), values) / len(values)
    elif residuals == "quantile":
        lower, upper = likelihood.quantile_interval(rows.y, mean, 1.0)
        values = lower + even_draws(len(rows)) * (upper - lower)

    columns = {
        name: _standardise(rows.features[covariate.key])
        for name, covariate in examination.covariates.items()
    }
    blocks: list[Members] = [tuple(columns)] if joint else [(name,) for name in columns]
    points = [np.column_stack([columns[name] for name in block]) for block in blocks]
    statistics = np.array([_measure(statistic, x, values, weights) for x in points])
    expected = None
    if residuals == "raw" and likelihood.name != "gaussian":
        outcomes, chances = _two_outcomes(likelihood.name, mean)
        twice = (outcomes - mean).ravel(), (chances * weights).ravel()
        expected = np.array([_measure(statistic, np.vstack([x, x]), *twice) for x in points])
    unknown = np.full(len(blocks), np.nan)
    total = float(statistics.sum())
    return Findings(blocks, statistics, unknown, unknown, total, np.nan, expected=expected)


def _two_outcomes(likelihood: str, mean: Array) -> tuple[Array, Array]:
    """Stand in for each row's fitted distribution by two outcomes, with their chances."""
    if likelihood == "binomial":
        return np.array([[0.0], [1.0]]), np.array([1 - mean, mean])
    levels = (even_draws(len(mean), 0.25) + np.array([[0], [1]])) / 2
    return stats.poisson.ppf(levels, mean), np.full((2, 1), 0.5)


def _standardise(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1.0)


def _measure(statistic: str, x: Array, residuals: Array, weights: Array) -> float:
    is_quadratic = statistic == "hsic" or (statistic == "dcor" and x.shape[1] > 1)
    count = max(len(x) // _BLOCK_ROWS, 1) if is_quadratic else 1
    parts = (slice(start, None, count) for start in range(count))
    measure = STATISTICS[statistic]
    return float(np.mean([measure(x[part], residuals[part], weights[part]) for part in parts]))
