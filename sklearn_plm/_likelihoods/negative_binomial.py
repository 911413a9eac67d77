"""Counts that vary more than Poisson counts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import log1p
from sklearn_plm._compiled.jit import inlined, jit
from sklearn_plm._likelihoods.exponential import ExponentialFamily, Formulas
from sklearn_plm._likelihoods.likelihood import ShapeParameter
from sklearn_plm._likelihoods.poisson import Poisson
from sklearn_plm._likelihoods.precision import counts_of, tally
from sklearn_plm._likelihoods.stirling import stirling_remainder
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# Counts that vary no more than Poisson counts would take theta to infinity.
THETAS = 1e-8, 1e8


@inlined
def _variance(mean: Array, theta: float) -> Array:
    return mean + mean * mean / theta


@inlined
def _loss(y: Array, mean: Array, theta: float) -> Array:
    return 2 * (y * log1p(theta / mean) + theta * log1p(mean / theta))


@dataclass(frozen=True)
class NegativeBinomial(ExponentialFamily):
    """A Poisson count whose mean is multiplied by a gamma variable of shape `theta`."""

    theta: float = 1.0
    is_given: bool = False
    name = "negative_binomial"
    outcome = "a count"
    links = ("log",)

    @property
    def shape(self) -> tuple[float, ...]:
        return (float(self.theta),)

    @property
    def reported_shape(self) -> dict[str, float]:
        return {"theta": self.theta}

    @property
    def free_shape(self) -> list[ShapeParameter]:
        limits = np.log([self.theta, *THETAS])
        return [] if self.is_given else [ShapeParameter(*limits)]

    @property
    def strictest(self) -> ExponentialFamily:
        return Poisson(self.link_name)

    def with_shape(self, values: Array) -> Self:
        return replace(self, theta=float(np.exp(values[0]).clip(*THETAS)))

    def misfits(self, shapes: Array, rows: Rows, predictor: Array) -> Array:
        counts, mean = rows.y, self.link.mean(predictor)
        if rows.precisions is not None:
            counts, mean = counts_of(counts, rows.precisions), mean * rows.precisions
        thetas, (values, totals) = np.exp(shapes[:, 0]), tally(counts, rows.weights)
        columns = map(np.ascontiguousarray, (counts, mean, rows.weights))
        return _sum_losses(thetas, *columns) - 2 * _log_ways(values, thetas[:, None]) @ totals

    def constants(self, y: Array, weights: Array) -> Array:
        # A stand-in for a missing count can be negative.
        y, weights = tally(np.maximum(y, 0), weights)
        log_ways = _log_ways(y, self.theta) + special.xlogy(y, y) - y - special.gammaln(y + 1)
        return -2 * np.array([_half_loss_at_best(y, self.theta), log_ways]) @ weights

    def residual_curvature(self, mean: Array) -> Array:
        return mean / (mean + self.theta)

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
        rest = (y + self.theta) * np.log1p((y - mean) / (mean + self.theta))
        return 2 * np.maximum(special.rel_entr(y, mean) - rest, 0)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        chance, count = self.theta / (self.theta + mean), np.floor(y)
        below = np.where(y >= 1, special.betainc(self.theta, np.maximum(count, 1), chance), 0.0)
        return below, special.betainc(self.theta, count + 1, chance)

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        return rng.poisson(rng.gamma(self.theta, mean / self.theta)).astype(float)

    def recession(self, y: Array) -> Array:
        return -(y <= 0).view(np.int8)


@jit
def _sum_losses(thetas: Array, counts: Array, mean: Array, weights: Array) -> Array:
    sums = np.empty(len(thetas))
    for place in range(len(thetas)):
        theta, total = thetas[place], 0.0
        for row in range(len(counts)):
            total += weights[row] * _loss(counts[row], mean[row], theta)
        sums[place] = total
    return sums


def _half_loss_at_best(y: Array, theta: Array | float) -> Array:
    return y * np.log1p(theta / np.maximum(y, 1e-200)) + theta * np.log1p(y / theta)


def _log_ways(y: Array, theta: Array | float) -> Array:
    """Return log Γ(θ + y) − log Γ(θ) − y log y + y, whose size is that of the lesser of θ and y."""
    remainders = stirling_remainder(theta + y) - stirling_remainder(theta)
    return _half_loss_at_best(y, theta) - np.log1p(y / theta) / 2 + remainders
