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
    Targeting has already restored the part of a curve that the linear columns follow, so the gain
    goes through that step too.
    """
    coordinates, objective, (coef, (gram, score, *_), _) = fit.coordinates, fit.objective, fit.point

    def gain() -> tuple[Array, Array]:
        """Return the map of targeting, and that times the gain in the inverse information."""
        targeted = np.eye(len(gram)) - (uncertainty.influence - uncertainty.shrinkage) @ gram
        targeted[: coordinates.n_slopes] = 0.0
        if not coordinates.curves:
            return targeted, np.zeros(gram.shape)
        return targeted, targeted @ (positive_inverse(gram + roughest.value) - objective.inverse)

    def covariance() -> Array:
        (targeted, product), matrix = gained.value, uncertainty.of_combinations(np.eye(len(coef)))
        return coordinates.expand(matrix + objective.dispersion.of_sample * product @ targeted.T)

    def shift() -> Array:
        return coordinates.transform @ (gained.value[1] @ (score + gram @ coef))

    gained = Deferred(gain)
    return Deferred(covariance), Deferred(shift)
