"""Least squares on the columns of a design matrix that may be sparse or dependent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._typing import Array

# A column is rounding error if the others leave less than this share of its sum of squares.
NEGLIGIBLE = 1e-10
_MOST_DENSE_COLUMNS = 200


@dataclass(frozen=True)
class Design:
    """A design matrix, in a form that multiplies many vectors at once."""

    block: DesignMatrix

    @cached_property
    def columns(self) -> Any:
        """An array of shape (n_columns, n_rows), which is sparse if that saves much."""
        is_wide = self.block.n_sparse > _MOST_DENSE_COLUMNS
        return self.block.to_sparse().T if is_wide else self.block.to_dense()


@dataclass(frozen=True)
class Projection:
    """The span of a design matrix, under weights.

    Attributes
    ----------
    whitener : array of shape (rank, n_columns)
        Maps the design's centred columns to an orthonormal basis.
    centring : float
        The share of its mean that each column gives up, in the design and in what is projected.
    centre : array of shape (n_columns,)
        What each column of the design gave up.
    """

    whitener: Array
    centring: float
    centre: Array

    @classmethod
    def onto(cls, design: Design, weights: Array, centring: float = 0.0) -> Projection:
        """Find the basis by a pivoted Cholesky factorisation."""
        if not design.block.width:
            return cls(np.empty((0, 0)), centring, np.empty(0))
        gram, (totals,) = design.block.normal_equations(weights, weights[None])
        # Scaling by the norms before centring leaves a constant column negligible after it.
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        centre = centring * totals / weights.sum()
        unit = (gram - np.outer((2 - centring) * totals, centre)) / norms / norms[:, None]
        factor, order, rank, _ = lapack.dpstrf(unit, NEGLIGIBLE, lower=True)
        whitener = np.zeros((rank * (unit.max() > NEGLIGIBLE), len(gram)))
        if len(whitener):
            whitener[:, order[:rank] - 1] = lapack.dtrtri(np.tril(factor[:rank, :rank]), True)[0]
        return cls(whitener / norms, centring, centre)

    @classmethod
    def centred(cls, n_columns: int) -> Projection:
        """Return the projection that only centres, and ignores a design this wide."""
        return cls(np.empty((0, n_columns)), 1.0, np.zeros(n_columns))

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return len(self.whitener)

    def reweighted(self, factor: float) -> Projection:
        """Return the projection for weights that are `factor` times as large."""
        return replace(self, whitener=self.whitener / np.sqrt(factor))

    def sums(self, design: Design, weighted: Array) -> Array:
        """Multiply each weighted response by the design's centred columns."""
        sums = weighted @ design.columns.T
        return sums - weighted.sum(-1)[..., None] * self.centre if self.centring else sums

    def solve(self, sums: Array) -> Array:
        """Return least-squares coefficients, given such sums."""
        return sums @ self.whitener.T @ self.whitener

    def explained(self, sums: Array) -> float:
        """Return the sum of squares that they explain."""
        return float(np.sum((self.whitener @ sums) ** 2))

    def predict(self, design: Design, coef: Array) -> Array:
        """Return the fitted values, for each row of coefficients."""
        fitted = coef @ design.columns
        if self.centring:
            fitted -= (coef @ self.centre)[:, None]
        return fitted

    def leverages(self, block: DesignMatrix) -> Array:
        """Return the leverage of each row, at weight one."""
        if not self.rank:
            return np.zeros(block.dense.shape[1])
        leverages = block.quadratic_form(self.whitener.T @ self.whitener)
        if self.centring:
            pull = self.solve(self.centre)
            leverages += pull @ self.centre - 2 * block.dot(pull)
        return np.maximum(leverages, 0)

    def spans(self, design: Design, column: Array, weights: Array, tolerance: float = 1e-8) -> bool:
        """Say whether the design leaves at most `tolerance` of a column's sum of squares."""
        explained = self.explained(self.sums(design, column * weights))
        return bool(explained >= (1 - tolerance) * (weights @ column**2))
