"""The covariance behind bands and predictions, which allows for the choice of smoothing."""

from functools import partial

import numpy as np

from sklearn_plm._inference.uncertainty import Uncertainty
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._solver.coordinates import Coordinates
from sklearn_plm._solver.penalties import Penalties
from sklearn_plm._solver.stages import Solution
from sklearn_plm._typing import Array


def band_covariance(solution: Solution, uncertainty: Uncertainty) -> Deferred[Array]:
    """Return that of the raw coefficients. Its slopes' part is that of `uncertainty`."""
    first = solution.penalised
    parts = uncertainty, first.coordinates, first.penalties, solution.targeting.coef
    return Deferred(partial(_covariance, *parts))


def _covariance(
    uncertainty: Uncertainty, coordinates: Coordinates, penalties: Penalties, coef: Array
) -> Array:
    """Add the effect of error in each log weight, of variance 2 / edf (Kass and Steffey)."""
    covariance = uncertainty.of_combinations(np.eye(len(coef)))
    if penalties.each:
        bias, own = uncertainty.shrinkage @ uncertainty.penalty, slice(coordinates.n_slopes, None)
        firsts = penalties.edges[:-1]
        edf = np.add.reduceat((penalties.roughness > 0) - bias.diagonal(), firsts)
        shifts = np.add.reduceat(bias[own] * coef, firsts, axis=1)
        covariance[own, own] += shifts * (2 / np.maximum(edf, 0.5)) @ shifts.T
    return coordinates.expand(covariance)
