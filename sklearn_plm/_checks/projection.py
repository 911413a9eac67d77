"""Least squares on the columns of a design matrix that may be ill-conditioned or dependent."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sklearn_plm._numerics.linalg import triangle_of
from sklearn_plm._typing import Array

# Singular values of the scaled design below this are rounding error.
_NEGLIGIBLE = 1e-11


def _decompose(design: Array, weights: Array, norms: Array) -> tuple[Array, Array]:
    """Return the scaled design's singular values, and its directions in the original units."""
    norms = np.where(norms > 0, norms, 1.0)
    _, singular, directions = np.linalg.svd(triangle_of((design * np.sqrt(weights)).T) / norms)
    return singular, directions / norms


def leverage_probes(design: Array, weights: Array, count: int) -> Array:
    """Return vectors whose squared products with a row of the design sum to about its leverage.

    A row outside the span of the given ones gets a huge leverage.
    """
    singular, directions = _decompose(design, weights, np.sqrt(design**2 @ weights))
    mixtures = np.random.default_rng(0).standard_normal((count, len(design))) / np.sqrt(count)
    return mixtures / np.maximum(singular, 1e3 * _NEGLIGIBLE) @ directions


@dataclass(frozen=True)
class Projection:
    """An orthonormal basis for the span of a design matrix, under weights.

    Attributes
    ----------
    whitener : array of shape (rank, n_columns)
        Maps the design's centred columns to the basis.
    basis : array of shape (rank, n_rows)
        The basis, at the rows that it was built from.
    centring : float
        The share of its mean that each column gives up, in the design and in what is projected.
    centre : array of shape (n_columns,)
        What each column of the design gave up.
    """

    whitener: Array
    basis: Array
    centring: float
    centre: Array

    @classmethod
    def onto(cls, design: Array, weights: Array, centring: float = 0.0) -> Projection:
        """Build the basis for columns given as an array of shape (n_columns, n_rows)."""
        # Scaling by the norms before centring leaves a constant column negligible after it.
        norms = np.sqrt(design**2 @ weights)
        centre = centring * (design @ weights) / weights.sum()
        design = design - centre[:, None]
        singular, directions = _decompose(design, weights, norms)
        kept = singular > _NEGLIGIBLE
        whitener = directions[kept] / singular[kept, None]
        return cls(whitener, whitener @ design, centring, centre)

    @classmethod
    def centred(cls, n_columns: int, n_rows: int) -> Projection:
        """Return the projection that only centres, and ignores a design of this shape."""
        return cls(np.empty((0, n_columns)), np.empty((0, n_rows)), 1.0, np.zeros(n_columns))

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return len(self.basis)

    def reweighted(self, factor: float) -> Projection:
        """Return the projection for weights that are `factor` times as large."""
        root = np.sqrt(factor)
        return replace(self, whitener=self.whitener / root, basis=self.basis / root)

    def portable(self) -> Projection:
        """Leave out the rows, so that `basis_at` is cheap to send to a worker."""
        return replace(self, basis=np.empty((self.rank, 0)))

    def basis_at(self, design: Array) -> Array:
        """Return the basis at other rows."""
        return self.whitener @ (design - self.centre[:, None])

    def leverages(self, weights: Array) -> Array:
        """Return the leverage of each row, given the weight of one copy of it."""
        return weights * np.einsum("ji,ji->i", self.basis, self.basis)

    def solve(self, sums: Array) -> Array:
        """Return least-squares coefficients, given each column's weighted sum with a response."""
        return self.whitener @ sums @ self.whitener

    def spans(self, column: Array, weights: Array, tolerance: float = 1e-8) -> bool:
        """Say whether the design leaves at most `tolerance` of a column's sum of squares."""
        explained = np.sum((self.basis @ (column * weights)) ** 2)
        return bool(explained >= (1 - tolerance) * (weights @ column**2))
