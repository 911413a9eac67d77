"""Small dense linear algebra, calling LAPACK directly where numpy's checks would dominate."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sklearn_plm._numerics.typing import Array


def positive_solver(matrix: Array, diagonal: Array | float) -> Callable[[Array], Array]:
    """Return a solver for `matrix` + diag(`diagonal`), with `matrix` positive semidefinite."""
    size = len(matrix)
    shifted = matrix.copy()
    shifted.ravel()[:: size + 1] += diagonal
    factor, failed = lapack.dpotrf(shifted.T, True, False)
    jitter = 1e-14 * abs(matrix).max() if failed else 0.0
    while failed and 0 < jitter < np.inf:  # rounding took a singular matrix below zero
        factor, failed = lapack.dpotrf(shifted + jitter * np.eye(size), True, False)
        jitter *= 100
    return lambda right: lapack.dpotrs(factor, right, True)[0]


def solve(matrix: Array, right: Array) -> Array:
    """Solve a general square system, which may be empty."""
    return lapack.dgesv(matrix, right)[2] if len(matrix) else right


def triangle_of(matrix: Array) -> Array:
    """Return the square R of a QR factorisation. A column-major `matrix` is overwritten."""
    height, width = matrix.shape
    triangle = np.zeros((width, width))
    if size := min(height, width):
        factored = lapack.dgeqrf(matrix, lwork=64 * width, overwrite_a=True)[0]
        triangle[:size] = np.triu(factored[:size])
    return triangle


def compress(matrix: Array) -> sparse.csr_array:
    """Keep the entries that are not zero, in a fifth of the time that scipy's constructor takes."""
    rows, columns = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    pointers = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return sparse.csr_array((matrix[rows, columns], columns, pointers), matrix.shape)


def independent_factor(matrix: Array, floors: Array) -> tuple[Array, Array]:
    """Return a lower Cholesky factor of `matrix`, and the columns that it is for.

    A column is skipped if the earlier ones leave no more of its diagonal entry than its floor.
    """
    kept = np.flatnonzero(matrix.diagonal() > floors)
    while len(kept):
        factor, failed = lapack.dpotrf(matrix[kept[:, None], kept], lower=True)
        is_spanned = factor.diagonal() ** 2 <= floors[kept]
        if failed:
            is_spanned[failed - 1] = True
        if not is_spanned.any():
            return factor, kept
        kept = np.delete(kept, is_spanned.argmax())
    return np.empty((0, 0)), kept


def standardise_in_turn(scores: Array, covariance: Array, floors: Array) -> tuple[Array, Array]:
    """Standardise each score given the earlier ones. Return those that vary, and their places."""
    factor, kept = independent_factor(covariance, floors)
    return lapack.dtrtrs(factor, scores[kept], lower=True)[0] if len(kept) else scores[kept], kept


def dependent_columns(gram: Array, tolerance: float) -> dict[int, Array]:
    """Find each column that earlier ones determine, and the combination that vanishes.

    A column is determined if they leave less than `tolerance` of its sum of squares.
    """
    norms = np.sqrt(gram.diagonal().clip(0))
    norms[norms == 0] = 1.0
    unit = gram / norms / norms[:, None]
    _, kept = independent_factor(unit, np.full(len(gram), tolerance))
    found = {}
    for column in sorted(set(range(len(gram))) - set(kept.tolist())):
        earlier = kept[kept < column]
        multiples = solve(unit[earlier[:, None], earlier], unit[earlier, column])
        combination = np.zeros(len(gram))
        combination[earlier], combination[column] = multiples * (abs(multiples) > 1e-5), -1.0
        found[column] = combination / norms
    return found
