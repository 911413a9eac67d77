"""Counts that vary more than Poisson counts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily, Formulas
from sklearn_plm._typing import Array


@inlined
def _variance(mean: Array, theta: float) -> Array:
    return mean + mean * mean / theta


@inlined
def _loss(y: Array, mean: Array, theta: float) -> Array:
    return 2 * ((y + theta) * log(1 + mean / theta) - y * log(mean))


@dataclass(frozen=True)
class NegativeBinomial(ExponentialFamily):
    """A Poisson count whose mean is multiplied by a gamma variable of shape `theta`."""

    theta: float
    name = "negative_binomial"
    outcome = "a count"
    links = ("log",)

    @property
    def shape(self) -> tuple[float, ...]:
        return (float(self.theta),)

    @property
    def formulas(self) -> Formulas:
        return _variance, _loss

    def variance(self, mean: Array) -> Array:
        return _variance(mean, self.theta)

    def loss(self, y: Array, mean: Array) -> Array:
        return _loss(y, mean, self.theta)

    def is_impossible(self, y: Array) -> Array:
        return y < 0

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * (special.rel_entr(y, mean) - special.rel_entr(y + self.theta, mean + self.theta))

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        chance, count = self.theta / (self.theta + mean), np.floor(y)
        below = np.where(y >= 1, special.betainc(self.theta, np.maximum(count, 1), chance), 0.0)
        return below, special.betainc(self.theta, count + 1, chance)

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        return rng.poisson(rng.gamma(self.theta, mean / self.theta)).astype(float)

    def recession(self, y: Array) -> Array:
        return -(y <= 0).view(np.int8)
