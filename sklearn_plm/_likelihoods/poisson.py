"""Counts."""

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._typing import Array


class Poisson(ExponentialFamily):
    """A count."""

    name = "poisson"
    outcome = "a count"
    may_overdisperse = True
    links = ("log",)
    canonical_link = "log"

    @staticmethod
    @inlined
    def variance(mean: Array) -> Array:
        return mean

    @staticmethod
    @inlined
    def loss(y: Array, mean: Array) -> Array:
        return 2 * (mean - y * log(mean))

    def is_impossible(self, y: Array) -> Array:
        return y < 0

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * special.kl_div(y, mean)

    def constants(self, y: Array, weights: Array) -> Array:
        y = np.maximum(y, 0)  # a stand-in for a missing count can be negative
        return 2 * np.array([special.xlogy(y, y) - y, special.gammaln(y + 1)]) @ weights

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        below = np.where(y >= 1, special.pdtr(np.maximum(y - 1, 0), mean), 0.0)
        return below, special.pdtr(y, mean)

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        return rng.poisson(mean).astype(float)

    def recession(self, y: Array) -> Array:
        return -(y <= 0).view(np.int8)
