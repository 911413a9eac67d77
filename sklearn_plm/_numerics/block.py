"""A chunk of a design matrix, with only its non-zero entries stored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sklearn_plm._numerics.jit import jit
from sklearn_plm._numerics.runs import RUN, load, multiply_add, store
from sklearn_plm._numerics.typing import Array

# A run may start in the last column, so sums have room for it to spill into.
_SPARE = RUN - 1
# Rows that stay in the fastest cache while every pair of their runs is visited.
_TILE = 256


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
            columns = np.ascontiguousarray(columns, dtype=float)
            _add_dense_by_sparse(columns, self.starts, self.values, result, n_dense)
        return result[:, :-_SPARE]

    def cross(self, other: Block, weights: Array) -> Array:
        """Return ``D' diag(weights) E``, where E is `other`, which may be this block."""
        if not other.n_sparse:
            return self.project(other.dense * weights).T
        n_dense, other_dense = len(self.dense), len(other.dense)
        result = np.empty((self.width, other.width))
        result[:n_dense] = other.project(self.dense * weights)
        if not self.n_sparse:
            return result
        symmetric = other is self
        sums = np.zeros((self.n_sparse + _SPARE, other.n_sparse + _SPARE))
        weights = np.array(weights, dtype=float)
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


@jit
def _add_products(starts: Array, values: Array, coef: Array, out: Array) -> None:
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for run in range(len(starts)):
        for row in range(len(out)):
            at = np.uint64(starts[run, row])  # unsigned, or numba tests for a negative index
            out[row] += (
                values[run, row, 0] * coef[at]
                + values[run, row, 1] * coef[at + one]
                + values[run, row, 2] * coef[at + two]
                + values[run, row, 3] * coef[at + three]
            )


@jit
def _add_dense_by_sparse(
    dense: Array, starts: Array, values: Array, out: Array, first_column: int
) -> None:
    (n_dense, n_rows), width = dense.shape, out.shape[1]
    entries, sums = values.ravel(), out.ravel()
    for row in range(n_rows):
        for run in range(len(starts)):
            at = first_column + np.int64(starts[run, row])
            own = load(entries, (run * n_rows + row) * RUN)
            for column in range(n_dense):
                store(sums, at, multiply_add(dense[column, row], own, load(sums, at)))
                at += width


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
    n_rows, width = len(weights), out.shape[1]
    entries, sums = right_values.ravel(), out.ravel()
    for tile in range(0, n_rows, _TILE):
        for right in range(len(right_starts)):
            for left in range(right + 1 if half else len(left_starts)):
                share = 0.5 if half and left == right else 1.0
                for row in range(np.uint64(tile), np.uint64(min(tile + _TILE, n_rows))):
                    own = load(entries, (right * n_rows + np.int64(row)) * RUN)
                    at = np.int64(left_starts[left, row]) * width + right_starts[right, row]
                    weight = share * weights[row]
                    for entry in range(RUN):
                        factor = weight * left_values[left, row, entry]
                        store(sums, at, multiply_add(factor, own, load(sums, at)))
                        at += width


@jit
def _add_quadratic_forms(
    dense: Array, starts: Array, values: Array, folded: Array, out: Array
) -> None:
    """`folded` holds the sparse columns of the matrix plus its transpose."""
    n_dense, width = len(dense), folded.shape[1]
    matrix, zeros, totals = folded.ravel(), np.zeros(RUN), np.zeros(RUN)
    for row in range(len(out)):
        for right in range(len(starts)):
            first = np.int64(starts[right, row])
            total = load(zeros, 0)
            for column in range(n_dense):
                total = multiply_add(
                    dense[column, row], load(matrix, column * width + first), total
                )
            for left in range(right + 1):
                at = (n_dense + np.int64(starts[left, row])) * width + first
                for entry in range(RUN):
                    factor = values[left, row, entry] * (0.5 if left == right else 1.0)
                    total = multiply_add(factor, load(matrix, at + entry * width), total)
            store(totals, 0, total)
            for entry in range(RUN):
                out[row] += totals[entry] * values[right, row, entry]
