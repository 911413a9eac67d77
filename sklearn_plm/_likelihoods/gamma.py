"""Positive outcomes whose standard deviation is proportional to their mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily
from sklearn_plm._likelihoods.stirling import stirling_remainder
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Gamma(ExponentialFamily):
    """A positive amount. The scale is its squared coefficient of variation.

    No estimate depends on `dispersion`, the likeliest scale, so it is found after the fit.
    """

    dispersion: float | None = None
    name = "gamma"
    outcome = "a positive amount"
    has_scale = is_stabilised = True
    links = ("log",)

    @staticmethod
    @inlined
    def variance(mean: Array) -> Array:
        return mean * mean

    @staticmethod
    @inlined
    def loss(y: Array, mean: Array) -> Array:
        return 2 * (y / mean + log(mean))

    @property
    def known_scale(self) -> float | None:
        return self.dispersion

    def is_impossible(self, y: Array) -> Array:
        return y <= 0

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def residual_curvature(self, mean: Array) -> float:
        return 1.0

    def constants(self, y: Array, weights: Array) -> Array:
        return self.constants_of_averages(y, weights, 1.0)

    def constants_of_averages(self, y: Array, weights: Array, precisions: Array | float) -> Array:
        logs = np.log(np.maximum(y, 1e-300))  # a stand-in for a missing amount can be negative
        best = -2 * (weights * precisions) @ (1 + logs)
        if self.dispersion is None:
            return np.array([best, 0.0])
        scale = self.dispersion / precisions
        # −2 log density where the mean is the outcome.
        rest = weights @ (
            2 * logs + (np.log(2 * np.pi * scale) + 2 * stirling_remainder(1 / scale))
        )
        return np.array([best, best / self.dispersion + rest])

    def minus_twice_log_likelihood(self, loss: float, constant: float, n: float) -> float:
        return loss / (self.dispersion or 1.0) + constant

    def for_users(self) -> tuple[Self, float]:
        law, factor = super().for_users()
        return replace(law, dispersion=self.dispersion and self.dispersion * factor), factor

    def concluded(self, deviance: float, n: float) -> Self:
        """Solve 2 (log ν − ψ(ν)) = deviance / n for the shape ν, which contracts quickly."""
        scale = target = max(deviance / n, 1e-12)
        if target > 1e-6:  # below that the two agree, and the difference would lose its digits
            for _ in range(12):
                scale *= target / (-2 * (np.log(scale) + special.digamma(1 / scale)))
        return replace(self, dispersion=float(scale))

    def quantile_interval(self, y: Array, mean: Array, scale: Any) -> tuple[Array, Array]:
        level = special.gammainc(1 / scale, y / (mean * scale))
        return level, level

    def draw(self, mean: Array, scale: Any, rng: np.random.Generator) -> Array:
        # Under a large scale a draw can underflow to zero, which is no gamma outcome.
        return np.maximum(rng.gamma(1 / scale, mean * scale), np.finfo(float).tiny)
