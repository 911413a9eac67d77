"""Distributions of the outcome, each paired with a link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from sklearn_plm._numerics.links import LINKS, Link
from sklearn_plm._numerics.typing import Array


class Working(NamedTuple):
    """What each row adds to a scoring step, prior weights included.

    Attributes
    ----------
    mean : array
        The fitted mean.
    weights : array
        The working weights, or expected information about the predictor.
    gain : array
        The derivative of `score` by the outcome.
    score : array
        The derivative of the log likelihood by the predictor.
    """

    mean: Array
    weights: Array
    gain: Array
    score: Array


@dataclass(frozen=True)
class Family(ABC):
    """An exponential family and the name of its link."""

    link_name: str
    name: ClassVar[str]
    canonical_link: ClassVar[str]

    @property
    def link(self) -> Link:
        """The link function."""
        return LINKS[self.link_name]

    @property
    def is_canonical(self) -> bool:
        """Whether the slope of the mean is the variance, so that scoring is Newton's method."""
        return self.link_name == self.canonical_link

    def working(self, predictor: Array, y: Array, prior_weights: Array) -> Working:
        """Linearise the likelihood at `predictor`."""
        mean = self.link.mean(predictor)
        slope = variance = self.variance(mean)
        gain = prior_weights
        if not self.is_canonical:
            slope = self.link.slope(predictor, mean)
            gain = prior_weights * slope / variance
        return Working(mean, gain * slope, gain, gain * (y - mean))

    @abstractmethod
    def variance(self, mean: Array) -> Array:
        """Return the variance of the outcome, in units of the scale."""

    @abstractmethod
    def loss(self, y: Array, mean: Array) -> Array:
        """Return minus twice the log likelihood at scale one, up to terms free of `mean`."""

    @abstractmethod
    def deviance(self, y: Array, mean: Array) -> Array:
        """Return the loss in excess of a perfect fit's."""

    def constants(self, y: Array, weights: Array) -> Array:
        """Return the sums that turn the loss into the deviance, and into the likelihood."""
        return np.zeros(2)

    def minus_twice_log_likelihood(self, loss: float, constant: float, n: float) -> float:
        """Convert the loss, given the second of the `constants` and the number of rows."""
        return loss + constant

    @abstractmethod
    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        """Return the distribution function just below `y`, and at `y`."""


class Binomial(Family):
    """A yes/no outcome. The loss also accepts the fractions that stand in for missing ones."""

    name = "binomial"
    canonical_link = "logit"

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def loss(self, y: Array, mean: Array) -> Array:
        return -2 * (y * np.log(mean) + (1 - y) * np.log(1 - mean))

    def deviance(self, y: Array, mean: Array) -> Array:
        return self.loss(y, mean)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        return y * (1 - mean), 1 - (1 - y) * mean


class Poisson(Family):
    """A count."""

    name = "poisson"
    canonical_link = "log"

    def variance(self, mean: Array) -> Array:
        return mean

    def loss(self, y: Array, mean: Array) -> Array:
        return 2 * (mean - y * np.log(mean))

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * special.kl_div(y, mean)

    def constants(self, y: Array, weights: Array) -> Array:
        y = np.maximum(y, 0)  # a stand-in for a missing count can be negative
        return 2 * np.array([special.xlogy(y, y) - y, special.gammaln(y + 1)]) @ weights

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        below = np.where(y >= 1, special.pdtr(np.maximum(y - 1, 0), mean), 0.0)
        return below, special.pdtr(y, mean)


class Gaussian(Family):
    """A continuous outcome."""

    name = "gaussian"
    canonical_link = "identity"

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def loss(self, y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    def deviance(self, y: Array, mean: Array) -> Array:
        return self.loss(y, mean)

    def minus_twice_log_likelihood(self, loss: float, constant: float, n: float) -> float:
        return n * (np.log(2 * np.pi * max(loss, 1e-300) / n) + 1)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        level = special.ndtr((y - mean) / np.sqrt(scale))
        return level, level


FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "poisson": Poisson,
    "gaussian": Gaussian,
}
