"""Continuous outcomes."""

from typing import Any

import numpy as np
from scipy import special

from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._typing import Array


class Gaussian(ExponentialFamily):
    """A continuous outcome whose errors add to its mean."""

    name = "gaussian"
    has_scale = is_stabilised = True
    links = ("identity",)
    canonical_link = "identity"

    @staticmethod
    @inlined
    def variance(mean: Array) -> Array:
        return 0 * mean + 1

    @staticmethod
    @inlined
    def loss(y: Array, mean: Array) -> Array:
        return (y - mean) ** 2

    @property
    def is_quadratic(self) -> bool:
        return self.is_newton

    def deviance(self, y: Array, mean: Array) -> Array:
        return self.loss(y, mean)

    def minus_twice_log_likelihood(self, loss: float, constant: float, n: float) -> float:
        return n * (np.log(2 * np.pi * max(loss, 1e-300) / n) + 1) + constant

    def quantile_interval(self, y: Array, mean: Array, scale: Any) -> tuple[Array, Array]:
        level = special.ndtr((y - mean) / np.sqrt(scale))
        return level, level

    def quantile_residuals(self, y: Array, mean: Array, scale: Any, draws: Array) -> Array:
        return (y - mean) / np.sqrt(np.where(scale, scale, 1.0))

    def draw(self, mean: Array, scale: Any, rng: np.random.Generator) -> Array:
        return rng.normal(mean, np.sqrt(scale))
