"""Weights and stand-ins for missing outcomes, with what their standard errors need."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._likelihoods import Binomial, ExponentialFamily
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Nuisance, Rows
from sklearn_plm._solver.problem import Problem
from sklearn_plm._solver.sample import Sample
from sklearn_plm._solver.stages import solve
from sklearn_plm._terms.layout import Layout
from sklearn_plm._typing import Array

LOW_PROPENSITY = 0.01
# The bound of Fay and Graubard (2001) on a leverage in stacked equations.
_MOST_LEVERAGE = 0.75


@dataclass(frozen=True)
class Auxiliary:
    """A fitted model for the propensity or the outcome, and the map from its score to its error."""

    layout: Layout
    likelihood: ExponentialFamily
    coef: Array
    influence: Array

    def predictor(self, rows: Rows) -> Array:
        """Return the linear predictor."""
        return self.layout.predictor(rows.features, len(rows), self.coef)


def fit_propensity(rows: Partitions[Rows], layout: Layout) -> Auxiliary:
    """Fit the logistic model for whether the outcome is observed."""
    return _fit(rows.map(_observed_as_outcome).cached(), layout, Binomial("logit"), False)


def fit_outcome(
    rows: Partitions[Rows], layout: Layout, likelihood: ExponentialFamily, augment: bool
) -> Auxiliary:
    """Fit the outcome model to the observed rows; to `augment`, with inverse probability weights.

    Then the weighted residuals that AIPW adds sum to zero along every unpenalised column, however
    large the weights. Otherwise its equation can have no root (Robins and others, 2007).
    """
    weighted = rows.map(weight_observed, None) if augment else rows.map(complete_cases)
    return _fit(weighted.cached(), layout, likelihood, True)


def _fit(
    rows: Partitions[Rows], layout: Layout, likelihood: ExponentialFamily, partial_out: bool
) -> Auxiliary:
    sample = Sample.of(rows, likelihood)
    is_scale_known = not (likelihood.has_scale or likelihood.may_overdisperse)
    solution = solve(Problem(sample, layout, likelihood, "reml", is_scale_known, partial_out))
    solved, influence = solution.penalised.problem, solution.raw_influence * sample.weight_factor
    assert isinstance(solved.likelihood, ExponentialFamily)
    return Auxiliary(solved.layout, solved.likelihood, solution.raw, influence)


def _observed_as_outcome(rows: Rows) -> Rows:
    return replace(rows, y=np.asarray(rows.observed, dtype=float), precisions=None)


def complete_cases(rows: Rows) -> Rows:
    """Give no weight to rows whose outcome is missing."""
    return replace(rows, weights=rows.weights * rows.observed)


def with_propensities(rows: Rows, model: Auxiliary) -> Rows:
    """Add each row's fitted propensity."""
    propensities = model.likelihood.link.mean(model.predictor(rows))
    return replace(rows, propensity=propensities)


def positivity_totals(rows: Rows) -> Array:
    """Return the weight of all rows, and of those that had next to no chance to be observed."""
    return np.array([rows.weights.sum(), rows.weights @ (_propensities(rows) < LOW_PROPENSITY)])


def _propensities(rows: Rows) -> Array:
    assert rows.propensity is not None
    return rows.propensity


def _inverse_propensities(rows: Rows) -> Array:
    return rows.observed / np.maximum(_propensities(rows), 1e-300)


def _propensity_score(rows: Rows) -> Array:
    return rows.weights * (np.asarray(rows.observed) - _propensities(rows))


def weight_observed(rows: Rows, propensity: Auxiliary | None) -> Rows:
    """Weight each observed row by its inverse propensity, and each other row by zero."""
    nuisances: tuple[Nuisance, ...] = ()
    if propensity:
        slope = _propensities(rows) - 1
        nuisances = (Nuisance(propensity.layout, _propensity_score(rows), weight_slope=slope),)
    return replace(rows, weights=rows.weights * _inverse_propensities(rows), nuisances=nuisances)


def augmentation(rows: Partitions[Rows], outcome: Auxiliary) -> float:
    """Return the share κ of its weighted residual that AIPW adds to each row's expected outcome.

    The outcome model balances those residuals, so any share is doubly robust. The whole is taken
    unless one row would outweigh the standard deviation of a complete sample's total.
    """
    largest, variance = np.array(rows.collect(_extremes, outcome)).T
    return min(float(np.sqrt(variance.sum()) / max(largest.max(), 1e-300)), 1.0)


def _extremes(rows: Rows, outcome: Auxiliary) -> tuple[float, float]:
    errors = rows.y - outcome.likelihood.link.mean(outcome.predictor(rows))
    corrections = _inverse_propensities(rows) * errors
    largest = abs(corrections * rows.weights / rows.cases).max(initial=0)
    return largest, (rows.weights**2 / rows.cases) @ (corrections * errors)


def fill_outcomes(
    rows: Rows, outcome: Auxiliary, propensity: Auxiliary | None, share: float | None
) -> Rows:
    """Replace y by μ + κ R (y − μ) / π for the `share` κ, or by μ + R (y − μ) if that is None."""
    design, likelihood = outcome.layout.expand(rows), outcome.likelihood
    predictor = design.dot(outcome.coef) + outcome.layout.offset(rows.features)
    weights = np.asarray(rows.observed) if share is None else _inverse_propensities(rows)
    mean, information, _, score, *_ = likelihood.on(rows).working(
        predictor, rows.y, rows.weights * weights
    )
    correction, share = weights * (rows.y - mean), share or 1.0
    # The outcome model all but passes through a row of great weight, as a jackknife would show.
    leverages = design.quadratic_form(outcome.influence) * information / rows.cases
    nuisances = [
        Nuisance(
            outcome.layout,
            score,
            outcome_slope=(1 - share * weights) * likelihood.link.slope(predictor, mean),
            residual=share * correction,
            inflation=1 / (1 - leverages.clip(0, _MOST_LEVERAGE)),
            spread=np.maximum(weights, 1.0) ** 2,
        )
    ]
    if propensity:  # through the outcome model's weights, the whole correction moves with it
        slope = correction * (_propensities(rows) - 1)
        nuisances.append(Nuisance(propensity.layout, _propensity_score(rows), outcome_slope=slope))
    return replace(rows, y=mean + share * correction, nuisances=tuple(nuisances))
