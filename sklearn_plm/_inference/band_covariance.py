"""The covariance behind bands and predictions, which allows for the choice of smoothing."""

from functools import partial

import numpy as np

from sklearn_plm._inference.uncertainty import Uncertainty
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.linalg import positive_inverse
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.newton import Point
from sklearn_plm._solver.penalised import Objective
from sklearn_plm._solver.roughest import roughest_penalty
from sklearn_plm._solver.stages import Solution
from sklearn_plm._typing import Array


def band_covariance(solution: Solution, uncertainty: Uncertainty) -> Deferred[Array]:
    """Return that of the raw coefficients. Its slopes' part is that of `uncertainty`."""
    first = solution.penalised
    parts = uncertainty, first.coordinates, first.objective, first.point, roughest_penalty(first)
    return Deferred(partial(_covariance, *parts))


def _covariance(
    uncertainty: Uncertainty,
    coordinates: Coordinates,
    objective: Objective,
    point: Point,
    roughest: Deferred[Array],
) -> Array:
    """Add what the posterior gains under the `roughest` penalty, in its spread and in its mean."""
    covariance = uncertainty.of_combinations(np.eye(len(point.coef)))
    if coordinates.curves:
        (gram, score, *_), own = point.expansion, slice(coordinates.n_slopes, None)
        gain = (positive_inverse(gram + roughest.value) - objective.inverse)[own]
        shift = gain @ (score + gram @ point.coef)
        covariance[own, own] += objective.dispersion.of_sample * gain[:, own]
        covariance[own, own] += np.outer(shift, shift)
    return coordinates.expand(covariance)
