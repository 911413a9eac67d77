"""How much a sandwich rests on few clusters, for any contrast that may be asked for later.

A cluster's information is a sum of pieces ff', each with its leverage. The most influential pieces
are kept, and give the degrees of freedom of Bell and McCaffrey exactly. The others are pooled, as
if their rows were normal but for the levels of factors. A row is a cluster of one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_plm._inference.pieces import Pieces
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import positive_factor
from sklearn_plm._typing import Array

# These bound the size of a fitted model. A cluster with less leverage is always pooled.
MOST_KEPT_CLUSTERS, _MOST_KEPT_PIECES, LEAST_KEPT_LEVERAGE = 50, 150, 0.005
# Above this leverage the residual is zero but for rounding, and shows nothing.
BLIND_LEVERAGE = 1 - 1e-4
# With twice the pooled standard deviation in this share of a variance, 95% intervals cover 93%.
MOST_BLIND_SHARE = 0.05
_BLOCK = 2048


def pool_sums(leverages: Array, spreads: Any, sizes: Any, copies: Any = 1.0) -> Array:
    """Return the sums that describe a pool of clusters, given their numbers of cases."""
    masses = leverages * spreads
    squares = copies * masses**2 / (1 - np.minimum(leverages / sizes, BLIND_LEVERAGE))
    sums = copies * leverages, copies * masses, squares, squares / sizes
    return np.array([each.sum() for each in sums])


def largest(values: Array, count: int) -> Array:
    """Flag at most `count` of the largest values. Ties go together, so order does not matter."""
    if len(values) <= count:
        return np.ones(len(values), bool)
    return values > np.partition(values, -count - 1)[-count - 1] * (1 + 1e-7)


def kept_of(pieces: Pieces) -> Array:
    """Flag the pieces to keep exactly."""
    masses = pieces.leverages * pieces.spreads * (pieces.leverages <= BLIND_LEVERAGE)
    totals = np.bincount(pieces.owners, masses)
    masses *= largest(totals, MOST_KEPT_CLUSTERS)[pieces.owners]
    return largest(masses, _MOST_KEPT_PIECES) & (masses > 0)


@dataclass(frozen=True)
class Support:
    """The parts of the variance under the working model, at scale one.

    Attributes
    ----------
    loadings : array of shape (n_pieces, n_coefficients)
        Each kept piece's part is the outer product of its row.
    overlaps : array
        The inner product of two rows is minus the correlation of those pieces' residuals.
    firsts, shares : array
        Each kept cluster's first piece, and its share of the pool.
    pooled : array
        The pool's part.
    concentration : array
        Σ π² and Σ π²/n, over the clusters' shares π of the pool and their sizes n.
    levels : array
        A row for the mean of each level of a large factor, over the fourth root of its df.
    blind : array or None
        The part that no residual shows.
    has_variance_law, is_blind_modelled : bool
        Whether the outcome's law fixes a row's variance, and whether that gives the blind part.
    dof_factor : float or None
        What strata leave of the degrees of freedom. None if they are the design's alone.
    jackknife : array or None
        What the meat gains if influential clusters are left out in turn (CR3), at its own scale.
    """

    loadings: Array
    overlaps: Array
    firsts: Array
    shares: Array
    pooled: Array
    concentration: Array
    levels: Array
    blind: Array | None
    has_variance_law: bool = False
    is_blind_modelled: bool = False
    dof_factor: float | None = 1.0
    jackknife: Array | None = None

    @classmethod
    def of(
        cls,
        kept: Pieces,
        blind: Pieces,
        gram: Array,
        inverse: Array,
        pool: Array,
        remainders: Array,
        counts: Array,
    ) -> Support:
        """Describe the score, whose information is `gram`.

        `pool` has the `pool_sums` of all else, and `remainders` each owner's mass in the pool.
        `counts` has the number of clusters in each column that is a level, and zero for the rest.
        """
        leverage, mass, *squares = pool
        spread, mass = (mass / leverage, mass) if leverage > 1e-9 else (0.0, np.inf)
        left = gram - kept.vectors.T @ kept.vectors - blind.vectors.T @ blind.vectors
        at = np.flatnonzero((counts > 1) & (left.diagonal() > 1e-9 * gram.diagonal()))
        dofs = np.maximum((counts[at] - 1) * left[at, at] / gram[at, at], 1)
        owners, firsts = np.unique(kept.owners, return_index=True)
        overlaps = kept.vectors @ positive_factor(inverse, 1e-12 * inverse.diagonal() + 1e-300)
        return cls(
            loadings=kept.vectors * np.sqrt(kept.spreads)[:, None],
            overlaps=overlaps / np.sqrt(1 - kept.leverages)[:, None],
            firsts=firsts,
            shares=remainders[owners] / mass,
            pooled=spread * left,
            concentration=np.array(squares) / mass**2,
            levels=left[at] * np.sqrt(spread / left[at, at] / np.sqrt(dofs))[:, None],
            blind=blind.variance if len(blind.owners) else None,
        )

    def mapped(self, matrix: Array) -> Support:
        """Return that of `matrix` times what this describes."""
        return replace(
            self,
            loadings=self.loadings @ matrix.T,
            pooled=matrix @ self.pooled @ matrix.T,
            levels=self.levels @ matrix.T,
            blind=None if self.blind is None else matrix @ self.blind @ matrix.T,
            jackknife=None if self.jackknife is None else matrix @ self.jackknife @ matrix.T,
        )

    @property
    def variance(self) -> Array:
        """The whole."""
        seen = self.loadings.T @ self.loadings + self.pooled
        return seen if self.blind is None else seen + self.blind

    @cached_property
    def _spans(self) -> list[slice]:
        edges = [*self.firsts.tolist(), len(self.loadings)]
        return list(map(slice, edges[:-1], edges[1:]))

    @cached_property
    def _owners(self) -> Array:
        return np.searchsorted(self.firsts, np.arange(len(self.loadings)), "right") - 1

    @cached_property
    def _correlations(self) -> Array:
        is_mate = self._owners[:, None] == self._owners
        return np.where(is_mate, np.eye(len(is_mate)), -self.overlaps @ self.overlaps.T)

    def dof_of_each(self, contrasts: DesignMatrix) -> Array:
        """Return Satterthwaite's degrees of freedom for each row; NaN if it has no variance."""
        pooled = contrasts.quadratic_form(self.pooled).clip(0)
        sums = np.zeros((4, len(pooled)))
        if len(self.loadings) or len(self.levels):
            rows = contrasts.to_sparse() if contrasts.n_sparse else contrasts.dense.T
            for start in range(0, len(pooled), _BLOCK):
                sums[:, start : start + _BLOCK] = self._sums_of(rows[start : start + _BLOCK])
        levels, kept, shared, squares = sums
        squares += 2 * shared * pooled + np.maximum(self.concentration @ [1, 2] * pooled**2, levels)
        blind = 0.0 if self.blind is None else contrasts.quadratic_form(self.blind)
        total = kept + pooled + blind
        dof = np.full(len(pooled), np.inf)
        if self.dof_factor is not None:
            np.divide(self.dof_factor * total**2, squares, out=dof, where=squares > 0)
        is_lost = (blind > MOST_BLIND_SHARE * total) & (not self.is_blind_modelled)
        return np.where(is_lost, np.nan, dof.clip(1))

    def _sums_of(self, rows: Any) -> Array:
        sums, parts = np.zeros((4, rows.shape[0])), rows @ self.loadings.T
        sums[0] = np.square(np.square(rows @ self.levels.T)).sum(1)
        if not parts.size:
            return sums
        own = np.add.reduceat(parts**2, self.firsts, axis=1)
        sums[1:3] = own.sum(1), own @ self.shares
        if len(self.firsts) == len(self.loadings):
            sums[3] = (own @ self._correlations**2 * own).sum(1)
            return sums
        for span in self._spans:  # each pair once: with itself, and twice with later clusters
            across = parts[:, span] @ self._correlations[span, span.start :]
            across *= parts[:, span.start :]
            across = np.add.reduceat(across, self.firsts[self.firsts >= span.start] - span.start, 1)
            sums[3] += 2 * np.einsum("ij,ij->i", across, across) - across[:, 0] ** 2
        return sums

    def joint_dof(self) -> float:
        """Return those of a Wishart law as variable as the sandwich (Pustejovsky and Tipton).

        The whole `variance` must be the identity.
        """
        assert self.dof_factor is not None
        pooled, parts, size = self.pooled, self.loadings, len(self.pooled)
        trace, square = pooled.trace(), np.vdot(pooled, pooled)
        noise = max(
            self.concentration @ [square + trace**2, 3 * square + trace**2],
            2 * np.square(np.square(self.levels).sum(1)).sum(),
        )
        if len(parts):
            inner, owners = parts @ parts.T, self._owners
            with_pool = (parts @ pooled * parts).sum(1) + trace * inner.diagonal()
            # For each pair of clusters, a matrix with the spectrum of their totals' covariance.
            left, right = np.nonzero(owners[:, None] == owners)
            across = np.add.reduceat(self._correlations[left] * inner[right], self.firsts, axis=1)
            traces = np.add.reduceat(across[left == right], self.firsts)
            noise += np.vdot(across, across[np.lexsort((left, right))]) + np.vdot(traces, traces)
            noise += 2 * self.shares[owners] @ with_pool
        return self.dof_factor * size * (size + 1) / noise if noise > 0 else np.inf
