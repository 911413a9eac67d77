"""Distributions of the outcome, each paired with a link."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from sklearn_plm._numerics.elementary import log
from sklearn_plm._numerics.jit import formula, jit
from sklearn_plm._numerics.links import LINKS, Link, bounded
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
    loss, pearson : float
        The sum of the family's loss, and the Pearson statistic.
    """

    mean: Array
    weights: Array
    gain: Array
    score: Array
    loss: float
    pearson: float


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
        columns = np.empty((4, len(y)))
        y, prior_weights = map(np.ascontiguousarray, (y, prior_weights))  # or no vector code
        totals = _lineariser(self)(predictor, y, prior_weights, columns)
        return Working(columns[0], columns[1], columns[2], columns[3], *totals)

    @staticmethod
    @abstractmethod
    def variance(mean: Array) -> Array:
        """Return the variance of the outcome, in units of the scale. It must be a `formula`."""

    @staticmethod
    @abstractmethod
    def loss(y: Array, mean: Array) -> Array:
        """Return −2 log likelihood at scale one, up to terms free of `mean`; also a `formula`."""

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

    @staticmethod
    @formula
    def variance(mean: Array) -> Array:
        return mean * (1 - mean)

    @staticmethod
    @formula
    def loss(y: Array, mean: Array) -> Array:
        return -2 * (y * log(mean) + (1 - y) * log(1 - mean))

    def deviance(self, y: Array, mean: Array) -> Array:
        return self.loss(y, mean)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        return y * (1 - mean), 1 - (1 - y) * mean


class Poisson(Family):
    """A count."""

    name = "poisson"
    canonical_link = "log"

    @staticmethod
    @formula
    def variance(mean: Array) -> Array:
        return mean

    @staticmethod
    @formula
    def loss(y: Array, mean: Array) -> Array:
        return 2 * (mean - y * log(mean))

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

    @staticmethod
    @formula
    def variance(mean: Array) -> Array:
        return 0 * mean + 1

    @staticmethod
    @formula
    def loss(y: Array, mean: Array) -> Array:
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


@cache
def _lineariser(family: Family) -> Callable[..., tuple[float, float]]:
    """Compile one loop over the rows. Its thirty steps as numpy calls would queue for the GIL."""
    link, variance_of, loss_of = family.link, family.variance, family.loss
    inverse, derivative, bounds = link.inverse, link.derivative, link.bounds
    is_canonical = family.is_canonical

    def linearise(predictor: Array, y: Array, prior: Array, out: Array) -> tuple[float, float]:
        loss = pearson = 0.0
        for row in range(len(y)):
            held = bounded(predictor[row], bounds)
            mean = inverse(held)
            slope = variance = variance_of(mean)
            gain, residual = prior[row], y[row] - mean
            if not is_canonical:
                slope = derivative(held, mean)
                gain *= slope / variance
            score = gain * residual
            out[0, row], out[1, row], out[2, row], out[3, row] = mean, gain * slope, gain, score
            # Past the bounds the mean stands still, but a wrong prediction must keep costing more.
            loss += prior[row] * loss_of(y[row], mean) - 2 * score * (predictor[row] - held)
            pearson += prior[row] * residual**2 / variance
        return loss, pearson

    # numba names cache files after the function, and processes that shared one could mix them up.
    linearise.__qualname__ = f"linearise_{family.name}_{link.name}"
    return jit(linearise)
