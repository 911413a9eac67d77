"""The laws of rows that differ in precision: proportions, rates and averages."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from sklearn_plm._typing import Array

if TYPE_CHECKING:
    from sklearn_plm._likelihoods.exponential import ExponentialFamily, Working


def counts_of(y: Array, precisions: Array | float) -> Array:
    """Multiply rates by their exposures, and undo the rounding of those that give whole numbers."""
    counts = y * precisions
    whole = np.rint(counts)
    return np.where(abs(counts - whole) <= 1e-6 * whole, whole, counts)


def tally(counts: Array, weights: Array) -> tuple[Array, Array]:
    """Pool equal counts if that leaves fewer, since the gamma function is slow."""
    if counts.max(initial=0) < len(counts) and ((whole := counts.astype(np.intp)) == counts).all():
        totals = np.bincount(whole, weights)
        return np.arange(len(totals), dtype=float), totals
    return counts, weights


@dataclass(frozen=True)
class PreciseRows(ABC):
    """A `family`'s methods for rows of given `precisions`. Weights still count cases."""

    family: ExponentialFamily
    precisions: Array

    def working(self, predictor: Array, y: Array, prior_weights: Array) -> Working:
        """Linearise the likelihood at `predictor`."""
        working = self.family.working(predictor, y, prior_weights * self.precisions)
        working.moments[0] = working.score @ (working.score / np.maximum(prior_weights, 1e-300))
        return working

    def variance(self, mean: Array) -> Array:
        """Return the variance of the outcome, in units of the scale."""
        return self.family.variance(mean) / self.precisions

    def deviance(self, y: Array, mean: Array) -> Array:
        """Return the loss in excess of a perfect fit's."""
        return self.family.deviance(y, mean) * self.precisions

    def quantile_residuals(self, y: Array, mean: Array, scale: float, draws: Array) -> Array:
        """Return normal scores of the points that uniform `draws` pick in the intervals."""
        return normal_scores(*self.quantile_interval(y, mean, scale), draws)

    @abstractmethod
    def constants(self, y: Array, weights: Array) -> Array:
        """Return the sums that turn the loss into the deviance, and into the likelihood."""

    @abstractmethod
    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        """Return the distribution function just below `y`, and at `y`."""

    @abstractmethod
    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        """Return an outcome for each mean."""


def normal_scores(low: Array, high: Array, draws: Array) -> Array:
    """Return the normal quantiles of the points that uniform `draws` pick between the ends."""
    return special.ndtri((low + draws * (high - low)).clip(1e-16, 1 - 1e-16))


class Proportions(PreciseRows):
    """The shares of events among so many trials."""

    def deviance(self, y: Array, mean: Array) -> Array:
        return 2 * self.precisions * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean))

    def constants(self, y: Array, weights: Array) -> Array:
        events = counts_of(y.clip(0, 1), self.precisions)  # a stand-in can lie outside
        totals = np.zeros(2)
        for counts, sign in (events, 2), (abs(self.precisions - events), 2), (self.precisions, -2):
            values, pooled = tally(counts, weights)
            parts = special.xlogy(values, values), special.gammaln(values + 1)
            totals += sign * (np.array(parts) @ pooled)
        return totals

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        events = counts_of(y, self.precisions)
        return self._at_most(np.ceil(events) - 1, mean), self._at_most(np.floor(events), mean)

    def _at_most(self, events: Array, mean: Array) -> Array:
        others = self.precisions - events
        level = special.betainc(np.maximum(others, 1e-300), np.maximum(events, 0) + 1, 1 - mean)
        return np.where(events < 0, 0.0, np.where(others <= 0, 1.0, level))

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        trials = np.rint(self.precisions)
        return rng.binomial(trials.astype(np.int64), mean) / trials


class Rates(PreciseRows):
    """Counts divided by their exposures. The counts follow the family, with the log as offset."""

    def working(self, predictor: Array, y: Array, prior_weights: Array) -> Working:
        exposures = self.precisions
        working = self.family.working(predictor + np.log(exposures), y * exposures, prior_weights)
        return working._replace(mean=working.mean / exposures, gain=working.gain * exposures)

    def variance(self, mean: Array) -> Array:
        return self.family.variance(mean * self.precisions) / self.precisions**2

    def deviance(self, y: Array, mean: Array) -> Array:
        return self.family.deviance(y * self.precisions, mean * self.precisions)

    def constants(self, y: Array, weights: Array) -> Array:
        return self.family.constants(counts_of(y, self.precisions), weights)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        counts = counts_of(y, self.precisions)
        return self.family.quantile_interval(counts, mean * self.precisions, scale)

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        return self.family.draw(mean * self.precisions, scale, rng) / self.precisions


class Averages(PreciseRows):
    """Means of so many outcomes, which follow the family with its scale divided by that number."""

    def working(self, predictor: Array, y: Array, prior_weights: Array) -> Working:
        working = super().working(predictor, y, prior_weights)
        if self.family.is_stabilised:  # every row then tells as much of the scale, as in Pearson's
            squares = working.score**2 / self.precisions
            working.moments[:2] = np.sum(squares / np.maximum(prior_weights, 1e-300)), squares.sum()
        return working

    def constants(self, y: Array, weights: Array) -> Array:
        return self.family.constants_of_averages(y, weights, self.precisions)

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        return self.family.quantile_interval(y, mean, scale / self.precisions)

    def quantile_residuals(self, y: Array, mean: Array, scale: float, draws: Array) -> Array:
        return self.family.quantile_residuals(y, mean, scale / self.precisions, draws)

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        return self.family.draw(mean, scale / self.precisions, rng)
