"""The loss about one point, with every random effect integrated out, at the outcome's true scale.

The main factor's effects v go by quadrature. That leaves the joint coefficients: the raw ones,
and then the other factors' effects u, which go by Laplace's method. When the joint coefficients
move by x, each level's v falls by about Bx, and so a row's predictor moves by (d − z'B)x. With
those adjusted rows, Louis's formula for the information subtracts no two large numbers.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sklearn_plm._likelihoods.mixed.levels import Levels, times, whitening
from sklearn_plm._likelihoods.mixed.quadrature import Integrand, Posterior, integrate
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import densely, inverse_from, log_determinant, positive_factor
from sklearn_plm._typing import Array


@dataclass(frozen=True)
class Joint:
    """The loss about the joint coefficients `coef`, with v integrated out.

    Attributes
    ----------
    integrand : Integrand
        Its values z carry the standard deviations.
    design : DesignMatrix
        With a column for each joint coefficient.
    priors : array
        One over the variance of each u.
    """

    integrand: Integrand
    design: DesignMatrix
    coef: Array
    priors: Array
    posterior: Posterior

    @classmethod
    def at(
        cls,
        offsets: Integrand,
        design: DesignMatrix,
        priors: Array,
        order: int,
        coef: Array,
        modes: Array,
    ) -> Joint:
        """Add the design's part to the predictor of `offsets`, and integrate from near `modes`."""
        integrand = replace(offsets, predictor=offsets.predictor + design.dot(coef))
        return cls(integrand, design, coef, priors, integrate(integrand, modes, order))

    @property
    def levels(self) -> Levels:
        """Those of the integrand."""
        return self.integrand.levels

    @property
    def n_raw(self) -> int:
        """The number of raw coefficients."""
        return len(self.coef) - len(self.priors)

    @cached_property
    def curvature(self) -> Array:
        """Each level's mean information on v, the prior's included."""
        return self.integrand.curvature(self.posterior.weights)

    @cached_property
    def roots(self) -> Array:
        """The `whitening` of that."""
        return whitening(self.curvature)

    @property
    def whitened(self) -> Array:
        """Each row's z, times its level's `roots`."""
        return times(self.levels.spread(self.roots.swapaxes(0, 1)), self.levels.values)

    @cached_property
    def totals(self) -> list[Any]:
        """Each level's totals, whose squares leave the gram: for each term, then for each bend."""
        weights = np.vstack([self.whitened * self.posterior.weights, self.posterior.bends])
        return self.levels.totals(self.design, weights)

    @cached_property
    def responses(self) -> list[Any]:
        """For each term, B as a matrix with a row for each level."""
        pairs = (zip(row[j:], self.totals[j:], strict=False) for j, row in enumerate(self.roots))
        parts = ([total * root[:, None] for root, total in each] for each in pairs)
        added = (sum(each[1:], each[0]) for each in parts)
        return [each if isinstance(each, np.ndarray) else each.tocsr() for each in added]

    @cached_property
    def sums(self) -> tuple[Array, Array]:
        """The gram and the score, were v known."""
        gram, score = self.design.normal_equations(
            self.posterior.weights, self.posterior.scores[None]
        )
        return gram, score[0]

    @cached_property
    def gram(self) -> Array:
        """The information on the joint coefficients, without the priors."""
        return self.sums[0] - sum(densely(total.T @ total) for total in self.totals)

    @cached_property
    def predictor(self) -> Array:
        """The posterior mean of each row's predictor."""
        return self.integrand.predictor + self.of_rows(self.posterior.means)

    @cached_property
    def log_weight_derivatives(self) -> tuple[Any, Any]:
        """The derivative of each row's log information by its predictor, and minus the second.

        They are taken where the information lies, which may be far out in a wide posterior.
        """
        family, predictor = self.integrand.family, self.integrand.predictor + self.posterior.centres
        return family._log_weight_derivatives(family, predictor, family.link.mean(predictor))

    @property
    def width(self) -> float:
        """The posterior standard deviation of a typical level's predictors."""
        variances = (self.levels.squares * self.posterior.covariances).sum((0, 1))
        return float(np.sqrt(np.mean(variances.clip(0))))

    def of_rows(self, effects: Array) -> Array:
        """Return z'v for each row."""
        return (self.levels.values * self.levels.spread(effects)).sum(0)

    def of_levels(self, column: Array) -> Array:
        """Return each level's totals of z times `column`."""
        return self.levels.total(self.levels.values * column)

    def solve(self, gradients: Array) -> Array:
        """Return Newton's step in each level's v."""
        return times(self.roots, times(self.roots.swapaxes(0, 1), gradients))

    def falls(self, change: Array) -> Array:
        """Return Bx."""
        return np.array([response @ change for response in self.responses])

    def pull(self, effects: Array) -> Array:
        """Return the sum of B'v over the levels."""
        pairs = zip(effects, self.responses, strict=True)
        return np.sum([own @ response for own, response in pairs], axis=0)

    def moves(self, change: Array) -> Array:
        """Return each adjusted row times `change`."""
        return self.design.dot(change) - self.of_rows(self.falls(change))

    def project(self, column: Array) -> Array:
        """Return `column` times the adjusted rows."""
        return self.design.project(column[None])[0] - self.pull(self.of_levels(column))

    def forms(self, matrix: Array) -> Array:
        """Return the quadratic form of `matrix` in each adjusted row."""
        levels, result = self.levels, self.design.quadratic_form(matrix)
        own = times(levels.spread(levels.forms(self.responses, matrix)), levels.values)
        for values, response, square in zip(levels.values, self.responses, own, strict=True):
            result += values * (square - 2 * levels.products(self.design, response, matrix))
        return result

    def cross(self, weights: Array) -> Array:
        """Return the adjusted rows' products under `weights`."""
        levels, result = self.levels, self.design.cross(self.design, weights)
        totals = levels.totals(self.design, levels.values * weights)
        for values, total, response in zip(levels.values, totals, self.responses, strict=True):
            pairs = zip(self.of_levels(weights * values), self.responses, strict=True)
            half = densely(response.T @ total)
            half -= sum(densely(response.T @ (other * own[:, None])) for own, other in pairs) / 2
            result -= half + half.T
        return result

    def adjusted(self, rows: Array, matrix: Array) -> Array:
        """Return some adjusted rows times `matrix`."""
        owners = self.levels.edges.searchsorted(rows, "right") - 1
        result = self.design.take(rows).to_sparse() @ matrix
        for values, response in zip(self.levels.values, self.responses, strict=True):
            result -= values[rows, None] * (response[owners] @ matrix)
        return result


