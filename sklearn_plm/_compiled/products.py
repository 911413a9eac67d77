"""The compiled loops behind `DesignMatrix`, whose attributes they take as arguments."""

from __future__ import annotations

import numpy as np

from sklearn_plm._compiled.jit import jit, subroutine
from sklearn_plm._compiled.runs import RUN, TILE, load, multiply_add, store
from sklearn_plm._typing import Array

# A run may start in the last column, so sums have room for it to spill into.
SPARE = RUN - 1


@jit
def multiply(dense: Array, starts: Array, values: Array, coef: Array, out: Array) -> None:
    """Write ``D @ coef`` to `out`. `coef` ends in `SPARE` zeros."""
    for row in range(len(out)):
        out[row] = 0.0
    for column in range(len(dense)):
        for row in range(len(out)):
            out[row] += coef[column] * dense[column, row]
    # Unsigned, or numba tests for a negative index.
    first, one, two, three = np.uint64(len(dense)), np.uint64(1), np.uint64(2), np.uint64(3)
    for run in range(len(starts)):
        for row in range(len(out)):
            at = first + starts[run, row]
            out[row] += (
                values[run, row, 0] * coef[at]
                + values[run, row, 1] * coef[at + one]
                + values[run, row, 2] * coef[at + two]
                + values[run, row, 3] * coef[at + three]
            )


@jit
def normal_equations(
    dense: Array,
    starts: Array,
    values: Array,
    width: int,
    weights: Array,
    columns: Array,
    has_gram: bool,
) -> Array:
    """Return ``columns @ D``. If it `has_gram`, that under the `weights` comes first."""
    n_dense, n_rows = dense.shape
    n_sparse, n_gram, n_weighed = width - n_dense, width * has_gram, n_dense * has_gram
    n_left, n_squared = n_weighed + len(columns), n_sparse * has_gram
    top, half = np.zeros((n_left, width + SPARE)), np.zeros((n_squared + SPARE, n_squared + SPARE))
    by_start, squares = np.zeros((n_sparse, n_left, RUN)), np.zeros((n_squared, RUN, RUN))
    for first in range(0, n_rows, TILE):
        size = min(TILE, n_rows - first)
        left = np.empty((n_left, size))
        for j in range(n_weighed):
            for i in range(size):
                left[j, i] = dense[j, np.uint64(first + i)] * weights[np.uint64(first + i)]
        for j in range(len(columns)):
            for i in range(size):
                left[n_weighed + j, i] = columns[j, np.uint64(first + i)]
        _add_dense_by_dense(left, dense, first, has_gram, top)
        _add_dense_by_sparse(left, starts, values, first, by_start)
        if has_gram:
            _add_runs_squared(starts, values, first, size, weights, squares)
            add_sparse_by_sparse(starts, values, starts, values, first, size, weights, True, half)
    for start in range(n_sparse):
        for k in range(RUN):
            for j in range(n_left):
                top[j, n_dense + start + k] += by_start[start, j, k]
            for j in range(RUN * has_gram):
                half[start + j, start + k] += 0.5 * squares[start, j, k]

    result = np.empty((n_gram + len(columns), width))
    for k in range(width):
        for j in range(k if k < n_dense else 0, n_weighed):
            result[j, k] = result[k, j] = top[j, k]
        for j in range(len(columns)):
            result[n_gram + j, k] = top[n_weighed + j, k]
    for j in range(n_squared):
        for k in range(n_squared):
            result[n_dense + j, n_dense + k] = half[j, k] + half[k, j]
    return result


@subroutine
def _add_dense_by_dense(left: Array, right: Array, first_row: int, half: bool, out: Array) -> None:
    """Sum two by two, and with `half` only the lower triangle. BLAS is slow on so few rows."""
    for j in range(0, len(left), 2):
        next_j = min(j + 1, len(left) - 1)
        for k in range(0, min(j + 1, len(right)) if half else len(right), 2):
            next_k = min(k + 1, len(right) - 1)
            a = b = c = d = 0.0
            for i in range(left.shape[1]):
                row = np.uint64(first_row + i)
                a += left[j, i] * right[k, row]
                b += left[j, i] * right[next_k, row]
                c += left[next_j, i] * right[k, row]
                d += left[next_j, i] * right[next_k, row]
            out[j, k] += a
            out[j, next_k] += b * (next_k > k)
            out[next_j, k] += c * (next_j > j)
            out[next_j, next_k] += d * (next_j > j and next_k > k)


