"""Checking paired observations and putting them in one form."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_plm._typing import Array

# Below this share of the largest weight, a product of five weights could underflow.
_NEGLIGIBLE_WEIGHT = 1e-60


class Sample(NamedTuple):
    """Finite float matrices with the same rows, and positive weights of which the largest is 1."""

    x: Array
    y: Array
    weights: Array

    @property
    def is_scalar(self) -> bool:
        """Whether x and y each have one column."""
        return self.x.shape[1] == self.y.shape[1] == 1

    def take(self, rows: Array) -> Sample:
        """Return some of the rows."""
        return Sample(self.x[rows], self.y[rows], self.weights[rows])

    def canonical_order(self) -> Array:
        """Sort the rows, so that what is then drawn from a seed ignores the order they came in."""
        return np.lexsort((self.weights, *self.y.T, *self.x.T))


def check_sample(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, *, min_rows: int
) -> Sample:
    """Validate the arguments of a statistic, and drop the rows that have no weight."""
    x, y = _as_columns(x, "x"), _as_columns(y, "y")
    if len(x) != len(y):
        raise ValueError(f"x and y must have the same number of rows; got {len(x)} and {len(y)}.")
    if len(x) < min_rows:
        raise ValueError(f"x and y need at least {min_rows} rows; got {len(x)}.")
    if sample_weight is None:
        return Sample(x, y, np.ones(len(x)))

    weights = _as_numbers(sample_weight, "sample_weight").astype(np.float64)
    if weights.shape != (len(x),):
        raise ValueError(f"sample_weight must have shape ({len(x)},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min()}.")
    kept = weights > _NEGLIGIBLE_WEIGHT * weights.max()
    if (n_kept := np.count_nonzero(kept)) < min_rows:
        raise ValueError(
            f"sample_weight must be positive on at least {min_rows} rows; got {n_kept}."
        )
    sample = Sample(x, y, weights / weights.max())
    return sample if n_kept == len(x) else sample.take(kept)


def _as_columns(values: ArrayLike, name: str) -> Array:
    array = _as_numbers(values, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (n,) or (n, columns); got {array.shape}.")
    if array.dtype.kind in "iu" and array.size:
        # No statistic sees a shift, and a float cannot hold a timestamp in nanoseconds.
        array = array.astype(np.uint64) - array.min(axis=0).astype(np.uint64)
    return np.ascontiguousarray(array, dtype=np.float64)


def _as_numbers(values: ArrayLike, name: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if array.dtype.kind not in "biufmM":
        raise ValueError(f"{name} must hold real numbers; got dtype {array.dtype}.")
    finite = np.isfinite(array)
    if np.ma.isMaskedArray(values):
        finite &= ~np.ma.getmaskarray(values)
    if not finite.all():
        row = np.argwhere(np.atleast_1d(~finite))[0, 0]
        raise ValueError(f"{name} has a missing or infinite value in row {row}.")
    return array.astype(np.int64) if array.dtype.kind in "mM" else array


def subset_weight(weights: Array, size: int) -> float:
    """Sum the product of the weights over all sets of `size` distinct rows, never subtracting."""
    ending_here = weights
    for first in range(1, size):
        ending_here = weights[first:] * ending_here[:-1].cumsum()
    return float(ending_here.sum())