class Marginal(NamedTuple):
    """The loss about the raw coefficients of a `joint`, with u integrated out too.

    Attributes
    ----------
    gram, score, loss
        As in `Expansion`.
    paths : array
        How the joint coefficients move with each raw one.
    step : array
        The move that takes u to their mode.
    inverse : array
        The covariance of the joint coefficients, were the raw ones known.
    gaps : array
        The gradient along each v that the nodes' error leaves.
    gain : float
        What the `step` takes off the loss.
    tilts : array or None
        The determinant for u moves with the rows' weights. This is its part of each row's score.
    """

    joint: Joint
    gram: Array
    score: Array
    loss: float
    paths: Array
    step: Array
    inverse: Array
    gaps: Array
    gain: float = 0.0
    tilts: Array | None = None

    @classmethod
    def of(cls, joint: Joint) -> Marginal:
        """Eliminate u, about their mode."""
        posterior, gram, p, priors = joint.posterior, joint.gram, joint.n_raw, joint.priors
        gaps = joint.of_levels(posterior.scores) - posterior.means
        score, loss = joint.sums[1] - joint.pull(gaps), float(posterior.loss.sum())
        inverse, paths, step = np.zeros(gram.shape), np.eye(len(gram), p), np.zeros(len(gram))
        if not len(priors):
            return cls(joint, gram, score, loss, paths, step, inverse, gaps)

        factor, effects, tilts = positive_factor(gram[p:, p:], priors), joint.coef[p:], None
        inverse[p:, p:] = inverse_from(factor)
        score[p:] -= priors * effects
        paths[p:], step = -inverse[p:, p:] @ gram[p:, :p], inverse @ score
        gain, left = float(step @ score), gram[:p] @ paths
        if not joint.integrand.family.is_quadratic:
            tilts = -joint.forms(inverse) / 2 * posterior.weights * joint.log_weight_derivatives[0]
            score += joint.project(tilts)
        loss += priors @ effects**2 + log_determinant(factor) - np.log(priors).sum()
        reduced = (left + left.T) / 2, score @ paths, loss + gain - 2 * step @ score
        return cls(joint, *reduced, paths, step, inverse, gaps, gain, tilts)

    def change(self, raw: Array) -> Array:
        """Return the move of the joint coefficients that goes with the raw ones' move to `raw`."""
        return self.step + self.paths @ (raw - self.joint.coef[: len(raw)])

    def reach(self, change: Array) -> float:
        """Return the furthest that a `change` of the raw coefficients moves any predictor."""
        return float(abs(self.joint.moves(self.paths @ change)).max())

    def foretold(self, change: Array) -> float:
        """Return the loss after that `change`, to second order."""
        return float(self.loss + change @ (self.gram @ change - 2 * self.score))

    def means(self, change: Array) -> Array:
        """Return the posterior means of v after that `change`."""
        return self.joint.posterior.means + self.joint.solve(self.gaps) - self.joint.falls(change)

    def drifts(self) -> tuple[Array, Array]:
        """Return how far the `tilts` would move v, and the joint coefficients."""
        joint = self.joint
        if self.tilts is None:
            return 0 * self.gaps, 0 * self.step
        change = self.inverse @ joint.project(self.tilts)
        return joint.solve(joint.of_levels(self.tilts)) - joint.falls(change), change

    def residuals(self, change: Array) -> Array:
        """Return the rows' mean scores after that `change`."""
        joint, posterior = self.joint, self.joint.posterior
        moves = joint.design.dot(change) + joint.of_rows(self.means(change) - posterior.means)
        return posterior.scores - posterior.weights * moves

    def covariance(self, of_raw: Array) -> Array:
        """Return the covariance of the joint coefficients, given that of the raw ones."""
        if not len(self.joint.priors):
            return of_raw
        return self.inverse + self.paths @ of_raw @ self.paths.T
