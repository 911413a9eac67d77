"""A chunk of a design matrix, with only its non-zero entries stored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sklearn_plm._numerics.jit import jit
from sklearn_plm._numerics.typing import Array

# A cubic B-spline has four non-zero values in a row, and fixed-length loops unroll.
RUN = 4
_SPARE = RUN - 1


@dataclass(frozen=True)
class Block:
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
    def from_dense(cls, dense: Array) -> Block:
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
        n_dense = len(self.dense)
        result = coef[:n_dense] @ self.dense
        if self.n_sparse:
            padded = np.zeros(self.n_sparse + _SPARE)
            padded[:-_SPARE] = coef[n_dense:]
            _add_products(self.starts, self.values, padded, result)
        return result

    def times(self, matrix: Array) -> Block:
        """Return ``D @ matrix``, with dense columns."""
        if self.n_sparse:
            return Block.from_dense((self.to_sparse() @ matrix).T)
        return Block.from_dense(matrix.T @ self.dense)

    def project(self, columns: Array) -> Array:
        """Return ``columns @ D`` for an array of shape (n_columns, n_rows)."""
        n_dense = len(self.dense)
        result = np.zeros((len(columns), self.width + _SPARE))
        result[:, :n_dense] = columns @ self.dense.T
        if self.n_sparse:
            columns = np.require(columns, float, ["C", "W"])
            _add_dense_by_sparse(columns, self.starts, self.values, result, n_dense)
        return result[:, :-_SPARE]

    def cross(self, other: Block, weights: Array) -> Array:
        """Return ``D' diag(weights) E``, where E is `other`, which may be this block."""
        n_dense, other_dense = len(self.dense), len(other.dense)
        result = np.empty((self.width, other.width))
        result[:n_dense] = other.project(self.dense * weights)
        if not self.n_sparse:
            return result
        symmetric = other is self
        sums = np.zeros((self.n_sparse + _SPARE, other.n_sparse + _SPARE))
        weights = np.require(weights, float, ["C", "W"])
        _add_sparse_by_sparse(
            self.starts, self.values, other.starts, other.values, weights, symmetric, sums
        )
        sums = sums[:-_SPARE, :-_SPARE]
        if symmetric:
            result[n_dense:, :n_dense] = result[:n_dense, n_dense:].T
            np.add(sums, sums.T, out=result[n_dense:, n_dense:])
        else:
            result[n_dense:, :other_dense] = self.project(other.dense * weights)[:, n_dense:].T
            result[n_dense:, other_dense:] = sums
        return result

    def quadratic_form(self, matrix: Array) -> Array:
        """Return the diagonal of ``D @ matrix @ D'``."""
        n_dense = len(self.dense)
        result = np.einsum("ji,ji->i", matrix[:n_dense, :n_dense] @ self.dense, self.dense)
        if self.n_sparse:
            folded = np.zeros((self.width + _SPARE, self.n_sparse + _SPARE))
            np.add(matrix[:, n_dense:], matrix[n_dense:].T, out=folded[:-_SPARE, :-_SPARE])
            _add_quadratic_forms(self.dense, self.starts, self.values, folded, result)
        return result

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


# Indices are unsigned throughout, which spares numba a test for negative ones.
_1, _2, _3 = np.arange(1, RUN, dtype=np.uint64)


@jit
def _add_products(starts: Array, values: Array, coef: Array, out: Array) -> None:
    for run in range(len(starts)):
        for row in range(len(out)):
            at = np.uint64(starts[run, row])
            out[row] += (
                values[run, row, 0] * coef[at]
                + values[run, row, 1] * coef[at + _1]
                + values[run, row, 2] * coef[at + _2]
                + values[run, row, 3] * coef[at + _3]
            )


@jit
def _add_dense_by_sparse(
    dense: Array, starts: Array, values: Array, out: Array, first_column: int
) -> None:
    for row in range(dense.shape[1]):
        for run in range(len(starts)):
            at = np.uint64(starts[run, row] + first_column)
            v0, v1 = values[run, row, 0], values[run, row, 1]
            v2, v3 = values[run, row, 2], values[run, row, 3]
            for column in range(len(dense)):
                factor = dense[column, row]
                out[column, at] += factor * v0
                out[column, at + _1] += factor * v1
                out[column, at + _2] += factor * v2
                out[column, at + _3] += factor * v3


@jit
def _add_sparse_by_sparse(
    left_starts: Array,
    left_values: Array,
    right_starts: Array,
    right_values: Array,
    weights: Array,
    half: bool,
    out: Array,
) -> None:
    """With `half`, visit each pair of runs once, so that the sum is ``out + out.T``."""
    for row in range(len(weights)):
        for right in range(len(right_starts)):
            at = np.uint64(right_starts[right, row])
            v0, v1 = right_values[right, row, 0], right_values[right, row, 1]
            v2, v3 = right_values[right, row, 2], right_values[right, row, 3]
            for left in range(right + 1 if half else len(left_starts)):
                weight = weights[row] * (0.5 if half and left == right else 1.0)
                first = np.uint64(left_starts[left, row])
                for entry in range(RUN):
                    factor = weight * left_values[left, row, entry]
                    line = first + np.uint64(entry)
                    out[line, at] += factor * v0
                    out[line, at + _1] += factor * v1
                    out[line, at + _2] += factor * v2
                    out[line, at + _3] += factor * v3


@jit
def _add_quadratic_forms(
    dense: Array, starts: Array, values: Array, folded: Array, out: Array
) -> None:
    """`folded` holds the sparse columns of the matrix plus its transpose."""
    n_dense = len(dense)
    for row in range(len(out)):
        for right in range(len(starts)):
            at = np.uint64(starts[right, row])
            s0 = s1 = s2 = s3 = 0.0
            for column in range(n_dense):
                factor = dense[column, row]
                s0 += factor * folded[column, at]
                s1 += factor * folded[column, at + _1]
                s2 += factor * folded[column, at + _2]
                s3 += factor * folded[column, at + _3]
            for left in range(right + 1):
                first = np.uint64(starts[left, row] + n_dense)
                for entry in range(RUN):
                    factor = values[left, row, entry] * (0.5 if left == right else 1.0)
                    line = first + np.uint64(entry)
                    s0 += factor * folded[line, at]
                    s1 += factor * folded[line, at + _1]
                    s2 += factor * folded[line, at + _2]
                    s3 += factor * folded[line, at + _3]
            out[row] += s0 * values[right, row, 0] + s1 * values[right, row, 1]
            out[row] += s2 * values[right, row, 2] + s3 * values[right, row, 3]
