"""The law of a covariate given the others.

Over the bins of its values, log P(bin | z) = α[bin] + h(bin)'Γz + constant, as in the
odds ratio model of Chen, Xie and Qian (2011). α is free, so the law may have any shape. h and z are
splines of numbers and indicators of levels, so for a factor this is the multinomial logit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from sklearn_plm._inference.imputation.variable import Variable
from sklearn_plm._numerics.linalg import inverse_from, positive_factor
from sklearn_plm._typing import Array

_BLOCK = 4096
_MOST_STEPS, _MOST_HALVINGS = 30, 20
# On α, which is all but free.
_RIDGE = 1e-4
# In rows. Above this, the log of a count is close to normal.
_SMALL_BIN = 10


@dataclass(frozen=True)
class CovariateLaw:
    """The posterior of α and Γ, as a normal law.

    Each other variable gives four groups of coefficients, by whether h bends and whether z does.
    A group has a normal prior whose variance is estimated, so bends count where the rows show them.

    Attributes
    ----------
    coef : array
        The mode: α, and then Γ row by row.
    groups, scales : array
        The group of each entry of Γ, and for each group the sum of squares to expect at first.
    penalty, factor : array
        The prior's precisions, and the Cholesky factor of the posterior's.
    """

    variable: Variable
    groups: Array
    scales: Array
    coef: Array
    penalty: Array
    factor: Array

    @classmethod
    def start(cls, variable: Variable, others: Sequence[Variable], n: float) -> CovariateLaw:
        """Take the `variable` as independent of the `others`, on `n` rows."""
        own, groups = variable.bends(len(variable.basis))[:, None], []
        for at, other in enumerate(others):
            groups.append(4 * at + own + 2 * other.bends(other.width))
        members = np.hstack([np.empty((len(own), 0), np.intp), *groups]).ravel()
        levels = np.log(np.diff(variable.edges))
        levels[variable.tail_bins] = 0.0
        coef = np.append(levels - levels.mean(), np.zeros(len(members)))
        penalty = np.append(np.full(len(levels), _RIDGE), np.ones(len(members)))
        # A straight effect may well be one unit, and a bend starts out as no more than noise.
        scales = np.tile([1.0, 1 / n, 1 / n, 1 / n], len(others))
        return cls(variable, members, scales, coef, penalty, np.diag(np.sqrt(penalty)))

    def sample(self, sources: Array, z: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Return the rows' bins, z and weights. Each tail counts one row, like its anchor.

        That is about the chance that a further value lies beyond all those observed.
        """
        variable = self.variable
        bins, anchors = np.append(variable.bins[sources], variable.tail_bins), variable.anchors
        return bins, np.hstack([z, z[:, anchors]]), np.append(weights, weights[anchors])

    def fitted(self, bins: Array, z: Array, weights: Array) -> CovariateLaw:
        """Find the mode for completed rows, and then revise the prior by a step of MacKay's."""
        law, n_bins = self, len(self.variable.edges) - 1
        for _ in range(_MOST_STEPS):
            information = law._information(bins, z, weights)
            factor = positive_factor(information, law.penalty)
            before, law = law.coef, replace(law, factor=factor).stepped(bins, z, weights)
            if np.sum(((law.coef - before) @ factor) ** 2) < len(before):  # nearer than a draw
                break
        used = 1 - law.penalty * inverse_from(factor).diagonal()
        counts, squares = (
            np.bincount(self.groups, each[n_bins:], len(self.scales))
            for each in (used, law.coef**2)
        )
        revised = ((counts + 1) / (squares + self.scales))[self.groups]
        penalty = np.append(law.penalty[:n_bins], revised)
        return replace(law, penalty=penalty, factor=positive_factor(information, penalty))

    def stepped(self, bins: Array, z: Array, weights: Array) -> CovariateLaw:
        """Follow the mode to newly completed rows, by one step with the curvature as it was."""
        loss, score = self._loss_and_score(self.coef, bins, z, weights)
        change = linalg.cho_solve((self.factor, True), score, check_finite=False)
        for _ in range(_MOST_HALVINGS):
            if self._loss_and_score(self.coef + change, bins, z, weights)[0] <= loss:
                return replace(self, coef=self.coef + change)
            change /= 2
        return self

    def draw(self, bins: Array, z: Array, weights: Array, rng: np.random.Generator) -> Array:
        """Return coefficients from the posterior.

        A small bin's is far from normal, and such draws would let it swallow the gaps. So its α is
        then moved until its expected count is a gamma variable, as under a Dirichlet posterior.
        """
        noise, counts = rng.standard_normal(len(self.coef)), np.bincount(bins, weights)
        coef = self.coef + linalg.solve_triangular(self.factor.T, noise, check_finite=False)
        if len(small := np.flatnonzero(counts < _SMALL_BIN)):
            expected = sum(
                self._chances(coef, z[:, r])[small] @ weights[r] for r in blocks(len(bins))
            )
            coef[small] += np.log(rng.gamma(counts[small]) + 1e-300) - np.log(expected + 1e-300)
        return coef

    def propose(self, coef: Array, z: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` donors for each column of `z`."""
        edges, totals = self.variable.edges, self._chances(coef, z)[:-1].cumsum(0)
        bins = (totals[:, None] < rng.random((count, z.shape[1]))).sum(0)
        places = edges[bins] + (rng.random(bins.shape) * np.diff(edges)[bins]).astype(np.intp)
        return self.variable.donors[places]

    def _chances(self, coef: Array, z: Array) -> Array:
        basis = self.variable.basis
        levels, slopes = np.split(coef, [basis.shape[1]])
        logits = basis.T @ (slopes.reshape(len(basis), len(z)) @ z)
        logits += levels[:, None]
        logits -= logits.max(0)
        chances = np.exp(logits, out=logits)
        chances /= chances.sum(0)
        return chances

    def _loss_and_score(
        self, coef: Array, bins: Array, z: Array, weights: Array
    ) -> tuple[float, Array]:
        score = -self.penalty * coef
        loss = -score @ coef / 2
        for rows in blocks(len(bins)):
            misses = self._chances(coef, z[:, rows])
            own = bins[rows], np.arange(misses.shape[1])
            loss -= weights[rows] @ np.log(misses[own] + 1e-300)
            misses[own] -= 1
            slopes = (self.variable.basis @ misses * weights[rows]) @ z[:, rows].T
            score -= np.append(misses @ weights[rows], slopes)
        return float(loss), score

    def _information(self, bins: Array, z: Array, weights: Array) -> Array:
        """Sum the covariance over the bins of what multiplies α and Γ.

        A bin whose α has sunk too low still counts its rows, as it would at the mode.
        """
        basis, size = self.variable.basis, len(self.coef)
        n_bins, total = basis.shape[1], np.zeros((size, size))
        expected, counts = np.zeros(n_bins), np.bincount(bins, weights)
        spans = [slice(n_bins + a * len(z), n_bins + (a + 1) * len(z)) for a in range(len(basis))]
        for rows in blocks(len(weights)):
            own, chances = z[:, rows], self._chances(self.coef, z[:, rows])
            weighted, means = chances * weights[rows], basis @ chances
            expected += weighted.sum(1)
            total[:n_bins, :n_bins] -= weighted @ chances.T
            sums = weighted @ own.T
            for a, span in enumerate(spans):
                total[:n_bins, span] += basis[a, :, None] * sums - weighted @ (means[a] * own).T
            for a, b in combinations_with_replacement(range(len(basis)), 2):
                spread = (basis[a] * basis[b]) @ weighted - weights[rows] * means[a] * means[b]
                total[spans[a], spans[b]] += own * spread @ own.T
        total[range(n_bins), range(n_bins)] += np.fmax(expected, counts * (counts < _SMALL_BIN))
        return np.triu(total) + np.triu(total, 1).T


def blocks(n_rows: int) -> Iterator[slice]:
    """Cut rows into parts whose chances fit in the cache."""
    return (slice(start, start + _BLOCK) for start in range(0, n_rows, _BLOCK))
