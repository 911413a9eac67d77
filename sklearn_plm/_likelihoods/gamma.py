"""Positive outcomes whose standard deviation is proportional to their mean."""

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._typing import Array


class Gamma(ExponentialFamily):
    """A positive amount. The scale is its squared coefficient of variation."""

    name = "gamma"
    outcome = "a positive amount"
    has_scale = True
    links = ("log",)

    @staticmethod
    @inlined
    def variance(mean: Array) -> Array:
        return mean * mean

    @staticmethod
    @inlined
    def loss(y: Array, mean: Array) -> Array:
        return 2 * (y / mean + log(mean))

    def is_impossible(self, y: Array) -> Array:
        return y <= 0

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        level = special.gammainc(1 / scale, y / (mean * scale))
        return level, level

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        # Under a large scale a draw can underflow to zero, which is no gamma outcome.
        return np.maximum(rng.gamma(1 / scale, mean * scale), np.finfo(float).tiny)
