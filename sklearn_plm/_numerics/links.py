"""Link functions between the mean of the outcome and the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sklearn_plm._numerics.typing import Array


@dataclass(frozen=True)
class Link:
    """A link, its inverse, and the slope of the inverse given the predictor and the mean.

    Within `bounds` the mean and its slope stay clear of rounding to their limits.
    """

    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    derivative: Callable[[Array, Array], Array]
    bounds: tuple[float, float]

    @property
    def is_probability(self) -> bool:
        """Whether the mean stays between 0 and 1."""
        return bool(
            0 < self.inverse(np.array(self.bounds[0])) < self.inverse(np.array(self.bounds[1])) < 1
        )

    def bounded(self, predictor: Array) -> Array:
        """Return the predictor, held within `bounds`."""
        return np.minimum(np.maximum(predictor, self.bounds[0]), self.bounds[1])

    def mean(self, predictor: Array) -> Array:
        """Return the mean of the outcome."""
        return self.inverse(self.bounded(predictor))

    def slope(self, predictor: Array, mean: Array) -> Array:
        """Return the derivative of the mean by the predictor."""
        return self.derivative(self.bounded(predictor), mean)


LINKS = {
    link.name: link
    for link in (
        Link(
            "logit",
            special.logit,
            lambda eta: 1 / (1 + np.exp(-eta)),  # several times as fast as special.expit
            lambda eta, mean: mean * (1 - mean),
            (-34.0, 34.0),
        ),
        Link(
            "probit",
            special.ndtri,
            special.ndtr,
            lambda eta, mean: np.exp(-0.5 * eta**2) / np.sqrt(2 * np.pi),
            (-7.8, 7.8),
        ),
        Link(
            "cloglog",
            lambda mean: np.log(-np.log1p(-mean)),
            lambda eta: -np.expm1(-np.exp(eta)),
            lambda eta, mean: np.exp(eta) * (1 - mean),
            (-34.0, 3.5),
        ),
        Link("log", np.log, np.exp, lambda eta, mean: mean, (-100.0, 100.0)),
        Link(
            "identity",
            np.asarray,
            np.asarray,
            lambda eta, mean: np.ones_like(mean),
            (-np.inf, np.inf),
        ),
    )
}
