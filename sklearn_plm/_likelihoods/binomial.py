"""Yes/no outcomes, and their shares among several trials."""

import numpy as np

from sklearn_plm._compiled.elementary import log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.precision import PreciseRows, Proportions
from sklearn_plm._typing import Array


class Binomial(ExponentialFamily):
    """A yes/no outcome. The loss also accepts the fractions that stand in for missing ones."""

    name = "binomial"
    has_classes = True
    links = ("logit", "probit", "cloglog")
    canonical_link = "logit"

    @staticmethod
    @inlined
    def variance(mean: Array) -> Array:
        return mean * (1 - mean)

    @staticmethod
    @inlined
    def loss(y: Array, mean: Array) -> Array:
        return -2 * (y * log(mean) + (1 - y) * log(1 - mean))

    def deviance(self, y: Array, mean: Array) -> Array:
        return self.loss(y, mean)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        return y * (1 - mean), 1 - (1 - y) * mean

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        return (rng.random(len(mean)) < mean).astype(float)

    def recession(self, y: Array) -> Array:
        return (y >= 1).view(np.int8) - (y <= 0).view(np.int8)

    def at(self, precisions: Array) -> PreciseRows:
        return Proportions(self, precisions)

    def _towards(self, y: Array, predictor: Array) -> Array:
        if np.ndim(predictor) or self.typical_precision != 1:
            return super()._towards(y, predictor)
        no, yes = super()._towards(np.array([0.0, 1.0]), predictor)
        return np.where(y > 0.5, yes, no)
