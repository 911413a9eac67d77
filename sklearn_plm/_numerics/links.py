"""Link functions between the mean of the outcome and the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sklearn_plm._numerics.elementary import exp, normal_cdf
from sklearn_plm._numerics.jit import formula
from sklearn_plm._numerics.typing import Array


@dataclass(frozen=True)
class Link:
    """A link, its inverse, and the slope of the inverse given the predictor and the mean.

    Within `bounds` the mean and its slope stay clear of rounding to their limits. `inverse` and
    `derivative` must each be a `formula`.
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

    def mean(self, predictor: Array) -> Array:
        """Return the mean of the outcome."""
        return self.inverse(bounded(predictor, self.bounds))

    def slope(self, predictor: Array, mean: Array) -> Array:
        """Return the derivative of the mean by the predictor."""
        return self.derivative(bounded(predictor, self.bounds), mean)


@formula
def bounded(predictor: Array, bounds: tuple[float, float]) -> Array:
    """Return the predictor, held within `bounds`."""
    return np.minimum(np.maximum(predictor, bounds[0]), bounds[1])


@formula
def _logistic(predictor: Array) -> Array:
    return 1 / (1 + exp(-predictor))


@formula
def _logistic_slope(predictor: Array, mean: Array) -> Array:
    return mean * (1 - mean)


@formula
def _normal_slope(predictor: Array, mean: Array) -> Array:
    return exp(-0.5 * predictor**2) / np.sqrt(2 * np.pi)


def _log_log(mean: Array) -> Array:
    return np.log(-np.log1p(-mean))


@formula
def _gompertz(predictor: Array) -> Array:
    return -np.expm1(-exp(predictor))


@formula
def _gompertz_slope(predictor: Array, mean: Array) -> Array:
    return exp(predictor) * (1 - mean)


@formula
def _exponential_slope(predictor: Array, mean: Array) -> Array:
    return mean


@formula
def _identity(predictor: Array) -> Array:
    return predictor


@formula
def _identity_slope(predictor: Array, mean: Array) -> Array:
    return 0 * mean + 1


LINKS = {
    link.name: link
    for link in (
        Link("logit", special.logit, _logistic, _logistic_slope, (-34.0, 34.0)),
        Link("probit", special.ndtri, normal_cdf, _normal_slope, (-7.8, 7.8)),
        Link("cloglog", _log_log, _gompertz, _gompertz_slope, (-34.0, 3.5)),
        Link("log", np.log, exp, _exponential_slope, (-100.0, 100.0)),
        Link("identity", _identity, _identity, _identity_slope, (-np.inf, np.inf)),
    )
}
