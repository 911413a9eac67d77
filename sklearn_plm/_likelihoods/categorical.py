"""Outcomes with three or more classes."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sklearn_plm._likelihoods.likelihood import Batch, Likelihood, Scores
from sklearn_plm._likelihoods.links import LINKS, Link
from sklearn_plm._likelihoods.precision import normal_scores
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

# No chance is smaller, so that every logarithm and ratio is finite.
LEAST_CHANCE = 1e-100


@dataclass(frozen=True)
class Categorical(Likelihood):
    """The chances of classes, which are coded from zero.

    One class's chance depends on a few *local* numbers, such as the predictor and two cut points.
    Derivatives are by those, with a row for each, and `gradients` turns them into raw ones.

    Attributes
    ----------
    labels, shares : tuple
        The classes in the order of their codes, and their shares of the weight.
    most_classes : int
        Beyond this many, a chunk of rows would take too much memory.
    """

    link_name: str
    labels: tuple[Any, ...]
    shares: tuple[float, ...]
    most_classes: ClassVar[int]
    has_classes = True

    @abstractmethod
    def probabilities(self, predictors: Array, parameters: Array) -> Array:
        """Return a row for each class."""

    @abstractmethod
    def log_odds(
        self, predictors: Array, parameters: Array, code: int, against_later: bool = False
    ) -> tuple[Array, Array]:
        """Return those of a class against all others, or the later ones, and their derivatives."""

    @abstractmethod
    def gradients(self, design: DesignMatrix, codes: Array, derivatives: Array) -> DesignMatrix:
        """Convert each row's `derivatives` by the local numbers of the class in `codes`."""

    @abstractmethod
    def derivatives(self, batch: Batch, raw: Array) -> tuple[float, Array, Array]:
        """Return the loss, and each row's local score and information, with its weight."""

    @property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @property
    def is_newton(self) -> bool:
        return True

    def quantile_interval(self, y: Array, mean: Array, scale: float) -> tuple[Array, Array]:
        """Return the chance of an earlier class than each outcome's, and that of no later one."""
        is_class = indicators(y, len(mean))
        upper = np.where(np.isnan(y), np.nan, (is_class * mean.cumsum(0)).sum(0))
        return upper - (is_class * mean).sum(0), upper

    def residuals(self, kind: str, y: Array, mean: Array, draws: Array) -> Array:
        """Return a row for each class or, for a `kind` that follows their order, one in all."""
        is_class = np.where(np.isnan(y), np.nan, indicators(y, len(mean)))
        if kind == "response":
            return is_class - mean
        if kind == "pearson":
            return (is_class - mean) / np.sqrt(mean * (1 - mean).clip(1e-16))
        lower, upper = self.quantile_interval(y, mean, 1.0)
        if kind == "deviance":
            own = (is_class * mean).sum(0).clip(max=1)
            return np.copysign(np.sqrt(-2 * np.log(own)), lower + upper - 1)
        return normal_scores(lower, upper, draws)

    def draw(self, mean: Array, scale: float, rng: np.random.Generator) -> Array:
        """Return an outcome for each column of the chances in `mean`."""
        return (mean.cumsum(0)[:-1] < rng.random(mean.shape[1])).sum(0).astype(float)

    def scores(self, batch: Batch, raw: Array, about: Array | None = None) -> Scores:
        """Split each row into uncorrelated parts, by factoring its information as L D L'."""
        _, scores, information = self.derivatives(batch, raw)
        if about is not None:
            information = self.derivatives(batch, about)[2]
        count, size = scores.shape
        directions, pivots = np.zeros((count, count, size)), np.empty((count, size))
        floors = 1e-12 * information.diagonal().T
        for part in range(count):
            is_kept = information[part, part] > floors[part]
            pivots[part] = information[part, part] * is_kept
            later = slice(part + 1, None)
            ratios = information[later, part] / np.where(is_kept, pivots[part], np.inf)
            directions[part, part], directions[later, part] = 1.0, ratios
            scores[later] -= ratios * scores[part]
            information[later, later] -= ratios[:, None] * information[part, later]
        rows = batch.rows.take(each := np.tile(np.arange(size), count))
        design = self.gradients(batch.design.take(each), rows.y, directions.reshape(count, -1))
        return Scores(rows, design, scores.ravel(), pivots.ravel(), np.zeros(size))


def indicators(y: Array, count: int) -> Array:
    """Return a row for each class, which flags the outcomes in it."""
    return y == np.arange(count)[:, None]
