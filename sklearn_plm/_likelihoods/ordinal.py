"""Ordered classes: the chance of a class above cut point τ is F(η − τ), for one predictor η."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_plm._compiled.runs import RUN
from sklearn_plm._likelihoods.categorical import LEAST_CHANCE, Categorical
from sklearn_plm._likelihoods.likelihood import (
    SLIGHT_LEVERAGE,
    STILL,
    Batch,
    Expansion,
    moments_of,
    predictors_of,
)
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

# Reached only by cut points out of order. Sums take a slope's fourth power, which must be finite.
_MOST_LOG_SLOPE = 100.0


def _logistic_tail(x: Array) -> tuple[Array, Array, Array]:
    log_tail = -np.maximum(x, 0) - np.log1p(np.exp(-abs(x)))
    return log_tail, 2 * log_tail + x, -np.tanh(x / 2)


def _normal_tail(x: Array) -> tuple[Array, Array, Array]:
    return special.log_ndtr(-x), -(x * x + np.log(2 * np.pi)) / 2, -x


def _gumbel_tail(x: Array) -> tuple[Array, Array, Array]:
    hazard = np.exp(x := np.minimum(x, 20.0))
    return -hazard, x - hazard, 1 - hazard


# Each gives log(1 − F), log F' and F''/F'. Logarithms keep the digits of a chance far in a tail.
_TAILS: dict[str, Callable[[Array], tuple[Array, Array, Array]]] = {
    "logit": _logistic_tail,
    "probit": _normal_tail,
    "cloglog": _gumbel_tail,
}


class _Interval(NamedTuple):
    """A class's chance F(a) − F(b). The arrays after `log_chance` have a row for a and one for b.

    Attributes
    ----------
    log_tails : array
        log(1 − F).
    slopes, tilts : array
        The derivative of `log_chance`, and F''/F'.
    """

    log_chance: Array
    log_tails: Array
    slopes: Array
    tilts: Array

    @property
    def information(self) -> Array:
        """Minus the second derivatives of `log_chance` by the local numbers."""
        (lower, upper), bends = self.slopes, self.slopes * self.tilts
        total = lower + upper
        across = bends[1] - total * upper
        shifted = np.maximum(total * total - bends[0] - bends[1], 0)
        return np.array([[shifted, across], [across, upper * upper - bends[1]]])


class Ordinal(Categorical):
    """The cumulative link model, with its observed information.

    The first cut point is held at zero, since the predictor has an intercept, and the others are
    the parameters. A class's local numbers are a, the predictor less its lower cut point, and its
    width a − b.
    """

    name = "ordinal"
    most_classes = 50
    is_jeffreys = False

    @property
    def n_parameters(self) -> int:
        return len(self.labels) - 2

    def reported_constants(self) -> tuple[list[str], Array]:
        matrix = np.eye(len(self.labels) - 1)
        matrix[:, 0] = -1.0
        return [f"{below}|{above}" for below, above in pairwise(self.labels)], matrix

    def start(self, mean_outcome: float) -> Array:
        levels = self.link.forward(np.cumsum(self.shares[::-1])[-2::-1])
        return np.append(levels[0], levels[0] - levels[1:])

    def information(self, mean_outcome: float) -> float:
        start, codes = self.start(mean_outcome), np.arange(len(self.labels))
        return float(self._interval(start[0], start[1:], codes).slopes.sum(0) ** 2 @ self.shares)

    def probabilities(self, predictors: Array, parameters: Array) -> Array:
        log_tails = _TAILS[self.link_name](predictors - np.append(0.0, parameters)[:, None])[0]
        edges = np.pad(log_tails, [(1, 1), (0, 0)], constant_values=(-np.inf, 0.0))
        return np.maximum(np.exp(edges[1:]) * -np.expm1(edges[:-1] - edges[1:]), LEAST_CHANCE)

    def log_odds(
        self, predictors: Array, parameters: Array, code: int, against_later: bool = False
    ) -> tuple[Array, Array]:
        own = self._interval(predictors[0], parameters, np.full(predictors.shape[1], code))
        earlier, later = np.exp(own.log_tails[0]), -np.expm1(own.log_tails[1])
        rivals = np.maximum(later if against_later else earlier + later, LEAST_CHANCE)
        odds = np.exp(own.log_chance) / rivals
        lower, upper = own.slopes * [1 + odds * (not against_later), 1 + odds]
        return own.log_chance - np.log(rivals), np.array([lower + upper, -upper])

    def gradients(self, design: DesignMatrix, codes: Array, derivatives: Array) -> DesignMatrix:
        return design.scaled(derivatives[0]).beside(self._by_cuts(codes, derivatives))

    def derivatives(self, batch: Batch, raw: Array) -> tuple[float, Array, Array]:
        own, weights = self._interval_at(batch, raw), batch.rows.weights
        scores = np.array([own.slopes.sum(0), -own.slopes[1]]) * weights
        is_ordered = (np.diff(raw[-self.n_parameters :], prepend=0.0) > 0).all()
        loss = -2 * float(weights @ own.log_chance) if is_ordered else np.inf
        return loss, scores, own.information * weights

    def expansion(self, batch: Batch, raw: Array) -> Expansion:
        return self._summed(batch, *self.derivatives(batch, raw))

    def first_expansion(self, batch: Batch, null: Array) -> Expansion:
        """Let no row pull much beyond the cut points' span, or a rare level overshoots."""
        loss, scores, information = self.derivatives(batch, null)
        information[0, 0] = np.maximum(information[0, 0], abs(scores[0]) / (null[-1] + 1))
        return self._summed(batch, loss, scores, information)

    def _summed(self, batch: Batch, loss: float, scores: Array, information: Array) -> Expansion:
        codes, count = batch.rows.y.astype(np.intp), len(self.labels)
        main, (score,) = batch.design.normal_equations(information[0, 0], scores[:1])
        across = batch.design.cross(self._by_cuts(codes, information[0]), np.ones(len(codes)))
        totals = [
            np.bincount(codes, each, count)
            for each in (*scores, *information[0], information[1, 1])
        ]
        # For each class, the derivatives of its two local numbers by the parameters.
        cuts = np.eye(count + 1, self.n_parameters, -2)
        local = np.array([-cuts[:-1], np.diff(cuts, axis=0)])
        corner = np.einsum("jcp,jkc,kcq->pq", local, np.array([totals[2:4], totals[3:]]), local)
        return Expansion(
            np.block([[main, across], [across.T, corner]]),
            np.append(score, np.einsum("jcp,jc->p", local, totals[:2])),
            loss,
            moments_of(batch.rows, scores[:1], information[0, :1]),
        )

    def adjustment(self, batch: Batch, raw: Array, inverse: Array) -> tuple[Any, Array]:
        """Move a weight of F''v/2 up across each cut point, where η − τ has the variance v.

        That removes the bias to first order (Kosmidis, 2014). It is the slope of no objective.
        """
        (rows, design, _), width = batch, batch.design.width
        (predictor,), parameters = predictors_of(self, batch, raw)
        log_tails, log_densities, tilts = _TAILS[self.link_name](
            predictor - np.append(0.0, parameters)[:, None]
        )
        variances = np.tile(design.quadratic_form(inverse[:width, :width]), (len(tilts), 1))
        for own, row in zip(variances[1:], range(width, len(inverse)), strict=True):
            own += inverse[row, row] - 2 * design.dot(inverse[row, :width])
        densities, chances = np.exp(log_densities), self.probabilities(predictor[None], parameters)
        spreads = np.maximum(np.exp(log_tails) * -np.expm1(log_tails), LEAST_CHANCE)
        halves = variances.clip(0) * rows.weights * densities / 2
        # Which side of a cut point a row falls cannot have a leverage above one. All its cut points
        # share one cap, or what a narrow class gains and loses would no longer nearly cancel.
        leverages = (2 * halves * densities / spreads).max(0) / rows.cases
        halves /= np.maximum(leverages, 1)
        ratios = np.diff(halves * tilts, axis=0, prepend=0.0, append=0.0) / -chances
        pulls = densities * np.diff(ratios, axis=0)
        score = np.append(design.project(pulls.sum(0)[None]), -pulls[1:].sum(1))
        if leverages.max(initial=0) < SLIGHT_LEVERAGE:
            return None, score
        bends = 2 * halves * densities**2 / spreads * (chances[:-1] + chances[1:])
        main, across = design.normal_equations(bends.sum(0), -bends[1:])
        return np.block([[main, across.T], [across, np.diag(bends[1:].sum(1))]]), score

    def third_derivatives(self, batch: Batch, raw: Array, lines: Array) -> Array:
        def curvature(line: Array, distance: float) -> float:
            information = self._interval_at(batch, raw + distance * line).information
            moves = self._moves(batch, line)
            return np.einsum("jki,ji,ki->i", information, moves, moves) @ batch.rows.weights

        return np.array([(curvature(line, 1e-3) - curvature(line, -1e-3)) / 2e-3 for line in lines])

    def escape(self, batch: Batch, raw: Array, step: Array) -> Array:
        rows, own, moves = batch.rows, self._interval_at(batch, raw), self._moves(batch, step)
        falls = np.einsum("jki,ki->ji", own.information, moves)
        has_cut = np.array([rows.y > 0, rows.y < len(self.labels) - 1]) & (rows.weights > 0)
        is_carried = np.array([falls.sum(0), falls[1]]) > abs(own.slopes) / 2
        is_losing = np.array([moves[0], moves[1] - moves[0]]) < -STILL
        return np.count_nonzero(([is_carried, is_losing] & has_cut).any(1), axis=1)

    def _ends(self, predictor: Array, parameters: Array, codes: Array) -> Array:
        """Return a and b. Where a class has no cut point, any number will do."""
        cuts = np.concatenate([[0.0, 0.0], parameters, parameters[-1:]])
        return predictor - cuts[[codes, codes + 1]]

    def _moves(self, batch: Batch, step: Array) -> Array:
        """Return what a `step` adds to each row's local numbers."""
        moved, codes = batch.design.dot(step[: batch.design.width]), batch.rows.y.astype(np.intp)
        lower, upper = self._ends(moved, step[batch.design.width :], codes)
        return np.array([lower, lower - upper])

    def _interval_at(self, batch: Batch, raw: Array) -> _Interval:
        """Return each row's own. So far below a class that F underflows, its log is a line."""
        (predictor,), parameters = predictors_of(self, batch, raw)
        codes, lowest = batch.rows.y.astype(np.intp), self.link.forward(np.array(LEAST_CHANCE))
        held = np.maximum(predictor, (np.append([-np.inf, 0.0], parameters) + lowest)[codes])
        own = self._interval(held, parameters, codes)
        return own._replace(log_chance=own.log_chance + own.slopes.sum(0) * (predictor - held))

    def _interval(self, predictor: Array, parameters: Array, codes: Array) -> _Interval:
        ends = self._ends(predictor, parameters, codes)
        log_tails, log_densities, tilts = _TAILS[self.link_name](ends)
        is_first, is_last = codes == 0, codes == len(self.labels) - 1
        log_tails[0, is_first], log_tails[1, is_last] = -np.inf, 0.0
        log_densities[0, is_first] = log_densities[1, is_last] = -np.inf
        share = -np.expm1(np.minimum(log_tails[0] - log_tails[1], -1e-300))
        log_chance = log_tails[1] + np.log(share)
        slopes = np.exp(np.minimum(log_densities - log_chance, _MOST_LOG_SLOPE))
        slopes[1] *= -1
        return _Interval(log_chance, log_tails, slopes, tilts)

    def _by_cuts(self, codes: Array, derivatives: Array) -> DesignMatrix:
        """Convert local derivatives to those by the parameters, of which a class has two."""
        upper = derivatives[1] * ((codes > 0) & (codes < len(self.labels) - 1))
        values = np.zeros((1, len(codes), RUN))
        values[0, :, 0] = np.where(codes > 1, -derivatives.sum(0), upper)
        values[0, :, 1] = upper * (codes > 1)
        starts = np.maximum(codes - 2, 0).astype(np.uint32)[None]
        return DesignMatrix(np.empty((0, len(codes))), starts, values, self.n_parameters)
