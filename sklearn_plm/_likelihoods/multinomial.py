"""Classes with no order: each has its own log odds against the first."""

from __future__ import annotations

from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from sklearn_plm._likelihoods.categorical import LEAST_CHANCE, Categorical, indicators
from sklearn_plm._likelihoods.likelihood import (
    SLIGHT_LEVERAGE,
    STILL,
    Batch,
    Expansion,
    expansion_of,
    predictors_of,
)
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array


class Multinomial(Categorical):
    """The multinomial logit. The local numbers are the predictors."""

    name = "multinomial"
    most_classes = 30

    @property
    def n_predictors(self) -> int:
        return len(self.labels) - 1

    @property
    def predictor_labels(self) -> tuple[Any, ...]:
        return self.labels[1:]

    def start(self, mean_outcome: float) -> Array:
        return np.log(self.shares[1:]) - np.log(self.shares[0])

    def information(self, mean_outcome: float) -> Array:
        first, others = self.shares[0], np.array(self.shares[1:])
        return first * others / (first + others)

    def probabilities(self, predictors: Array, parameters: Array) -> Array:
        return _softmax(_with_zero(predictors))[0]

    def log_odds(
        self, predictors: Array, parameters: Array, code: int, against_later: bool = False
    ) -> tuple[Array, Array]:
        logs, codes = _with_zero(predictors), np.arange(len(self.labels))
        rivals = codes > code if against_later else codes != code
        shares, log_total = _softmax(logs[rivals])
        derivatives = np.zeros(logs.shape)
        derivatives[code], derivatives[rivals] = 1.0, -shares
        return logs[code] - log_total, derivatives[1:]

    def gradients(self, design: DesignMatrix, codes: Array, derivatives: Array) -> DesignMatrix:
        return reduce(DesignMatrix.beside, map(design.scaled, derivatives))

    def derivatives(self, batch: Batch, raw: Array) -> tuple[float, Array, Array]:
        rows, logs = batch.rows, _with_zero(predictors_of(self, batch, raw)[0])
        (chances, log_total), is_class = _softmax(logs), indicators(rows.y, len(logs))
        loss = 2 * rows.weights @ (log_total - (logs * is_class).sum(0))
        scores = (is_class - chances)[1:] * rows.weights
        return float(loss), scores, _information(chances, rows.weights)

    def expansion(self, batch: Batch, raw: Array) -> Expansion:
        return expansion_of(self, batch, *self.derivatives(batch, raw))

    def first_expansion(self, batch: Batch, null: Array) -> Expansion:
        """Linearise about chances near the outcomes. From the null fit, a rare class overshoots."""
        rows, shares = batch.rows, np.array(self.shares)[:, None]
        is_class = indicators(rows.y, len(shares))
        chances = (shares + 2 * is_class) / 3
        moves = np.log(chances / shares)
        scores = is_class - chances + chances * (moves - (chances * moves).sum(0))
        information = _information(chances, rows.weights)
        return expansion_of(self, batch, 0.0, scores[1:] * rows.weights, information)

    def adjustment(self, batch: Batch, raw: Array, inverse: Array) -> tuple[Any, Array]:
        """Add to each class half of its part in the row's leverage (Kosmidis and Firth)."""
        rows, design, count = batch.rows, batch.design, self.n_predictors
        chances = self.probabilities(*predictors_of(self, batch, raw))
        blocks = inverse.reshape(count, design.width, count, design.width)
        covariances = np.zeros((count + 1, count + 1, len(rows)))
        for j, k in combinations_with_replacement(range(count), 2):
            own = design.quadratic_form(blocks[j, :, k])
            covariances[j + 1, k + 1] = covariances[k + 1, j + 1] = own
        across = np.einsum("jki,ki->ji", covariances, chances)
        variances = covariances.diagonal().T - 2 * across + (across * chances).sum(0)
        added = rows.weights / 2 * chances * variances.clip(0)
        totals = added.sum(0)
        scores = (added - totals * chances)[1:]
        if 2 * (totals / rows.cases).max(initial=0) < SLIGHT_LEVERAGE:
            return None, design.project(scores).ravel()
        return expansion_of(self, batch, 0.0, scores, _information(chances, totals))[:2]

    def third_derivatives(self, batch: Batch, raw: Array, lines: Array) -> Array:
        chances = self.probabilities(*predictors_of(self, batch, raw))
        moves = (self._moves(batch, line, chances) for line in lines)
        return np.array(
            [(chances * move * move * move).sum(0) @ batch.rows.weights for move in moves]
        )

    def escape(self, batch: Batch, raw: Array, step: Array) -> Array:
        rows, chances = batch.rows, self.probabilities(*predictors_of(self, batch, raw))
        moves, is_class = self._moves(batch, step, chances), indicators(rows.y, len(chances))
        is_carried = ((moves < -0.5) & ~is_class).any(0)
        is_losing = moves.max(0) - (moves * is_class).sum(0) > STILL
        return np.count_nonzero([is_carried, is_losing] & (rows.weights > 0), axis=1)

    def _moves(self, batch: Batch, step: Array, chances: Array) -> Array:
        """Return what a `step` adds to the logarithm of each chance, to first order."""
        moves = _with_zero(predictors_of(self, batch, step)[0])
        return moves - (chances * moves).sum(0)


def _with_zero(predictors: Array) -> Array:
    return np.vstack([np.zeros(predictors.shape[1]), predictors])


def _softmax(logs: Array) -> tuple[Array, Array]:
    """Return each row's share of the exponentials, and the logarithm of their total."""
    top = logs.max(0)
    powers = np.exp(np.maximum(logs - top, np.log(LEAST_CHANCE)))
    total = powers.sum(0)
    return powers / total, top + np.log(total)


def _information(chances: Array, weights: Array) -> Array:
    weighted = chances[1:] * weights
    information, each = -weighted[:, None] * chances[1:], np.arange(len(weighted))
    information[each, each] += weighted
    return information
