"""The covariance behind bands and predictions, which allows for the choice of smoothing."""

import numpy as np

from sklearn_plm._inference.uncertainty import Uncertainty
from sklearn_plm._numerics.deferred import Deferred
from sklearn_plm._numerics.linalg import positive_inverse
from sklearn_plm._solver.penalised import PenalisedFit
from sklearn_plm._typing import Array


def band_moments(
    fit: PenalisedFit, uncertainty: Uncertainty, roughest: Deferred[Array]
) -> tuple[Deferred[Array], Deferred[Array]]:
    """Return the raw coefficients' covariance, and the shift to the centre of their intervals.

    Both take in what the posterior gains under the `roughest` penalty, except in the slopes. An
    interval about the less biased fit is that of Calonico, Cattaneo and Farrell (2018).
    """
    coordinates, objective, (coef, (gram, score, *_), _) = fit.coordinates, fit.objective, fit.point
    own = slice(coordinates.n_slopes, None)

    def gain() -> Array:
        gained = np.zeros(gram.shape)
        if coordinates.curves:
            gained[own] = (positive_inverse(gram + roughest.value) - objective.inverse)[own]
        return gained

    def covariance() -> Array:
        matrix = uncertainty.of_combinations(np.eye(len(coef)))
        matrix[own, own] += objective.dispersion.of_sample * gained.value[own, own]
        return coordinates.expand(matrix)

    def shift() -> Array:
        return coordinates.transform @ (gained.value @ (score + gram @ coef))

    gained = Deferred(gain)
    return Deferred(covariance), Deferred(shift)
