"""Outcomes whose variance is a power of their mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from sklearn_plm._compiled.elementary import exp, log
from sklearn_plm._compiled.jit import inlined
from sklearn_plm._likelihoods.exponential import ExponentialFamily, Formulas
from sklearn_plm._likelihoods.likelihood import ShapeParameter
from sklearn_plm._likelihoods.tweedie_series import chance_of_claims_within, log_height
from sklearn_plm._numerics.rows import Rows
from sklearn_plm._typing import Array

# Nearer to 1 the density is a comb, and nearer to 2 the law is gamma.
POWERS = 1.01, 1.99


@inlined
def _variance(mean: Array, power: float, unit: float) -> Array:
    return unit * unit * exp(power * log(mean / unit))


@inlined
def _loss(y: Array, mean: Array, power: float, unit: float) -> Array:
    return 2 / unit * exp((1 - power) * log(mean / unit)) * (mean / (2 - power) - y / (1 - power))


@dataclass(frozen=True)
class Tweedie(ExponentialFamily):
    """An amount whose variance is the scale times its mean to a `power` other than 0, 1 or 2.

    Between 1 and 2 it is a Poisson number of gamma claims, and so can be exactly zero. At 3 it is
    inverse Gaussian. Other powers have a loss, but no distribution function or draws.

    Attributes
    ----------
    is_given : bool
        Whether the power is to stay as it is.
    dispersion : float or None
        The scale that maximises the likelihood, which must be found along with the power.
    unit : float
        The amount in which the scale is measured. With a typical one, the solver's sums keep
        their size as the power moves.
    """

    power: float = 1.5
    is_given: bool = False
    dispersion: float | None = None
    unit: float = 1.0
    name = "tweedie"
    outcome = "an amount"
    has_scale = True
    links = ("log",)

    @property
    def shape(self) -> tuple[float, ...]:
        return float(self.power), self.unit

    @property
    def reported_shape(self) -> dict[str, float]:
        return {"power": self.power}

    @property
    def known_scale(self) -> float | None:
        return self.dispersion

    @property
    def free_shape(self) -> list[ShapeParameter]:
        scale = ShapeParameter(np.log(self.dispersion or 1.0), -25.0, 25.0)
        return [scale] if self.is_given else [scale, ShapeParameter(self.power, *POWERS)]

    def with_shape(self, values: Array) -> Self:
        power = self.power if self.is_given else float(values[1])
        return replace(self, dispersion=float(np.exp(values[0])), power=power)

    def misfits(self, shapes: Array, rows: Rows, predictor: Array) -> Array:
        precisions = 1.0 if rows.precisions is None else rows.precisions / self.typical_precision
        logs = np.log(self.link.mean(predictor) / self.unit)
        weights = rows.weights * precisions
        paid, unpaid = np.flatnonzero(rows.y), np.flatnonzero(rows.y == 0)
        log_y = np.log(rows.y[paid] / self.unit)
        gaps, sizes = logs[paid] - log_y, np.log(np.broadcast_to(precisions, len(rows))[paid])
        laws, deviances = list(map(self.with_shape, shapes)), {}
        for power in {law.power for law in laws}:  # in a form that keeps its digits near a fit
            rise, fall = 2 - power, 1 - power
            shares = np.expm1(rise * gaps) / rise - np.expm1(fall * gaps) / fall
            of_zeros = weights[unpaid] @ np.exp(rise * logs[unpaid]) / rise
            deviances[power] = 2 * (of_zeros + weights[paid] @ (np.exp(rise * log_y) * shares))
        return np.array(
            [
                deviances[law.power] / np.exp(shape[0])
                - 2 * rows.weights[paid] @ log_height(log_y, shape[0] - sizes, law.power)
                for law, shape in zip(laws, shapes, strict=True)
            ]
        )

    def constants(self, y: Array, weights: Array) -> Array:
        return self.constants_of_averages(y, weights, 1.0)

    def constants_of_averages(self, y: Array, weights: Array, precisions: Array | float) -> Array:
        if self.dispersion is None:
            return np.zeros(2)
        paid, scales = np.flatnonzero(y > 0), np.broadcast_to(self.dispersion / precisions, len(y))
        log_y = np.log(y[paid])
        heights = log_height(log_y - np.log(self.unit), np.log(scales[paid]), self.power) - log_y
        best = (weights * precisions) @ self._best(y)
        return np.array([best, best / self.dispersion - 2 * weights[paid] @ heights])

    def minus_twice_log_likelihood(self, loss: float, constant: float, n: float) -> float:
        return loss / (self.dispersion or 1.0) + constant

    def for_solver(self, mean_outcome: float, mean_precision: float, is_plain: bool) -> Self:
        law = super().for_solver(mean_outcome, mean_precision, is_plain)
        law = replace(law, unit=float(mean_outcome) if mean_outcome > 0 else 1.0)
        known = self.dispersion and self.dispersion * self._factor / law._factor
        return replace(law, dispersion=known or 1.0)

    def for_users(self) -> tuple[Self, float]:
        known = self.dispersion and self.dispersion * self._factor
        return replace(super().for_users()[0], unit=1.0, dispersion=known), self._factor

    @property
    def _factor(self) -> float:
        return self.typical_precision * self.unit ** (2 - self.power)

    def residual_curvature(self, mean: Array) -> float:
        return self.power - 1

    @property
    def formulas(self) -> Formulas:
        return _variance, _loss

    def variance(self, mean: Array) -> Array:
        return _variance(mean, *self.shape)

    def loss(self, y: Array, mean: Array) -> Array:
        return _loss(y, mean, *self.shape)

    def is_impossible(self, y: Array) -> Array | bool:
        return self.power > 0 and (y <= 0 if self.power > 2 else y < 0)

    def deviance(self, y: Array, mean: Array) -> Array:
        return np.maximum(self.loss(y, mean) + self._best(y), 0)

    def _best(self, y: Array) -> Array:
        """Return minus the loss of a perfect fit."""
        rise = 2 - self.power
        return 2 * np.maximum(y / self.unit, 0) ** rise / ((rise - 1) * rise)

    def quantile_interval(self, y: Array, mean: Array, scale: Any) -> tuple[Array, Array]:
        if self.power == 3:
            root = (scale * y) ** -0.5
            far = np.exp(2 / (scale * mean) + special.log_ndtr(-root * (y / mean + 1)))
            return (special.ndtr(root * (y / mean - 1)) + far,) * 2
        rate, shape, size = self._claims(mean, scale)
        level = np.minimum(np.exp(-rate) + chance_of_claims_within(y / size, rate, shape), 1)
        return level * (y > 0), level

    def draw(self, mean: Array, scale: Any, rng: np.random.Generator) -> Array:
        if self.power == 3:
            return rng.wald(mean, 1 / scale)
        rate, shape, size = self._claims(mean, scale)
        return rng.gamma(shape * rng.poisson(rate), size)

    def recession(self, y: Array) -> Array:
        return -(y <= 0).view(np.int8)

    def _claims(self, mean: Array, scale: Any) -> tuple[Array, float, Array]:
        """Return the expected number of claims, and the shape and scale of each."""
        if not 1 < self.power < 2:
            raise ValueError(
                f"A Tweedie law of power {self.power:g} has no distribution function or draws. "
                "Those need a power between 1 and 2, or of 3."
            )
        rate = (mean / self.unit) ** (2 - self.power) / (scale * (2 - self.power))
        shape = (2 - self.power) / (self.power - 1)
        return rate, shape, mean / (rate * shape)
