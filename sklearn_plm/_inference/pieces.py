"""A cluster's information as a sum of pieces ff', each with a leverage of its own."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from sklearn_plm._compiled.jit import jit
from sklearn_plm._numerics.design_matrix import DesignMatrix
from sklearn_plm._numerics.linalg import compress
from sklearn_plm._typing import Array

# Of a column's information in a cluster: what rounding leaves once the others have explained it.
_ROUNDING = 1e-12


class Pieces(NamedTuple):
    """Parts of clusters' information, a row for each, in the order of their owners.

    Attributes
    ----------
    vectors, leverages : array
        f, and f'Bf for the inverse B of the penalised information.
    spreads : array
        The score's variance over its information: the sampling weight, or one.
    owners : int array
        The cluster of each.
    """

    vectors: Array
    leverages: Array
    spreads: Array
    owners: Array

    def take(self, index: Array) -> Pieces:
        """Return some of them."""
        return Pieces(*(field[index] for field in self))

    @property
    def variance(self) -> Array:
        """What the model expects them to add to the meat, at scale one."""
        return self.vectors.T * self.spreads @ self.vectors


def stacked_grams(
    design: DesignMatrix, weights: Array, at: Array, owners: Array, count: int
) -> sparse.csr_array:
    """Return the cross-products of the rows `at` for each owner, by which those are sorted."""
    design, weights, owners, width = design.take(at), weights[at], owners[at], design.width
    if not design.n_sparse:
        parts = np.split(design.dense * np.sqrt(weights), owners.searchsorted(range(count)), 1)
        return compress(np.reshape([part @ part.T for part in parts[1:]], (-1, width)))
    rows = design.to_sparse()
    lengths = np.diff(rows.indptr)
    entries = rows.data * weights.repeat(lengths), owners.repeat(lengths) * width + rows.indices
    return sparse.csc_array((*entries, rows.indptr), (count * width, len(at))).tocsr() @ rows


def pieces_of(grams: Any, owners: Array, inverse: Array, spreads: Array) -> Pieces:
    """Split the `stacked_grams` of some clusters, working only on the columns that each has."""
    width = len(inverse)
    vectors, leverages = [np.empty((0, width))], [np.empty(0)]
    for place in range(len(owners)):
        pointers = grams.indptr[place * width : (place + 1) * width + 1]
        root, active = _root(pointers, grams.indices, grams.data)
        hat = root.take(active, 1) @ inverse.take(active, 0) @ root.T
        values, rotation, _ = lapack.dsyevd(hat)
        vectors.append(rotation.T @ root)
        leverages.append(values)
    owners = owners.repeat([len(each) for each in leverages[1:]])
    return Pieces(
        np.concatenate(vectors), np.concatenate(leverages).clip(1e-12), spreads[owners], owners
    )


@jit
def _root(pointers: Array, columns: Array, entries: Array) -> tuple[Array, Array]:
    """Factor a sparse semidefinite matrix as R'R, by pivoted Cholesky. List its columns in use."""
    width, n_active = len(pointers) - 1, 0
    diagonal, left, active = np.zeros(width), np.zeros(width), np.empty(width, np.int64)
    for row in range(width):
        for at in range(pointers[row], pointers[row + 1]):
            if columns[at] == row and entries[at] > 0:
                diagonal[row] = left[row] = entries[at]
                active[n_active], n_active = row, n_active + 1
    root = np.zeros((n_active, width))
    for rank in range(n_active):
        pivot, share = -1, _ROUNDING
        for column in active[:n_active]:
            if left[column] > share * diagonal[column]:
                pivot, share = column, left[column] / diagonal[column]
        if pivot < 0:
            return root[:rank], active[:n_active]
        own, unit = root[rank], 1 / np.sqrt(left[pivot])
        for at in range(pointers[pivot], pointers[pivot + 1]):
            own[columns[at]] = entries[at]
        for earlier in range(rank):
            other, factor = root[earlier], root[earlier, pivot]
            for column in range(width):
                own[column] -= factor * other[column]
        for column in range(width):
            own[column] *= unit
            left[column] -= own[column] ** 2
    return root, active[:n_active]