@subroutine
def _add_dense_by_sparse(
    dense: Array, starts: Array, values: Array, first_row: int, by_start: Array
) -> None:
    """Keep sums for each start apart: a processor stalls on reading part of a recent write.

    `dense` holds the rows from `first_row` on.
    """
    n_rows, width = starts.shape[1], len(dense) * RUN
    entries, sums = values.ravel(), by_start.ravel()
    for i in range(dense.shape[1]):
        row = first_row + i
        for run in range(len(starts)):
            at = np.int64(starts[run, np.uint64(row)]) * width
            own = load(entries, (run * n_rows + row) * RUN)
            for column in range(len(dense)):
                store(sums, at, multiply_add(dense[column, i], own, load(sums, at)))
                at += RUN


@subroutine
def _add_runs_squared(
    starts: Array, values: Array, first_row: int, count: int, weights: Array, by_start: Array
) -> None:
    n_rows, entries, sums = len(weights), values.ravel(), by_start.ravel()
    for run in range(len(starts)):
        for row in range(np.uint64(first_row), np.uint64(first_row + count)):
            own = load(entries, (run * n_rows + np.int64(row)) * RUN)
            at, weight = np.int64(starts[run, row]) * RUN * RUN, weights[row]
            for entry in range(RUN):
                store(sums, at, multiply_add(weight * values[run, row, entry], own, load(sums, at)))
                at += RUN


@jit
def add_sparse_by_sparse(
    left_starts: Array,
    left_values: Array,
    right_starts: Array,
    right_values: Array,
    first_row: int,
    count: int,
    weights: Array,
    half: bool,
    out: Array,
) -> None:
    """With `half`, visit each pair of different runs once."""
    n_rows, width = len(weights), out.shape[1]
    entries, sums = right_values.ravel(), out.ravel()
    for right in range(len(right_starts)):
        for left in range(right if half else len(left_starts)):
            for row in range(np.uint64(first_row), np.uint64(first_row + count)):
                own = load(entries, (right * n_rows + np.int64(row)) * RUN)
                at = np.int64(left_starts[left, row]) * width + right_starts[right, row]
                weight = weights[row]
                for entry in range(RUN):
                    # Indicators and values at the end of a range fill only part of a run.
                    factor = weight * left_values[left, row, entry]
                    if factor != 0:
                        store(sums, at, multiply_add(factor, own, load(sums, at)))
                    at += width


@jit
def quadratic_forms(dense: Array, starts: Array, values: Array, folded: Array) -> Array:
    """Return the diagonal of ``D @ M @ D'``, given M + M' padded by `SPARE` zeros each way."""
    (n_dense, n_rows), width = dense.shape, len(folded)
    matrix, result, zeros = folded.ravel(), np.zeros(n_rows), np.zeros(RUN)
    along, runs = np.empty(TILE), np.empty(TILE * RUN)
    for first in range(0, n_rows, TILE):
        size = min(TILE, n_rows - first)
        for j in range(n_dense):
            for i in range(size):
                along[i] = 0.5 * folded[j, j] * dense[j, np.uint64(first + i)]
            for k in range(j):
                factor = folded[j, k]
                for i in range(size):
                    along[i] += factor * dense[k, np.uint64(first + i)]
            for i in range(size):
                result[np.uint64(first + i)] += along[i] * dense[j, np.uint64(first + i)]
        for right in range(len(starts)):
            for i in range(size):
                row = np.uint64(first + i)
                column, total = n_dense + np.int64(starts[right, row]), load(zeros, 0)
                for k in range(n_dense):
                    total = multiply_add(dense[k, row], load(matrix, k * width + column), total)
                store(runs, i * RUN, total)
            for left in range(right + 1):
                share = 0.5 if left == right else 1.0
                for i in range(size):
                    row, total = np.uint64(first + i), load(runs, i * RUN)
                    at = (n_dense + np.int64(starts[left, row])) * width
                    at += n_dense + np.int64(starts[right, row])
                    for entry in range(RUN):
                        factor = share * values[left, row, entry]
                        total = multiply_add(factor, load(matrix, at + entry * width), total)
                    store(runs, i * RUN, total)
            for i in range(size):
                row, own = np.uint64(first + i), 0.0
                for entry in range(RUN):
                    own += runs[np.uint64(i * RUN + entry)] * values[right, row, entry]
                result[row] += own
    return result
