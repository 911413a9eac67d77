"""Small dense linear algebra, calling LAPACK directly where numpy's checks would dominate."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sklearn_plm._typing import Array

# Holds aliased or separated directions finite, and is too small to move anything else.
RIDGE = 1e-8


def positive_factor(matrix: Array, diagonal: Array | float = RIDGE) -> Array:
    """Return the lower Cholesky factor of `matrix` + diag(`diagonal`), for a semidefinite one."""
    size = len(matrix)
    shifted = matrix.copy()
    shifted.ravel()[:: size + 1] += diagonal
    factor, failed = lapack.dpotrf(shifted.T, True)
    share = 1e-14
    while failed and share < 1:  # rounding took a singular matrix below zero
        factor, failed = lapack.dpotrf(shifted + share * np.diag(abs(shifted).max(0)), True)
        share *= 100
    return factor


def positive_solver(matrix: Array, diagonal: Array | float = RIDGE) -> Callable[[Array], Array]:
    """Return a solver for such a sum."""
    factor = positive_factor(matrix, diagonal)
    return lambda right: lapack.dpotrs(factor, right, True)[0] if len(right) else right


def positive_inverse(matrix: Array, diagonal: Array | float = RIDGE) -> Array:
    """Return the inverse of such a sum."""
    return inverse_from(positive_factor(matrix, diagonal))


def inverse_from(factor: Array) -> Array:
    """Return the inverse of a matrix, given its lower Cholesky factor."""
    lower = lapack.dtrtri(factor, True)[0]
    return lower.T @ lower


def log_determinant(factor: Array) -> float:
    """Return the logarithm of its determinant likewise."""
    return 2 * float(np.log(factor.diagonal()).sum())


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


def densely(matrix: Any) -> Array:
    """Return a matrix that may be sparse as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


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
    factor, failed = lapack.dpotrf(gram, lower=True)
    if not failed and (factor.diagonal() ** 2 > tolerance * gram.diagonal()).all():
        return {}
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
