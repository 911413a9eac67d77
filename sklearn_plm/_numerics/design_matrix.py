"""A chunk of a design matrix, with only its non-zero entries stored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from sklearn_plm._compiled.products import (
    SPARE,
    add_sparse_by_sparse,
    multiply,
    normal_equations,
    quadratic_forms,
)
from sklearn_plm._compiled.runs import RUN
from sklearn_plm._typing import Array

_NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True)
class DesignMatrix:
    """The rows of a design matrix D: dense columns first, then sparse ones.

    Attributes
    ----------
    dense : array of shape (n_dense, n_rows)
        The dense columns, one per row of the array.
    starts : uint32 array of shape (n_runs, n_rows)
        The sparse column at which each run of `RUN` adjacent entries starts.
    values : array of shape (n_runs, n_rows, RUN)
        The entries of each run. Those past the last column are zero.
    n_sparse : int
        The number of sparse columns.
    """

    dense: Array
    starts: Array
    values: Array
    n_sparse: int

    @classmethod
    def from_dense(cls, dense: Array) -> DesignMatrix:
        """Wrap columns given as an array of shape (n_columns, n_rows)."""
        n_rows = dense.shape[1]
        no_runs = np.empty((0, n_rows), np.uint32), np.empty((0, n_rows, RUN))
        return cls(np.ascontiguousarray(dense, dtype=float), *no_runs, 0)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.dense) + self.n_sparse

    def dot(self, coef: Array) -> Array:
        """Return ``D @ coef`` for a vector."""
        padded = np.zeros(len(coef) + SPARE)
        padded[:-SPARE] = coef
        result = np.empty(self.dense.shape[1])
        multiply(self.dense, self.starts, self.values, padded, result)
        return result

    def take(self, index: Array) -> DesignMatrix:
        """Return some of the rows."""
        parts = (each.take(index, axis=1) for each in (self.dense, self.starts, self.values))
        return DesignMatrix(*parts, self.n_sparse)  # type: ignore[call-arg, arg-type]

    def scaled(self, factors: Array) -> DesignMatrix:
        """Multiply each row by its factor."""
        return replace(self, dense=self.dense * factors, values=self.values * factors[:, None])

    def beside(self, other: DesignMatrix) -> DesignMatrix:
        """Append the columns of `other`. After a sparse column, its dense ones become runs."""
        if not self.n_sparse:
            return replace(other, dense=np.vstack([self.dense, other.dense]))
        (count, n_rows), first = other.dense.shape, self.n_sparse
        firsts = np.arange(first, first + count, RUN, dtype=np.uint32)[:, None]
        runs = np.pad(other.dense, [(0, -count % RUN), (0, 0)]).reshape(len(firsts), RUN, n_rows)
        starts = self.starts, firsts.repeat(n_rows, 1), other.starts + np.uint32(first + count)
        values = np.concatenate([self.values, runs.transpose(0, 2, 1), other.values])
        values = np.ascontiguousarray(values)
        return DesignMatrix(self.dense, np.vstack(starts), values, first + other.width)

    def folded(self, count: int) -> DesignMatrix:
        """Add up `count` equal stretches of rows, whose runs start in the same columns."""
        size = self.dense.shape[1] // count
        dense = self.dense.reshape(len(self.dense), count, size).sum(1)
        values = self.values.reshape(len(self.values), count, size, RUN).sum(1)
        return DesignMatrix(dense, self.starts[:, :size].copy(), values, self.n_sparse)

    def times(self, matrix: Array) -> DesignMatrix:
        """Return ``D @ matrix``, with dense columns."""
        if self.n_sparse:
            return DesignMatrix.from_dense((self.to_sparse() @ matrix).T)
        return DesignMatrix.from_dense(matrix.T @ self.dense)

    def project(self, columns: Array) -> Array:
        """Return ``columns @ D`` for an array of shape (n_columns, n_rows)."""
        columns = np.ascontiguousarray(columns, float)
        parts = self.dense, self.starts, self.values
        return normal_equations(*parts, self.width, _NO_WEIGHTS, columns, False)

    def sparse_totals(self, weights: Array) -> Array:
        """Return ``weights @ D`` for the sparse columns, and zero for the dense ones."""
        (totals,) = self._sparse_part.project(np.array([weights]))
        return np.concatenate([np.zeros(len(self.dense)), totals])

    @property
    def _sparse_part(self) -> DesignMatrix:
        return DesignMatrix(self.dense[:0], self.starts, self.values, self.n_sparse)

    def normal_equations(self, weights: Array, columns: Array) -> tuple[Array, Array]:
        """Return ``D' diag(weights) D``, and ``columns @ D`` from the same sweep over the rows."""
        width = self.width
        sums = normal_equations(self.dense, self.starts, self.values, width, weights, columns, True)
        return sums[:width], sums[width:]

    def cross(self, other: DesignMatrix, weights: Array) -> Array:
        """Return ``D' diag(weights) E``, where E is `other`, which may be this block."""
        if other is self:
            return self.normal_equations(weights, np.empty((0, len(weights))))[0]
        left = self.project(other.dense * weights).T
        if not other.n_sparse:
            return left
        sums = np.zeros((self.n_sparse + SPARE, other.n_sparse + SPARE))
        runs, rows = (self.starts, self.values, other.starts, other.values), (0, len(weights))
        add_sparse_by_sparse(*runs, *rows, weights, False, sums)
        top = other._sparse_part.project(self.dense * weights)
        return np.hstack([left, np.vstack([top, sums[:-SPARE, :-SPARE]])])

    def quadratic_form(self, matrix: Array) -> Array:
        """Return the diagonal of ``D @ matrix @ D'``."""
        folded = np.zeros((self.width + SPARE, self.width + SPARE))
        np.add(matrix, matrix.T, out=folded[:-SPARE, :-SPARE])
        return quadratic_forms(self.dense, self.starts, self.values, folded)

    def to_dense(self, n_blank: int = 0) -> Array:
        """Return D as an array of shape (width, n_rows), followed by some blank rows."""
        if not (self.n_sparse or n_blank):
            return self.dense
        if not self.values.size:
            return np.pad(self.dense, [(0, self.n_sparse), (0, n_blank)])
        (n_dense, n_rows), length = self.dense.shape, self.dense.shape[1] + n_blank
        firsts = (self.starts + np.intp(n_dense)) * length + np.arange(n_rows)
        places = firsts + np.arange(RUN)[:, None, None] * length
        entries, size = self.values.transpose(2, 0, 1).ravel(), (self.width + SPARE) * length
        columns = np.bincount(places.ravel(), entries, size).reshape(-1, length)
        columns[:n_dense, :n_rows] = self.dense
        return columns[: self.width]

    def to_sparse(self) -> sparse.csr_array:
        """Return D as a sparse matrix of shape (n_rows, width)."""
        n_dense, n_rows = self.dense.shape
        columns = np.minimum(self.starts.T[:, :, None] + np.arange(RUN), self.n_sparse - 1)
        n_entries = len(self.starts) * RUN
        index = np.hstack(
            [np.tile(np.arange(n_dense), (n_rows, 1)), n_dense + columns.reshape(n_rows, n_entries)]
        )
        data = np.hstack([self.dense.T, self.values.transpose(1, 0, 2).reshape(n_rows, n_entries)])
        pointers = np.arange(n_rows + 1) * (n_dense + n_entries)
        return sparse.csr_array((data.ravel(), index.ravel(), pointers), (n_rows, self.width))
