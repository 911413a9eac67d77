"""Weights and stand-ins for missing outcomes, with what their standard errors need."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._fitting import newton
from sklearn_plm._fitting.inference import raw_influence
from sklearn_plm._fitting.layout import Layout
from sklearn_plm._fitting.problem import Problem
from sklearn_plm._fitting.sample import Sample
from sklearn_plm._numerics.families import Binomial, Family
from sklearn_plm._numerics.partitions import Partitions
from sklearn_plm._numerics.rows import Nuisance, Rows
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.spline import SplineBackend

# The feature that holds propensities from a classifier.
PROPENSITY = "<propensity>"
LOW_PROPENSITY = 0.01


@dataclass(frozen=True)
class Auxiliary:
    """A fitted model for the propensity or the outcome, and the map from its score to its error."""

    layout: Layout
    family: Family
    coef: Array
    influence: Array

    def predictor(self, rows: Rows) -> Array:
        """Return the linear predictor."""
        return self.layout.predictor(rows.features, len(rows), self.coef)


def fit_propensity(rows: Partitions[Rows], layout: Layout) -> Auxiliary:
    """Fit the logistic model for whether the outcome is observed."""
    return _fit(rows.map(_observed_as_outcome).cached(), layout, Binomial("logit"), False)


def fit_outcome(rows: Partitions[Rows], layout: Layout, family: Family) -> Auxiliary:
    """Fit the outcome model to the observed rows."""
    return _fit(rows.map(complete_cases).cached(), layout, family, True)


def _fit(rows: Partitions[Rows], layout: Layout, family: Family, partial_out: bool) -> Auxiliary:
    sample = Sample.of(rows, family)
    scale = 1.0 if family.name == "binomial" else None
    # A model with no smooth is solved to the cube of this: a hundredth of a standard error.
    tol = 0.1 if layout.smooths else 0.01 ** (1 / 3)
    problem = Problem(sample, layout, family, SplineBackend(), scale, partial_out, tol=tol)
    solution = newton.solve(problem)
    influence = raw_influence(solution) * sample.weight_factor
    return Auxiliary(layout, family, solution.raw, influence)


def _observed_as_outcome(rows: Rows) -> Rows:
    return replace(rows, y=np.asarray(rows.observed, dtype=float))


def complete_cases(rows: Rows) -> Rows:
    """Give no weight to rows whose outcome is missing."""
    return replace(rows, weights=rows.weights * rows.observed)


def with_propensities(rows: Rows, model: Auxiliary) -> Rows:
    """Add each row's fitted propensity as a feature."""
    propensities = model.family.link.mean(model.predictor(rows))
    return rows.with_features({PROPENSITY: propensities})


def positivity_totals(rows: Rows) -> Array:
    """Return the weight of all rows, and of those that had next to no chance to be observed."""
    return np.array(
        [rows.weights.sum(), rows.weights @ (rows.features[PROPENSITY] < LOW_PROPENSITY)]
    )


def _inverse_propensities(rows: Rows) -> Array:
    return rows.observed / np.maximum(rows.features[PROPENSITY], 1e-300)


def _propensity_score(rows: Rows) -> Array:
    return rows.weights * (np.asarray(rows.observed) - rows.features[PROPENSITY])


def weight_observed(rows: Rows, propensity: Auxiliary | None) -> Rows:
    """Weight each observed row by its inverse propensity, and each other row by zero."""
    nuisances: tuple[Nuisance, ...] = ()
    if propensity:
        slope = rows.features[PROPENSITY] - 1
        nuisances = (Nuisance(propensity.layout, _propensity_score(rows), weight_slope=slope),)
    return replace(rows, weights=rows.weights * _inverse_propensities(rows), nuisances=nuisances)


def fill_outcomes(
    rows: Rows, outcome: Auxiliary, propensity: Auxiliary | None, augment: bool
) -> Rows:
    """Replace y by μ + R (y − μ) / π if `augment`, and by μ + R (y − μ) if not."""
    predictor = outcome.predictor(rows)
    mean, _, _, score, *_ = outcome.family.working(predictor, rows.y, rows.weights * rows.observed)
    share = _inverse_propensities(rows) if augment else np.asarray(rows.observed)
    correction = share * (rows.y - mean)
    slope = (1 - share) * outcome.family.link.slope(predictor, mean)
    nuisances = [Nuisance(outcome.layout, score, outcome_slope=slope)]
    if propensity and augment:
        slope = correction * (rows.features[PROPENSITY] - 1)
        nuisances.append(Nuisance(propensity.layout, _propensity_score(rows), outcome_slope=slope))
    return replace(rows, y=mean + correction, nuisances=tuple(nuisances))
