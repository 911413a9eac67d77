"""Outcomes whose variance is a power of their mean."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import exp, log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily, Formulas
from sklearn_plm._typing import Array

# The sum over the number of claims reaches this many standard deviations from its mean.
_REACH = 8


@inlined
def _variance(mean: Array, power: float) -> Array:
    return exp(power * log(mean))


@inlined
def _loss(y: Array, mean: Array, power: float) -> Array:
    return 2 * exp((1 - power) * log(mean)) * (mean / (2 - power) - y / (1 - power))


@dataclass(frozen=True)
class Tweedie(ExponentialFamily):
    """An amount whose variance is the scale times its mean to a `power` other than 0, 1 or 2.

    Between 1 and 2 it is a Poisson number of gamma claims, and so can be exactly zero. At 3 it is
    inverse Gaussian. Other powers have a loss, but no distribution function or draws.
    """

    power: float
    name = "tweedie"
    outcome = "an amount"
    has_scale = True
    links = ("log",)

    @property
    def shape(self) -> tuple[float, ...]:
        return (float(self.power),)

    @property
    def formulas(self) -> Formulas:
        return _variance, _loss

    def variance(self, mean: Array) -> Array:
        return _variance(mean, self.power)

    def loss(self, y: Array, mean: Array) -> Array:
        return _loss(y, mean, self.power)

    def is_impossible(self, y: Array) -> Array | bool:
        return self.power > 0 and (y <= 0 if self.power > 2 else y < 0)

    def deviance(self, y: Array, mean: Array) -> Array:
        best = 2 * np.maximum(y, 0) ** (2 - self.power) / ((1 - self.power) * (2 - self.power))
        return self.loss(y, mean) + best

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        if self.power == 3:
            root = (scale * y) ** -0.5
            far = np.exp(2 / (scale * mean) + special.log_ndtr(-root * (y / mean + 1)))
            return (special.ndtr(root * (y / mean - 1)) + far,) * 2
        rate, shape, size = self._claims(mean, scale)
        # Among many claims the terms change slowly, so that every few stand for those between.
        stride = np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 2), 1)
        reach = _REACH * (np.sqrt(rate) + 1)
        first, level = np.maximum(np.floor(rate - reach), 1), np.exp(-rate) + 0 * y
        for step in range(int(np.max((rate + reach - first) / stride, initial=0)) + 1):
            count = first + step * stride
            chance = stride * np.exp(count * np.log(rate) - rate - special.gammaln(count + 1))
            level += chance * special.gammainc(count * shape, y / size)
        level = np.minimum(level, 1)
        return level * (y > 0), level

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        if self.power == 3:
            return rng.wald(mean, 1 / scale)
        rate, shape, size = self._claims(mean, scale)
        return rng.gamma(shape * rng.poisson(rate), size)

    def recession(self, y: Array) -> Array:
        return -(y <= 0).view(np.int8)

    def _claims(self, mean: Array, scale: float) -> tuple[Array, float, Array]:
        """Return the expected number of claims, and the shape and scale of each."""
        if not 1 < self.power < 2:
            raise ValueError(
                f"A Tweedie law of power {self.power:g} has no distribution function or draws. "
                "Those need a power between 1 and 2, or of 3."
            )
        rate = mean ** (2 - self.power) / (scale * (2 - self.power))
        shape = (2 - self.power) / (self.power - 1)
        return rate, shape, mean / (rate * shape)
