"""Link functions between the mean of the outcome and the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import exp, normal_cdf
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Link:
    """A link, its inverse, and the slope of the inverse given the predictor and the mean.

    Within `bounds` the mean and its slope stay clear of rounding to their limits. `inverse` and
    `derivative` must each be `inlined`. `log_slope_derivatives` gives the first derivative of the
    slope's logarithm and minus the second, which Firth's adjustment needs.
    """

    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    derivative: Callable[[Array, Array], Array]
    log_slope_derivatives: Callable[[Array, Array], tuple[Any, Any]]
    bounds: tuple[float, float]

    @cached_property
    def means(self) -> list[float]:
        """The means at the `bounds`."""
        return self.inverse(np.array(self.bounds)).tolist()

    def mean(self, predictor: Array) -> Array:
        """Return the mean of the outcome."""
        return self.inverse(bounded(predictor, self.bounds))

    def slope(self, predictor: Array, mean: Array) -> Array:
        """Return the derivative of the mean by the predictor."""
        return self.derivative(bounded(predictor, self.bounds), mean)


@inlined
def bounded(predictor: Array, bounds: tuple[float, float]) -> Array:
    """Return the predictor, held within `bounds`."""
    return np.minimum(np.maximum(predictor, bounds[0]), bounds[1])


@inlined
def _logistic(predictor: Array) -> Array:
    return 1 / (1 + exp(-predictor))


@inlined
def _logistic_slope(predictor: Array, mean: Array) -> Array:
    return mean * (1 - mean)


@inlined
def _normal_slope(predictor: Array, mean: Array) -> Array:
    return exp(-0.5 * predictor**2) / np.sqrt(2 * np.pi)


def _log_log(mean: Array) -> Array:
    return np.log(-np.log1p(-mean))


@inlined
def _gompertz(predictor: Array) -> Array:
    return -np.expm1(-exp(predictor))


@inlined
def _gompertz_slope(predictor: Array, mean: Array) -> Array:
    return exp(predictor) * (1 - mean)


@inlined
def _exponential_slope(predictor: Array, mean: Array) -> Array:
    return mean


@inlined
def _identity(predictor: Array) -> Array:
    return predictor


@inlined
def _identity_slope(predictor: Array, mean: Array) -> Array:
    return 0 * mean + 1


LINKS = {
    link.name: link
    for link in (
        Link(
            "logit",
            special.logit,
            _logistic,
            _logistic_slope,
            lambda _, mean: (1 - 2 * mean, 2 * mean * (1 - mean)),
            (-34.0, 34.0),
        ),
        Link(
            "probit",
            special.ndtri,
            normal_cdf,
            _normal_slope,
            lambda predictor, _: (-predictor, 1.0),
            (-7.8, 7.8),
        ),
        Link(
            "cloglog",
            _log_log,
            _gompertz,
            _gompertz_slope,
            lambda _, mean: (1 + np.log1p(-mean), -np.log1p(-mean)),
            (-34.0, 3.5),
        ),
        Link("log", np.log, exp, _exponential_slope, lambda *_: (1.0, 0.0), (-100.0, 100.0)),
        Link(
            "identity",
            _identity,
            _identity,
            _identity_slope,
            lambda *_: (0.0, 0.0),
            (-np.inf, np.inf),
        ),
    )
}
# Cox's model predicts on the scale of its predictor.
LINKS["log hazard"] = replace(LINKS["identity"], name="log hazard")
# What the exponential of a slope is, by link.
RATIO_NAMES = {"logit": "Odds ratio", "log": "Rate ratio", "log hazard": "Hazard ratio"}
