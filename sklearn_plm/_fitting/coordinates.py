"""The model's own coefficients: standardised slopes, then the intercept, then the curves."""

from __future__ import annotations

from typing import Any

import numpy as np

from sklearn_plm._fitting.layout import Layout
from sklearn_plm._fitting.passes import WorkingSums
from sklearn_plm._fitting.record import Aliasing
from sklearn_plm._numerics.linalg import compress, dependent_columns
from sklearn_plm._numerics.typing import Array
from sklearn_plm._smoothers.protocol import Smoother, Sums

_COLLINEAR = 1e-10
_MOST_DENSE_COLUMNS = 150


class Coordinates:
    """Maps between raw and model coefficients. An aliased slope is held at zero.

    Attributes
    ----------
    transform : array or sparse array
        From model coefficients to raw ones.
    readout : array
        From the slopes and the intercept to the reported intercept and slopes.
    curves : list of slice
        Each curve's coefficients.
    rigid : array
        The combinations of model coefficients that no smoothing removes, the slopes last.
    combinations : list of array
        Combinations of model coefficients that the rows cannot see.
    """

    def __init__(self, layout: Layout, smoother: Smoother, gram: Array) -> None:
        slopes, centres = layout.slope_map()
        self.n_slopes = n_slopes = slopes.shape[1]
        means = gram[0] @ slopes / gram[0, 0]
        squares = (slopes * (gram @ slopes)).sum(0) / gram[0, 0]
        variances = squares - means**2
        varies = variances > 1e-12 * squares
        units = varies / np.sqrt(np.where(varies, variances, 1))
        slopes[0] = -means

        self.readout = np.zeros((n_slopes + 1, n_slopes + 1))
        self.readout[0, :-1], self.readout[0, -1] = -(means + centres) * units, 1.0
        self.readout[1:].flat[:: n_slopes + 2] = units

        self.curves = []
        size = n_slopes + len(smoother.free)
        transform = np.zeros((layout.width, size))
        transform[:, :n_slopes] = slopes * units
        transform[0, n_slopes] = 1.0
        row, column = layout.width - sum(basis.size for basis in layout.smooths), n_slopes + 1
        for block in smoother.transforms:
            self.curves.append(slice(column, column := column + block.shape[1]))
            transform[row : (row := row + len(block)), self.curves[-1]] = block
        self.transform: Any = transform
        self.combinations: list[Array] = []
        self.dropped: list[int] = []
        self._drop_aliased(smoother.free, gram)
        if size > _MOST_DENSE_COLUMNS:
            self.transform = compress(self.transform)

    def _drop_aliased(self, free: Array, gram: Array) -> None:
        """Smooths come first in line, so a linear term that one of them contains gives way."""
        n_free, n_slopes = free.shape[1], self.n_slopes
        self.rigid = directions = np.zeros((n_slopes + len(free), n_free + n_slopes))
        directions[n_slopes:, :n_free] = free
        directions[:n_slopes, n_free:] = np.eye(n_slopes)
        raw = self.transform @ directions
        for index, combination in dependent_columns(raw.T @ gram @ raw, _COLLINEAR).items():
            self.drop(index - n_free if index >= n_free else None, directions @ combination)

    def drop(self, slope: int | None, combination: Array) -> None:
        """Record that `combination` vanishes, and hold `slope`, if any, at zero."""
        self.combinations.append(combination)
        if slope is not None:
            self.dropped.append(slope)
            self.transform = self.transform * (np.arange(self.transform.shape[1]) != slope)

    def aliasing(self, layout: Layout) -> Aliasing:
        """Say which reported coefficients and curves have no estimate of their own."""
        if not self.combinations:
            return Aliasing(np.zeros(len(self.readout), bool), (), ())
        return Aliasing.of(
            self.readout,
            [combination[: self.n_slopes + 1] for combination in self.combinations],
            [slope + 1 for slope in self.dropped],
            [
                label
                for label, curve in zip(layout.curve_labels, self.curves, strict=True)
                if any(abs(combination[curve]).max() > 0 for combination in self.combinations)
            ],
        )

    def reduce(self, matrix: Array) -> Array:
        """Convert a symmetric matrix of raw sums."""
        return self.transform.T @ matrix @ self.transform

    def expand(self, matrix: Array) -> Array:
        """Convert a covariance or an influence matrix back to raw coefficients."""
        return self.transform @ (self.transform @ matrix.T).T

    def working_response(self, sums: WorkingSums, raw: Array) -> Sums:
        """Return the sums of the working response at `raw`, less the raw intercept.

        Leaving the intercept out keeps the digits of an outcome far from zero.
        """
        raw = raw.copy()
        raw[0] = 0.0
        moments = sums.score + sums.gram @ raw
        square = sums.pearson + raw @ (sums.score + moments)
        return Sums(
            self.reduce(sums.gram), (self.transform.T @ moments)[:, None], np.array([square])
        )
