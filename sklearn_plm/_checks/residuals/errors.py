"""Additive errors, about a fit that the tests have moved."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._checks.examination import ExaminedRows, Members
from sklearn_plm._checks.residuals.variances import error_variances, unexplained
from sklearn_plm._checks.sample.pilot import Pilot
from sklearn_plm._checks.sample.projection import Projection
from sklearn_plm._checks.scores.features import NO_FEATURES, FeatureTables
from sklearn_plm._checks.scores.totals import Residuals, sum_residuals
from sklearn_plm._inference import error_score
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

UNIT = np.ones((1, 1))
# A row is far out if its leverage exceeds both this (Huber, 1981), and this many times the average.
_FAR_LEVERAGE, _FAR_RATIO = 0.2, 5


class PerfectFitError(ValueError):
    """The model leaves no residuals."""


@dataclass(frozen=True)
class Refit:
    """The errors after moving the fit along its design, and along some features."""

    coef: Array | None = None
    features: FeatureTables = NO_FEATURES
    feature_coefs: tuple[tuple[Members, Array], ...] = ()

    @classmethod
    def least_squares(cls, pilot: Pilot) -> Refit:
        """Move from the model's own fit to that of its whole design, with no penalty."""
        return cls(pilot.projection.solve(sum_residuals(pilot, NO_FEATURES, cls()).design))

    def __call__(self, rows: ExaminedRows, block: DesignMatrix) -> Array:
        errors = rows.scaled(rows.y - rows.predictor)
        if self.coef is not None:
            errors -= block.dot(self.coef)
        for members, coef in self.feature_coefs:
            errors -= self.features.combine(members, rows, coef)
        return errors[None]

    def of(self, pilot: Pilot) -> Array:
        """Return those of the pilot."""
        return self(pilot.rows, pilot.design.block)[0]

    def moved(self, step: Array) -> Refit:
        """Move further along the design."""
        return replace(self, coef=step if self.coef is None else self.coef + step)


def robust_residuals(pilot: Pilot, refit: Refit) -> Residuals:
    """Return the least-squares errors, with an estimate of each one's own variance."""
    errors, leverages = refit.of(pilot), pilot.leverages(pilot.projection)
    # A row that draws the fit to itself hides its variance, even from the usual correction.
    average = max(1 - pilot.projection.rank / pilot.n_cases, 1e-8)
    sizes = np.abs(errors) * np.sqrt(average) / unexplained(leverages)
    root = np.sqrt(error_variances(pilot, sizes, leverages))
    return Residuals(refit, errors[None], UNIT, (root[None],), pilot.projection)


def is_coarse(pilot: Pilot, errors: Array) -> bool:
    """Say whether y is rounded so coarsely that the errors' law changes with the mean."""
    y = pilot.rows.scaled(pilot.rows.y)
    return error_score.is_coarse(y, errors, pilot.counts, pilot.n_sampled)


def is_interpolated(pilot: Pilot, errors: Array, rank: int) -> bool:
    """Say whether the model has a coefficient for each distinct row, and so leaves no error.

    A fit that is perfect for any other reason raises ValueError.
    """
    rows = pilot.rows
    if rows.weights @ errors**2 > 1e-27 * (rows.weights @ rows.scaled(rows.y) ** 2):
        return False
    design = pilot.design.block.to_dense()[:, rows.weights > 0]
    if not rank or np.unique(design, axis=1).shape[1] > rank:
        raise PerfectFitError("The model fits y perfectly, so there are no residuals to test.")
    return True


def without_far_rows(pilot: Pilot, projection: Projection) -> tuple[Pilot, dict[str, float]]:
    """Give no weight to rows that pin the fit on their own, and remark on it.

    Least squares hands such a row's error on to all the others. A bounded function of the
    residuals cannot see it in the row itself, and so mistakes it for a misfit.
    """
    limit = max(_FAR_LEVERAGE, _FAR_RATIO * projection.rank / pilot.n_cases)
    if not (count := int(np.sum(pilot.leverages(projection) > limit))):
        return pilot, {}
    pilot = pilot.changed(_drop_far, projection, limit)
    examination = replace(pilot.examination, n_rows=pilot.examination.n_rows - count)
    return replace(pilot, examination=examination), {"far rows": count}


def _drop_far(
    rows: ExaminedRows, block: DesignMatrix, projection: Projection, limit: float
) -> ExaminedRows:
    leverages = projection.leverages(block) * rows.weights / rows.cases
    return replace(rows, weights=rows.weights * (leverages <= limit))
