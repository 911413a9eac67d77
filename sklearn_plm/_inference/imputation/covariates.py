"""The law of a covariate given the others, over the values at which it was observed.

Those values are sorted into bins, and log P(bin | z) = α[bin] + h(bin)'Γz + constant, as in the
odds ratio model of Chen, Xie and Qian (2011). α is free, so the law may have any shape. h and z are
splines of numbers and indicators of levels, so for a factor this is the multinomial logit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from sklearn_plm._numerics.linalg import independent_factor, inverse_from, positive_factor
from sklearn_plm._typing import Array

_MOST_BINS = 32
# Harrell's quantiles for five knots. The first three columns are enough for a predictor.
_KNOTS, _PREDICTOR_COLUMNS = (0.05, 0.95, 0.5, 0.275, 0.725), 3
_BLOCK = 4096
_MOST_STEPS, _MOST_HALVINGS = 30, 20
# On α, which is all but free.
_RIDGE = 1e-4


@dataclass(frozen=True)
class Variable:
    """A column. Whatever fills one of its gaps is the value of a *donor*, a row that has one.

    Attributes
    ----------
    gaps, donors : int array
        The rows that lack a value; and the others, bin by bin.
    bins : int array
        The bin of each donor, at its row.
    edges : int array
        Where each bin starts among the `donors`, and where the last ends.
    basis : array of shape (n_columns, n_bins)
        h.
    columns : array or None
        z for a number, at the donors' rows. A factor's is the `basis` of its bin.
    """

    gaps: Array
    donors: Array
    bins: Array
    edges: Array
    basis: Array
    columns: Array | None

    @classmethod
    def of(cls, values: Array, is_known: Array, is_factor: bool) -> Variable:
        """Describe numbers, or the codes of a factor."""
        donors = np.flatnonzero(is_known)
        donors = donors[values[donors].argsort(kind="stable")]
        seen = values[donors].astype(float)
        distinct, own, counts = np.unique(seen, return_inverse=True, return_counts=True)
        if not is_factor:
            own = _bins(distinct, counts)[own]
        bins, sizes = np.zeros(len(values), np.intp), np.bincount(own)
        bins[donors], edges, columns = own, np.append(0, sizes.cumsum()), None
        if is_factor:
            basis = (np.eye(len(sizes)) - sizes[:, None] / len(seen))[int(len(sizes) <= 2) :]
        else:
            splines = _splines(seen)
            basis = np.add.reduceat(splines, edges[:-1], axis=1) / sizes
            columns = np.zeros((min(len(splines), _PREDICTOR_COLUMNS), len(values)))
            columns[:, donors] = splines[:_PREDICTOR_COLUMNS]
        return cls(np.flatnonzero(~is_known), donors, bins, edges, basis, columns)

    def predictors(self, sources: Array) -> Array:
        """Return z, for rows that hold the values of the rows `sources`."""
        if self.columns is None:
            return self.basis.take(self.bins[sources], axis=1)
        return self.columns.take(sources, axis=1)

    def first_sources(self) -> Array:
        """Return the row whose value each row holds, with donors in the gaps in no special way."""
        sources = np.arange(len(self.bins))
        order = np.random.default_rng(0).permutation(len(self.donors))
        sources[self.gaps] = np.resize(self.donors[order], len(self.gaps))
        return sources

    def bends(self, count: int) -> Array:
        """Flag those of its first `count` columns that are not straight."""
        return (np.arange(count) > 0) & (self.columns is not None)


def _bins(distinct: Array, counts: Array) -> Array:
    """Cut halfway between ranks and values, so that neither a tail nor the bulk is coarse."""
    size = min(_MOST_BINS, int(np.sqrt(counts.sum())) + 2)
    if len(distinct) <= size:
        return np.arange(len(distinct))
    places = (counts.cumsum() - counts / 2) / counts.sum()
    places += (distinct - distinct[0]) / np.ptp(distinct)
    return np.unique((places * size / 2).astype(np.intp), return_inverse=True)[1]


def _splines(values: Array) -> Array:
    """Return orthonormal natural cubic splines, of which the first is the straight line."""
    values = (values - np.median(values)) / (np.ptp(values) or 1.0)
    low, high, *inner = np.quantile(values, _KNOTS)

    def ramp(knot: float) -> Array:
        inside, beyond = (values.clip(knot, high) - knot), (values - high).clip(0)
        return inside**3 / (high - knot) + 3 * (high - knot) * beyond

    bends = [ramp(low) - ramp(knot) for knot in inner if low < knot < high]
    columns = np.array([values, *bends])
    columns -= columns.mean(1, keepdims=True)
    gram = columns @ columns.T / len(values)
    factor, kept = independent_factor(gram, 1e-9 * gram.diagonal())
    return linalg.solve_triangular(factor, columns[kept], lower=True) if len(kept) else columns[:0]


@dataclass(frozen=True)
class CovariateLaw:
    """The posterior of α and Γ, as a normal law.

    Each other variable gives two groups of coefficients: the straight ones, and those of any bends.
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
            groups.append(2 * at + (own | other.bends(width_of(other))))
        members = np.hstack([np.empty((len(own), 0), np.intp), *groups]).ravel()
        levels = np.log(np.diff(variable.edges))
        coef = np.append(levels - levels.mean(), np.zeros(len(members)))
        penalty = np.append(np.full(len(levels), _RIDGE), np.ones(len(members)))
        # A straight effect may well be one unit, and a bend starts out as no more than noise.
        return cls(variable, members, np.tile([1.0, 1 / n], len(others)), coef, penalty, coef[:0])

    def fitted(self, bins: Array, z: Array, weights: Array) -> CovariateLaw:
        """Find the mode for completed rows, and the prior by MacKay's (1992) steps on the way."""
        law, n_bins = self, len(self.variable.edges) - 1
        for _ in range(_MOST_STEPS):
            factor = positive_factor(law._information(z, weights), law.penalty)
            before, law = law.coef, replace(law, factor=factor).stepped(bins, z, weights)
            used = (1 - law.penalty * inverse_from(factor).diagonal())[n_bins:]
            counts, squares = (
                np.bincount(self.groups, each, len(self.scales))
                for each in (used, law.coef[n_bins:] ** 2)
            )
            if np.sum(((law.coef - before) @ factor) ** 2) < len(before):  # nearer than a draw
                penalty = ((counts + 1) / (squares + self.scales))[self.groups]
                return replace(law, penalty=np.append(law.penalty[:n_bins], penalty))
        return law

    def stepped(self, bins: Array, z: Array, weights: Array) -> CovariateLaw:
        """Follow the mode to newly completed rows, by one step with the curvature as it was."""
        loss, score = self._loss_and_score(self.coef, bins, z, weights)
        change = linalg.cho_solve((self.factor, True), score, check_finite=False)
        for _ in range(_MOST_HALVINGS):
            if self._loss_and_score(self.coef + change, bins, z, weights)[0] <= loss:
                return replace(self, coef=self.coef + change)
            change /= 2
        return self

    def draw(self, rng: np.random.Generator) -> Array:
        """Return coefficients from the posterior."""
        noise = rng.standard_normal(len(self.coef))
        return self.coef + linalg.solve_triangular(self.factor.T, noise, check_finite=False)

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

    def _information(self, z: Array, weights: Array) -> Array:
        """Sum the covariance over the bins of what multiplies α and Γ."""
        basis, size = self.variable.basis, len(self.coef)
        n_bins, total = basis.shape[1], np.zeros((size, size))
        spans = [slice(n_bins + a * len(z), n_bins + (a + 1) * len(z)) for a in range(len(basis))]
        for rows in blocks(len(weights)):
            own, chances = z[:, rows], self._chances(self.coef, z[:, rows])
            weighted, means = chances * weights[rows], basis @ chances
            total[range(n_bins), range(n_bins)] += weighted.sum(1)
            total[:n_bins, :n_bins] -= weighted @ chances.T
            sums = weighted @ own.T
            for a, span in enumerate(spans):
                total[:n_bins, span] += basis[a, :, None] * sums - weighted @ (means[a] * own).T
            for a, b in combinations_with_replacement(range(len(basis)), 2):
                spread = (basis[a] * basis[b]) @ weighted - weights[rows] * means[a] * means[b]
                total[spans[a], spans[b]] += own * spread @ own.T
        return np.triu(total) + np.triu(total, 1).T


def width_of(variable: Variable) -> int:
    """Return the number of its columns of z."""
    return len(variable.basis if variable.columns is None else variable.columns)


def blocks(n_rows: int) -> Iterator[slice]:
    """Cut rows into parts whose chances fit in the cache."""
    return (slice(start, start + _BLOCK) for start in range(0, n_rows, _BLOCK))
