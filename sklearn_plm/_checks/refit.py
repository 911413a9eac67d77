"""Errors of a continuous outcome, about a fit that the tests have moved."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._checks.examination import PREDICTOR
from sklearn_plm._checks.features import Features, Members
from sklearn_plm._checks.projection import Projection
from sklearn_plm._checks.study import Study
from sklearn_plm._checks.variables import scaled
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.rows import Expander, Rows
from sklearn_plm._typing import Array

NO_FEATURES = Features({}, {}, {})

# A row is far out if its leverage exceeds both this, and this many times the average.
_FAR_LEVERAGE, _FAR_RATIO = 0.2, 5


@dataclass(frozen=True)
class Refit:
    """The errors after moving the fit along its design, and along some features."""

    coef: Array | None = None
    features: Features = NO_FEATURES
    feature_coefs: tuple[tuple[Members, Array], ...] = ()

    def __call__(self, rows: Rows, block: DesignMatrix) -> Array:
        errors = scaled(rows.y - rows.features[PREDICTOR], rows)
        if self.coef is not None:
            errors -= scaled(block.dot(self.coef), rows)
        for members, coef in self.feature_coefs:
            errors -= self.features.combine(members, rows, coef)
        return errors[None]

    def moved(self, step: Array) -> Refit:
        """Move further along the design."""
        return replace(self, coef=step if self.coef is None else self.coef + step)


def is_interpolated(study: Study, errors: Array, rank: int) -> bool:
    """Say whether the model has a coefficient for each distinct row, and so leaves no error.

    A fit that is perfect for any other reason raises ValueError.
    """
    pilot = study.pilot
    if pilot.weights @ errors**2 > 1e-27 * (pilot.weights @ scaled(pilot.y, pilot) ** 2):
        return False
    if not rank or np.unique(study.design[:, pilot.weights > 0], axis=1).shape[1] > rank:
        raise ValueError("The model fits y perfectly, so there are no residuals to test.")
    return True


def leverages(study: Study, projection: Projection) -> Array:
    """Return the leverage of one copy of each row of the pilot."""
    return projection.leverages(study.pilot.weights / study.pilot.cases)


def without_far_rows(study: Study, projection: Projection) -> tuple[Study, int]:
    """Give no weight to rows that pin the fit on their own, and count them.

    Least squares hands such a row's error on to all the others. A bounded function of the
    residuals cannot see it in the row itself, and so mistakes it for a misfit.
    """
    limit = max(_FAR_LEVERAGE, _FAR_RATIO * projection.rank / study.n_cases)
    is_far = leverages(study, projection) > limit
    if not is_far.any():
        return study, 0
    count, examination = int(is_far.sum()), study.examination
    rows = study.rows.map(_drop_far, examination.layout, projection.portable(), limit).cached()
    return replace(
        study,
        examination=replace(examination, n_rows=examination.n_rows - count),
        rows=rows,
        pilot=replace(study.pilot, weights=study.pilot.weights * ~is_far),
    ), count


def _drop_far(rows: Rows, layout: Expander, projection: Projection, limit: float) -> Rows:
    basis = projection.basis_at(scaled(layout.expand(rows).to_dense(), rows))
    leverage = np.sum(basis**2, axis=0) * rows.weights / rows.cases
    return replace(rows, weights=rows.weights * (leverage <= limit))
